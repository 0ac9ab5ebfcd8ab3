"""The sums behind every measure, merged up a fixed binary tree over replicate numbers.

A leaf is LEAF replicates and a node is an aligned power of two of them. The tree does not depend on how the work was
cut, so neither does any bit of a summary. A node holds counts and, for each entry of MOMENTS, the sums of
(u - pivot_u)^i (v - pivot_v)^j over the rows that have both terms. The pivots are values from the data, which keeps
the sums from cancelling when the mean is large against the spread.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from mcsweep.columns import ESS, ESTIMATE, FIELDS, LOWER, OK, P_VALUE, SE, STATUS, TRUTH, UPPER, WARNED
from mcsweep.native.intrinsics import Floats, Words, at, floats_at, stack, words
from mcsweep.native.packing import loader, struct_type
from mcsweep.native.routines import inline, routine
from mcsweep.native.vectors import Vector, summing

LEAF = 32
FAILED, WARNINGS, TESTED, REJECTED, BELOW, ABOVE, ZERO_TRUTHS, MIN_ESS = range(8)
(ERROR, RELATIVE, SE2, WIDTH, SCORE, REFERENCE_ERROR, COVERAGE_GAP, WIDTH_GAP, TERMS_SIZE) = range(0, 9 * LEAF, LEAF)
ORDER = 4  # of the highest moment
FIELDS_SIZE = FIELDS * LEAF
OVERFLOW = 1e300  # stands for any larger se^2, since an infinite term would count as absent

# name: (term u, its highest power, term v, its highest power)
MOMENTS = {
    "error": (ERROR, 4, ERROR, 0),
    "relative": (RELATIVE, 2, RELATIVE, 0),
    "se2": (SE2, 2, SE2, 0),
    "width": (WIDTH, 2, WIDTH, 0),
    "score": (SCORE, 2, SCORE, 0),
    "error_and_se2": (ERROR, 4, SE2, 2),
    "error_and_reference": (ERROR, 4, REFERENCE_ERROR, 4),
    "coverage_gap": (COVERAGE_GAP, 2, COVERAGE_GAP, 0),
    "width_gap": (WIDTH_GAP, 2, WIDTH_GAP, 0),
}
UNPAIRED, ALL = 6, len(MOMENTS)
SPECS = np.array(list(MOMENTS.values()))
STARTS = np.cumsum([MIN_ESS + 1, *(2 + (p + 1) * (q + 1) for _, p, _, q in MOMENTS.values())])  # two pivots, then sums
NODE_SIZE, SERIES, FIRST, COUNT, KEY_SIZE = int(STARTS[-1]), 0, 1, 2, 3
LONGEST_RUN = 4096
STACK_KEYS, STACK_SUMS = 9 * KEY_SIZE, 9 * NODE_SIZE


class Runs(NamedTuple):
    """Runs of up to LONGEST_RUN rows, each to be reduced to one node."""

    rows: Words  # the address of each run's first row
    references: Words  # and of the reference method's, or 0
    counts: Words
    nulls: Floats
    levels: Floats
    stride: int
    sums: Floats


RUNS = struct_type(Runs)
_load_runs = loader(RUNS)


@routine
def _terms(rows: Floats, stride: int, count: int, null: float, level: float, terms: Floats, node: Floats) -> None:
    """Each row's terms, NaN where it lacks what they need, and the counts. A row that is not ok is all NaN."""
    fields, least = stack(FIELDS_SIZE), math.inf
    for i in range(count):  # into columns, so that the next loop vectorises
        for field in range(FIELDS):
            fields[field * LEAF + i] = rows[i * stride + field]
        least = rows[i * stride + ESS] if rows[i * stride + ESS] < least else least
    failed = warnings = tested = rejected = below = above = zero_truths = 0
    alpha = 1 - level
    for i in range(count):
        row = at(fields, i)
        truth, se, lower, upper = row[TRUTH * LEAF], row[SE * LEAF], row[LOWER * LEAF], row[UPPER * LEAF]
        error, p_value, status = row[ESTIMATE * LEAF] - truth, row[P_VALUE * LEAF], row[STATUS * LEAF]
        miss = (lower - truth if truth < lower else 0.0) + (truth - upper if truth > upper else 0.0)
        terms[ERROR + i], terms[RELATIVE + i] = error, error / truth
        terms[SE2 + i] = OVERFLOW if se * se > OVERFLOW else se * se
        terms[WIDTH + i], terms[SCORE + i] = upper - lower, upper - lower + 2 / alpha * miss
        failed += (status != OK) & (status != OK + WARNED)
        warnings += status >= WARNED
        below += truth < lower
        above += truth > upper
        zero_truths += (truth == 0) & (error == error)
        tested += (p_value == p_value) | ((lower == lower) & (null == null))
        excluded = (p_value != p_value) & ((null < lower) | (null > upper))
        rejected += (p_value < alpha * (1 - 1e-12)) | excluded  # 1 - 0.95 is a hair above 0.05
    node[FAILED], node[WARNINGS], node[TESTED], node[REJECTED] = failed, warnings, tested, rejected
    node[BELOW], node[ABOVE], node[ZERO_TRUTHS], node[MIN_ESS] = below, above, zero_truths, least


@inline
def _covers(row: Floats) -> float:
    return 1.0 * ((row[LOWER] <= row[TRUTH]) & (row[TRUTH] <= row[UPPER])) if row[LOWER] == row[LOWER] else math.nan


@routine
def _paired_terms(rows: Floats, references: Floats, stride: int, count: int, terms: Floats) -> None:
    for i in range(count):
        row, other = at(rows, i * stride), at(references, i * stride)
        terms[REFERENCE_ERROR + i] = other[ESTIMATE] - other[TRUTH]
        terms[COVERAGE_GAP + i] = _covers(row) - _covers(other)
        terms[WIDTH_GAP + i] = terms[WIDTH + i] - (other[UPPER] - other[LOWER])


def _summer(p: int, q: int) -> Any:
    """A routine's body that writes one leaf's pivots and sums for the powers up to p and q."""
    size = (p + 1) * (q + 1)

    def products(u: Vector, v: Vector, pivot_u: Vector, pivot_v: Vector) -> list[Vector]:
        absent = u * 0 + v * 0 if q else u * 0  # NaN or 0
        one, du, dv = ((term + absent).zero_if_nan() for term in (absent + 1, u - pivot_u, v - pivot_v))
        us, vs = ([one, d, d * d, d * d * d, (d * d) * (d * d)] for d in (du, dv))
        return [
            (us[i] * vs[j] if i and j else us[i] if i else vs[j])
            for i in range(p + 1)
            for j in range(q + 1)
            if i + j <= ORDER
        ]

    places = np.array([2 + k for k in range(size) if sum(divmod(k, q + 1)) <= ORDER])
    sums = summing(products, count := len(places))

    def write(u: Floats, v: Floats, out: Floats) -> None:
        for first in range(LEAF):
            if u[first] * 0 + v[first] * 0 == 0:
                out[0], out[1] = u[first], v[first]
                totals = sums(u, v, LEAF, (u[first], v[first]))
                for k in range(count):
                    out[places[k]] = totals[k]
                return

    write.__name__ = f"_sum_{p}_{q}"
    return routine(write)


_sum_2_0, _sum_4_0, _sum_4_2, _sum_4_4 = _summer(2, 0), _summer(4, 0), _summer(4, 2), _summer(4, 4)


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


@routine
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


@routine
def _merge(left: Floats, right: Floats) -> None:
    """Add `right`, which is spoilt, to `left`."""
    for i in range(MIN_ESS):
        left[i] += right[i]
    left[MIN_ESS] = min(left[MIN_ESS], right[MIN_ESS])
    for index in range(ALL):
        ours, theirs = at(left, STARTS[index]), at(right, STARTS[index])
        if theirs[2]:
            if ours[2]:
                _move_pivots(theirs, SPECS[index, 1], SPECS[index, 3], ours[0], ours[1])
            ours[0], ours[1] = theirs[0], theirs[1]
            for i in range(2, STARTS[index + 1] - STARTS[index]):
                ours[i] += theirs[i]


@routine
def _settle(keys: Words, sums: Floats, top: int, whole: int) -> int:
    """Merge the node on top of a stack into the one below while they are siblings or, if `whole`, of one series."""
    while top > 0:
        left, right = at(keys, (top - 1) * KEY_SIZE), at(keys, top * KEY_SIZE)
        adjacent = left[COUNT] == right[COUNT] and left[FIRST] + left[COUNT] == right[FIRST]
        if left[SERIES] != right[SERIES] or not (whole or (adjacent and not left[FIRST] & left[COUNT])):
            break
        _merge(at(sums, (top - 1) * NODE_SIZE), at(sums, top * NODE_SIZE))
        left[COUNT] += right[COUNT]
        top -= 1
    return top


@routine
def reduce_run(job: Words, index: int, thread: int, control: Words) -> None:
    runs = _load_runs(job)
    keys, sums, terms, top = words(stack(STACK_KEYS)), stack(STACK_SUMS), stack(TERMS_SIZE), -1
    for first in range(0, runs.counts[index], LEAF):
        top += 1
        count, node, key = min(LEAF, runs.counts[index] - first), at(sums, top * NODE_SIZE), at(keys, top * KEY_SIZE)
        key[SERIES], key[FIRST], key[COUNT] = 0, first, count
        for i in range(NODE_SIZE):
            node[i] = 0.0
        for i in range(TERMS_SIZE if count < LEAF else 0):
            terms[i] = math.nan
        rows = at(floats_at(runs.rows[index]), first * runs.stride)
        _terms(rows, runs.stride, count, runs.nulls[index], runs.levels[index], terms, node)
        if runs.references[index]:
            _paired_terms(rows, at(floats_at(runs.references[index]), first * runs.stride), runs.stride, count, terms)
        for m in range(ALL if runs.references[index] else UNPAIRED):
            _power_sums(at(terms, SPECS[m, 0]), SPECS[m, 1], at(terms, SPECS[m, 2]), SPECS[m, 3], at(node, STARTS[m]))
        top = _settle(keys, sums, top, 0)
    _settle(keys, sums, top, 1)
    for i in range(NODE_SIZE):
        runs.sums[index * NODE_SIZE + i] = sums[i]


@routine
def collapse(keys: Words, sums: Floats, count: int, whole: int) -> int:
    """Merge sorted nodes in place, and return how many are left. If `whole`, one is left for each series, centred."""
    top = -1
    for node in range(count):
        top += 1
        for i in range(KEY_SIZE):
            keys[top * KEY_SIZE + i] = keys[node * KEY_SIZE + i]
        for i in range(NODE_SIZE):
            sums[top * NODE_SIZE + i] = sums[node * NODE_SIZE + i]
        last = node + 1 == count or keys[(node + 1) * KEY_SIZE + SERIES] != keys[top * KEY_SIZE + SERIES]
        top = _settle(keys, sums, top, 0)
        if whole and last:
            top = _settle(keys, sums, top, 1)
            for m in range(ALL):
                own, p, q = at(sums, top * NODE_SIZE + STARTS[m]), SPECS[m, 1], SPECS[m, 3]
                _move_pivots(own, p, q, own[0] + own[3 + q] / own[2], own[1] + own[3] / own[2])
    return top + 1
