"""Exact order statistics of draws, which may be infinite but not NaN.

They are found by bisection on the value. Each pass counts, in vectors, the draws that are not above a guess, and finds
the draws next to it, so that ties end the search too.
"""

import math
import sys

from numba import uint64

from mcsweep.native.intrinsics import Floats, as_bits, as_float
from mcsweep.native.loops import split
from mcsweep.native.routines import inline, routine

LARGEST = sys.float_info.max
EVEN_PASSES = 16  # after which the draws are taken to span many powers of ten


@inline
def _between(low: float, high: float, is_wide: bool) -> float:
    """At least low, and below high."""
    middle = low / 2 + high / 2
    if is_wide:
        size = as_float((as_bits(abs(low)) + as_bits(abs(high))) >> uint64(1))  # about their geometric mean
        middle = 0.0 if low < 0 < high else math.copysign(size, middle)
    return middle if (low <= middle) & (middle < high) else low


@routine
def quantile(draws: Floats, count: int, position: float) -> float:
    """At a position from 1 to `count` among the ordered draws, linear between two of them."""
    rank, low, high, passes = int(position), -math.inf, math.inf, 0
    while low < high:  # the draws at `rank` and `rank + 1` lie from low to high
        guess = low if passes == 0 else LARGEST if high == math.inf else _between(low, high, passes > EVEN_PASSES)
        (up_to, before, after), passes = split(draws, count, guess), passes + 1
        low, high = after if up_to < rank else low, before if up_to > rank else high
        if up_to == rank:
            low, high = before, after
            break
    return low if position == rank or math.isinf(low) else low + (position - rank) * (high - low)
