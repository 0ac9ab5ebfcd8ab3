"""Sums, sorts and elementary functions of arrays, in vector code."""

import math
import operator
from typing import Any

import numpy as np
from numba import types

from mcsweep.native.intrinsics import floats, keep_alive, roomy
from mcsweep.native.routines import inline
from mcsweep.native.substitutes import SUBSTITUTES
from mcsweep.numerics import sorting, vectors
from mcsweep.numerics.vectors import contiguous, flat, total

MAPPINGS = {np.exp: vectors.exp_each, np.log: vectors.log_each, np.log1p: vectors.log1p_each}


def _is(kind: Any, *dtypes: Any, ndim: int = 0) -> bool:
    return isinstance(kind, types.Array) and kind.ndim > 0 and kind.dtype in dtypes and ndim in (0, kind.ndim)


@SUBSTITUTES(*MAPPINGS)
def _elementary(function: Any, x: Any) -> Any:
    each = MAPPINGS[function]

    def apply(x: Any) -> Any:
        values, out = contiguous(x), roomy(x.shape)
        each(floats(values), floats(out), out.size)
        keep_alive(values)
        return out

    return _is(x, types.float64) and apply


@SUBSTITUTES(operator.pow, np.power)
def _power(_: Any, x: Any, power: Any) -> Any:
    def apply(x: Any, power: float) -> Any:
        values, out = contiguous(x), roomy(x.shape)
        vectors.power_each(floats(values), power, floats(out), out.size)
        keep_alive(values)
        return out

    return _is(x, types.float64) and power == types.float64 and apply


@inline
def _count(a: Any) -> int:
    items, count = flat(np.ascontiguousarray(a)), 0
    for i in range(len(items)):
        count += items[i]
    return count


@SUBSTITUTES(np.sum, np.ndarray.sum)
def _sum(_: Any, a: Any) -> Any:
    return (
        (lambda a: _count(a)) if _is(a, types.boolean) else _is(a, types.float64) and (lambda a: total(contiguous(a)))
    )


@SUBSTITUTES(np.mean, np.ndarray.mean)
def _mean(_: Any, a: Any) -> Any:
    if _is(a, types.boolean):
        return lambda a: _count(a) / a.size
    return _is(a, types.float64) and (lambda a: total(contiguous(a)) / a.size)


@SUBSTITUTES(np.var, np.ndarray.var, np.std, np.ndarray.std)
def _spread(function: Any, a: Any) -> Any:
    is_root = function in (np.std, np.ndarray.std)

    def spread(a: Any) -> float:
        variance = vectors.squares_about_the_mean(contiguous(a)) / a.size
        return np.sqrt(variance) if is_root else variance

    return _is(a, types.float64) and spread


@SUBSTITUTES(np.sort)
def _sort(_: Any, a: Any) -> Any:
    return _is(a, types.float64, types.int64, ndim=1) and (lambda a: sorting.sort(a))


@SUBSTITUTES(np.argsort, np.ndarray.argsort)
def _argsort(_: Any, a: Any, *, kind: Any = None) -> Any:
    return _is(a, types.float64, types.int64, ndim=1) and (lambda a, kind=None: sorting.argsort(a))


@SUBSTITUTES(np.median)
def _median(_: Any, a: Any) -> Any:
    """A NaN in the data makes it NaN."""

    def median(a: Any) -> float:
        values = flat(contiguous(a))
        if not 0 < len(values) <= sorting.RUN:
            return np.median(values) if len(values) and not np.isnan(values).any() else math.nan
        order = sorting.argsort(values)
        low, high = values[order[(len(order) - 1) // 2]], values[order[len(order) // 2]]
        return math.nan if np.isnan(values[order[-1]]) else high if len(order) % 2 else (low + high) / 2

    return _is(a, types.float64) and median


@SUBSTITUTES(np.corrcoef)
def _correlation(_: Any, x: Any, y: Any) -> Any:
    def correlation(x: Any, y: Any) -> Any:
        if len(x) != len(y):
            raise ValueError("the two vectors must have one length")
        xx, xy, yy = vectors.products_about_the_means(contiguous(x), contiguous(y))
        out = np.empty((2, 2))
        out[0, 0], out[1, 1] = xx / xx, yy / yy
        out[0, 1] = out[1, 0] = np.minimum(np.maximum(xy / (np.sqrt(xx) * np.sqrt(yy)), -1.0), 1.0)
        return out

    return _is(x, types.float64, ndim=1) and _is(y, types.float64, ndim=1) and correlation
