"""Many variates from one replicate's stream.

A single stream yields one word at a time. For a long array it instead seeds FAN streams, which run side by side in SIMD
lanes and propose a chunk of values. The few that need the exact test are settled afterwards, from the parent stream.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from numba import uint64

from mcsweep.native.fans import fanning
from mcsweep.native.intrinsics import Floats, Words, at, floats, stack, trailing_zeros, words
from mcsweep.native.routines import inline, routine
from mcsweep.native.vectors import WIDTH, traced
from mcsweep.numerics.elementary import exp, log
from mcsweep.random import gamma, normal
from mcsweep.random.discrete import integer_below
from mcsweep.random.streams import mix, next_word, sfc64, unit

FAN, CHUNK = WIDTH, 1024
GROUP = 64  # doubtful values are marked in a word, one bit each
MARKS_SIZE, KEPT_SIZE = CHUNK // GROUP, 2 * CHUNK
GOLDEN, LOW_HALF = 0x9E3779B97F4A7C15, 2**32 - 1
NARROW = 2**10  # half a word then holds two integers, and is seldom rejected


def _start(lane: Any, *seeds: Any) -> list[Any]:
    """Each seed starts a SplitMix64, which gives one word of each stream's state."""
    return [*(traced(mix)(seed + lane * GOLDEN) for seed in seeds), lane * 0 + 1]


def _in_bulk(one: Any, fewest: int, propose: Callable[..., Any], settle: Any = None) -> Any:
    """Below `fewest` values, `one(stream, *constants)` draws each. `settle(stream, kept, i, *constants)` gives the i-th
    if it is doubtful. By default it is drawn afresh.
    """
    run, one = fanning(_start, traced(sfc64), propose), inline(one)
    settle = inline(settle or (lambda stream, _, __, *constants: one(stream, *constants)))

    @inline
    def fill(stream: Words, out: Any, count: int, constants: Any) -> None:
        if count < fewest:
            for i in range(count):
                out[i] = one(stream, *constants)
            return
        marks, kept = words(stack(MARKS_SIZE)), words(stack(KEPT_SIZE))
        for first in range(0, count, CHUNK):
            seeds, size = (next_word(stream), next_word(stream), next_word(stream)), min(CHUNK, count - first)
            if run(seeds, floats(at(out, first)), size, marks, kept, constants):
                for start in range(0, size, GROUP):
                    marked = marks[start // GROUP] & (-1 if size - start >= GROUP else (1 << size - start) - 1)
                    while marked:
                        i, marked = start + trailing_zeros(marked), marked & (marked - 1)
                        out[first + i] = settle(stream, kept, i, *constants)

    return fill


def _propose_normals(next_word: Any) -> Any:
    x, sure = traced(normal.propose)(word := next_word())
    return [x], sure, [word]


def _propose_gammas(next_word: Any, d: Any, c: Any) -> Any:
    first, second = next_word(), next_word()
    x, is_normal = traced(normal.propose)(first)
    value, is_gamma = traced(gamma.propose_gamma)(d, c, x, traced(unit)(second))
    return [value], is_normal & is_gamma, [first, second]


def _settle_gamma(stream: Words, kept: Words, i: int, d: float, c: float) -> float:
    own = at(kept, i + (i & -FAN))
    return gamma.settle_gamma(stream, d, c, normal.normal_from(stream, uint64(own[0])), unit(uint64(own[FAN])))


def _propose_integers(digits: int, next_word: Any, low: Any, span: Any, surplus: Any) -> Any:
    """Lemire's method for span^digits values, on each half of a word. Each product gives the next digit."""
    values, sure, word = [], [], next_word()
    for rest in (word & LOW_HALF, word >> 32):
        for _ in range(digits):
            product = rest * (span & LOW_HALF)
            values.append(low + (product >> 32))
            rest = product & LOW_HALF
        sure.append(rest >= surplus)
    return values, sure[0] & sure[1], []


def _integer(stream: Words, low: int, span: int, _: int) -> int:
    return low + integer_below(stream, span)


_uniforms = _in_bulk(lambda stream: unit(next_word(stream)), 6, lambda word: ([traced(unit)(word())], True, []))
_normals = _in_bulk(
    normal.standard_normal.py_func, 11, _propose_normals, lambda stream, kept, i: normal.settle(stream, kept[i])
)
_gammas = _in_bulk(gamma.accepted_gamma.py_func, 11, _propose_gammas, _settle_gamma)
_integers, _narrow_integers = (_in_bulk(_integer, 3, partial(_propose_integers, digits)) for digits in (1, 2))


@routine
def fill_uniforms(stream: Words, out: Floats, count: int) -> None:
    _uniforms(stream, out, count, ())


@routine
def fill_normals(stream: Words, out: Floats, count: int) -> None:
    _normals(stream, out, count, ())


@routine
def fill_gammas(stream: Words, shape: float, scale: float, out: Floats, count: int) -> None:
    _gammas(stream, out, count, gamma.gamma_constants(shape))
    uniforms = stack(CHUNK)
    for first in range(0, count if shape < 1 else 0, CHUNK):
        fill_uniforms(stream, uniforms, min(CHUNK, count - first))
        for i in range(min(CHUNK, count - first)):
            out[first + i] *= exp(log(uniforms[i]) / shape)
    for i in range(count if scale != 1 else 0):
        out[i] *= scale


@routine
def fill_integers(stream: Words, low: int, span: int, out: Words, count: int) -> None:
    """Uniform on low, ..., low + span - 1."""
    if uint64(span) <= uint64(NARROW):
        _narrow_integers(stream, out, count, (low, span, uint64(2**32) % uint64(span * span)))
    elif uint64(span) <= uint64(LOW_HALF):
        _integers(stream, out, count, (low, span, uint64(2**32) % uint64(span)))
    else:
        for i in range(count):
            out[i] = low + integer_below(stream, span)
