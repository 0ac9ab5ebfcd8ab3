"""Draws into rows, for many samples at once: what kernels.diagnostics finds, and exact quantiles."""

import math
from typing import Any

import numpy as np
from numba import uint64

from mcsweep.columns import ESS, ESTIMATE, FIELDS, LOWER, OK, SE, STATUS, TRUTH, UPPER
from mcsweep.kernels import diagnostics
from mcsweep.kernels.quantiles import quantile
from mcsweep.lanes.passes import in_lanes
from mcsweep.native.intrinsics import (
    Floats,
    Words,
    address_of,
    at,
    count_ones,
    floats,
    floats_at,
    keep_alive,
    stack,
    trailing_zeros,
    words,
    words_at,
)
from mcsweep.native.routines import Routine, inline, routine, try_address
from mcsweep.random.streams import mix, unit

MOST_LANES = 32
JOB_SIZE, FIGURES_SIZE = 11, diagnostics.FIGURES * MOST_LANES
TOO_FEW = (
    "an array with an axis more than its truth is read as draws, and these are too few draws for the level, which "
    "needs 2 / (1 - level) - 1"
)
ROUNDING = 1e-9  # 0.05 * 20 must count as 1


def _describer(width: int) -> Any:
    def build() -> tuple[Any, None]:
        run = in_lanes(diagnostics.describe, width)

        def kernel(job: Words) -> None:
            run(job)

        return kernel, None

    return Routine(_prototype, f"{__name__}.describe_{width}", build)


def _prototype(job: Words) -> None:
    """How each of those routines is called."""


describe_1, describe_4, describe_16, describe_32 = map(_describer, WIDTHS := (1, 4, 16, MOST_LANES))
DESCRIBERS = dict(zip(WIDTHS, (describe_1, describe_4, describe_16, describe_32), strict=True))


@inline
def jitter_of(word: int) -> float:
    return unit(mix(uint64(word)))


@inline
def require_enough(count: int, level: float) -> None:
    if (1 - level) / 2 * (count + 1) < 1 - ROUNDING:
        raise ValueError(TOO_FEW)


@routine
def write_limits(
    tail: Floats, size: int, count: int, levels: Floats, level_count: int, out: Floats, sign: float
) -> None:
    """One end of each interval, from `size` draws that include enough of the smallest of `count`."""
    for i in range(level_count):
        out[i * FIELDS] = sign * quantile(tail, size, max(1.0, (1 - levels[i]) / 2 * (count + 1)))


@inline
def _marked(marks: Words, width: int, count: int, places: Words) -> int:
    """List the bits that are set in `count` words, `width` apart. Eight at a time, since few words have more."""
    found = 0
    for word in range(count):
        marked, own = marks[word * width], at(places, found)
        found += count_ones(uint64(marked))
        while True:
            for i in range(8):
                own[i], marked = 64 * word + trailing_zeros(marked), marked & (marked - 1)
            own = at(own, 8)
            if not marked:
                break
    return found


@routine
def write_draws(
    describe: int,
    draws: Floats,
    count: int,
    width: int,
    used: int,
    chains: int,
    levels: Floats,
    level_count: int,
    rows: Words,
    jitters: Floats,
) -> int:
    """Summarise the first `used` of `width` interleaved samples, each of `count` draws from `chains` chains.

    `describe` is the address of that width's describer, and `rows` has the address of each sample's. Returns a bit for
    each that is left undone, since it is not all finite.
    """
    require_enough(count, levels[level_count - 1])
    needed = min(count, max(1, int((1 - levels[0]) / 2 * (count + 1))) + 1)
    group, batch, mark_count = max(1, 2 * count // (3 * needed)), int(math.sqrt(count)), (count + 63) >> 6
    buffer = np.empty(3 * (count + 8) + width * (2 * (count // group) + count // batch + mark_count) + 8)
    low, high, places = floats(buffer), at(floats(buffer), count + 8), at(words(buffer), 2 * (count + 8))
    minima = (address_of(at(places, count + 8)) + 63) & -64
    sums = minima + 8 * width * 2 * (count // group)
    marks, job, found = words_at(sums + 8 * width * (count // batch)), words(stack(JOB_SIZE)), stack(FIGURES_SIZE)
    for lane in range(width):
        found[diagnostics.TRUTH * width + lane] = floats_at(rows[lane])[TRUTH]
        found[diagnostics.JITTER * width + lane] = jitters[min(lane, used - 1)]
    given = (
        0,
        address_of(draws),
        count,
        chains,
        needed,
        group,
        batch,
        minima,
        sums,
        address_of(marks),
        address_of(found),
    )
    for i in range(JOB_SIZE):
        job[i] = given[i]
    try_address(describe, (job,))
    unfinished = 0
    for lane in range(used):
        own, figures = floats_at(rows[lane]), at(found, lane)
        if not figures[diagnostics.SD * width] < math.inf:
            unfinished |= 1 << lane
            continue
        below, above, floor, ceiling = 0, 0, figures[diagnostics.LOW * width], figures[diagnostics.HIGH * width]
        for i in range(_marked(at(marks, lane), width, mark_count, places)):
            x = draws[places[i] * width + lane]
            low[below], high[above] = x, -x
            below, above = below + (x < floor), above + (x > ceiling)
        for i in range(below, needed):  # the missing ones equal the threshold
            low[i] = floor
        for i in range(above, needed):
            high[i] = -ceiling
        write_limits(low, max(below, needed), count, levels, level_count, at(own, LOWER), 1.0)
        write_limits(high, max(above, needed), count, levels, level_count, at(own, UPPER), -1.0)
        for i in range(level_count):
            row = at(own, i * FIELDS)
            row[ESTIMATE], row[SE], row[STATUS] = figures[diagnostics.MEAN * width], figures[diagnostics.SD * width], OK
            for field in range(ESS, STATUS):
                row[field] = figures[(diagnostics.ESS + field - ESS) * width]
    keep_alive(buffer)
    return unfinished
