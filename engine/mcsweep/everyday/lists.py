"""Lists where NumPy takes them. Those that are written out in a call arrive here as tuples."""

import operator
from typing import Any

import numpy as np
from numba import types

from mcsweep.native.checking import checked_inline
from mcsweep.native.extensions import compile_as
from mcsweep.native.routines import by_type, inline
from mcsweep.native.substitutes import FALLBACKS, SUBSTITUTES
from mcsweep.numerics.sequences import as_array, is_sequence

STACKS = (np.concatenate, np.hstack, np.vstack, np.column_stack, np.stack)


@SUBSTITUTES(np.array, np.asarray)
def _array(function: Any, x: Any, dtype: Any = None) -> Any:
    if not (is_sequence(x) or (isinstance(x, types.Array) and function is np.array)):
        return None
    if dtype is not None:
        return lambda x, dtype: as_array(x).astype(dtype)
    return (lambda x: as_array(x)) if is_sequence(x) else lambda x: x.copy()


@SUBSTITUTES(abs)
def _absolute(_: Any, x: Any) -> Any:
    return isinstance(x, types.Array) and (lambda x: np.abs(x))


def _tile(x: Any, times: Any) -> Any:
    def tile(x: Any, times: int) -> Any:
        items = as_array(x)
        out = np.empty(items.shape[:-1] + (times, items.shape[-1]), items.dtype)  # noqa: RUF005
        out[:] = np.expand_dims(items, -2)
        return out.reshape(items.shape[:-1] + (times * items.shape[-1],))  # noqa: RUF005

    return tile if isinstance(times, types.Integer) and (is_sequence(x) or getattr(x, "ndim", 0) > 0) else None


compile_as(np.tile, _tile)


@by_type
def _each_an_array(items: Any) -> Any:
    if not len(items):
        return lambda items: ()
    if isinstance(items[0], types.Number | types.Boolean):
        return lambda items: (np.full(1, items[0]),) + _each_an_array(items[1:])  # noqa: RUF005
    return lambda items: (as_array(items[0]),) + _each_an_array(items[1:])  # noqa: RUF005


@inline
def _joined(arrays: Any) -> Any:
    """A list of arrays, along their first axis."""
    out, start = np.empty((sum([len(one) for one in arrays]),) + arrays[0].shape[1:], arrays[0].dtype), 0  # noqa: RUF005
    for one in arrays:
        if one.shape[1:] != out.shape[1:]:
            raise ValueError("the arrays must match but for their first axis")
        out[start : start + len(one)] = one
        start += len(one)
    return out


@SUBSTITUTES(*STACKS)
def _stack(function: Any, items: Any) -> Any:
    if isinstance(items, types.BaseTuple):
        return not all(isinstance(item, types.Array) for item in items) and (
            lambda items: function(_each_an_array(items))
        )
    if not (isinstance(items, types.List) and isinstance(items.dtype, types.Array)):
        return None
    is_vector = items.dtype.ndim == 1
    if function is np.concatenate or function is (np.hstack if is_vector else np.vstack):
        return lambda items: _joined(items)
    if function is np.column_stack or function is np.hstack:
        return (
            (lambda items: as_array(items).T.copy())
            if is_vector
            else lambda items: _joined([one.T for one in items]).T.copy()
        )
    return lambda items: as_array(items)


@FALLBACKS(None)
def _on_arrays(_: Any, function: Any, *kinds: Any, **named: Any) -> Any:
    """Any other function of NumPy gets its lists as arrays. So does an operator, if one operand is an array."""
    module = getattr(function, "__module__", None) or ""
    is_operator = module == "_operator" and function not in (operator.getitem, operator.setitem, operator.contains)
    takes_arrays = (module.startswith("numpy") and function not in (*STACKS, np.array, np.asarray)) or (
        is_operator and any(isinstance(kind, types.Array) for kind in kinds)
    )
    if not takes_arrays or not any(isinstance(kind, types.List) and is_sequence(kind) for kind in kinds):
        return None
    names = [f"x{place}" for place in range(len(kinds))]
    given = [
        f"as_array({name})" if isinstance(kind, types.List) else name for name, kind in zip(names, kinds, strict=True)
    ]
    given += [f"{name}={getattr(kind, 'literal_value', name)}" for name, kind in named.items()]
    source = f"lambda {', '.join([*names, *named])}: function({', '.join(given)})"
    checked = checked_inline(eval(source, {"function": function, "as_array": as_array, "__name__": __name__}))
    return eval(
        f"lambda {', '.join([*names, *named])}: checked({', '.join([*names, *named])})",
        {"checked": checked, "__name__": __name__},
    )
