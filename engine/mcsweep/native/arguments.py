"""Gathering a compiled function's arguments from words."""

from typing import Any, NamedTuple

from numba import types
from numba.extending import intrinsic

from mcsweep.native.intrinsics import I64
from mcsweep.native.packing import emit_load, size_of

CONSTANT, RECORD, STREAM, LEVEL = "constant", "record", "stream", "level"


class Argument(NamedTuple):
    origin: str
    kind: Any

    @property
    def size(self) -> int:
        """How many words of constants it takes: its value, or its offset in the record."""
        return size_of(self.kind) if self.origin == CONSTANT else int(self.origin == RECORD)


def fetcher(arguments: tuple[Argument, ...], borrow: bool = False) -> Any:
    """An intrinsic `fetch(constants, record, rng, level)` that gives the arguments as a tuple."""
    gathered = types.Tuple([argument.kind for argument in arguments])

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        constants, record, rng, level = args
        values, offset = [], 0
        for argument in arguments:
            pointer = builder.gep(constants, [I64(offset)])
            pointer = builder.gep(record, [builder.load(pointer)]) if argument.origin == RECORD else pointer
            direct = {STREAM: rng, LEVEL: level}.get(argument.origin)
            values.append(direct or emit_load(context, builder, argument.kind, pointer, borrow=borrow))
            offset += argument.size
        return context.make_tuple(builder, gathered, values)

    return intrinsic(lambda _, constants, record, rng, level: (gathered(constants, record, rng, level), emit))
