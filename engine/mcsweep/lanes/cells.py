"""Variables that branches and loops give several values, of which each lane takes its own."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mcsweep.lanes import arrays
from mcsweep.lanes.arrays import NUMBERS, Array, Selection, Storage
from mcsweep.lanes.context import Context, Refusal
from mcsweep.native.emitter import BOOL, Scalar, varies

UNSET = type("Unset", (), {})()
SAME_KIND = "Give it a value beforehand, and the same kind of value on every path."


def _refusal(name: str) -> Refusal:
    shown = "an expression" if name.startswith("$") else name.partition(".")[0]
    return Refusal(f"{shown} is unset on one path, or has several kinds of value", SAME_KIND)


def _form(x: Any) -> Any:
    """What two values must share if a variable is to hold either."""
    if isinstance(x, Selection):
        return UNSET
    if isinstance(x, tuple):
        return type(x), len(x)
    return "number" if isinstance(x, NUMBERS) else ("array", x.ndim) if isinstance(x, Array) else UNSET


def _rebuilt(like: tuple[Any, ...], items: list[Any]) -> Any:
    return getattr(like, "_make", tuple)(items)


class Cell:
    """A place for values like this one. Its kind, and whether it varies, are learnt from what is put in it."""

    def __init__(self, c: Context, key: tuple[Any, ...], name: str, like: Any, allocate: Any = arrays.empty) -> None:
        self._c, self._key, self._name, self._like = c, key, name, like
        self.parts = (
            [Cell(c, (*key, i), name, part, allocate) for i, part in enumerate(like)] if isinstance(like, tuple) else []
        )
        if _form(like) is UNSET:
            raise _refusal(name)
        if not isinstance(like, tuple):
            self._type = c.facts.setdefault(key, (arrays.kind_in(like), isinstance(like, Array) or varies(like)))
        if isinstance(like, Array):
            self.array = allocate(c, like.shape, *self._type, Storage(key, c.hoisted_from))
        elif not isinstance(like, tuple):
            self._variable = c.emit.variable(*self._type)

    def get(self) -> Any:
        if isinstance(self._like, tuple):
            return _rebuilt(self._like, [part.get() for part in self.parts])
        return self.array if isinstance(self._like, Array) else self._c.emit.get(self._variable)

    def set(self, value: Any, where: Scalar = True) -> None:
        c = self._c
        if _form(value) != _form(self._like):
            raise _refusal(self._name)
        if isinstance(value, tuple):
            for part, own in zip(self.parts, value, strict=True):
                part.set(own, where)
            return
        kind, varying = c.facts[self._key]
        c.learn(self._key, (max(kind, arrays.kind_in(value)), varying or varies(value, where)))
        if not isinstance(value, Array):
            c.emit.set(self._variable, value, where)
        elif value is not self.array:
            outer = c.emit.mask
            with c.emit.branch(c.emit.any(where)):
                c.emit.mask = outer & where
                name = "an array" if self._name.startswith("$") else self._name.partition(".")[0]
                arrays.require_shape(c, value.shape, self.array.shape, f"{name} must keep its shape")
                arrays.fill(c, self.array, lambda i: arrays.item(c, value, i), where if varies(where) else True)
            c.emit.mask = outer


def set_together(c: Context, cells: Sequence[Cell], values: Sequence[Any], where: Scalar = True) -> None:
    """As in `a, b = b, a`: no value is read after its memory has been overwritten."""
    held = [x for x in arrays.leaves(cell.get() for cell in cells) if isinstance(x, Array)]

    def safe(value: Any, cell: Cell) -> Any:
        if isinstance(value, tuple) and len(value) == len(cell.parts):
            return _rebuilt(value, list(map(safe, value, cell.parts)))
        is_at_risk = isinstance(value, Array) and any(own.storage in value.sources for own in held)
        return arrays.stored(c, arrays.copy(c, value)) if is_at_risk and value is not cell.get() else value

    for cell, value in zip(cells, list(map(safe, values, cells)), strict=True):
        cell.set(value, where)


def merged(c: Context, key: tuple[Any, ...], name: str, choices: list[tuple[Scalar, Any]]) -> Any:
    """One of several values, each with the condition under which it holds."""
    emit, (_, first), values = c.emit, choices[0], [value for _, value in choices]
    if all(is_same(value, first) for value in values) and first is not UNSET:
        return first
    if any(_form(value) != _form(first) or _form(value) is UNSET for value in values):
        raise _refusal(name)
    if isinstance(first, tuple):
        by_item = ([(where, value[i]) for where, value in choices] for i in range(len(first)))
        return _rebuilt(first, [merged(c, (*key, i), name, own) for i, own in enumerate(by_item)])
    if not isinstance(first, Array):
        for where, value in choices[1:]:
            first = emit.select(where, value, first)
        return first
    shape = first.shape
    for where, value in choices[1:]:
        taken = emit.cast(emit.any(where), BOOL)
        shape = tuple(
            a if arrays.same(a, b) else emit.select(taken, b, a) for a, b in zip(shape, value.shape, strict=True)
        )
    cell = Cell(c, key, name, replace(first, shape=shape))
    for where, value in choices:
        cell.set(value, where)
    return cell.array


def is_same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and isinstance(a, bool | int | str) and a == b)


def lock_aliases(copied: Sequence[Any], copies: Sequence[Any], others: Sequence[Any]) -> None:
    """Python would give an array a second name where a cell copies it. That shows only if either is written to."""
    sources, results, rest = (
        [x.storage for x in arrays.leaves(xs) if isinstance(x, Array)] for xs in (copied, copies, others)
    )
    if shared := [storage for storage in sources if storage in rest]:
        for storage in (*shared, *results):
            if storage.is_written:
                raise Refusal(*arrays.TWO_NAMES)
            storage.lock = storage.lock or arrays.TWO_NAMES
