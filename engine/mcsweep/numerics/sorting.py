"""A stable sort with no branches to mispredict. A short run is ordered by counting, in vectors, the values below each
of its own. Longer ones are merged from those.
"""

from typing import Any

import numpy as np
from numba import int64

from mcsweep.native.intrinsics import Words, as_bits, at, keep_alive, words
from mcsweep.native.loops import RANKED, rank_some
from mcsweep.native.routines import by_type, inline, routine

RUN = 128


@by_type
def _key(x: Any) -> Any:
    """An integer in the same order, with NaN last."""

    def of_a_float(x: float) -> int:
        bits = int64(as_bits(x + 0.0))
        return bits ^ ((bits >> 63) & (2**63 - 1)) if x == x else 2**63 - 1

    return of_a_float if x.name.startswith("float") else lambda x: int64(x)


@routine
def _order(keys: Words, count: int, order: Words, spare: Words) -> None:
    """`keys` is spoilt, and has room for RANKED more. `spare` has room for twice as many, and RANKED more."""
    places, ordered = order, spare
    ranks = at(spare, count)
    for first in range(0, count, RUN):
        size = min(RUN, count - first)
        for i in range(0, size, RANKED):
            rank_some(at(keys, first), size, i, at(ranks, i))
        for i in range(size):
            ordered[first + ranks[i]], places[first + ranks[i]] = keys[first + i], first + i
    width, other_places = RUN, ranks
    while width < count:
        for first in range(0, count, 2 * width):
            middle, last = min(first + width, count), min(first + 2 * width, count)
            i, j = first, middle
            for k in range(first, last):
                takes_right = (j < last) & ((i >= middle) | (ordered[j] < ordered[i]))
                source = j if takes_right else i
                keys[k], other_places[k] = ordered[source], places[source]
                i, j = i + (not takes_right), j + takes_right
        keys, ordered, places, other_places, width = ordered, keys, other_places, places, 2 * width
    for i in range(count if count > RUN else 0):
        order[i] = places[i]


@inline
def argsort(x: Any) -> Any:
    """Of a vector of floats or of integers."""
    count = len(x)
    memory, order = np.empty(3 * count + 2 * RANKED, np.int64), np.empty(count, np.int64)
    for i in range(count):
        memory[i] = _key(x[i])
    _order(words(memory), count, words(order), at(words(memory), count + RANKED))
    keep_alive(memory)
    return order


@inline
def sort(x: Any) -> Any:
    order, out = argsort(x), np.empty(len(x), x.dtype)
    for i in range(len(x)):
        out[i] = x[np.uint64(order[i])]
    return out


@inline
def codes(labels: Any) -> tuple[Any, int]:
    """Each label's place among the distinct ones, and their number."""
    is_ordered = True
    for i in range(1, len(labels)):
        is_ordered &= labels[i] >= labels[i - 1]
    order, out, count = np.arange(len(labels)) if is_ordered else argsort(labels), np.empty(len(labels), np.int64), 0
    for i in range(len(labels)):
        count += i == 0 or labels[order[i]] != labels[order[i - 1]]
        out[order[i]] = count - 1
    return out, count
