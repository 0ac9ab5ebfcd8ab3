"""What a compiled function returns, taken apart: out of its tuples and dicts, and with its numbers as float64."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from mcsweep.declare.answers import Draws, Estimate, centre, named_centre, real
from mcsweep.declare.fits import Fit, as_estimate
from mcsweep.native.extensions import anywhere, compile_as
from mcsweep.native.packing import cast, shareable

NUMBERS = types.Integer | types.Float | types.Boolean
RESULT_CLASSES: dict[Any, Any] = {Estimate._fields: Estimate, Draws._fields: Draws}


class Piece(NamedTuple):
    path: tuple[int | str, ...]  # indices of tuples, and keys of dicts
    kind: Any  # that it is converted to


def real_type(kind: Any) -> Any:
    """What `real` makes of a value of this type, or None if it is not numbers."""
    if isinstance(kind, NUMBERS):
        return types.float64
    if isinstance(kind, types.Array) and isinstance(kind.dtype, NUMBERS):
        return types.Array(types.float64, kind.ndim, "C") if kind.ndim else types.float64
    inner = real_type(kind.dtype) if isinstance(kind, types.List | types.UniTuple) else None
    return inner and types.Array(types.float64, getattr(inner, "ndim", 0) + 1, "C")


def _real(value: Any) -> Any:
    def converted(value: Any) -> Any:
        out = np.empty(value.shape)
        for i, item in enumerate(value.flat):
            out.flat[i] = item
        return out

    def stacked(value: Any) -> Any:
        out = np.empty((len(value), len(value[0])))
        for i in range(len(value)):
            out[i] = value[i]
        return out

    if isinstance(value, types.Array):
        return (lambda value: value) if value == real_type(value) else converted if value.ndim else _only_item
    if isinstance(value, types.List | types.BaseTuple):
        return (
            stacked if isinstance(getattr(value, "dtype", None), types.Array) else lambda value: real(np.array(value))
        )
    return lambda value: np.float64(value * 1.0)


def _only_item(value: Any) -> Any:
    return np.float64(value[()])


def _centre(estimate: Any) -> Any:
    if isinstance(estimate, types.UnicodeType | types.StringLiteral):
        return lambda estimate: named_centre(estimate)
    return lambda estimate: (real(estimate), False)


anywhere(named_centre)
compile_as(real, _real)
compile_as(centre, _centre)


def is_fit(kind: Any) -> bool:
    return getattr(kind, "fields", None) == Fit._fields


def members_of(kind: Any) -> list[Any]:
    return list(kind) if isinstance(kind, types.BaseTuple) else [kind]


def results_in(kind: Any, variants: tuple[str, ...], variant: str, path: tuple[Any, ...] = ()) -> Iterator[Piece]:
    """The results for one variant, in order. Each is optional, and a TypeError says that one is no result."""
    kind = kind.type if isinstance(kind, types.Optional) else kind
    if isinstance(kind, types.Tuple) and len(kind) and kind[0] == types.ellipsis:  # a dict, as `rewrites` leaves it
        index = 1 + variants.index(variant)
        yield from results_in(kind[index], variants, variant, (*path, index))
    elif isinstance(kind, types.LiteralStrKeyDict):
        if sorted(kind.fields) != sorted(variants):
            raise TypeError(kind)
        yield from results_in(
            kind.types[kind.fields.index(variant)], variants, variant, (*path, kind.fields.index(variant))
        )
    elif isinstance(kind, types.DictType) and variants:
        yield from results_in(kind.value_type, variants, variant, (*path, variant))
    elif is_fit(kind):
        members = [kind[0], kind[1], types.float64, types.float64, kind[3], *[types.float64] * 3]
        yield Piece(path, types.Optional(shareable(types.BaseTuple.from_types(members, Estimate))))
    elif getattr(kind, "fields", None) in RESULT_CLASSES:
        yield Piece(path, types.Optional(shareable(kind)))
    elif isinstance(kind, types.BaseTuple):
        for index, member in enumerate(kind):
            yield from results_in(member, variants, variant, (*path, index))
    elif kind == types.none or real_type(kind):
        yield Piece(path, types.Optional(shareable(real_type(kind) or types.float64)))
    else:
        raise TypeError(kind)


def gatherer(returned: Any, pieces: list[Piece]) -> Any:
    """An intrinsic that makes a flat tuple of these pieces of a value."""
    gathered = types.Tuple([piece.kind for piece in pieces])

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        items = [_pick(context, builder, args[0], returned, *piece) for piece in pieces]
        return context.make_tuple(builder, gathered, items)

    return intrinsic(lambda _, value: (gathered(returned), emit))


def _pick(context: Any, builder: Any, value: Any, kind: Any, path: tuple[Any, ...], target: Any) -> Any:
    """A new reference to the piece."""
    optional = isinstance(target, types.Optional)
    if optional and kind == types.none:
        return context.make_optional_none(builder, target.type)
    if optional and isinstance(kind, types.Optional):
        holder = context.make_helper(builder, kind, value=value)
        slot = cgutils.alloca_once_value(builder, context.make_optional_none(builder, target.type))
        with builder.if_then(cgutils.as_bool_bit(builder, holder.valid)):
            builder.store(_pick(context, builder, holder.data, kind.type, path, target), slot)
        return builder.load(slot)
    if path and isinstance(kind, types.DictType):
        item = context.compile_internal(builder, _getter(path[0]), kind.value_type(kind), [value])
        context.nrt.decref(builder, kind.value_type, item)  # the dict still holds it
        return _pick(context, builder, item, kind.value_type, path[1:], target)
    if path:
        return _pick(context, builder, builder.extract_value(value, path[0]), kind.types[path[0]], path[1:], target)
    if optional and not isinstance(kind, types.Optional):
        return context.make_optional_value(builder, target.type, _pick(context, builder, value, kind, (), target.type))
    if isinstance(kind, NUMBERS):
        return context.cast(builder, value, kind, target)
    if is_fit(kind) and not is_fit(target):
        members = [kind[0], kind[1], *target.types[2:4], kind[3], *target.types[5:]]
        return context.compile_internal(
            builder, as_estimate, types.BaseTuple.from_types(members, Estimate)(kind), [value]
        )
    if isinstance(kind, types.List) or shareable(kind) != target:
        return context.compile_internal(builder, lambda value: real(value), real_type(kind)(kind), [value])
    context.nrt.incref(builder, target, value := cast(context, builder, value, kind, target))
    return value


def _getter(key: str) -> Any:
    missing = f"the dict of variants has no key {key!r}"

    def get(variants: Any) -> Any:
        if key not in variants:
            raise ValueError(missing)
        return variants[key]

    return get
