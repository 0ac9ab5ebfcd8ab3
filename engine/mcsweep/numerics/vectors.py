"""Sums and elementary functions of runs of floats."""

import math
from typing import Annotated, Any, TypeAlias

import numpy as np
from numba import types

from mcsweep.native.intrinsics import Floats, at, floats, fma, keep_alive
from mcsweep.native.routines import inline, routine
from mcsweep.native.vectors import summing
from mcsweep.numerics.elementary import exp, log, log1p

Vector: TypeAlias = Annotated[Any, types.Array(types.float64, 1, "C", readonly=True)]
Matrix: TypeAlias = Annotated[Any, types.Array(types.float64, 2, "C", readonly=True)]
BLOCK = 512  # longer runs are summed by blocks, so that rounding grows slowly
HIGHEST_POWER = 16.0  # that is taken through a logarithm

_sums, _products = summing(lambda x, _: [x], 1), summing(lambda x, y: [x * y], 1)
_squares = summing(lambda x, _, mean: [(x - mean) * (x - mean)], 1, padding=(0, 0))
_three_products = summing(
    lambda x, y, a, b: [(x - a) * (x - a), (x - a) * (y - b), (y - b) * (y - b)], 3, padding=(0, 1)
)


@inline
def contiguous(x: Any) -> Any:
    return np.ascontiguousarray(np.asarray(x, np.float64))


@inline
def dot(x: Any, y: Any, count: int) -> float:
    """Of pointers."""
    return _products(x, y, count, ())[0]


@routine
def _long_total(x: Floats, count: int) -> float:
    total = lost = 0.0
    for first in range(0, count, BLOCK):
        own = _sums(at(x, first), at(x, first), min(BLOCK, count - first), ())[0]
        lost, total = lost + (own - ((total + own) - total)), total + own
    return total + lost if abs(total) < math.inf else total


@inline
def total(a: Any) -> float:
    """Of a contiguous array."""
    result = _sums(floats(a), floats(a), a.size, ())[0] if a.size <= BLOCK else _long_total(floats(a), a.size)
    keep_alive(a)
    return result


@inline
def squares_about_the_mean(a: Any) -> float:
    result = _squares(floats(a), floats(a), a.size, (total(a) / a.size,))[0]
    keep_alive(a)
    return result


@inline
def products_about_the_means(x: Any, y: Any) -> Any:
    """Of x with x, x with y, and y with y."""
    result = _three_products(floats(x), floats(y), len(x), (total(x) / len(x), total(y) / len(x)))
    keep_alive((x, y))
    return result


def _mapping(function: Any) -> Any:
    def each(x: Floats, out: Floats, count: int) -> None:
        for i in range(count):
            out[i] = function(x[i])

    each.__name__ = f"{function.__name__}_each"
    return routine(each)


exp_each, log_each, log1p_each = map(_mapping, (exp, log, log1p))


@routine
def power_each(x: Floats, power: float, out: Floats, count: int) -> None:
    """exp(power log x), with what the rounding of the logarithm lost put back. Odd cases go to the C library.

    It is good to a few units in the last place for each unit of the power.
    """
    odd = 0
    for i in range(count):
        out[i] = log(x[i])
    for i in range(count):
        product = power * out[i]
        lost = fma(power, out[i], -product) + power * fma(x[i], exp(-out[i]), -1.0)
        rough = exp(product)
        out[i] = fma(rough, lost, rough)
        odd |= not (x[i] > 1e-300) & (x[i] < 1e300) & (abs(product) < 700)
    for i in range(count if odd or not abs(power) <= HIGHEST_POWER else 0):
        if not (1e-300 < x[i] < 1e300 and abs(power * log(x[i])) < 700 and abs(power) <= HIGHEST_POWER):
            out[i] = x[i] ** power
