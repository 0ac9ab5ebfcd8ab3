"""Random numbers in lanes. Each lane has a stream of its own, which moves only when that lane draws."""

from functools import partial
from typing import Any

from mcsweep.everyday.special import special_for
from mcsweep.lanes import arrays
from mcsweep.lanes.arrays import Array, Selection, as_array
from mcsweep.lanes.context import Context, Refusal
from mcsweep.lanes.indexing import held
from mcsweep.lanes.operations import Operation
from mcsweep.native.emitter import EFFECT, FLOAT, INT, KINDS, WORD, Number, Scalar, kind_of
from mcsweep.native.routines import Linked
from mcsweep.random import distributions, gamma, maths
from mcsweep.random.streams import STREAM_WORDS

VECTORISED = (gamma.standard_gamma, gamma.standard_beta)  # other routines are called for one lane at a time


class Stream:
    """It stands for `rng`, and for the pointer to its words."""

    METHODS = distributions.RngType.methods.keys() - {"choice", "hypergeometric", "permutation", "shuffle"}
    fixed = False

    def __init__(self, c: Context, words: list[Number]) -> None:
        self.variables = [c.emit.variable(WORD, True) for _ in range(STREAM_WORDS)]
        for index, word in enumerate(words):
            self.set(c, index, word)

    def get(self, c: Context, index: int) -> Number:
        return c.emit.get(self.variables[index])

    def set(self, c: Context, index: int, word: Scalar) -> None:
        c.emit.cost += EFFECT
        c.emit.set(self.variables[index], word, c.emit.mask)


def _linked(callee: Linked, c: Context, *arguments: Any) -> Any:
    if callee in VECTORISED:
        return c.call(callee.function, arguments, {})  # type: ignore[attr-defined]
    if isinstance(arguments[0], Stream):
        return c.emit.each_lane(callee, arguments[1:], arguments[0].variables)
    return arrays.elementwise(c, lambda *numbers: c.emit.each_lane(callee, numbers), *arguments, kind=FLOAT)


def _draws(distribution: Any, c: Context, stream: Stream, a: Any, b: Any, size: Any) -> Any:
    """They are made at once and in order, unlike a formula's elements."""
    parameters, kind = [as_array(c, a), as_array(c, b)], KINDS[distribution.kind]
    (length, *others), draw = (
        [*arrays.leaves([size])] or [None],
        lambda *numbers: c.call(distribution.draw, [stream, *numbers[:2]], {}),
    )
    if not others and (mask := arrays.counted(length)):  # one for each item that a mask selects
        parameters.append(Selection(mask, held(c, mask)))
    if any(isinstance(x, Selection) for x in parameters) and (size is None or len(parameters) > 2):
        return arrays.stored(c, arrays.elementwise(c, draw, *parameters, kind=kind))
    if size is None and not any(isinstance(x, Array) for x in parameters):
        return draw(*parameters)
    shape = arrays.broadcast(c, map(arrays.shape_of, parameters)) if size is None else arrays.sizes(c, size)
    items, out = [arrays.spread_exactly(c, x, shape) for x in parameters], arrays.empty(c, shape, kind, True)
    arrays.fill(c, out, lambda index: draw(*(at(index) for at in items)))
    return out


def _vector(draw: Any, c: Context, stream: Stream, a: Any, b: Any, size: Any) -> Any:
    if size is not None:
        raise Refusal("it draws several vectors at once", "Draw one in each trip of a loop.")
    return c.call(draw, [stream, a, b], {})


def _each(c: Context, function: Any, *arguments: Any) -> Any:
    def apply(*numbers: Scalar) -> Scalar:
        return c.call(function, [c.emit.cast(x, FLOAT) if kind_of(x) == INT else x for x in numbers], {})

    return arrays.stored(c, arrays.elementwise(c, apply, *arguments, kind=FLOAT))


def find(function: Any) -> Operation | None:
    if isinstance(function, Linked):
        return partial(_linked, function)
    if hasattr(function, "draw"):
        return partial(_draws, function)
    if hasattr(function, "vector"):
        return partial(_vector, function.vector)
    if special := special_for(function):
        return partial(_linked, special)
    return _each if function is maths.each else None
