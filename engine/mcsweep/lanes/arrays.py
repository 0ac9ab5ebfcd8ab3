"""Arrays whose elements are numbers in lanes. Shapes are the same in all lanes, and are not known until run time.

An array starts as a formula for its elements, so that an expression is one loop with no temporaries. It is *stored*
once it gets a name, or would be read more than once.
"""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from mcsweep.lanes.context import Context, Refusal
from mcsweep.native.emitter import BOOL, FLOAT, INT, KINDS, Kind, Number, Scalar, kind_of, varies

Index = tuple[Scalar, ...]
READ_ONLY = "it changes an array that is not its own", "Work on a .copy()."
TWO_NAMES = "it changes an array that may have another name", "Assign a .copy() in the branch or loop."
NUMBERS = Number | bool | int | float | np.number | np.bool_


@dataclass(eq=False)
class Storage:
    """The memory behind an array and its views."""

    site: Any
    hoisted_from: Any = None
    is_written: bool = False
    lock: tuple[str, str] | None = None  # why it cannot be written to


@dataclass(eq=False)
class Array:
    shape: Index
    kind: Kind
    varying: bool
    fixed: bool
    storage: Storage
    formula: Callable[[Index], Scalar] | None = None
    reads: frozenset[Storage] = frozenset()
    address: Scalar = None  # of the first element, or row of lanes. It varies in a view that each lane chose for itself
    strides: Index = ()

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def sources(self) -> frozenset[Storage]:
        return self.reads if self.formula else frozenset([self.storage])


class Selection(NamedTuple):
    """y[mask], whose length differs between lanes: the whole array, and which of its items or rows count."""

    values: Array
    chosen: Array


@dataclass(eq=False)
class List:
    """Its items, or an array of them if a loop fills it."""

    items: list[Any] | Array
    made_at: Any = None
    made_in: Any = None  # the trip of a loop

    def reserve(self, c: Context, length: Scalar) -> None:
        """Make room for an item from each trip of the loop that follows."""
        if self.items == []:
            self.items = empty(c, (c.agreed(length),), c.facts["filled", self.made_at], True)


def is_varying(x: Any) -> bool:
    return (x.varying or varies(x.address)) if isinstance(x, Array) else varies(x)


def kind_in(x: Any) -> Kind:
    return x.kind if isinstance(x, Array) else kind_of(x)


def shape_of(x: Any) -> Index:
    return x.shape if isinstance(x, Array) else ()


def counted(size: Any) -> Array | None:
    """The mask whose true items this number counts, if it is known to."""
    return getattr(size, "counts", None)


def same(a: Scalar, b: Scalar) -> bool:
    """Whether two sizes are known to be equal."""
    if counted(a) and counted(b):
        return counted(a) is counted(b)
    return a is b or (not isinstance(a, Number) and not isinstance(b, Number) and a == b)


def lazy(c: Context, shape: Index, formula: Callable[[Index], Scalar], kind: Kind, *operands: Any) -> Array:
    reads = frozenset(storage for x in operands if isinstance(x, Array) for storage in x.sources)
    varying, site, place, is_trusted = any(map(is_varying, operands)), c.site, c.place, c.is_trusted

    def in_its_place(index: Index) -> Scalar:
        saved, (c.site, c.place, c.is_trusted) = (c.site, c.place, c.is_trusted), (site, place, is_trusted)
        value = formula(index)
        c.site, c.place, c.is_trusted = saved
        return value

    return Array(shape, kind, varying, c.emit.in_setup, Storage(site, c.hoisted_from), in_its_place, reads)


def sizes(c: Context, shape: Any) -> Index:
    """A shape that the code states."""
    found = tuple(map(c.agreed, leaves([shape])))
    for size in found:
        if kind_of(size) != INT:
            raise Refusal(
                "a size is not a whole number", "Annotate a setting as `n: int`, or give labels .astype(int)."
            )
        c.fail(size < 0, ValueError("a size cannot be negative"))
    return found


def empty(c: Context, shape: Index, kind: Kind, varying: bool, storage: Storage | None = None) -> Array:
    storage = storage or Storage(c.site, c.hoisted_from)
    varying = varying or ("written", storage.site) in c.facts
    strides: Index = (8 * c.emit.width if varying else 8,)
    for size in reversed(shape):
        strides = (strides[0] * size, *strides)
    return Array(shape, kind, varying, c.emit.in_setup, storage, address=c.allocate(strides[0]), strides=strides[1:])


def stored(c: Context, x: Any) -> Any:
    """Make sure that an array, and any in a tuple, is in memory."""
    if isinstance(x, Array) and x.formula:
        with c.emit.region(setup=x.fixed or c.emit.in_setup):
            out = empty(c, x.shape, x.kind, x.varying, x.storage)
            fill(c, out, x.formula)
        x.formula, x.varying, x.address, x.strides = None, out.varying, out.address, out.strides
    for member in members(x):
        stored(c, member)
    return x


def members(x: Any) -> Sequence[Any]:
    if isinstance(x, List):
        return x.items if isinstance(x.items, list) else [x.items]
    return x if isinstance(x, tuple) else ()


def leaves(values: Iterable[Any]) -> Iterator[Any]:
    for x in values:
        yield from leaves(members(x)) if isinstance(x, tuple | List) else [x]


def copy(c: Context, array: Array, kind: Kind | None = None) -> Array:
    kind = array.kind if kind is None else kind
    return lazy(c, array.shape, lambda index: converted(c, item(c, array, index), kind), kind, array)


def converted(c: Context, x: Scalar, kind: Kind) -> Scalar:
    if kind == INT and kind_of(x) == FLOAT and not c.is_trusted:
        c.fail(c.emit.apply("ne", x, x), ValueError("cannot convert float NaN to integer"))
        c.fail(c.emit.intrinsic("fabs", x) >= 2.0**63, OverflowError("this number is too big for an integer"))
    return x if kind_of(x) == kind else c.emit.cast(x, kind)


@contextmanager
def indices(c: Context, shape: Index) -> Iterator[Index]:
    with ExitStack() as loops:
        yield tuple(loops.enter_context(c.emit.range(size)) for size in shape)


def address_of(array: Array, index: Index) -> Scalar:
    return sum((i * stride for i, stride in zip(index, array.strides, strict=True)), array.address)


def item(c: Context, array: Any, index: Index) -> Scalar:
    if not isinstance(array, Array):
        return array
    if array.formula:
        return array.formula(index)
    emit, address, dtype = c.emit, address_of(array, index), float if array.kind == FLOAT else np.int64
    if not (array.varying and varies(address)):
        return emit.cast(emit.load(address, dtype, array.varying), array.kind)
    value = emit.variable(max(array.kind, INT), True)
    _by_agreement(
        c,
        address,
        lambda row: emit.set(value, emit.load(row, dtype, row=True)),
        lambda own: emit.set(value, emit.load(own, dtype)),
    )
    return emit.cast(emit.get(value), array.kind)


def _by_agreement(c: Context, address: Number, together: Callable[..., None], apart: Callable[..., None]) -> None:
    """Lanes often choose the same row, as they do by the group labels of a fixed design, and that is quicker."""
    emit, first = c.emit, c.emit.first(address)
    with emit.branch(differ := emit.any(emit.apply("ne", address, first))):
        apart(address + 8 * emit.lane)
    with emit.branch(emit.negate(differ)):
        together(first)


def put(c: Context, array: Array, index: Index, value: Scalar, where: Scalar = True) -> None:
    emit, address, value = c.emit, address_of(array, index), converted(c, value, array.kind)
    if array.varying and varies(address):
        where = where & emit.mask
        _by_agreement(
            c, address, lambda row: emit.store(row, value, True, where), lambda own: emit.store(own, value, where=where)
        )
    else:
        emit.store(emit.first(address), value, array.varying, where if array.varying else True)


def fill(c: Context, out: Array, formula: Callable[[Index], Scalar], where: Scalar = True) -> None:
    with indices(c, out.shape) as index:
        put(c, out, index, formula(index), where)


def claim(c: Context, array: Array) -> None:
    """Before an array is written to."""
    storage = stored(c, array).storage
    if storage.lock:
        raise Refusal(*storage.lock)
    storage.is_written = True
    if not array.varying:
        c.learn(("written", storage.site))
    if storage.hoisted_from not in (None, c.hoisted_from):
        c.learn(("stays", storage.hoisted_from))


def _constant(c: Context, x: np.ndarray) -> Array:
    if id(x) not in c.tables:
        table, storage = (
            np.array(x, float if x.dtype.kind == "f" else np.int64, order="C"),
            Storage(None, lock=READ_ONLY),
        )
        with c.emit.region(setup=True):
            address = c.emit.table(table)
        c.tables[id(x)] = (
            x,
            Array(x.shape, KINDS[x.dtype.kind], False, True, storage, address=address, strides=table.strides),
        )
    return c.tables[id(x)][1]


def as_array(c: Context, x: Any) -> Any:
    """An Array, a Selection or a number, from anything that NumPy would take."""
    if isinstance(x, Array | Selection | NUMBERS):
        return x
    if isinstance(x, List) and isinstance(x.items, Array):
        return x.items
    if isinstance(x, np.ndarray) and x.dtype.kind in KINDS:
        return _constant(c, x) if x.ndim else x.item()
    if not isinstance(x, tuple | list | List):
        raise Refusal(f"it computes with a {type(x).__name__}", "Use numbers and arrays.")
    rows = [as_array(c, row) for row in (x if isinstance(x, list) else members(x))]
    kind, shape = max(map(kind_in, rows), default=FLOAT), shape_of(rows[0] if rows else 0)
    out = empty(c, (len(rows), *shape), kind, any(map(is_varying, rows)))
    for i, row in enumerate(rows):
        require_shape(c, shape_of(row), shape, "the rows of an array must have one shape")
        with indices(c, shape) as index:
            put(c, out, (i, *index), item(c, row, index))
    return out


def require_shape(c: Context, shape: Index, wanted: Index, rule: str, error: type[Exception] = ValueError) -> None:
    if len(shape) != len(wanted):
        raise Refusal(rule, "")
    for a, b in zip(shape, wanted, strict=True):
        if not same(a, b):
            c.fail(c.emit.apply("ne", a, b), error(rule))


def broadcast(c: Context, shapes: Iterable[Index]) -> Index:
    emit, result = c.emit, list[Scalar]()
    for shape in shapes:
        result[:0] = [1] * (len(shape) - len(result))
        for axis, b in enumerate(shape, len(result) - len(shape)):
            if not (same(a := result[axis], b) or same(b, 1)):
                result[axis] = b if same(a, 1) else emit.select(emit.apply("eq", a, 1), b, a)
                fits = True if same(a, 1) else emit.apply("eq", result[axis], b) | emit.apply("eq", b, 1)
                c.fail(emit.negate(fits), ValueError("operands could not be broadcast together"))
    return tuple(result)


def spread(c: Context, x: Any, shape: Index) -> Callable[[Index], Scalar]:
    """The items of x, repeated over a shape that it broadcasts to."""
    own = shape_of(x)
    wanted = shape[len(shape) - len(own) :]
    is_repeated = len(own) < len(shape) or any(same(a, 1) and not same(b, 1) for a, b in zip(own, wanted, strict=True))
    if isinstance(x, Array) and (is_repeated or x.fixed > c.emit.in_setup):
        stored(c, x)
    steps = [1 if same(a, b) else c.emit.apply("ne", a, 1) for a, b in zip(own, wanted, strict=True)]
    return lambda index: item(c, x, tuple(i * s for i, s in zip(index[len(index) - len(own) :], steps, strict=True)))


def spread_exactly(c: Context, x: Any, shape: Index) -> Callable[[Index], Scalar]:
    rule = "the value's shape does not fit the place that it is put in"
    if isinstance(x, Selection):
        raise Refusal("it stores y[mask], whose length varies", "Use np.where(mask, new, old).")
    require_shape(c, broadcast(c, [shape, shape_of(x)]), shape, rule)
    return spread(c, x, shape)


def _only_if(c: Context, function: Callable[..., Scalar], kind: Kind, is_chosen: Scalar, *numbers: Scalar) -> Scalar:
    """So that an item that is not selected can neither raise nor draw."""
    emit, outer, result = c.emit, c.emit.mask, c.emit.variable(kind, True)
    emit.set(result, 0)
    with emit.branch(emit.any(is_chosen)):
        emit.mask = outer & emit.cast(is_chosen, BOOL, varying=True)
        emit.set(result, function(*numbers))
    emit.mask = outer
    return emit.get(result)


def elementwise(c: Context, function: Callable[..., Scalar], *operands: Any, kind: Kind | None = None) -> Any:
    """By default the result has the latest of the operands' kinds."""
    operands = tuple(as_array(c, x) for x in operands)
    if masks := {x.chosen for x in operands if isinstance(x, Selection)}:
        if len(masks) > 1 or any(isinstance(x, Array) for x in operands):
            raise Refusal("it combines arrays whose length varies", "Select last, as in (a * b)[mask].sum().")
        chosen, whole = masks.pop(), [x.values if isinstance(x, Selection) else x for x in operands]
        if any(len(shape_of(x)) not in (0, chosen.ndim) for x in whole):
            raise Refusal("it computes with some rows of a matrix", "Select last, as in (X @ beta)[mask].")
        kind = max(map(kind_in, whole)) if kind is None else kind
        values = elementwise(c, partial(_only_if, c, function, kind), chosen, *whole, kind=kind)
        return Selection(replace(values, varying=True), chosen)
    if not any(isinstance(x, Array) for x in operands):
        return function(*operands)
    shape = broadcast(c, map(shape_of, operands))
    items, kind = [spread(c, x, shape) for x in operands], max(map(kind_in, operands)) if kind is None else kind
    return lazy(c, shape, lambda index: c.emit.cast(function(*(at(index) for at in items)), kind), kind, *operands)


def reduce(c: Context, step: Callable[..., Scalar], start: Scalar, x: Any, axis: Any, keepdims: bool = False) -> Any:
    """`total = step(total, item)` along an axis, or along all of them."""
    emit, x = c.emit, as_array(c, x)
    chosen: Any
    x, chosen = x if isinstance(x, Selection) else (x, True)
    if chosen is not True and (chosen.ndim != x.ndim or axis not in (None, 0)):
        raise Refusal("it sums some rows of a matrix", "Multiply by the mask, as in mask @ X.")
    shape, kind = shape_of(x), max(kind_of(start), kind_in(x) if kind_of(start) != BOOL else BOOL)
    axes = range(len(shape)) if axis is None else [range(len(shape))[one] for one in np.atleast_1d(axis)]
    kept = [one for one in range(len(shape)) if one not in axes]

    def total(outer: Index) -> Scalar:
        result = emit.variable(kind, is_varying(x) or is_varying(chosen))
        emit.set(result, start)
        with indices(c, tuple(shape[one] for one in axes)) as inner:
            by_axis = dict(zip(range(len(shape)) if keepdims else kept, outer, strict=True))
            index = tuple(i for _, i in sorted((by_axis | dict(zip(axes, inner, strict=True))).items()))
            emit.set(result, step(emit.get(result), item(c, x, index)), item(c, chosen, index))
        return emit.get(result)

    left = tuple(1 if one in axes else size for one, size in enumerate(shape) if keepdims or one in kept)
    return lazy(c, left, total, kind, x, chosen) if left else total(())


def matmul(c: Context, a: Any, b: Any) -> Any:
    emit, a, b = c.emit, as_array(c, a), as_array(c, b)
    if isinstance(a, Selection) and a.values.ndim > a.chosen.ndim and isinstance(b, Array):
        return Selection(matmul(c, a.values, b), a.chosen)
    if isinstance(a, Selection) and isinstance(b, Selection):
        return reduce(
            c, operator.add, 0, elementwise(c, operator.mul, a, b, kind=max(a.values.kind, b.values.kind, INT)), None
        )
    if not all(isinstance(x, Array) and x.ndim <= 2 for x in (a, b)):
        raise Refusal("it takes a product of things other than whole vectors and matrices", "Use np.sum(a * b).")
    require_shape(c, a.shape[-1:], b.shape[:1], "the sizes of a matrix product do not match")
    for x, other in ((a, b), (b, a)):
        if other.ndim == 2 or x is other or x.fixed > emit.in_setup:
            stored(c, x)
    kind = max(a.kind, b.kind)

    def product(index: Index) -> Scalar:
        total = emit.variable(max(kind, INT), is_varying(a) or is_varying(b))
        emit.set(total, 0)
        with emit.range(a.shape[-1]) as k:
            x, y, so_far = item(c, a, (*index[: a.ndim - 1], k)), item(c, b, (k, *index[a.ndim - 1 :])), emit.get(total)
            emit.set(total, emit.intrinsic("fma", x, y, so_far) if kind == FLOAT else x * y + so_far)
        return emit.cast(emit.get(total), kind)

    shape = a.shape[:-1] + b.shape[1:]
    return lazy(c, shape, product, kind, a, b) if shape else product(())


def size_of(array: Array) -> Scalar:
    return prod(array.shape)
