"""Give an exception from inside Numba, or the engine, the line of the user's code that led to it.

A failure is the address of Numba's record of an exception, most often a constant. Each line keeps copies of the
constants that have passed through it, with its own name added, so equal failures still have equal addresses.
"""

from pathlib import Path
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import callconv, cgutils

from mcsweep.native.intrinsics import I32, I64, WORDS, Words, address_of, at, call, instruction, words_at
from mcsweep.native.routines import FLAG, PICKLE, PLACE, PLACED, routine

RECORD_WORDS, RECORDS_PER_LINE = PLACE + 1, 8
LINE = ir.ArrayType(I64, RECORDS_PER_LINE * RECORD_WORDS)


def name_of(loc: Any) -> str:
    """Without the folder, since messages are stored with the results."""
    return f"{Path(loc.filename).name}, line {loc.line}"


@instruction(types.int64(WORDS, types.int64))
def _claim(builder: Any, word: Any, value: Any) -> Any:
    """Set a word that threads share, if it is 0. Returns what it held."""
    return builder.extract_value(builder.cmpxchg(word, I64(0), value, "monotonic"), 0)


@instruction(WORDS(WORDS))
def _with_room_for_place(builder: Any, record: Any) -> Any:
    memory = call(builder, "NRT_Allocate", cgutils.voidptr_t, I64(8 * RECORD_WORDS))
    cgutils.memcpy(builder, larger := builder.bitcast(memory, record.type), record, I64(PLACE))
    call(builder, "NRT_Free", ir.VoidType(), builder.bitcast(record, cgutils.voidptr_t))
    return larger


@routine
def _placed(failure: int, copies: Words, place: int) -> int:
    record = words_at(failure)
    if record[FLAG] & PLACED == PLACED:
        return failure
    if record[FLAG] & PLACED:  # it has values in its message, and is this failure's alone
        record = _with_room_for_place(record)
        record[FLAG], record[PLACE] = PLACED, place
        return address_of(record)
    for first in range(0, RECORDS_PER_LINE * RECORD_WORDS, RECORD_WORDS):
        copy = at(copies, first)
        if _claim(at(copy, PICKLE), record[PICKLE]) in (0, record[PICKLE]):
            for i in range(PICKLE + 1, FLAG):  # threads that race here write the same words
                copy[i] = record[i]
            copy[FLAG], copy[PLACE] = -1, place
            return address_of(copy)
    return failure


def name_places(lower: Any, exits: dict[ir.Block, str]) -> None:
    """Make each of these blocks, which return a failure, add its place to it."""
    context, builder, module = lower.context, lower.builder, lower.module
    code = lower.merge_exits(list(exits))
    copies, place = builder.phi(I64.as_pointer()), builder.phi(cgutils.voidptr_t)
    lines = {}
    for block, name in exits.items():
        if name not in lines:
            line = cgutils.add_global_variable(module, LINE, "line")
            line.linkage, line.initializer = "internal", LINE(None)
            lines[name] = line.gep([I32(0), I32(0)]), context.insert_const_string(module, name)
        copies.add_incoming(lines[name][0], block)
        place.add_incoming(lines[name][1], block)
    with builder.if_then(builder.icmp_signed(">=", code, callconv.RETCODE_USEREXC)):
        slot = context.call_conv._get_excinfo_argument(builder.function)
        operands = builder.ptrtoint(builder.load(slot), I64), copies, builder.ptrtoint(place, I64)
        failure = _placed.emit_call(context, builder, _placed.signature, operands)
        builder.store(builder.inttoptr(failure, callconv.excinfo_ptr_t), slot)
    builder.ret(code)
