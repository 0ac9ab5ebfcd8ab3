"""Sums and elementary functions of runs of floats."""

import math
from typing import Annotated, Any, TypeAlias

import numpy as np
from numba import types

from mcsweep.native.intrinsics import Floats, at, choose, floats, fma, keep_alive
from mcsweep.native.loops import LONG, applying, summing, transposing
from mcsweep.native.routines import by_type, inline, routine
from mcsweep.numerics.elementary import exp, log, log1p

Vector: TypeAlias = Annotated[Any, types.Array(types.float64, 1, "C", readonly=True)]
Matrix: TypeAlias = Annotated[Any, types.Array(types.float64, 2, "C", readonly=True)]
BLOCK = 512  # longer runs are summed by blocks, so that rounding grows slowly
HIGHEST_POWER = 16.0  # that is taken through a logarithm

_sums, _products = summing(lambda x: [x], 1), summing(lambda x, y: [x * y], 1)
_transpose_eight, _transpose_some = transposing(is_whole=True), transposing(is_whole=False)
_two_sums = summing(lambda x, y: [x, y], 2)
_squares = summing(lambda x, mean: [(x - mean) * (x - mean)], 1, padded_by_constants=True)
_three_products = summing(
    lambda x, y, a, b: [(x - a) * (x - a), (x - a) * (y - b), (y - b) * (y - b)], 3, padded_by_constants=True
)


@inline
def contiguous(x: Any) -> Any:
    return np.ascontiguousarray(np.asarray(x, np.float64))


@by_type
def flat(x: Any) -> Any:
    """Of a contiguous array. Numba's ravel is a call even for a vector."""
    return (lambda x: x) if x.ndim == 1 else (lambda x: x.ravel())


@inline
def dot(x: Any, y: Any, count: int) -> float:
    """Of pointers."""
    return _products((x, y), count, ())[0]


@routine
def _long_total(x: Floats, count: int) -> float:
    total = lost = 0.0
    for first in range(0, count, BLOCK):
        own = _sums((at(x, first),), min(BLOCK, count - first), ())[0]
        lost, total = lost + (own - ((total + own) - total)), total + own
    return total + lost if abs(total) < math.inf else total


@inline
def total(a: Any) -> float:
    """Of a contiguous array."""
    result = _sums((floats(a),), a.size, ())[0] if a.size <= BLOCK else _long_total(floats(a), a.size)
    keep_alive(a)
    return result


@inline
def squares_about_the_mean(a: Any) -> float:
    result = _squares((floats(a),), a.size, (total(a) / a.size,))[0]
    keep_alive(a)
    return result


@inline
def products_about_the_means(x: Any, y: Any) -> Any:
    """Of x with x, x with y, and y with y."""
    both = floats(x), floats(y)
    first, second = _two_sums(both, len(x), ()) if len(x) <= BLOCK else (total(x), total(y))
    result = _three_products(both, len(x), (first / len(x), second / len(x)))
    keep_alive((x, y))
    return result


@routine
def transpose(source: Floats, stride: int, rows: int, columns: int, out: Floats, out_stride: int) -> None:
    """The rows of `out` are padded with zeros to a multiple of eight."""
    if columns < 8:
        _transpose_some(source, stride, rows, columns, out, out_stride)
    for first in range(0, columns if columns >= 8 else 0, 8):
        j = min(first, columns - 8)
        _transpose_eight(at(source, j), stride, rows, 8, at(out, j * out_stride), out_stride)


def _mapping(function: Any) -> Any:
    """`out` must have room for a whole last eight."""
    apply = applying(function, LONG)

    def each(x: Floats, out: Floats, count: int) -> None:
        apply((out,), (x,), count, ())

    each.__name__ = f"{function.__name__}_each"
    return routine(each)


exp_each, log_each, log1p_each = map(_mapping, (exp, log, log1p))


def _power(x: Any, logarithm: Any, power: Any) -> Any:
    product = power * logarithm
    lost, rough = fma(power, logarithm, -product) + power * fma(x, exp(-logarithm), -1.0), exp(product)
    is_usual = (x > 1e-300) & (x < 1e300) & (abs(product) < 700.0) & (abs(power) <= HIGHEST_POWER)
    return choose(is_usual, fma(rough, lost, rough), math.nan)


_powers = applying(_power, LONG // 2)


@routine
def power_each(x: Floats, power: float, out: Floats, count: int) -> None:
    """exp(power log x), with what the rounding of the logarithm lost put back. Odd cases go to the C library.

    It is good to a few units in the last place for each unit of the power.
    """
    log_each(x, out, count)
    _powers((out,), (x, out), count, (power,))
    for i in range(count if math.isnan(_sums((out,), count, ())[0]) else 0):
        if math.isnan(out[i]):
            out[i] = x[i] ** power
