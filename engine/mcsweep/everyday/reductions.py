"""`axis`, `keepdims` and `ddof`. A reduction along an axis is the same function applied to each line of the array."""

from typing import Any

import numpy as np
from numba import types

from mcsweep.everyday.special import logsumexp
from mcsweep.native.intrinsics import with_item
from mcsweep.native.operations import as_dtype
from mcsweep.native.routines import inline
from mcsweep.native.substitutes import SUBSTITUTES

NAMES = (
    "sum prod mean var std min max amin amax ptp any all argmin argmax median count_nonzero cumsum cumprod sort argsort"
)
OF_NUMPY = [
    getattr(np, name)
    for name in (*NAMES.split(), "nansum", "nanmean", "nanvar", "nanstd", "nanmin", "nanmax", "nanmedian")
]
METHODS = {
    getattr(np.ndarray, name): getattr(np, name)
    for name in NAMES.split()
    if hasattr(np.ndarray, name) and name != "sort"
}
QUANTILES = (np.quantile, np.percentile, np.nanquantile, np.nanpercentile)
KEEP_THE_AXIS, SPREADS = (np.cumsum, np.cumprod, np.sort, np.argsort), (np.var, np.std, np.nanvar, np.nanstd)


def _whole(function: Any, *kinds: Any) -> Any:
    """The function as users' code has it, with no axis."""
    substitute = next(SUBSTITUTES.apply(function, list(kinds), {}), None)
    return inline(substitute) if substitute else function


def _of_a_line(function: Any, line: Any, extra: Any) -> Any:
    """A function of the line and of `q` or `ddof`."""
    if function in QUANTILES:
        quantile = _whole(function, line, extra)
        return inline(lambda line, q: quantile(line, q))
    if function not in SPREADS:
        plain = _whole(function, line)
        return inline(lambda line, _: plain(line))
    skips, is_root = function in (np.nanvar, np.nanstd), function in (np.std, np.nanstd)
    variance = _whole(np.nanvar if skips else np.var, line)

    def spread(line: Any, ddof: float) -> float:
        count = line.size - (np.isnan(line).sum() if skips else 0)
        found = variance(line) * (count / max(count - ddof, 0) if ddof else 1)
        return np.sqrt(found) if is_root else found

    return inline(spread)


@inline
def _as_lines(a: Any, axis: int) -> tuple[Any, int]:
    """Before the axis, along it, and after it."""
    if not -a.ndim <= axis < a.ndim:
        raise ValueError("axis is out of bounds")
    before, after, own = 1, 1, axis % a.ndim
    for other in range(a.ndim):
        before, after = before * (a.shape[other] if other < own else 1), after * (a.shape[other] if other > own else 1)
    return np.ascontiguousarray(a).reshape((before, a.shape[own], after)), own


def _along(function: Any, a: Any, axis: Any, extra: Any, keepdims: bool) -> Any:
    """A function of the array, the axis and `q` or `ddof`."""
    apply, ndim = _of_a_line(function, types.Array(a.dtype, 1, "C"), extra), a.ndim
    if axis is None and not keepdims:
        return inline(lambda a, axis, extra: apply(np.ascontiguousarray(a).copy().ravel(), extra))
    if axis is None:
        ones = (1,) * ndim
        return inline(lambda a, axis, extra: np.full(ones, apply(a.flatten(), extra)))
    sample, is_kept = np.ones(2, as_dtype(a.dtype)), function in KEEP_THE_AXIS
    dtype = np.asarray(function(sample, 0.5) if function in QUANTILES else function(sample)).dtype.type

    @inline
    def by_lines(a: Any, axis: int, extra: Any) -> Any:
        cube, own = _as_lines(a, axis)
        before, size, after = cube.shape
        out, line = np.empty((before, size if is_kept else 1, after), dtype), np.empty(size, a.dtype)
        for i in range(before):
            for k in range(after):
                for j in range(size):
                    line[j] = cube[i, j, k]
                out[i, :, k] = apply(line, extra)
        return out.reshape(with_item(a.shape, own, out.shape[1]))

    def without_the_axis(a: Any, axis: int, extra: Any) -> Any:
        out, shape = by_lines(a, axis, extra), a.shape[1:]
        for other in range(axis % a.ndim):
            shape = with_item(shape, other, a.shape[other])
        return out.reshape(shape)

    if keepdims or is_kept:
        return by_lines
    return inline(without_the_axis if ndim > 1 else lambda a, axis, extra: by_lines(a, axis, extra)[0])


def _is_true(keepdims: Any) -> bool | None:
    """None unless it is a constant."""
    return keepdims if isinstance(keepdims, bool) else getattr(keepdims, "literal_value", None)


@SUBSTITUTES(*OF_NUMPY, *METHODS, logsumexp)
def _reduction(function: Any, a: Any, axis: Any = None, *, ddof: Any = None, keepdims: Any = False) -> Any:
    function, is_plain = METHODS.get(function, function), axis is None and ddof is None and keepdims is False
    if is_plain or not isinstance(a, types.Array) or _is_true(keepdims) is None or (ddof and function not in SPREADS):
        return None
    along = _along(function, a, None if axis == types.none else axis, types.int64, bool(_is_true(keepdims)))
    return lambda a, axis=None, ddof=0, keepdims=False: along(a, axis, ddof)


@SUBSTITUTES(*QUANTILES)
def _quantile(function: Any, a: Any, q: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    if not isinstance(a, types.Array) or not isinstance(axis, types.Integer) or _is_true(keepdims) is None:
        return None
    along = _along(function, a, axis, types.float64, bool(_is_true(keepdims)))

    def for_each(a: Any, q: Any, axis: int, keepdims: bool = False) -> Any:
        first = np.asarray(along(a, axis, 1.0 * q[0]))
        out = np.empty((len(q),) + first.shape)  # noqa: RUF005
        for i in range(len(q)):
            out[i] = along(a, axis, 1.0 * q[i])
        return out

    return (lambda a, q, axis, keepdims=False: along(a, axis, 1.0 * q)) if isinstance(q, types.Number) else for_each


@SUBSTITUTES(np.linalg.norm)
def _norm(_: Any, x: Any, *, axis: Any, keepdims: Any = False) -> Any:
    along = _along(np.sum, types.Array(types.float64, x.ndim, "C"), axis, types.int64, bool(_is_true(keepdims)))
    return lambda x, axis, keepdims=False: np.sqrt(along(1.0 * x * x, axis, 0))
