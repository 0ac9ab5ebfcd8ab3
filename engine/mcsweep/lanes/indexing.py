"""Reading and writing parts of arrays: by numbers, slices, an array of labels, or a mask."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from mcsweep.lanes import arrays
from mcsweep.lanes.arrays import Array, Index, List, Selection, as_array, item, stored
from mcsweep.lanes.context import Context, Refusal
from mcsweep.native.emitter import BOOL, FLOAT, INT, Number, Scalar, kind_of, varies

MASK_SHAPE = "a mask does not have the shape of what it indexes"


class Slice(NamedTuple):
    start: Any
    stop: Any
    step: Any


def _position(c: Context, i: Scalar, size: Scalar) -> Scalar:
    if kind_of(i) in (BOOL, FLOAT):
        raise Refusal("an index is not an integer", "Start labels as integers, or use .astype(int).")
    if c.is_trusted:
        return i
    i = c.emit.select(i < 0, i + size, i)
    c.fail((i < 0) | (i >= size), IndexError("index is out of bounds"))
    return i


def _ends(c: Context, part: Slice, size: Scalar) -> tuple[Scalar, Scalar, int]:
    """The first index, the one beyond the last, and the step."""
    emit, step = c.emit, 1 if part.step is None else part.step
    low, high = (0, size) if step > 0 else (-1, size - 1)

    def clipped(i: Scalar, default: Scalar) -> Scalar:
        if i is None:
            return default
        i = emit.select(i < 0, i + size, i)
        return emit.select(i < low, low, emit.select(i > high, high, i))

    return clipped(part.start, low if step > 0 else high), clipped(part.stop, high if step > 0 else low), step


def count_of(c: Context, start: Scalar, stop: Scalar, step: int) -> Scalar:
    span = stop - start if step > 0 else start - stop
    span = span if span is stop and c.is_trusted else c.emit.select(span < 0, 0, span)
    return span if abs(step) == 1 else c.emit.apply("floordiv", span + (abs(step) - 1), abs(step))


def _view(c: Context, array: Array, parts: list[Any]) -> Array:
    """With numbers, slices and new axes. It may have no axes left."""
    axes = iter(zip(stored(c, array).shape, array.strides, strict=True))
    address, kept = array.address, list[tuple[Scalar, Scalar]]()
    for part in parts:
        size, stride = (1, 0) if part is None else next(axes)
        if part is None or (isinstance(part, Slice) and all(end is None for end in part)):
            kept.append((size, stride))
        elif isinstance(part, Slice):
            start, stop, step = _ends(c, Slice(*map(c.agreed, part)), size)
            address = address + start * stride
            kept.append((count_of(c, start, stop, step), stride * step))
        else:
            address = address + _position(c, part, size) * stride
    shape, strides = zip(*kept, strict=True) if kept else ((), ())
    return replace(array, shape=shape, strides=strides, address=address, fixed=c.emit.in_setup)


def _parts(c: Context, array: Array, index: Any) -> list[Any]:
    """One for each axis, and any new axes."""
    given = list(index) if type(index) is tuple else [index]
    parts: list[Any] = [
        part if part is None or part is ... or isinstance(part, Slice) else as_array(c, part) for part in given
    ]
    used = sum(part.ndim if _is_mask(part) else part is not None and part is not ... for part in parts)
    if used > array.ndim:
        raise Refusal("it gives an array too many indices", "")
    at = next((place for place, part in enumerate(parts) if part is ...), len(parts))
    return [*parts[:at], *[Slice(None, None, None)] * (array.ndim - used), *parts[at + 1 :]]


def _is_mask(part: Any) -> bool:
    return isinstance(part, Array) and part.kind == BOOL


def _mask_in(c: Context, array: Array, parts: list[Any]) -> Array | None:
    """Which items a mask takes, or a slice of a vector whose ends differ between lanes."""
    (first, *rest), size = parts, array.shape[0]
    if _is_mask(first) and all(isinstance(part, Slice) and all(end is None for end in part) for part in rest):
        arrays.require_shape(c, first.shape, array.shape[: first.ndim], MASK_SHAPE, IndexError)
        return first
    is_moving = isinstance(first, Slice) and any(varies(end) and not end.fixed for end in first)
    if is_moving and not rest and first.step is None:
        start, stop, _ = _ends(c, first, size)
        return arrays.lazy(c, (size,), lambda i: (i[0] >= start) & (i[0] < stop), BOOL, start, stop)
    if any(isinstance(part, Selection) or _is_mask(part) for part in parts):
        raise Refusal("it gives a mask beside another index", "Multiply by the mask, or use np.where(mask, a, b).")
    return None


def _by_labels(c: Context, array: Array, parts: list[Any]) -> tuple[Array, Index, Callable[[Index], Index]]:
    """A view, the shape that arrays of labels give it, and each item's index in the view."""
    places = [place for place, part in enumerate(parts) if part is not None and not isinstance(part, Slice)]
    if places[-1] - places[0] >= len(places):
        raise Refusal("it has a slice between its indices", "Index in two steps.")
    labels = [parts[place] for place in places]
    view = _view(c, array, [Slice(None, None, None) if place in places else part for place, part in enumerate(parts)])
    first, last, shape = places[0], places[-1] + 1, arrays.broadcast(c, map(arrays.shape_of, labels))
    items = [arrays.spread(c, label, shape) for label in labels]

    def place_of(index: Index) -> Index:
        own = index[first : first + len(shape)]
        found = (_position(c, at(own), size) for at, size in zip(items, view.shape[first:last], strict=True))
        return *index[:first], *found, *index[first + len(shape) :]

    return view, (*view.shape[:first], *shape, *view.shape[last:]), place_of


def held(c: Context, mask: Array) -> Array:
    """A mask that will not change while a selection uses it."""
    mask = arrays.copy(c, mask) if mask.storage.is_written else mask
    mask.storage.lock = mask.storage.lock or ("it changes a mask after using it", "Make a new mask.")
    return mask


def getitem(c: Context, whole: Any, index: Any) -> Any:
    if isinstance(whole, Selection):
        raise Refusal("it indexes y[mask], whose length varies", "Use np.where(mask, a, b).")
    sequence = whole.items if isinstance(whole, List) else whole
    if isinstance(sequence, tuple | list) and not isinstance(index, Number):
        return sequence[slice(*index) if isinstance(index, Slice) else index]
    parts = _parts(c, array := as_array(c, whole), index)
    if chosen := _mask_in(c, array, parts):
        return Selection(arrays.copy(c, array), held(c, chosen))
    if labels := [part for part in parts if isinstance(part, Array)]:
        view, shape, place_of = _by_labels(c, array, parts)
        numbers = [part for part in parts if isinstance(part, Number)]
        return arrays.lazy(c, shape, lambda i: item(c, view, place_of(i)), array.kind, view, *labels, *numbers)
    view = _view(c, array, parts)
    return view if view.shape else item(c, view, ())


def setitem(c: Context, array: Any, index: Any, value: Any) -> None:
    if not isinstance(array, Array):
        raise Refusal(f"it changes an item of a {type(array).__name__.lower()}", "Use an array of your own.")
    arrays.claim(c, array)
    parts, value, mask = _parts(c, array, index), as_array(c, value), c.emit.mask
    if isinstance(value, Array) and array.storage in value.sources:
        value = stored(c, arrays.copy(c, value))
    parts = [stored(c, arrays.copy(c, p)) if isinstance(p, Array) and array.storage in p.sources else p for p in parts]
    view, shape, place_of, chosen = array, array.shape, lambda index: index, _mask_in(c, array, parts)
    if chosen and isinstance(value, Selection) and value.chosen is chosen and value.values.ndim == array.ndim:
        value = stored(c, value.values)
    elif chosen and not isinstance(value, arrays.NUMBERS):
        raise Refusal("it stores an array by a mask", "Name the mask and use it on both sides, or use np.where.")
    if not chosen and any(isinstance(part, Array) for part in parts):
        view, shape, place_of = _by_labels(c, array, parts)
    elif not chosen:
        shape = (view := _view(c, array, parts)).shape
    values = arrays.spread_exactly(c, value, shape)
    with arrays.indices(c, shape) as at:
        arrays.put(c, view, place_of(at), values(at), item(c, chosen, at[: chosen.ndim]) & mask if chosen else mask)


def transpose(c: Context, x: Any) -> Any:
    if not isinstance(x := stored(c, as_array(c, x)), Array):
        return x
    return replace(x, shape=x.shape[::-1], strides=x.strides[::-1])


def diagonal(c: Context, x: Array) -> Array:
    rows, columns = stored(c, x).shape
    size = rows if arrays.same(rows, columns) else c.emit.select(rows < columns, rows, columns)
    return replace(x, shape=(size,), strides=(sum(x.strides),))


def reshape(c: Context, x: Any, *shape: Any) -> Array:
    """A copy that cannot be written to, where NumPy might give a view."""
    original, emit = as_array(c, x), c.emit
    flat, sizes = stored(c, arrays.copy(c, original)), list(map(c.agreed, arrays.leaves(shape)))
    for storage in (flat.storage, original.storage):
        storage.lock = storage.lock or ("it changes an array that has been reshaped", "Reshape a .copy().")
    flat.storage = arrays.Storage(None, lock=flat.storage.lock)
    known = arrays.prod(size for size in sizes if not arrays.same(size, -1))
    c.fail(emit.apply("le", known, 0), error := ValueError("an array cannot be given this shape"))
    sizes = [emit.apply("floordiv", arrays.size_of(flat), known) if arrays.same(n, -1) else n for n in sizes]
    c.fail(emit.apply("ne", arrays.prod(sizes), arrays.size_of(flat)), error)
    strides = [flat.strides[-1] * arrays.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]
    return replace(flat, shape=tuple(sizes), strides=tuple(strides))


def arange(c: Context, *ends: Scalar) -> Array:
    start, stop, step = (0, *ends, 1) if len(ends) == 1 else (*ends, 1)[:3]
    if any(kind_of(end) != INT for end in ends):
        raise Refusal("np.arange is given floats", "Scale an arange of integers.")
    count = count_of(c, start := c.agreed(start), c.agreed(stop), step)
    return arrays.lazy(c, (count,), lambda index: start + index[0] * step, INT)
