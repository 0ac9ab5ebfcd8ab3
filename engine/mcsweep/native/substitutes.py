"""Functions that users' code calls in place of Numba's, where those do not give NumPy's or Python's value."""

import operator
from typing import Any

import numpy as np
from numba import types

from mcsweep.declare.fits import part_of
from mcsweep.native.guards import OUT_OF_BOUNDS, WRONG_MASK, outside
from mcsweep.native.operations import Rules, is_mask
from mcsweep.native.overlap import apart
from mcsweep.native.read_only import as_read_only, is_read_only, is_writable
from mcsweep.native.returns import is_fit
from mcsweep.native.routines import inline

SUBSTITUTES = Rules()  # each gives a function with the arguments of the call
FALLBACKS = Rules()  # under the key None, for any function that has no substitute, which comes before the types


# A NaN in the data makes the result NaN


@inline
def _has_nan(a: Any) -> bool:
    found = False
    for value in np.asarray(a).flat:
        found |= value != value
    return found


@SUBSTITUTES(np.median)
def _median(_: Any, a: Any) -> Any:
    return lambda a: np.nan if _has_nan(a) else np.median(a)


@SUBSTITUTES(np.linalg.norm)
def _norm(_: Any, x: Any, ord: Any) -> Any:
    return lambda x, ord: np.nan if _has_nan(x) else np.linalg.norm(x, ord)


@SUBSTITUTES(np.clip, np.ndarray.clip)
def _clip(_: Any, a: Any, a_min: Any, a_max: Any) -> Any:
    """Numba's also keeps the type of `a`, so that integers are clipped to truncated limits."""
    if a_max == types.none:
        return lambda a, a_min, a_max: np.maximum(a, a_min)
    if a_min == types.none:
        return lambda a, a_min, a_max: np.minimum(a, a_max)
    return lambda a, a_min, a_max: np.minimum(np.maximum(a, a_min), a_max)


# Edge cases


@SUBSTITUTES(operator.getitem)
def _coefficient(_: Any, fit: Any, j: Any) -> Any:
    return is_fit(fit) and part_of


@SUBSTITUTES(np.histogram)
def _histogram(_: Any, a: Any, bins: Any = types.int64) -> Any:
    def histogram(a: Any, bins: int = 10) -> Any:
        low, high = (1.0 * a.min(), 1.0 * a.max()) if a.size else (0.0, 1.0)
        if not np.isfinite(high - low):
            raise ValueError("the range of a histogram is not finite")
        margin = 0.5 * (low == high)
        return np.histogram(a, bins, (low - margin, high + margin))

    return isinstance(a, types.Array) and isinstance(bins, types.Integer) and histogram


@SUBSTITUTES(np.divmod)
def _divmod(_: Any, a: Any, b: Any) -> Any:
    return lambda a, b: (a // b, a % b)


# Indices, overlap and views


@inline
def _position(i: int, size: int) -> int:
    if outside(i, size):
        raise IndexError(OUT_OF_BOUNDS)
    return i + size if i < 0 else i


@SUBSTITUTES(operator.getitem, operator.setitem)
def _flat_item(_: Any, items: Any, i: Any, value: Any = None) -> Any:
    def store(items: Any, i: int, value: Any) -> None:
        items[_position(i, len(items))] = value

    if isinstance(items, types.NumpyFlatType):
        return store if value else lambda items, i: items[_position(i, len(items))]
    return None


@SUBSTITUTES(operator.getitem, operator.setitem)
def _masked_table(_: Any, a: Any, mask: Any, value: Any = None) -> Any:
    """Numba takes a mask of one dimension only."""

    def select(a: Any, mask: Any) -> Any:
        return a.ravel()[_flat_mask(a, mask)]

    def store(a: Any, mask: Any, value: Any) -> None:
        values = a.flatten()
        values[_flat_mask(a, mask)] = value
        a[...] = values.reshape(a.shape)

    if isinstance(a, types.Array) and is_mask(mask) and a.ndim == mask.ndim > 1:
        return (store if a.mutable else None) if value else select
    return None


@inline
def _flat_mask(a: Any, mask: Any) -> Any:
    if mask.shape != a.shape:
        raise IndexError(WRONG_MASK)
    return mask.ravel()


@SUBSTITUTES(np.dot)
def _dot(_: Any, a: Any, b: Any, out: Any) -> Any:
    return is_writable(out) and (lambda a, b, out: np.dot(apart(a, out), apart(b, out), out))


@SUBSTITUTES(np.nan_to_num)
def _nan_to_num(_: Any, x: Any, *, nan: Any = None, posinf: Any = None, neginf: Any = None) -> Any:
    """Numba's would not compile for a read-only array, which it writes to unless told to copy."""

    def on_a_copy(x: Any, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
        return np.nan_to_num(x.copy(), False, nan, posinf, neginf)

    return is_read_only(x) and on_a_copy


@SUBSTITUTES(np.ascontiguousarray, np.asfortranarray)
def _contiguous(function: Any, a: Any) -> Any:
    if not is_read_only(a):
        return None
    if a.layout == ("C" if function is np.ascontiguousarray else "F") or (a.ndim <= 1 and a.layout != "A"):
        return lambda a: as_read_only(function(a))
    return lambda a: function(a.copy())
