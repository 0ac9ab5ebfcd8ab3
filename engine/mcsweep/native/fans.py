"""Eight random generators side by side in registers, each word becoming variates as soon as it is made."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from mcsweep.native.intrinsics import FLOATS, I64, WORDS
from mcsweep.native.vectors import OCTET, VECTOR, WIDTH, Vector, repeated, store

BYTE = ir.IntType(WIDTH)


def fanning(start: Callable[..., Any], step: Callable[..., Any], propose: Callable[..., Any]) -> Any:
    """An intrinsic `run(seeds, out, count, marks, kept, constants)` that writes `count` values, at least one.

    `start(lane, *seeds)` gives a generator's state, and `step(state)` a word and the next state.
    `propose(next_word, *constants)` gives some values, whether they are sure, and any words that would settle them.
    A value that is not sure gets a bit in `marks`, and the intrinsic returns whether there are any. The words go to
    `kept`, in rows of eight.
    """

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        seeds, out, count, marks, kept, constants = args
        seeds, constants = (
            [Vector(builder, repeated(builder, x)) for x in cgutils.unpack_tuple(builder, own)]
            for own in (seeds, constants)
        )
        first_state = start(Vector(builder, OCTET(list(range(WIDTH)))), *seeds)
        state = [cgutils.alloca_once_value(builder, part.value) for part in first_state]
        done, found = cgutils.alloca_once_value(builder, I64(0)), cgutils.alloca_once_value(builder, BYTE(0))

        def next_word() -> Vector:
            word, following = step([Vector(builder, builder.load(slot)) for slot in state])
            for slot, part in zip(state, following, strict=True):
                builder.store(part.value, slot)
            return word

        def place(pointer: Any, kind: Any, row: Any, further: int) -> Any:
            return builder.gep(builder.bitcast(pointer, kind.as_pointer()), [builder.add(row, I64(further))])

        trip, whole, ragged, end = (builder.append_basic_block() for _ in range(4))
        builder.branch(trip)
        builder.position_at_end(trip)
        row, (values, sure, words) = builder.load(done), propose(next_word, *constants)
        for index, word in enumerate(words):
            builder.store(word.value, place(kept, OCTET, builder.mul(row, I64(len(words))), index), 8)
        if sure is not True:
            bits = builder.bitcast((~sure).value, BYTE)
            builder.store(builder.or_(builder.load(found), bits), found)
            for index in range(len(values)):
                builder.store(bits, place(marks, BYTE, row, index))
        builder.store(rows := builder.add(row, I64(len(values))), done)
        builder.cbranch(builder.icmp_signed("<", builder.mul(rows, I64(WIDTH)), count), whole, ragged)
        for block, onward in ((whole, trip), (ragged, end)):
            builder.position_at_end(block)
            for index, value in enumerate(values):
                left = builder.sub(count, builder.mul(builder.add(row, I64(index)), I64(WIDTH)))
                floats = builder.bitcast(value.value, VECTOR)
                store(builder, floats, place(out, VECTOR, row, index), left if block is ragged else None)
            builder.branch(onward)
        builder.position_at_end(end)
        return builder.zext(builder.load(found), I64)

    def typed(_: Any, seeds: Any, out: Any, count: Any, marks: Any, kept: Any, constants: Any) -> Any:
        return types.int64(seeds, FLOATS, types.int64, WORDS, WORDS, constants), emit

    return intrinsic(typed)
