"""The passes of the compiler, and the engine's own functions in lanes."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeAlias, get_args

import numpy as np

from mcsweep.errors import WrongResult
from mcsweep.lanes.arrays import Array, Storage
from mcsweep.lanes.calls import compile_call
from mcsweep.lanes.context import Context, Failure, Refusal
from mcsweep.native.emitter import FLOAT, INT, WORD, dry_emitter, emitted

# A vector that each lane has, given by its address: in memory, a row of lanes for each item
LaneFloats: TypeAlias = Annotated[Any, FLOAT]
LaneWords: TypeAlias = Annotated[Any, WORD]


def _explained(error: Exception, c: Context) -> Exception:
    if isinstance(error, WrongResult):
        return WrongResult(*error.args)
    reason = error.args if isinstance(error, Refusal) else (str(error).strip().partition("\n")[0][:200], "")
    refusal = Refusal(*reason)
    refusal.place = c.place
    return refusal


def compile_in_lanes(write: Callable[[Context], None], width: int) -> tuple[Any, list[Failure]]:
    """An intrinsic of a job's words that returns 0 or why it stopped, and the failures that it can give."""
    facts: dict[Any, Any] = {}
    while True:
        with dry_emitter(width) as emit:
            try:
                write(c := Context(emit, facts))
            except Exception as error:  # a user's code may fail in any way, and Numba refuses some bytecode
                if not c.has_learnt:
                    raise _explained(error, c) from error
        if not c.has_learnt:
            return emitted(width, lambda emit: write(Context(emit, facts))), list(c.failures)


def job_words(c: Context, count: int) -> list[Any]:
    return [c.emit.load(c.emit.job + 8 * at, np.int64) for at in range(count)]


def in_lanes(function: Callable[..., None], width: int) -> Any:
    """For a function of ints and lanes' vectors, which cannot fail. Its job is a spare word and then its arguments."""

    def write(c: Context) -> None:
        kinds, arguments = inspect.get_annotations(function), {}
        for name, word in zip(inspect.signature(function).parameters, job_words(c, len(kinds))[1:], strict=True):
            kind = INT if kinds[name] is int else get_args(kinds[name])[1]
            vector = Array((0,), kind, True, True, Storage(None), address=word, strides=(8 * width,))
            arguments[name] = word if kind == INT else vector
        compile_call(c, function, arguments)
        c.emit.finish()

    return compile_in_lanes(write, width)[0]
