"""Lists and tuples, however nested and of whatever mix of numbers, as arrays."""

from typing import Any

import numpy as np
from numba import types

from mcsweep.native.operations import as_dtype
from mcsweep.native.routines import by_type

SEQUENCES = types.List | types.BaseTuple


def _leaves(kind: Any) -> list[Any]:
    if isinstance(kind, SEQUENCES):
        return [
            leaf for member in (kind if isinstance(kind, types.BaseTuple) else [kind.dtype]) for leaf in _leaves(member)
        ]
    return [types.unliteral(getattr(kind, "dtype", kind))]


def is_sequence(kind: Any) -> bool:
    """Of numbers, arrays or other such sequences."""
    leaves = _leaves(kind) if isinstance(kind, SEQUENCES) else []
    return bool(leaves) and all(isinstance(leaf, types.Number | types.Boolean) for leaf in leaves)


@by_type
def _shape(x: Any) -> Any:
    return (lambda x: (len(x),) + _shape(x[0])) if isinstance(x, SEQUENCES) else (lambda x: np.shape(x))  # noqa: RUF005


@by_type
def _fill(out: Any, first: Any, x: Any) -> Any:
    """Put the items of x in the rows from `first` on."""

    def by_loop(out: Any, first: int, x: Any) -> None:
        for i in range(len(x)):
            _put(out, first + i, x[i])

    def by_recursion(out: Any, first: int, x: Any) -> None:
        _put(out, first, x[0])
        _fill(out, first + 1, x[1:])

    if isinstance(x, types.List | types.UniTuple):
        return by_loop
    return by_recursion if len(x) else lambda out, first, x: None


@by_type
def _put(out: Any, i: Any, x: Any) -> Any:
    def whole(out: Any, i: int, x: Any) -> None:
        if np.shape(x) != out.shape[1:]:
            raise ValueError("the rows of an array must have one shape")
        out[i] = x

    def by_items(out: Any, i: int, x: Any) -> None:
        if len(x) != out.shape[1]:
            raise ValueError("the rows of an array must have one shape")
        _fill(out[i], 0, x)

    return by_items if isinstance(x, SEQUENCES) else whole


@by_type
def as_array(x: Any) -> Any:
    if not is_sequence(x):
        return lambda x: x
    dtype, is_flat = np.result_type(*map(as_dtype, _leaves(x))).type, _leaves(x) == [getattr(x, "dtype", None)]

    def gathered(x: Any) -> Any:
        out = np.empty(_shape(x), dtype)
        _fill(out, 0, x)
        return out

    return (lambda x: np.array(x)) if is_flat else gathered
