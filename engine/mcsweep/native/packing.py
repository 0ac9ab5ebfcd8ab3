"""Values as runs of 64-bit words, so that separately compiled code and Python can hand them to each other.

A value's words are the fields of Numba's own representation of it, in order. Numbers, strings, arrays, None and tuples
of them can be packed. Arrays are not copied: their words point at them.
"""

import ctypes
import inspect
import numbers
import struct
from collections import namedtuple
from collections.abc import Iterator
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core.registry import cpu_target
from numba.extending import intrinsic
from numba.np.numpy_support import as_dtype

from mcsweep.native.intrinsics import I64
from mcsweep.native.routines import numba_type


@cache
def record(*fields: str) -> Any:
    """The one named tuple with these fields. Its name lists them, so cached code finds it without the user's class."""
    made: Any = namedtuple("record", fields, module=__name__)  # type: ignore[misc]
    made.__name__ = made.__qualname__ = "record:" + ",".join(fields)
    return made


def __getattr__(name: str) -> Any:
    if not name.startswith("record:"):
        raise AttributeError(name)
    return record(*filter(None, name.removeprefix("record:").split(",")))


def tuple_type(members: Any, fields: Any = None) -> Any:
    return types.BaseTuple.from_types(list(members), None if fields is None else record(*fields))


def struct_type(named_tuple: Any) -> Any:
    """The type of an annotated NamedTuple of numbers and pointers."""
    return tuple_type(map(numba_type, inspect.get_annotations(named_tuple).values()), named_tuple._fields)


def shareable(kind: Any) -> Any:
    """The type under which a compiled function's result is passed on: with its arrays read-only."""
    kind = types.unliteral(kind)
    if isinstance(kind, types.BaseTuple) and not isinstance(kind, types.LiteralStrKeyDict):
        return tuple_type(map(shareable, kind), getattr(kind, "fields", None))
    if isinstance(kind, types.Optional):
        return types.Optional(shareable(kind.type))
    if isinstance(kind, types.Array):
        return kind.copy(readonly=True)
    if isinstance(kind, types.Integer | types.Float | types.Boolean | types.UnicodeType | types.NoneType):
        return kind
    raise TypeError(f"a {kind} cannot be passed on")


def type_of(value: Any) -> Any:
    """The type under which a Python value is given to compiled code. Lists and Series become arrays."""
    for classes, kind in (
        (bool | np.bool_, types.boolean),
        (numbers.Integral, types.int64),
        (numbers.Real, types.float64),
        (str, types.unicode_type),
        (type(None), types.none),
    ):
        if isinstance(value, classes):
            return kind
    if isinstance(value, tuple):
        return tuple_type(map(type_of, value), getattr(value, "_fields", None))
    array = np.asarray(value)
    if array.dtype.kind not in "biufU":
        raise TypeError(f"compiled code cannot take a {type(value).__name__}")
    return types.Array(from_dtype(array.dtype), array.ndim, "C", readonly=True)


def to_words(kind: Any, value: Any, kept: list[Any]) -> list[int]:
    """Pack a Python value. Whatever the words point at is added to `kept`, which must outlive them."""
    if kind is types.float64:
        return [*struct.unpack("q", struct.pack("d", value))]
    if kind is types.int64 or kind is types.boolean:
        return [int(value)]
    if isinstance(kind, types.CPointer):
        kept.append(value)
        return [0 if value is None else value.ctypes.data]
    if isinstance(kind, types.BaseTuple):
        return [word for member, item in zip(kind, value, strict=True) for word in to_words(member, item, kept)]
    if isinstance(kind, types.Optional):
        return [0] * size_of(kind) if value is None else [*to_words(kind.type, value, kept), 1]
    if isinstance(kind, types.Array):
        kept.append(array := np.require(value, requirements="CA"))
        return [0, 0, array.size, array.itemsize, array.ctypes.data, *array.shape, *array.strides]
    if isinstance(kind, types.UnicodeType):
        width = 1 if max(value, default="") <= "\xff" else 2 if max(value) <= "\uffff" else 4
        kept.append(text := np.array([*map(ord, value), 0], f"u{width}"))
        return [text.ctypes.data, len(value), width, value.isascii(), -1, 0, 0]
    return [0]


def from_words(kind: Any, words: Iterator[int]) -> Any:
    """Unpack a value into Python, copying its arrays."""
    if isinstance(kind, types.BaseTuple):
        items = [from_words(member, words) for member in kind]
        return kind.instance_class(*items) if isinstance(kind, types.BaseNamedTuple) else tuple(items)
    own = [next(words) for _ in range(size_of(kind))]
    if isinstance(kind, types.Optional):
        return from_words(kind.type, iter(own)) if own[-1] else None
    if isinstance(kind, types.Array):
        shape, strides = tuple(own[5 : 5 + kind.ndim]), tuple(own[5 + kind.ndim :])
        layout = {"data": (own[4], True), "shape": shape, "strides": strides, "typestr": as_dtype(kind.dtype).str}
        return np.array(SimpleNamespace(__array_interface__=layout | {"version": 3}))
    if isinstance(kind, types.UnicodeType):
        return "".join(map(chr, np.frombuffer(ctypes.string_at(own[0], own[1] * own[2]), f"u{own[2]}")))
    return None if kind == types.none else np.array(own).view(as_dtype(kind))[0].item()


def _leaves(representation: Any, path: tuple[int, ...] = ()) -> Iterator[tuple[tuple[int, ...], Any]]:
    if isinstance(representation, ir.Aggregate):
        for index, member in enumerate(representation.elements):
            yield from _leaves(member, (*path, index))
    else:
        yield path, representation


@cache
def size_of(kind: Any) -> int:
    return len(list(_leaves(cpu_target.target_context.get_value_type(kind))))


def owner_offsets(kind: Any, start: int = 0) -> Iterator[int]:
    """Which of a packed value's words hold a reference to allocated memory."""
    if isinstance(kind, types.BaseTuple | types.Optional):
        for member in kind if isinstance(kind, types.BaseTuple) else [kind.type]:
            yield from owner_offsets(member, start)
            start += size_of(member)
    elif isinstance(kind, types.Array | types.UnicodeType):
        yield start if isinstance(kind, types.Array) else start + 5


def _slot(builder: Any, pointer: Any, offset: int, leaf: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [I64(offset)]), leaf.as_pointer())


def emit_load(context: Any, builder: Any, kind: Any, pointer: Any, stride: int = 1) -> Any:
    value = context.get_value_type(kind)(None)
    for offset, (path, leaf) in enumerate(_leaves(value.type)):
        if isinstance(leaf, ir.IntType) and leaf.width < 64:
            item = builder.trunc(builder.load(_slot(builder, pointer, offset * stride, I64)), leaf)
        else:
            item = builder.load(_slot(builder, pointer, offset * stride, leaf))
        value = builder.insert_value(value, item, path) if path else item
    context.nrt.incref(builder, kind, value)
    return value


def loader(kind: Any, stride: int = 1) -> Any:
    """An intrinsic that unpacks a value of this type from a pointer to words `stride` apart."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return emit_load(context, builder, kind, args[0], stride)

    return intrinsic(lambda _, pointer: (kind(pointer), emit))


def storer(kind: Any, stride: int = 1) -> Any:
    """An intrinsic that casts a value to this type and packs it. The words then hold references: see owner_offsets."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = _cast(context, builder, args[1], signature.args[1], kind)
        context.nrt.incref(builder, kind, value)
        for offset, (path, leaf) in enumerate(_leaves(value.type)):
            item = builder.extract_value(value, path) if path else value
            item = builder.zext(item, I64) if isinstance(leaf, ir.IntType) else item
            builder.store(item, _slot(builder, args[0], offset * stride, item.type))
        return context.get_dummy_value()

    return intrinsic(lambda _, pointer, value: (types.none(pointer, value), emit))


def _cast(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    """Numba's cast, but a tuple may change its field names, and one value may stand for a tuple of one."""
    if value.type == context.get_value_type(target):
        return value
    if not isinstance(target, types.BaseTuple):
        return context.cast(builder, value, source, target)
    is_tuple = isinstance(source, types.BaseTuple)
    members = (
        [(builder.extract_value(value, i), kind) for i, kind in enumerate(source)] if is_tuple else [(value, source)]
    )
    items = [_cast(context, builder, *member, wanted) for member, wanted in zip(members, target, strict=True)]
    return context.make_tuple(builder, target, items)
