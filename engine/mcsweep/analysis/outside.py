"""The measures for a table of estimates that another tool made."""

import itertools
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mcsweep.analysis.roster import Roster
from mcsweep.analysis.second_pass import NEEDED, SecondPass
from mcsweep.analysis.sums import Sums
from mcsweep.analysis.tallies import Span, Tree, tally_rows
from mcsweep.columns import FIELDS, ROW
from mcsweep.errors import InputError, suggest
from mcsweep.kernels.gathering import ROLES, gather_rows
from mcsweep.kernels.intervals import MEMO_SIZE
from mcsweep.kernels.moments import COUNT
from mcsweep.storage import arrays
from mcsweep.storage.plan import Segment, chunks

CHUNK = 2**15


class Keys(NamedTuple):
    """The columns that say what each row is a result of."""

    by: dict[str, pa.ChunkedArray]
    method: pa.ChunkedArray | None
    replicate: pa.ChunkedArray | None


class Groups(NamedTuple):
    order: np.ndarray  # the rows by group, and within it by replicate
    starts: np.ndarray  # of each group in that order, and the end
    partners: np.ndarray | None  # for each in that order, the reference method's row, or -1


def _codes(column: pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    """Each row's place among the distinct values, which are in order of appearance."""
    encoded = column.combine_chunks()
    if pa.types.is_dictionary(encoded.type):
        indices = pc.dictionary_encode(encoded.indices, "encode")
        return arrays.as_integers(indices.indices), encoded.dictionary.take(indices.dictionary)
    encoded = pc.dictionary_encode(encoded, "encode")
    return arrays.as_integers(encoded.indices), encoded.dictionary


def _joint(first: np.ndarray, second: np.ndarray, second_count: int) -> np.ndarray:
    joint = first.astype(np.int64) * second_count + second
    return joint if joint.max() < 2**31 else np.unique(joint, return_inverse=True)[1]


def _ranks(column: pa.ChunkedArray) -> np.ndarray:
    """Whole numbers in the order of the replicates' names. Each blank is a replicate of its own, after those."""
    if column.null_count == len(column):
        return np.arange(len(column))
    if pa.types.is_signed_integer(column.type) and not column.null_count:
        ranks = arrays.as_integers(column.combine_chunks())
        if int(ranks.max()) - int(ranks.min()) < 2**31:
            return ranks - np.int64(ranks.min())
    codes, names = _codes(column)
    ranks = arrays.as_integers(pc.rank(names)).astype(np.int64)[codes]
    return (
        np.where(arrays.missing(column), len(names) + 1 + np.arange(len(column)), ranks) if column.null_count else ranks
    )


def _refuse_duplicates(keys: Keys, order: np.ndarray, twins: np.ndarray) -> None:
    """Rows order[twins] have the keys of the rows after them."""
    named = {**keys.by, "method": keys.method, "replicate": keys.replicate}
    columns = {name: column for name, column in named.items() if column is not None}
    if len(twins):
        first, second = order[twins[0] : twins[0] + 2].tolist()
        shared = ", ".join(f"{name}={column[first].as_py()}" for name, column in columns.items())
        raise InputError(
            f"data rows {first + 1:,} and {second + 1:,} are duplicates: both have {shared}. Remove one, or name the "
            "column that tells them apart with --by or --method."
        )


def group_rows(keys: Keys, size: int, reference: str | None) -> Groups:
    cells = methods = np.zeros(size, np.int32)
    for column in keys.by.values():
        codes, values = _codes(column)
        cells = _joint(cells, codes, len(values))
    labels: list[str] = [""]
    if keys.method is not None:
        methods, values = _codes(keys.method)
        labels = [str(value) for value in values.to_pylist()]
    groups = _joint(cells, methods, len(labels))
    order = np.argsort(groups.astype(np.uint16) if groups.max() < 2**16 else groups, kind="stable")
    sizes = np.bincount(groups) if groups.max() < size else np.unique(groups, return_counts=True)[1]
    starts = np.cumsum([0, *sizes[sizes > 0]])
    if keys.replicate is None:
        return Groups(order, starts, None)

    ranks = _ranks(keys.replicate)
    span = int(ranks.max()) + 1
    sorted_keys = (groups * span + ranks)[order]
    if (sorted_keys[1:] <= sorted_keys[:-1]).any():
        again = np.argsort(sorted_keys, kind="stable")
        order, sorted_keys = order[again], sorted_keys[again]
    _refuse_duplicates(keys, order, np.flatnonzero(sorted_keys[1:] == sorted_keys[:-1]))
    if reference is None:
        return Groups(order, starts, None)
    if reference not in labels:
        raise InputError(f"--reference {reference!r} is not one of the methods. {suggest(reference, labels)}")
    spans = [slice(*pair) for pair in itertools.pairwise(starts)]
    heads, partners, ranks = order[starts[:-1]], np.full(size, -1), ranks[order]
    of_reference = {
        cells[head]: span for head, span in zip(heads, spans, strict=True) if labels[methods[head]] == reference
    }
    for head, own in zip(heads, spans, strict=True):
        if (other := of_reference.get(cells[head])) is None:
            continue
        if np.array_equal(ranks[own], ranks[other]):
            partners[own] = order[other]
        else:
            found = np.searchsorted(ranks[other], ranks[own]).clip(max=other.stop - other.start - 1)
            partners[own] = np.where(ranks[other][found] == ranks[own], order[other][found], -1)
    return Groups(order, starts, partners)


def measure_groups(values: dict[str, np.ndarray], groups: Groups, null: float, by_se: bool) -> dict[str, pa.Array]:
    """`values` has an array for each of ROLES, with one value for each row or one for all."""
    columns = np.array([(values[role].ctypes.data, len(values[role]) > 1) for role in ROLES], np.int64)
    picks = [groups.order] if groups.partners is None else [groups.order, groups.partners]
    levels = values["level"][groups.order[groups.starts[:-1]] * (len(values["level"]) > 1)]
    segments = [Segment((), 0, size) for size in np.diff(groups.starts).tolist()]
    buffer, memo, sums = np.empty((CHUNK, len(picks), FIELDS)), np.zeros(MEMO_SIZE + 1), Sums()
    needed, tree = {name: np.empty(len(groups.order)) for name in NEEDED}, Tree(sums)
    for level in dict.fromkeys(levels.tolist()):  # nearly always one
        wanted = [segment if levels[index] == level else Segment((), 0, 0) for index, segment in enumerate(segments)]
        roster = Roster(np.array([null]), np.array([level]), np.array([1 if len(picks) > 1 else -1]))
        for chunk in chunks(wanted, CHUNK):
            own = [
                slice(groups.starts[index] + start, groups.starts[index] + stop) for index, (_, start, stop) in chunk
            ]
            slots = list(itertools.accumulate((stop - start for _, (_, start, stop) in chunk), initial=0))
            rows = buffer[: slots[-1]]
            for side, chosen in enumerate(picks):
                own_picks = np.concatenate([chosen[span] for span in own])
                gather_rows(columns, own_picks, len(rows), rows[:, side], rows[0].size, memo, by_se)
            for (name, column), (span, slot) in itertools.product(needed.items(), zip(own, slots, strict=False)):
                column[span] = rows[slot : slot + span.stop - span.start, 0, ROW.index(name)]
            spans = [
                Span(index, start, stop, slot) for (index, (_, start, stop)), slot in zip(chunk, slots, strict=False)
            ]
            tree.add(tally_rows(rows, spans, roster, sums))
    keys, nodes = tree.merged(whole=True)
    estimated = {measure.name: sums.estimate(measure, nodes, keys[:, COUNT]) for measure in sums.measures}
    second = SecondPass(keys[:, COUNT], estimated["bias"].value)
    for size, group in itertools.groupby(range(len(segments)), lambda index: segments[index].stop):
        series = np.array(list(group))
        span = slice(groups.starts[series[0]], groups.starts[series[-1] + 1])
        second.add(series, {name: column[span].reshape(-1, size) for name, column in needed.items()})
    return sums.columns(nodes, keys[:, COUNT], estimated | second.estimated())
