"""The sums behind every measure, merged up a fixed binary tree over replicate numbers.

A leaf is LEAF replicates and a node is an aligned power of two of them. The tree does not depend on how the work was
cut, so neither does any bit of a summary. A node holds, in this order:

    the least ESS
    for each term that is 0 or 1: how many rows have it, and how many are 1
    any other totals that merge by adding
    for each pair of terms (u, v): two pivots, and the sums of (u - pivot_u)^i (v - pivot_v)^j over the rows with both

The pivots are values from the data, which keeps the sums from cancelling when the mean is large against the spread.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from mcsweep.columns import ESS, FIELDS, ROW
from mcsweep.measures import MEASURES
from mcsweep.measures.chains import ranks
from mcsweep.measures.counts import COUNTS
from mcsweep.measures.definition import Term, columns_of
from mcsweep.native.intrinsics import Floats, Words, at, floats_at, prefetch, stack, words
from mcsweep.native.loops import mapping, summing
from mcsweep.native.packing import loader, struct_type
from mcsweep.native.routines import inline, routine
from mcsweep.numerics.vectors import transpose

LEAF, LONGEST_RUN = 32, 4096
AHEAD = 2 * LEAF  # rows, which are fetched while these are summed
ORDER = 4  # of the highest moment
SERIES, FIRST, COUNT, KEY_SIZE = range(4)
MOST_SUPPLIED, LARGEST_NODE = 32, 512
STACK_KEYS, STACK_SUMS = 9 * KEY_SIZE, 9 * LARGEST_NODE

# A leaf is laid out by columns: its rows' fields, the terms that Python has supplied beside them, and then the rest.
SUMMED = sorted((one for one in (*MEASURES, ranks) if not one.needs_rows), key=lambda one: one.is_paired)
TERMS: list[Term] = [*COUNTS, *dict.fromkeys(term for measure in SUMMED for term in measure.terms)]
COLUMNS = [*ROW, *range(MOST_SUPPLIED), *(f"reference_{name}" for name in ROW), "null", "level", *TERMS]
REFERENCE, NULL, LEVEL = (COLUMNS.index(name) * LEAF for name in (f"reference_{ROW[0]}", "null", "level"))
LEAF_SIZE = len(COLUMNS) * LEAF
_apply_terms = mapping([(t, list(map(COLUMNS.index, columns_of(t))), COLUMNS.index(t)) for t in TERMS], LEAF)


class Pair(NamedTuple):
    u: int  # a column
    p: int  # its highest power
    v: int
    q: int
    start: int  # in a node
    stop: int


class Node(NamedTuple):
    """What a node holds."""

    size: int
    counted: Words  # columns
    counted_count: int
    pairs: Words
    pair_count: int
    unpaired_count: int  # the first pairs, which need no reference method


class Runs(NamedTuple):
    """Runs of up to LONGEST_RUN rows, each to be reduced to one node."""

    node: Words
    rows: Words  # the address of each run's first row
    references: Words  # and of the reference method's, or 0
    counts: Words
    nulls: Floats
    levels: Floats
    fields: int  # of a row, with its supplied terms
    stride: int
    sums: Floats


NODE, RUNS, PAIR_SIZE = struct_type(Node), struct_type(Runs), len(Pair._fields)
_load_node, _load_runs, _load_pair = loader(NODE), loader(RUNS), loader(struct_type(Pair))


@routine
def _terms(leaf: Floats) -> None:
    _apply_terms(leaf)


def _summer(p: int, q: int) -> Any:
    """A routine that writes one leaf's pivots and sums for the powers up to p and q."""
    size = (p + 1) * (q + 1)

    def products(u: Any, v: Any, pivot_u: Any, pivot_v: Any) -> list[Any]:
        present = (u == u) & (v == v) if q else u == u
        one, du, dv = (np.where(present, term, 0.0) for term in (1.0, u - pivot_u, v - pivot_v))
        us, vs = ([one, d, d * d, d * d * d, (d * d) * (d * d)] for d in (du, dv))
        return [
            (us[i] * vs[j] if i and j else us[i] if i else vs[j])
            for i in range(p + 1)
            for j in range(q + 1)
            if i + j <= ORDER
        ]

    indices = np.array([2 + k for k in range(size) if sum(divmod(k, q + 1)) <= ORDER])
    sums = summing(products, count := len(indices))

    def write(u: Floats, v: Floats, out: Floats) -> None:
        for first in range(LEAF):
            if u[first] == u[first] and v[first] == v[first]:
                out[0], out[1] = u[first], v[first]
                totals = sums((u, v), LEAF, (u[first], v[first]))
                for k in range(count):
                    out[indices[k]] = totals[k]
                return

    write.__name__ = f"_sum_{p}_{q}"
    return routine(write)


_sum_2_0, _sum_4_0, _sum_4_2, _sum_4_4 = _summer(2, 0), _summer(4, 0), _summer(4, 2), _summer(4, 4)
_count = summing(lambda u: [np.where(u == u, 1.0, 0.0), np.where(u == u, u, 0.0)], 2)


@inline
def _power_sums(u: Floats, p: int, v: Floats, q: int, out: Floats) -> None:
    if p == 2:
        _sum_2_0(u, v, out)
    elif q == 0:
        _sum_4_0(u, v, out)
    elif q == 2:
        _sum_4_2(u, v, out)
    else:
        _sum_4_4(u, v, out)


@inline
def _move_pivots(moments: Floats, p: int, q: int, pivot_u: float, pivot_v: float) -> None:
    """The binomial theorem, by repeated synthetic division."""
    du, dv, sums, width = moments[0] - pivot_u, moments[1] - pivot_v, at(moments, 2), q + 1
    for j in range(width):
        for low in range(min(p, ORDER - j)):
            for i in range(min(p, ORDER - j), low, -1):
                sums[i * width + j] += du * sums[(i - 1) * width + j]
    for i in range(p + 1 if q else 0):
        for low in range(min(q, ORDER - i)):
            for j in range(min(q, ORDER - i), low, -1):
                sums[i * width + j] += dv * sums[i * width + j - 1]
    moments[0], moments[1] = pivot_u, pivot_v


@inline
def _add_pair(ours: Floats, theirs: Floats, p: int, q: int) -> None:
    if ours[2]:
        _move_pivots(theirs, p, q, ours[0], ours[1])
    ours[0], ours[1] = theirs[0], theirs[1]
    for i in range(2, 2 + (p + 1) * (q + 1)):
        ours[i] += theirs[i]


@routine
def _merge(node_words: Words, left: Floats, right: Floats) -> None:
    """Add `right`, which is spoilt, to `left`."""
    node = _load_node(node_words)
    left[0] = min(left[0], right[0])
    for i in range(1, _load_pair(node.pairs).start):
        left[i] += right[i]
    for index in range(node.pair_count):
        pair = _load_pair(at(node.pairs, index * PAIR_SIZE))
        ours, theirs = at(left, pair.start), at(right, pair.start)
        if theirs[2] and pair.p == 2:  # the commonest powers are spelt out, so that their loops are unrolled
            _add_pair(ours, theirs, 2, 0)
        elif theirs[2] and pair.q == 2:
            _add_pair(ours, theirs, 4, 2)
        elif theirs[2]:
            _add_pair(ours, theirs, 4, pair.q)


@routine
def _settle(node_words: Words, keys: Words, sums: Floats, top: int, whole: int) -> int:
    """Merge the node on top of a stack into the one below while they are siblings or, if `whole`, of one series."""
    size = _load_node(node_words).size
    while top > 0:
        left, right = at(keys, (top - 1) * KEY_SIZE), at(keys, top * KEY_SIZE)
        adjacent = left[COUNT] == right[COUNT] and left[FIRST] + left[COUNT] == right[FIRST]
        if left[SERIES] != right[SERIES] or not (whole or (adjacent and not left[FIRST] & left[COUNT])):
            break
        _merge(node_words, at(sums, (top - 1) * size), at(sums, top * size))
        left[COUNT] += right[COUNT]
        top -= 1
    return top


@routine
def _sum_leaf(node_words: Words, leaf: Floats, count: int, paired: int, out: Floats) -> None:
    node, least = _load_node(node_words), math.inf
    for i in range(node.size):
        out[i] = 0.0
    for i in range(count):
        least = leaf[ESS * LEAF + i] if leaf[ESS * LEAF + i] < least else least
    out[0] = least
    for column in range(FIELDS, LEAF_SIZE // LEAF if count < LEAF else 0):
        for i in range(count, LEAF):
            leaf[column * LEAF + i] = math.nan
    for index in range(node.counted_count):
        term = at(leaf, node.counted[index] * LEAF)
        out[1 + 2 * index], out[2 + 2 * index] = _count((term,), LEAF, ())
    for index in range(node.pair_count if paired else node.unpaired_count):
        pair = _load_pair(at(node.pairs, index * PAIR_SIZE))
        _power_sums(at(leaf, pair.u * LEAF), pair.p, at(leaf, pair.v * LEAF), pair.q, at(out, pair.start))


@routine
def reduce_run(job: Words, index: int, thread: int, control: Words) -> None:
    runs = _load_runs(job)
    keys, sums, leaf, top = words(stack(STACK_KEYS)), stack(STACK_SUMS), stack(LEAF_SIZE), -1
    size, rows, references = _load_node(runs.node).size, runs.rows[index], runs.references[index]
    for i in range(NULL):
        leaf[i] = math.nan
    for i in range(LEAF):
        leaf[NULL + i], leaf[LEVEL + i] = runs.nulls[index], runs.levels[index]
    for first in range(0, runs.counts[index], LEAF):
        top += 1
        count, key, own = min(LEAF, runs.counts[index] - first), at(keys, top * KEY_SIZE), first * runs.stride
        key[SERIES], key[FIRST], key[COUNT] = 0, first, count
        for i in range(AHEAD, AHEAD + LEAF):
            for field in (0, FIELDS - 1):
                prefetch(at(floats_at(rows), own + i * runs.stride + field))
        transpose(at(floats_at(rows), own), runs.stride, count, FIELDS, leaf, LEAF)
        if runs.fields > FIELDS:
            supplied = at(floats_at(rows), own + FIELDS)
            transpose(supplied, runs.stride, count, runs.fields - FIELDS, at(leaf, FIELDS * LEAF), LEAF)
        if references:
            transpose(at(floats_at(references), own), runs.stride, count, FIELDS, at(leaf, REFERENCE), LEAF)
        _terms(leaf)
        _sum_leaf(runs.node, leaf, count, references, at(sums, top * size))
        top = _settle(runs.node, keys, sums, top, 0)
    _settle(runs.node, keys, sums, top, 1)
    for i in range(size):
        runs.sums[index * size + i] = sums[i]


@routine
def collapse(node_words: Words, keys: Words, sums: Floats, count: int, whole: int) -> int:
    """Merge sorted nodes in place, and return how many are left. If `whole`, one is left for each series, centred."""
    node, top = _load_node(node_words), -1
    for index in range(count):
        top += 1
        for i in range(KEY_SIZE):
            keys[top * KEY_SIZE + i] = keys[index * KEY_SIZE + i]
        for i in range(node.size):
            sums[top * node.size + i] = sums[index * node.size + i]
        last = index + 1 == count or keys[(index + 1) * KEY_SIZE + SERIES] != keys[top * KEY_SIZE + SERIES]
        top = _settle(node_words, keys, sums, top, 0)
        if whole and last:
            top = _settle(node_words, keys, sums, top, 1)
            for m in range(node.pair_count):
                pair = _load_pair(at(node.pairs, m * PAIR_SIZE))
                own = at(sums, top * node.size + pair.start)
                _move_pivots(own, pair.p, pair.q, own[0] + own[3 + pair.q] / own[2], own[1] + own[3] / own[2])
    return top + 1
