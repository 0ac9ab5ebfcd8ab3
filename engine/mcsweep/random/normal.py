"""Standard normals by the ziggurat method, which is exact.

The area under f(x) = exp(-x^2/2) is covered by 2,048 layers of equal area. The lowest is a rectangle out to TAIL with
an exponential tail beyond; the others are rectangles. A word picks a layer and a point across it. All but 0.2% of
points lie under the layer above, and so under the curve; the rest are put to the exact test.
"""

import math
from typing import Any

import numpy as np
from numba import uint64

from mcsweep.native.intrinsics import Words, as_bits, as_float
from mcsweep.native.routines import inline, routine
from mcsweep.numerics.elementary import ONE, exp, log
from mcsweep.random.streams import next_word, unit

LAYERS = 2048
TAIL = 4.217
TAIL_HEIGHT = 0.00013754705241674495  # f(TAIL), written out so that the tables do not depend on the C library
SPARE_BITS = 24
MARGIN = 2.0**-20  # for the rounding of a width


def _layers() -> tuple[np.ndarray, np.ndarray]:
    """Each layer's full width and its floor.

    A width is rounded up to free its low bits, which then hold the high bits of the limit within which a point is
    under the layer above: one lookup gives both. The heights follow from the widths as stored, so the areas are equal.
    """

    def packed(width: float, limit: float) -> float:
        width_bits, limit_bits = np.array([width, limit]).view(np.uint64).tolist()
        bits = ((width_bits >> SPARE_BITS) + 1) << SPARE_BITS | limit_bits >> (64 - SPARE_BITS)
        return float(np.uint64(bits).view(np.float64))

    def reach(height: float) -> float:
        return math.sqrt(-2 * math.log(height)) if height < 1 else 0.0

    margin = 1 - MARGIN
    base = 2 * (TAIL + 1 / TAIL)
    widths, floors = [packed(base, margin * TAIL / base)], [0.0, TAIL_HEIGHT]
    area = widths[0] * TAIL_HEIGHT
    while len(widths) < LAYERS:
        width = 2 * reach(floors[-1])
        widths.append(packed(width, margin * reach(floors[-1] + area / width) / width))
        floors.append(floors[-1] + area / widths[-1])
    return np.array(widths), np.array(floors)


WIDTHS, FLOORS = _layers()
TAIL_SCALE = WIDTHS[0] / 2 - TAIL


@inline
def propose(word: Any) -> tuple[float, bool]:
    """A point across one layer, and whether it is surely under the curve."""
    width = WIDTHS[word & uint64(LAYERS - 1)]
    across = as_float((word >> uint64(12)) | uint64(ONE)) - 1.5
    return across * width, abs(across) < as_float(as_bits(width) << uint64(64 - SPARE_BITS))


@routine
def _in_the_tail(stream: Words, x: float) -> float:
    decay = unit(next_word(stream))
    x = math.copysign(TAIL - TAIL_SCALE * log(decay), x)
    return x if unit(next_word(stream)) * TAIL_HEIGHT * decay < exp(-0.5 * x * x) else math.nan


@routine
def _curve(x: float) -> float:
    return exp(-0.5 * x * x)


@routine
def settle(stream: Words, first_word: int) -> float:
    """The normal for a word whose point may be above the curve: the exact test, and new words until one passes.

    A layer's floor is nearly f(edge), and f(x) / f(edge) = exp(rise) lies between 1 + rise and 1 / (1 - rise).
    """
    word = uint64(first_word)
    while True:
        x, layer = propose(word)[0], word & uint64(LAYERS - 1)
        if layer == 0:
            x = _in_the_tail(stream, x) if abs(x) > TAIL else x
            passes = x == x
        else:
            floor, rise = FLOORS[layer], 0.125 * WIDTHS[layer] ** 2 - 0.5 * x * x
            height = floor + unit(next_word(stream)) * (FLOORS[layer + uint64(1)] - floor)
            passes = height < floor * (1 - MARGIN + rise)
            if passes == (height * (1 - rise) > floor):  # neither bound decides
                passes = height < _curve(x)
        word = next_word(stream)  # drawn either way: `passes` is a coin toss, so a branch on it would be slow
        other, sure = propose(word)
        if sure | passes:
            return x if passes else other


@inline
def normal_from(stream: Words, word: Any) -> float:
    x, sure = propose(word)
    return x if sure else settle(stream, word)


@inline
def standard_normal(stream: Words) -> float:
    return normal_from(stream, next_word(stream))
