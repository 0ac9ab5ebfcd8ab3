"""Intrinsics that go through runs of floats eight at a time, with the same bits on any processor."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from mcsweep.native.intrinsics import DOUBLE, FLOATS, I32, I64, WORDS
from mcsweep.native.vectors import (
    VECTOR,
    WIDTH,
    Vector,
    computed,
    gathered,
    in_eights,
    load,
    looping,
    repeated,
    shuffled,
    store,
    traced,
)

RANKED = 2 * WIDTH
LANES = list(range(WIDTH))
LONG = 4 * WIDTH  # values at a time, which hides the latency of a long formula


def _exchanged(builder: Any, a: Any, b: Any, step: int) -> list[Any]:
    """The first of each pair of items `step` apart, from a and from b, and then the second of each."""
    return [shuffled(builder, a, b, [(i & ~step) + own + WIDTH * bool(i & step) for i in LANES]) for own in (0, step)]


def _totals(builder: Any, vectors: list[Any], add: Any = None) -> list[Any]:
    """Each one's items, added in pairs 4, 2 and then 1 apart. Several share each addition."""
    groups = [(vector, {index: 0}) for index, vector in enumerate(vectors)]  # with where each total is to be
    for step in (4, 2, 1):
        pairs, groups = zip(groups[::2], [*groups[1::2], (VECTOR(None), {})], strict=False), []
        for (a, firsts), (b, seconds) in pairs:
            places = firsts | {index: place + step for index, place in seconds.items()}
            groups.append(((add or builder.fadd)(*_exchanged(builder, a, b, step)), places))
    return [
        builder.extract_element(vector, I32(places[index])) for vector, places in groups for index in sorted(places)
    ]


def summing(terms: Callable[..., list[Any]], how_many: int, padded_by_constants: bool = False) -> Any:
    """An intrinsic `sums(pointers, count, constants)` that totals each of `terms(*items, *constants)`. A term that is a
    pair stands for their product, fused with the addition.

    There are eight partial sums. The last eight items are padded with zeros, or each pointer's with its constant.
    """
    result = types.UniTuple(types.float64, how_many)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        pointers, count = cgutils.unpack_tuple(builder, args[0]), args[1]
        constants = [repeated(builder, constant) for constant in cgutils.unpack_tuple(builder, args[2])]
        totals = [cgutils.alloca_once_value(builder, VECTOR(None)) for _ in range(how_many)]
        paddings = constants if padded_by_constants else [None] * len(pointers)

        def add(first: Any, left: Any) -> None:
            items = [
                load(builder, builder.gep(x, [first]), left, own) for x, own in zip(pointers, paddings, strict=True)
            ]
            for total, term in zip(totals, terms(*(Vector(builder, x) for x in items + constants)), strict=True):
                so_far = Vector(builder, builder.load(total))
                builder.store(
                    (computed("fma", *term, so_far) if isinstance(term, tuple) else so_far + term).value, total
                )

        in_eights(builder, count, add)
        return context.make_tuple(builder, result, _totals(builder, list(map(builder.load, totals))))

    return intrinsic(lambda _, pointers, count, constants: (result(pointers, types.int64, constants), emit))


@intrinsic
def split(_: Any, values: Any, count: Any, limit: Any) -> Any:
    """How many values are not above a limit, the largest of those, and the smallest of the rest."""
    result = types.UniTuple(types.float64, 3)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        limit, nowhere = Vector(builder, repeated(builder, args[2])), VECTOR([math.nan] * WIDTH)
        slots = [cgutils.alloca_once_value(builder, VECTOR([start] * WIDTH)) for start in (0.0, -math.inf, math.inf)]

        def best(symbol: str, a: Any, b: Any) -> Any:
            return builder.select(builder.fcmp_ordered(symbol, a, b), a, b)

        def add(first: Any, left: Any) -> None:
            x: Any = Vector(builder, load(builder, builder.gep(args[0], [first]), left, nowhere))
            new: Any = (
                np.where(x <= limit, 1.0, 0.0),
                np.where(x <= limit, x, -math.inf),
                np.where(x > limit, x, math.inf),
            )
            for slot, way, own in zip(slots, ways, new, strict=True):
                builder.store(way(own.value, builder.load(slot)), slot)

        ways = builder.fadd, partial(best, ">"), partial(best, "<")
        in_eights(builder, args[1], add)
        found = [_totals(builder, [builder.load(slot)], way)[0] for slot, way in zip(slots, ways, strict=True)]
        return context.make_tuple(builder, result, found)

    return result(FLOATS, types.int64, types.float64), emit


def applying(formula: Callable[..., Any], width: int = WIDTH) -> Any:
    """An intrinsic `apply(outs, pointers, count, constants)` that stores what `formula(*items, *constants)` gives: a
    value, or one for each of `outs`. They must have room for a whole last eight, whose items are padded with zeros.
    """

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        (outs, pointers, constants), count = (cgutils.unpack_tuple(builder, args[i]) for i in (0, 1, 3)), args[2]

        def write(first: Any, left: Any, own: int = WIDTH) -> None:
            items = [load(builder, builder.gep(x, [first]), left, width=own) for x in pointers]
            found = traced(formula)(
                *(Vector(builder, x) for x in items + [repeated(builder, c, own) for c in constants])
            )
            for out, value in zip(outs, found if isinstance(found, tuple) else [found], strict=True):
                store(builder, value.real.value, builder.gep(out, [first]))

        done = builder.and_(count, I64(-width)) if width > WIDTH else None
        if done:
            with looping(builder, done, width) as first:
                write(first, None, width)
        in_eights(builder, count, write, done)
        return context.get_dummy_value()

    def typed(_: Any, outs: Any, pointers: Any, count: Any, constants: Any) -> Any:
        return types.none(outs, pointers, types.int64, constants), emit

    return intrinsic(typed)


def mapping(functions: list[tuple[Callable[..., Vector], list[int], int]], length: int) -> Any:
    """An intrinsic `apply(columns)` on columns of `length` floats that lie one after another.

    Each function comes with the columns that are its arguments, and the column that gets its result.
    """

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        with looping(builder, I64(length)) as start:

            def column(index: int) -> Any:
                return builder.gep(args[0], [builder.add(start, I64(index * length))])

            for function, arguments, out in functions:
                result = function(*(Vector(builder, load(builder, column(index))) for index in arguments))
                store(builder, result.real.value, column(out))
        return context.get_dummy_value()

    return intrinsic(lambda _, columns: (types.none(FLOATS), emit))


@intrinsic
def take(_: Any, out: Any, values: Any, places: Any, count: Any) -> Any:
    """out[i] = values[places[i]], unchecked."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        out, values, places, count = args

        def write(first: Any, left: Any) -> None:
            own = builder.gep(places, [first])
            offsets = load(builder, own, left) if left else own  # the last few are padded with zeros
            store(
                builder,
                gathered(builder, DOUBLE, lambda i: builder.gep(values, [i]), offsets),
                builder.gep(out, [first]),
                left,
            )

        in_eights(builder, count, write)
        return context.get_dummy_value()

    return types.none(FLOATS, FLOATS, WORDS, types.int64), emit


def filling(values: list[float]) -> Any:
    """An intrinsic `fill(out)` that stores these few constants."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        store(builder, ir.VectorType(DOUBLE, len(values))(values), args[0])
        return context.get_dummy_value()

    return intrinsic(lambda _, out: (types.none(FLOATS), emit))


def accumulating(backwards: bool) -> Any:
    """An intrinsic `accumulate(values, count)` that turns a multiple of eight values into their running totals."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        (values, count), carried = args, cgutils.alloca_once_value(builder, VECTOR(None))
        with looping(builder, count) as done:
            place = builder.gep(values, [builder.sub(builder.sub(count, I64(WIDTH)), done) if backwards else done])
            own = load(builder, place)
            for step in (1, 2, 4):
                earlier = [i + step if backwards else i - step for i in LANES]
                added = builder.fadd(own, shuffled(builder, own, own, [i % WIDTH for i in earlier]))
                own = builder.select(ir.VectorType(ir.IntType(1), WIDTH)([i in LANES for i in earlier]), added, own)
            store(builder, builder.fadd(own, so_far := builder.load(carried)), place)
            builder.store(
                builder.fadd(so_far, shuffled(builder, own, own, [0 if backwards else WIDTH - 1] * WIDTH)), carried
            )
        return context.get_dummy_value()

    return intrinsic(lambda _, values, count: (types.none(FLOATS, types.int64), emit))


def transposing(is_whole: bool) -> Any:
    """An intrinsic `transpose(source, stride, rows, columns, out, out_stride)` by which eight columns, or fewer unless
    `is_whole`, become rows padded with zeros to a multiple of eight.
    """

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        source, stride, rows, columns, out, out_stride = cgutils.unpack_tuple(builder, args[0])
        columns = I64(WIDTH) if is_whole else columns

        def write(first: Any, left: Any) -> None:
            block = []
            for i in map(I64, LANES):
                wanted = builder.select(builder.icmp_signed("<", i, left), columns, I64(0)) if left else columns
                block.append(load(builder, builder.gep(source, [builder.mul(builder.add(first, i), stride)]), wanted))
            for step in (4, 2, 1):
                for i in (i for i in LANES if not i & step):
                    block[i], block[i + step] = _exchanged(builder, block[i], block[i + step], step)
            for j, column in zip(map(I64, LANES), block, strict=True):
                with builder.if_then(builder.icmp_signed("<", j, columns)):
                    store(builder, column, builder.gep(out, [builder.add(builder.mul(j, out_stride), first)]))

        in_eights(builder, rows, write)
        return context.get_dummy_value()

    kinds = FLOATS, types.int64, types.int64, types.int64, FLOATS, types.int64
    return intrinsic(lambda _, *given: (types.none(types.StarArgTuple.from_types(kinds)), emit))


@intrinsic
def rank_some(_: Any, keys: Any, count: Any, first: Any, out: Any) -> Any:
    """The places in a stable order of the RANKED keys from `first` on."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        keys, count, first, out = args
        own, beyond = load(builder, builder.gep(keys, [first]), width=RANKED), builder.add(first, I64(RANKED))
        ranks, kind = cgutils.alloca_once_value(builder, own.type(None)), own.type
        places = builder.add(repeated(builder, first, RANKED), kind(list(range(RANKED))))
        beyond = builder.select(builder.icmp_signed("<", beyond, count), beyond, count)
        for start, stop, symbol in ((I64(0), first, "<="), (first, beyond, ""), (beyond, count, "<")):
            with looping(builder, stop, 1, start) as index:
                other = repeated(builder, builder.load(builder.gep(keys, [index])), RANKED)
                precedes = builder.icmp_signed(symbol or "<", other, own)
                if not symbol:
                    is_earlier = builder.icmp_signed("<", repeated(builder, index, RANKED), places)
                    precedes = builder.or_(precedes, builder.and_(is_earlier, builder.icmp_signed("==", other, own)))
                so_far = builder.load(ranks)
                builder.store(builder.select(precedes, builder.add(so_far, kind([1] * RANKED)), so_far), ranks)
        store(builder, builder.load(ranks), out)
        return context.get_dummy_value()

    return types.none(WORDS, types.int64, types.int64, WORDS), emit


def multiplying(rows: int) -> Any:
    """An intrinsic `multiply(a, a_row, a_step, b, b_step, inner, columns, out, out_row)`: so many rows of a matrix
    product, by up to eight columns. The items of a row of b, and of out, are adjacent.
    """

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        a, a_row, a_step, b, b_step, inner, columns, out, out_row = cgutils.unpack_tuple(builder, args[0])
        totals = [cgutils.alloca_once_value(builder, VECTOR(None)) for _ in range(rows)]
        with looping(builder, inner, 1) as index:
            right, first = (
                load(builder, builder.gep(b, [builder.mul(index, b_step)]), columns),
                builder.mul(index, a_step),
            )
            for i, total in enumerate(totals):
                left = builder.load(builder.gep(a, [builder.add(first, builder.mul(I64(i), a_row))]))
                builder.store(builder.fadd(builder.load(total), builder.fmul(repeated(builder, left), right)), total)
        for i, total in enumerate(totals):
            store(builder, builder.load(total), builder.gep(out, [builder.mul(I64(i), out_row)]), columns)
        return context.get_dummy_value()

    whole = types.int64
    kinds = FLOATS, whole, whole, FLOATS, whole, whole, whole, FLOATS, whole
    return intrinsic(lambda _, *given: (types.none(types.StarArgTuple.from_types(kinds)), emit))
