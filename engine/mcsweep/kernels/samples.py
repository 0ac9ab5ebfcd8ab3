"""One sample of draws into rows, with a choice of estimate and of interval. Draws may be infinite.

The shortest interval spans floor(level M) steps of the M ordered draws, as ArviZ's does.
"""

import math
from typing import Any

import numpy as np

from mcsweep.columns import ESTIMATE, FIELDS, LOWER, OK, SE, STATUS, UNDEFINED, UPPER
from mcsweep.declare.answers import ABSENT
from mcsweep.kernels.draws import ROUNDING, describe_1, jitter_of, require_enough, write_draws, write_limits
from mcsweep.kernels.quantiles import quantile
from mcsweep.native.intrinsics import Floats, address_of, at, stack, words
from mcsweep.native.loops import summing
from mcsweep.native.routines import address_of_routine, inline, routine
from mcsweep.numerics.sorting import sort
from mcsweep.random.maths import normal_quantile, normal_tail

_deviations = summing(lambda x, pivot: [x - pivot, (x - pivot) * (x - pivot)], 2, padded_by_constants=True)


@inline
def _end(draws: Floats, count: int, size: int, sign: float) -> Any:
    """The `size` smallest of the draws times a sign, in order."""
    limit, found = sign * quantile(draws, count, float(size if sign > 0 else count + 1 - size)), 0
    values = np.empty(size + 1)
    for i in range(count):
        values[found] = sign * draws[i]
        found += values[found] < limit
    values[found:] = limit
    return sort(values[:size])


@routine
def _write_shortest(draws: Floats, count: int, levels: Floats, level_count: int, rows: Floats) -> None:
    size = count - min(int(levels[0] * count + ROUNDING), count - 1)  # no interval ends further in
    low, high = _end(draws, count, size, 1.0), -_end(draws, count, size, -1.0)
    for i in range(level_count):
        last, best = count - 1 - min(int(levels[i] * count + ROUNDING), count - 1), 0
        for first in range(last + 1):
            best = best if high[last - best] - low[best] <= high[last - first] - low[first] else first
        rows[i * FIELDS + LOWER], rows[i * FIELDS + UPPER] = low[best], high[last - best]


@inline
def _write_plain(draws: Floats, count: int, has_limits: bool, levels: Floats, level_count: int, rows: Floats) -> None:
    """The mean, the standard deviation and equal tails, with no diagnostics. A NaN among the draws leaves it undone."""
    pivot = draws[0] if abs(draws[0]) < math.inf else 0.0
    total, squares = _deviations((draws,), count, (pivot,))
    if squares != squares:
        return
    for sign in (-1.0, 1.0):
        for i in range(count if has_limits else 0):
            draws[i] = -draws[i]
        write_limits(
            draws, count, count, levels, level_count * has_limits, at(rows, UPPER if sign < 0 else LOWER), sign
        )
    spread = math.sqrt(max(squares - total * (total / count), 0.0) / (count - 1)) if squares < math.inf else math.inf
    for i in range(level_count):
        row = at(rows, i * FIELDS)
        row[ESTIMATE], row[SE], row[STATUS] = pivot + total / count, spread, OK


@routine
def _write_accelerated(
    draws: Floats, count: int, centre: float, acceleration: float, levels: Floats, level_count: int, rows: Floats
) -> int:
    """BCa limits, as estimators.bootstrap defines them. Returns whether they exist: not if all lie to one side."""
    below = 0
    for i in range(count):
        below += (draws[i] < centre) + (draws[i] <= centre)
    bias = normal_quantile(below / (2 * count))
    if not abs(bias + acceleration) < math.inf:
        return False
    for i in range(level_count):
        for field, sign in ((LOWER, 1.0), (UPPER, -1.0)):
            z = bias + sign * normal_quantile((1 - levels[i]) / 2)
            share = normal_tail(-bias - z / max(1 - acceleration * z, 0.0))
            rows[i * FIELDS + field] = quantile(draws, count, min(max(share * (count + 1), 1.0), count))
    return True


@routine
def refine(
    draws: Floats,
    count: int,
    centre: float,
    acceleration: float,
    median: int,
    shortest: int,
    levels: Floats,
    level_count: int,
    rows: Floats,
) -> None:
    """Finish what write_draws began, or could not do."""
    if rows[STATUS] != OK:
        _write_plain(draws, count, acceleration == ABSENT, levels, level_count, rows)
    if rows[STATUS] != OK:
        return
    if shortest:
        _write_shortest(draws, count, levels, level_count, rows)
    estimate = rows[ESTIMATE] if centre == ABSENT else centre
    if median:
        estimate = (
            quantile(draws, count, float(count // 2 + 1)) / 2 + quantile(draws, count, float((count + 1) // 2)) / 2
        )
    if acceleration != ABSENT and not _write_accelerated(draws, count, centre, acceleration, levels, level_count, rows):
        estimate = math.nan
    for i in range(level_count):
        row = at(rows, i * FIELDS)
        row[ESTIMATE], row[STATUS] = estimate, OK if estimate == estimate else UNDEFINED
        for field in range(SE, STATUS if estimate != estimate else SE):
            row[field] = math.nan


@routine
def write_sample(
    draws: Floats,
    count: int,
    centre: float,
    acceleration: float,
    median: int,
    shortest: int,
    chains: int,
    jitter: int,
    levels: Floats,
    level_count: int,
    rows: Floats,
) -> None:
    """Beside a given `centre` the draws are no posterior, and get no diagnostics."""
    require_enough(count, levels[level_count - 1])
    if centre == ABSENT:
        place, own_jitter = words(stack(1)), stack(1)
        place[0], own_jitter[0] = address_of(rows), jitter_of(jitter)
        write_draws(address_of_routine(describe_1), draws, count, 1, 1, chains, levels, level_count, place, own_jitter)
    refine(draws, count, centre, acceleration, median, shortest, levels, level_count, rows)
