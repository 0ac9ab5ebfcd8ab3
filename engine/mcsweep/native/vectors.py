"""Loops over eight values at a time, for where LLVM would not vectorise, or not in one order everywhere."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from mcsweep.native.intrinsics import DOUBLE, FLOATS, I32, I64, WORDS, call

WIDTH = 8
VECTOR, INDICES = ir.VectorType(DOUBLE, WIDTH), ir.VectorType(I32, WIDTH)


def _operator(on_words: str, on_floats: str = "", reflected: bool = False) -> Callable[..., "Vector"]:
    def apply(self: "Vector", other: Any) -> "Vector":
        operands = self.value, self._like(other)
        emit = getattr(self.builder, on_floats if self.value.type == VECTOR else on_words)
        return Vector(self.builder, emit(*operands[:: -1 if reflected else 1]))

    return apply


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda self, other: Vector(self.builder, self.builder.fcmp_ordered(symbol, self.value, self._like(other)))


@dataclass(eq=False)
class Vector:
    """Eight floats, words or truth values while code is being generated. Arithmetic on them emits instructions."""

    builder: Any
    value: Any

    __add__, __sub__, __mul__ = _operator("add", "fadd"), _operator("sub", "fsub"), _operator("mul", "fmul")
    __truediv__, __rtruediv__ = _operator("", "fdiv"), _operator("", "fdiv", reflected=True)
    __rmul__ = __mul__
    __rsub__ = _operator("sub", "fsub", reflected=True)
    __lshift__, __rshift__ = _operator("shl"), _operator("lshr")
    __and__, __or__, __xor__ = _operator("and_"), _operator("or_"), _operator("xor")
    __lt__, __le__, __gt__, __ge__, __eq__ = map(_comparison, ("<", "<=", ">", ">=", "=="))

    def _like(self, other: Any) -> Any:
        if isinstance(other, Vector):
            return other.value
        return self.value.type([float(other) if self.value.type == VECTOR else int(other)] * WIDTH)

    def _as_floats(self, other: Any) -> Any:
        if not isinstance(other, Vector):
            return VECTOR([float(other)] * WIDTH)
        return other.value if other.value.type == VECTOR else self.builder.uitofp(other.value, VECTOR)

    def __invert__(self) -> "Vector":
        return self ^ 1

    def __abs__(self) -> "Vector":
        return Vector(self.builder, call(self.builder, "llvm.fabs.v8f64", VECTOR, self.value))

    def __array_function__(self, function: Any, _: Any, arguments: Any, __: Any) -> Any:
        if function is not np.where:
            return NotImplemented
        condition, *choices = arguments
        return Vector(self.builder, self.builder.select(condition.value, *map(self._as_floats, choices)))


def _repeated(builder: Any, vector_type: Any, scalar: Any) -> Any:
    first = builder.insert_element(vector_type(None), scalar, I32(0))
    return builder.shuffle_vector(first, first, INDICES(None))


def _load(builder: Any, pointer: Any) -> Any:
    return builder.load(builder.bitcast(pointer, VECTOR.as_pointer()), align=8)


def _total(builder: Any, sums: Any) -> Any:
    for half in (4, 2, 1):
        halves = [ir.VectorType(I32, half)(list(range(first, first + half))) for first in (0, half)]
        sums = builder.fadd(*(builder.shuffle_vector(sums, sums, indices) for indices in halves))
    return builder.extract_element(sums, I32(0))


def summing(terms: Callable[..., list[Vector]], how_many: int, padding: tuple[int, int] | None = None) -> Any:
    """An intrinsic `sums(x, y, count, constants)` that totals each of `terms(x[i], y[i], *constants)`.

    There are eight partial sums, added in pairs at the end. Unless `count` is a multiple of 8, x and y are
    padded with zeros or, if `padding` is given, with the constants in those places.
    """
    result = types.UniTuple(types.float64, how_many)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        *pointers, count, packed = args
        constants = [_repeated(builder, VECTOR, constant) for constant in cgutils.unpack_tuple(builder, packed)]
        totals = [cgutils.alloca_once_value(builder, VECTOR(None)) for _ in range(how_many)]

        def accumulate(loaded: list[Any]) -> None:
            for total, term in zip(totals, terms(*(Vector(builder, v) for v in loaded + constants)), strict=True):
                builder.store(builder.fadd(builder.load(total), term.value), total)

        whole = builder.and_(count, I64(-WIDTH))
        with cgutils.for_range_slice(builder, I64(0), whole, I64(WIDTH)) as (start, _):
            accumulate([_load(builder, builder.gep(pointer, [start])) for pointer in pointers])
        with builder.if_then(builder.icmp_signed("<", whole, count)):
            load, pads = _masked(builder, builder.sub(count, whole))[0], [constants[i] for i in padding or ()]
            accumulate([load(builder.gep(pointer, [whole]), *pads[i : i + 1]) for i, pointer in enumerate(pointers)])
        return context.make_tuple(builder, result, [_total(builder, builder.load(total)) for total in totals])

    return intrinsic(lambda _, x, y, count, constants: (result(FLOATS, FLOATS, types.int64, constants), emit))


def mapping(functions: list[tuple[Callable[..., Vector], list[int], int]], length: int) -> Any:
    """An intrinsic `apply(columns)` on columns of `length` floats that lie one after another.

    Each function comes with the columns that are its arguments, and the column that gets its result.
    """

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        with cgutils.for_range_slice(builder, I64(0), I64(length), I64(WIDTH)) as (start, _):

            def column(index: int) -> Any:
                first = builder.gep(args[0], [builder.add(start, I64(index * length))])
                return builder.bitcast(first, VECTOR.as_pointer())

            for function, arguments, out in functions:
                result = function(*(Vector(builder, builder.load(column(index), align=8)) for index in arguments))
                builder.store(result._as_floats(result), column(out), align=8)
        return context.get_dummy_value()

    return intrinsic(lambda _, columns: (types.none(FLOATS), emit))


def generating(step: Callable[..., Any], state_size: int) -> Any:
    """An intrinsic `run(states, out, stride, rows)` that takes eight generators `rows` steps on, in registers.

    `step(state)` gives a word and the next state. States and output are rows of eight words, `stride` apart.
    """
    octet = ir.VectorType(I64, WIDTH)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        states, out, stride, rows = args

        def row(pointer: Any, index: Any) -> Any:
            return builder.bitcast(builder.gep(pointer, [builder.mul(index, stride)]), octet.as_pointer())

        homes = [row(states, I64(i)) for i in range(state_size)]
        held = [cgutils.alloca_once_value(builder, builder.load(home, align=8)) for home in homes]
        with cgutils.for_range(builder, rows) as loop:
            word, state = step([Vector(builder, builder.load(slot)) for slot in held])
            builder.store(word.value, row(out, loop.index), align=8)
            for slot, part in zip(held, state, strict=True):
                builder.store(part.value, slot)
        for home, slot in zip(homes, held, strict=True):
            builder.store(builder.load(slot), home, align=8)
        return context.get_dummy_value()

    return intrinsic(lambda _, states, out, stride, rows: (types.none(WORDS, WORDS, types.int64, types.int64), emit))


def ranking() -> Any:
    """An intrinsic `rank(keys, count, first, out)`: the places in a stable order of the eight keys from `first` on."""
    octet = ir.VectorType(I64, WIDTH)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        keys, count, first, out = args
        own = builder.load(builder.bitcast(builder.gep(keys, [first]), octet.as_pointer()), align=8)
        places, ranks = (
            builder.add(_repeated(builder, octet, first), octet(list(range(WIDTH)))),
            cgutils.alloca_once_value(builder, octet(None)),
        )
        beyond = builder.add(first, I64(WIDTH))
        beyond = builder.select(builder.icmp_signed("<", beyond, count), beyond, count)
        for start, stop, symbol in ((I64(0), first, "<="), (first, beyond, ""), (beyond, count, "<")):
            with cgutils.for_range(builder, stop, start) as loop:
                other = _repeated(builder, octet, builder.load(builder.gep(keys, [loop.index])))
                precedes = builder.icmp_signed(symbol or "<", other, own)
                if not symbol:
                    is_earlier = builder.icmp_signed("<", _repeated(builder, octet, loop.index), places)
                    precedes = builder.or_(precedes, builder.and_(is_earlier, builder.icmp_signed("==", other, own)))
                builder.store(builder.add(builder.load(ranks), builder.zext(precedes, octet)), ranks)
        builder.store(builder.load(ranks), builder.bitcast(out, octet.as_pointer()), align=8)
        return context.get_dummy_value()

    return intrinsic(lambda _, keys, count, first, out: (types.none(WORDS, types.int64, types.int64, WORDS), emit))


def _masked(builder: Any, count: Any) -> tuple[Any, Any]:
    """Functions that load and store the first `count` of eight floats."""
    mask = builder.icmp_signed("<", INDICES(list(range(WIDTH))), _repeated(builder, INDICES, builder.trunc(count, I32)))

    def load(pointer: Any, padding: Any = None) -> Any:
        return call(builder, "llvm.masked.load.v8f64.p0", VECTOR, pointer, I32(8), mask, padding or VECTOR(None))

    return load, lambda value, pointer: call(
        builder, "llvm.masked.store.v8f64.p0", ir.VoidType(), value, pointer, I32(8), mask
    )


def multiplying(rows: int) -> Any:
    """An intrinsic `multiply(a, a_row, a_step, b, b_step, inner, columns, out, out_row)`: so many rows of a matrix
    product, by up to eight columns. The items of a row of b, and of out, are adjacent.
    """

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        a, a_row, a_step, b, b_step, inner, columns, out, out_row = cgutils.unpack_tuple(builder, args[0])
        (load, store), totals = (
            _masked(builder, columns),
            [cgutils.alloca_once_value(builder, VECTOR(None)) for _ in range(rows)],
        )
        with cgutils.for_range(builder, inner) as loop:
            right, first = load(builder.gep(b, [builder.mul(loop.index, b_step)])), builder.mul(loop.index, a_step)
            for i, total in enumerate(totals):
                left = builder.load(builder.gep(a, [builder.add(first, builder.mul(I64(i), a_row))]))
                builder.store(
                    builder.fadd(builder.load(total), builder.fmul(_repeated(builder, VECTOR, left), right)), total
                )
        for i, total in enumerate(totals):
            store(builder.load(total), builder.gep(out, [builder.mul(I64(i), out_row)]))
        return context.get_dummy_value()

    whole = types.int64
    kinds = FLOATS, whole, whole, FLOATS, whole, whole, whole, FLOATS, whole
    return intrinsic(lambda _, *given: (types.none(types.StarArgTuple.from_types(kinds)), emit))


def updating(formula: Callable[..., Vector]) -> Any:
    """An intrinsic `update(out, x, y, count, constants)` that sets out[i] = formula(x[i], y[i], *constants).

    It goes on to a multiple of eight.
    """

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        out, *pointers, count, packed = args
        constants = [_repeated(builder, VECTOR, constant) for constant in cgutils.unpack_tuple(builder, packed)]
        with cgutils.for_range_slice(builder, I64(0), count, I64(WIDTH)) as (start, _):
            loaded = [_load(builder, builder.gep(pointer, [start])) for pointer in pointers]
            result = formula(*(Vector(builder, value) for value in loaded + constants))
            builder.store(result.value, builder.bitcast(builder.gep(out, [start]), VECTOR.as_pointer()), align=8)
        return context.get_dummy_value()

    return intrinsic(
        lambda _, out, x, y, count, constants: (types.none(FLOATS, FLOATS, FLOATS, types.int64, constants), emit)
    )


def dotting(rows: int) -> Any:
    """An intrinsic `dots(x, first, count)`: x with each of some adjacent rows, whose length is a multiple of eight."""
    result = types.UniTuple(types.float64, rows)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        (x, first, count), totals = args, [cgutils.alloca_once_value(builder, VECTOR(None)) for _ in range(rows)]
        with cgutils.for_range_slice(builder, I64(0), count, I64(WIDTH)) as (start, _):
            shared = _load(builder, builder.gep(x, [start]))
            for i, total in enumerate(totals):
                own = _load(builder, builder.gep(first, [builder.add(start, builder.mul(I64(i), count))]))
                builder.store(builder.fadd(builder.load(total), builder.fmul(shared, own)), total)
        return context.make_tuple(builder, result, [_total(builder, builder.load(total)) for total in totals])

    return intrinsic(lambda _, x, first, count: (result(FLOATS, FLOATS, types.int64), emit))
