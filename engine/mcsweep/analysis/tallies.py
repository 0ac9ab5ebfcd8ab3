"""Rows into tallies, and tallies into one node for each series. The same code serves runs and outside tables."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mcsweep.columns import FIELDS
from mcsweep.kernels.moments import FIRST, LEAF, LONGEST_RUN, NODE_SIZE, RUNS, SERIES, Runs, collapse, reduce_run
from mcsweep.kernels.parallel import run_tasks
from mcsweep.native.packing import to_words
from mcsweep.storage.runs import Tally


class Tests(NamedTuple):
    """For each series, what its rows are judged by."""

    nulls: np.ndarray  # NaN where there is none
    levels: np.ndarray


@lru_cache(256)
def _cut(start: int, stop: int) -> tuple[list[tuple[int, int]], list[int]]:
    """A range of replicates as nodes of the tree (first, count), and the replicates left over at its ends."""
    first = min(stop, -(-start // LEAF) * LEAF)
    nodes, head = [], range(start, first)
    while stop - first >= LEAF:
        count = min(LONGEST_RUN, first & -first or LONGEST_RUN, 1 << (stop - first).bit_length() - 1)
        nodes.append((first, count))
        first += count
    return nodes, [*head, *range(first, stop)]


def _reduce(
    rows: np.ndarray, own: np.ndarray, paired: np.ndarray, counts: np.ndarray, tests: Tests, threads: int
) -> np.ndarray:
    """`own` and `paired` give the places in `rows` at which runs start; -1 is no reference."""
    sums, kept, size = np.empty((len(counts), NODE_SIZE)), [rows], FIELDS * rows.itemsize
    addresses = rows.ctypes.data + own * size, np.where(paired < 0, 0, rows.ctypes.data + paired * size)
    job = Runs(*addresses, np.ascontiguousarray(counts), *tests, rows.shape[1] * FIELDS, sums)
    run_tasks(reduce_run, to_words(RUNS, job, kept), kept, len(counts), threads)
    return sums


def tally_rows(
    rows: np.ndarray, ranges: list[tuple[int, int, int]], references: np.ndarray | None, tests: Tests, threads: int
) -> Tally:
    """`rows` is replicates by series by fields, for the ranges (group, start, stop) in turn.

    The first len(tests.levels) series are tallied, as series group * that many + their place. `references` gives for
    each the place of its reference, or -1.
    """
    nodes, loose, slot = [], [], 0
    for group, start, stop in ranges:
        runs, ends = _cut(start, stop)
        nodes += [(group, first, count, slot + first - start) for first, count in runs]
        loose += [(group, replicate, slot + replicate - start) for replicate in ends]
        slot += stop - start
    width, tallied = rows.shape[1], len(tests.levels)

    def by_series(items: list, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        table = np.array(items, np.int64).reshape(-1, size).repeat(tallied, axis=0)
        places = np.tile(np.arange(tallied), len(items))
        table[:, SERIES] = table[:, SERIES] * tallied + places
        others = np.full_like(places, -1) if references is None else references[places]
        return (
            table[:, :-1].copy(),
            places,
            table[:, -1] * width + places,
            np.where(others < 0, -1, table[:, -1] * width + others),
        )

    keys, places, own, paired = by_series(nodes, 4)
    sums = _reduce(rows, own, paired, keys[:, -1], Tests(tests.nulls[places], tests.levels[places]), threads)
    loose_keys, _, own, paired = by_series(loose, 3)
    loose_rows = rows.reshape(-1, FIELDS)[np.stack([own] if references is None else [own, paired], axis=1)]
    loose_rows[paired < 0, 1:] = np.nan
    return Tally(keys, sums, loose_keys, loose_rows)


def _collapsed(keys: np.ndarray, sums: np.ndarray, whole: bool) -> tuple[np.ndarray, np.ndarray]:
    order = np.lexsort((keys[:, FIRST], keys[:, SERIES]))
    keys, sums = keys[order], sums[order]
    left = collapse(keys, sums, len(keys), whole)
    return keys[:left].copy(), sums[:left].copy()


def merged(tallies: list[Tally]) -> Tally:
    tally = Tally.joined(tallies)
    return Tally(*_collapsed(tally.nodes, tally.sums, whole=False), tally.loose, tally.loose_rows)


def with_leaves(tally: Tally, tests: Tests, replicates: int | np.ndarray) -> Tally:
    """The tally with loose rows reduced to nodes, wherever they make up a whole leaf or a series' last one."""
    order = np.lexsort((tally.loose[:, FIRST], tally.loose[:, SERIES]))
    loose, rows = tally.loose[order], tally.loose_rows[order]
    starts = np.flatnonzero(np.diff(loose // [1, LEAF], axis=0, prepend=-1).any(axis=1))
    counts, (series, firsts) = np.diff(starts, append=len(rows)), loose[starts].T
    ends = np.broadcast_to(replicates, len(tests.levels))[series]
    whole = counts == np.minimum(LEAF, ends - firsts // LEAF * LEAF)
    keys, own = np.stack([series, firsts, counts], axis=1)[whole], starts[whole] * rows.shape[1]
    paired = own + 1 if rows.shape[1] > 1 else np.full_like(own, -1)
    leaves = _reduce(rows, own, paired, counts[whole], Tests(*(values[series[whole]] for values in tests)), 1)
    left = np.repeat(~whole, counts)
    return Tally(np.concatenate([tally.nodes, keys]), np.concatenate([tally.sums, leaves]), loose[left], rows[left])


def totals(tally: Tally, tests: Tests, replicates: int | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each series' number of rows and its centred sums. The tally must hold all their `replicates`."""
    if len(tally.loose):
        tally = with_leaves(tally, tests, replicates)
    keys, sums = _collapsed(tally.nodes, tally.sums, whole=True)
    return keys[:, -1], sums
