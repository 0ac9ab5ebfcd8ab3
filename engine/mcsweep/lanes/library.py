"""The functions of Python and NumPy that lanes have, beyond those of numbers."""

import math
import operator
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from mcsweep.errors import suggest
from mcsweep.lanes import arrays, indexing, recipes
from mcsweep.lanes.arrays import Array, List, Selection, as_array
from mcsweep.lanes.context import Context, Refusal
from mcsweep.lanes.flow import Items
from mcsweep.lanes.indexing import Slice
from mcsweep.lanes.operations import KINDS_OF_TYPES, OPERATIONS, Operation, astype, compiles
from mcsweep.lanes.variates import Stream
from mcsweep.native.emitter import BOOL, FLOAT, INT, Number, Scalar, kind_of
from mcsweep.numerics import sequences
from mcsweep.random.generator import RngType

MOST_UNROLLED, MOST_UNROLLED_IF_TRUSTED = 4, 16
HINTS = {
    "sort": "Sort the data once, in `statistics`.",
    "median": "Take it once, in `statistics`.",
    "lstsq": "Use np.linalg.solve(X.T @ X, X.T @ y), or fit once in `statistics`.",
    "choice": "Use mcsweep.categorical(rng, weights), or rng.integers.",
    "rvs": "Draw from `rng`.",
    "print": "Remove it.",
    **dict.fromkeys(["logpdf", "pdf", "logpmf", "pmf"], "Write out the density's formula."),
}
ARRAY_METHODS = {
    name: getattr(np, name)
    for name in "sum mean var std prod min max any all dot copy cumsum clip ravel trace diagonal argmax argmin".split()  # noqa: SIM905
} | {"astype": np.ndarray.astype, "reshape": np.ndarray.reshape, "flatten": np.ravel, "transpose": np.transpose}


class Method(NamedTuple):
    function: Any
    owner: Any


def find(function: Any) -> Operation | None:
    if recipe := recipes.add_at if function == np.add.at else recipes.find(function):
        return lambda c, *arguments, **keywords: c.call(recipe, arguments, keywords)
    return OPERATIONS.get(function)


@compiles(getattr)
def _attribute(c: Context, x: Any, name: str) -> Any:
    if isinstance(x, Stream):
        if name not in Stream.METHODS:
            raise Refusal(f"it calls rng.{name}", HINTS.get(name, ""))
        return Method(RngType.methods[name], x)
    if not isinstance(x, Array | Selection | Number | np.ndarray | List):
        if hasattr(x, "_fields") and not hasattr(x, name):
            raise Refusal(f"there is no .{name}", suggest(name, x._fields))
        return getattr(x, name)
    if name in ARRAY_METHODS:
        return Method(ARRAY_METHODS[name], x)
    if name not in ("T", "shape", "size", "ndim") or isinstance(x, List):
        raise Refusal(f"it uses .{name}", "Fill an array from np.empty." if name == "append" else "")
    return c.call({"T": np.transpose}.get(name) or getattr(np, name), [x], {})


@compiles(np.shape)
def _shape(c: Context, x: Any) -> tuple[Scalar, ...]:
    if not isinstance(x := as_array(c, x), Selection):
        return arrays.shape_of(x)
    return _sum(c, arrays.stored(c, x.chosen)), *x.values.shape[x.chosen.ndim :]


@compiles(len)
def _length(c: Context, x: Any) -> Scalar:
    items = x.items if isinstance(x, List) else x
    return len(items) if isinstance(items, tuple | list | str) and not isinstance(x, Selection) else _shape(c, x)[0]


compiles(np.ndim)(lambda c, x: len(_shape(c, x)))
compiles(np.size)(lambda c, x, axis=None: math.prod(_shape(c, x)) if axis is None else _shape(c, x)[axis])
compiles(np.broadcast_shapes)(lambda c, *shapes: arrays.broadcast(c, shapes))
compiles(slice)(lambda c, start, stop, step=None: Slice(start, stop, step))
compiles(np.transpose)(indexing.transpose)
compiles(np.reshape, np.ndarray.reshape)(indexing.reshape)
compiles(np.ravel)(lambda c, x: indexing.reshape(c, x, -1))
compiles(np.diagonal)(lambda c, x: indexing.diagonal(c, as_array(c, x)))
compiles(np.arange)(indexing.arange)
compiles(round)(lambda c, x: c.call(int, [c.call(np.rint, [x], {})], {}))


@compiles(operator.getitem)
def _getitem(c: Context, whole: Any, index: Any) -> Any:
    return whole.get(c, index) if isinstance(whole, Stream) else indexing.getitem(c, whole, index)


@compiles(operator.setitem)
def _setitem(c: Context, whole: Any, index: Any, value: Any) -> None:
    return whole.set(c, index, value) if isinstance(whole, Stream) else indexing.setitem(c, whole, index, value)


# Making arrays


@compiles(np.full)
def _full(c: Context, shape: Any, fill_value: Any, dtype: Any = None) -> Array:
    value, shape = as_array(c, fill_value) if dtype is None else astype(c, fill_value, dtype), arrays.sizes(c, shape)
    return arrays.lazy(c, shape, arrays.spread_exactly(c, value, shape), arrays.kind_in(value), value)


@compiles(np.empty)
def _empty(c: Context, shape: Any, dtype: Any = float) -> Array:
    """Only the engine may leave the memory as it is: a neighbour's values may be there."""
    return (
        arrays.empty(c, arrays.sizes(c, shape), KINDS_OF_TYPES[dtype], False)
        if c.is_trusted
        else _full(c, shape, 0, dtype)
    )


@compiles(np.full_like)
def _full_like(c: Context, x: Any, fill_value: Any, dtype: Any = None) -> Array:
    own = {BOOL: bool, INT: int, FLOAT: float}[arrays.kind_in(as_array(c, x))]
    return _full(c, _shape(c, x), fill_value, dtype or own)


compiles(np.zeros)(lambda c, shape, dtype=float: _full(c, shape, 0, dtype))
compiles(np.ones)(lambda c, shape, dtype=float: _full(c, shape, 1, dtype))
compiles(np.zeros_like, np.empty_like)(lambda c, x, dtype=None: _full_like(c, x, 0, dtype))
compiles(np.ones_like)(lambda c, x, dtype=None: _full_like(c, x, 1, dtype))


@compiles(np.array, np.copy)
def _array(c: Context, x: Any, dtype: Any = None) -> Any:
    return arrays.elementwise(c, lambda item: item, x) if dtype is None else astype(c, x, dtype)


@compiles(np.asarray, sequences.as_array)
def _asarray(c: Context, x: Any, dtype: Any = None) -> Any:
    x = as_array(c, x)
    return x if dtype is None or KINDS_OF_TYPES.get(dtype) == arrays.kind_in(x) else astype(c, x, dtype)


@compiles(np.diag)
def _diag(c: Context, x: Any) -> Array:
    if (x := arrays.stored(c, as_array(c, x))).ndim == 2:
        return arrays.copy(c, indexing.diagonal(c, x))
    zero = c.emit.cast(0, x.kind)
    return arrays.lazy(
        c, x.shape * 2, lambda i: c.emit.select(c.emit.apply("eq", *i), arrays.item(c, x, i[:1]), zero), x.kind, x
    )


# Reductions


def _reduction(step: Any, start: Scalar, c: Context, x: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return arrays.reduce(c, lambda total, item: step(c, total, item), start, x, axis, keepdims)


def _extreme(ufunc: Any, sign: int, c: Context, x: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    x = as_array(c, x)
    c.fail(c.call(np.size, [x, axis], {}) < 1, ValueError("an empty array has no minimum or maximum"))
    start = {BOOL: sign > 0, INT: sign * (2**63 - 1), FLOAT: sign * math.inf}[
        arrays.kind_in(x[0] if isinstance(x, Selection) else x)
    ]
    return _reduction(OPERATIONS[ufunc], start, c, x, axis, keepdims=keepdims)


@compiles(np.sum)
def _sum(c: Context, x: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    total = arrays.reduce(c, operator.add, 0, x, axis, keepdims)
    if (
        isinstance(x, Array)
        and x.kind == BOOL
        and x.ndim == 1
        and isinstance(total, Number)
        and not x.storage.is_written
    ):
        vars(total)["counts"] = x
    return total


compiles(np.prod)(partial(_reduction, OPERATIONS[operator.mul], 1))
compiles(np.any)(partial(_reduction, OPERATIONS[np.logical_or], False))
compiles(np.all)(partial(_reduction, OPERATIONS[np.logical_and], True))
compiles(np.min, np.amin)(partial(_extreme, np.minimum, 1))
compiles(np.max, np.amax)(partial(_extreme, np.maximum, -1))
compiles(sum)(lambda c, x: c.call(np.sum, [x, 0], {}))


@compiles(np.mean)
def _mean(c: Context, x: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
    total = c.call(np.sum, [x := as_array(c, x), axis], {"keepdims": keepdims})
    return c.call(operator.truediv, [total, c.emit.cast(c.call(np.size, [x, axis], {}), FLOAT)], {})


@compiles(np.bincount)
def _bin_count(c: Context, x: Any, weights: Any = None, minlength: Scalar = 0) -> Array:
    """The length follows the labels only if the data fix them."""
    if (labels := as_array(c, x)).fixed:
        with c.emit.region(setup=True):
            most = c.call(np.max, [labels], {}) + 1
        minlength = _first_best("gt", c, c.agreed(most), minlength)
    elif arrays.same(minlength, 0):
        raise Refusal("the length of np.bincount may change", "Give it minlength=, the number of labels.")
    return c.call(recipes.count_labels, [labels, weights, minlength], {})


def _first_best(name: str, c: Context, *values: Any) -> Scalar:
    """Python's min and max, which keep the earlier of two values unless the later is better."""
    if len(values) == 1:
        return c.call(np.min if name == "lt" else np.max, values, {})
    return reduce(lambda a, b: c.emit.select(c.emit.apply(name, b, a), b, a), values)


compiles(min)(partial(_first_best, "lt"))
compiles(max)(partial(_first_best, "gt"))


# What a loop goes through


@compiles(range)
def _range(c: Context, *ends: Scalar) -> Items:
    start, stop, step = (0, *ends, 1) if len(ends) == 1 else (*ends, 1)[:3]
    if any(kind_of(end) != INT for end in ends):
        raise Refusal("range is given a float", "Annotate a setting that is a whole number: `n: int`.")
    start, stop = (c.agreed(end) if getattr(end, "fixed", False) else end for end in (start, stop))
    count = indexing.count_of(c, start, stop, step)
    is_short = not isinstance(count, Number) and count <= (MOST_UNROLLED_IF_TRUSTED if c.is_trusted else MOST_UNROLLED)
    return Items(count, lambda trip: start + trip * step, is_short, (start,))


@compiles(iter)
def _items(c: Context, x: Any) -> Items:
    if isinstance(x, Items):
        return x
    if isinstance(x, Selection):
        raise Refusal("it loops over y[mask], whose length varies", "Loop over y, with an `if`.")
    is_sequence = isinstance(x.items if isinstance(x, List) else x, tuple | list)
    return Items(_length(c, arrays.stored(c, x)), lambda trip: indexing.getitem(c, x, trip), is_sequence, (x,))


@compiles(tuple)
def _tuple(c: Context, x: Any) -> tuple[Any, ...]:
    items = _items(c, x)
    return tuple(map(items.at, range(items.length)))


@compiles(zip)
def _zip(c: Context, *sequences: Any, strict: bool = False) -> Items:
    own = [_items(c, x) for x in sequences]
    length = _first_best("lt", c, *(one.length for one in own), own[0].length)
    for one in own if strict else ():
        c.fail(c.emit.apply("ne", one.length, length), ValueError("zip's arguments have different lengths"))
    is_unrolled = not isinstance(length, Number) and any(one.unrolled for one in own)
    return Items(length, lambda trip: tuple(one.at(trip) for one in own), is_unrolled, tuple(own))


@compiles(enumerate)
def _enumerate(c: Context, x: Any, start: Scalar = 0) -> Items:
    own = _items(c, x)
    return own._replace(at=lambda trip: (start + trip, own.at(trip)), made_of=(own, start))


@compiles(reversed)
def _reversed(c: Context, x: Any) -> Items:
    own = _items(c, x)
    return own._replace(at=lambda trip: own.at(own.length - 1 - trip))
