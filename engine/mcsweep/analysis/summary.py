"""A run's summary, from the tallies of its parts."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from mcsweep.analysis import pooling
from mcsweep.analysis.roster import Rosters
from mcsweep.analysis.second_pass import NEEDED, SecondPass
from mcsweep.analysis.sums import Estimated
from mcsweep.analysis.tallies import Nodes, Span, Tree, tally_rows, whole_leaves
from mcsweep.kernels.moments import COUNT, LEAF, SERIES
from mcsweep.measures.counts import failed
from mcsweep.storage import arrays
from mcsweep.storage.design import CellKey, Design, Series
from mcsweep.storage.estimates import series_columns, setting_columns
from mcsweep.storage.plan import Part, pieces
from mcsweep.storage.runs import Store

MOST_RAGGED = 2**22  # values held at once
AT_ONCE = 2**15  # rows of small cells that are read again together, and stay in the cache


class _Numbering:
    """Every series of the study has a number: by cell, and within a cell as its roster has them."""

    def __init__(self, design: Design) -> None:
        self.rosters = Rosters(design)
        self.sizes = np.array([self.rosters.of(cell).size for cell in design.cells])
        self.first = dict(zip(design.cells, (np.cumsum(self.sizes) - self.sizes).tolist(), strict=True))
        self._indices: dict[Any, np.ndarray] = {}

    def indices(self, cell: CellKey, labels: tuple[str, ...], pools: bool) -> np.ndarray:
        """Where these methods' rows, and perhaps their pools, are in the cell's roster."""
        if (key := (self.rosters.design.lengths_of[cell], labels, pools)) not in self._indices:
            indices, own = {one: i for i, one in enumerate(self.rosters.of(cell).series)}, self.rosters.of(cell, labels)
            self._indices[key] = np.array(
                [indices[one] for one in own.series[: own.size if pools else len(own.levels)]], int
            )
        return self._indices[key]


class _RaggedLeaves:
    """Leaves that parts have split, or that end a series, put together from their rows."""

    def __init__(self, numbering: _Numbering) -> None:
        self._numbering, self._rosters, self.held = numbering, numbering.rosters, 0
        self._leaves: dict[tuple[CellKey, int], tuple[np.ndarray, np.ndarray]] = {}  # rows, and each series' count

    def add(self, part: Part, values: np.ndarray) -> None:
        design, fields, used = self._rosters.design, self._rosters.sums.fields, 0
        for cell, start, stop in part.segments:
            (first, last), roster = whole_leaves(start, stop), self._rosters.of(cell)
            computed = self._numbering.indices(cell, self._rosters.computed(part.methods), pools=False)
            for low, high in itertools.chain(pieces(start, first, LEAF), pieces(last, stop, LEAF)):
                if (key := (cell, low - low % LEAF)) not in self._leaves:
                    shape = min(LEAF, design.replicates_of[cell] - key[1]), len(roster.levels), fields
                    self._leaves[key] = np.full(shape, np.nan), np.zeros(roster.size, int)
                    self.held += self._leaves[key][0].size
                rows, counts = self._leaves[key]
                own = values[used : (used := used + (high - low) * len(computed) * fields)]
                rows[low - key[1] : high - key[1], computed] = own.reshape(high - low, len(computed), fields)
                counts[self._numbering.indices(cell, part.methods, pools=True)] += high - low

    def reduce(self) -> Iterator[Nodes]:
        """The nodes of those series' leaves that are now whole."""
        by_lengths: dict[Any, list[tuple[CellKey, int]]] = {}
        for key in self._leaves:
            by_lengths.setdefault(self._rosters.design.lengths_of[key[0]], []).append(key)
        for keys in by_lengths.values():
            roster, (rows, counts) = (
                self._rosters.of(keys[0][0]),
                zip(*map(self._leaves.__getitem__, keys), strict=True),
            )
            lengths = np.array([len(own) for own in rows])
            spans = [
                Span(index * roster.size, first, first + length, slot)
                for index, ((_, first), length, slot) in enumerate(
                    zip(keys, lengths.tolist(), np.cumsum(lengths) - lengths, strict=True)
                )
            ]
            found, nodes = tally_rows(np.concatenate(rows), spans, roster, self._rosters.sums)
            whole = np.array(counts) == lengths[:, None]
            numbers = np.add.outer([self._numbering.first[cell] for cell, _ in keys], np.arange(roster.size))
            kept, found[:, SERIES] = whole.ravel()[found[:, SERIES]], numbers.ravel()[found[:, SERIES]]
            yield found[kept], nodes[kept]
            for key, own, done in zip(keys, counts, whole, strict=True):
                own[done] = 0
                if not own.any():
                    del self._leaves[key]
        self.held = 0


def _add_to(tree: Tree, parts: list[Part], store: Store, numbering: _Numbering) -> None:
    ragged = _RaggedLeaves(numbering)
    for done, part in enumerate(parts, 1):
        tally = store.tally(part)
        numbers = [numbering.first[cell] + numbering.indices(cell, part.methods, True) for cell, _, _ in part.segments]
        keys = tally.nodes.copy()
        keys[:, SERIES] = np.concatenate(numbers)[keys[:, SERIES]]
        tree.add((keys, tally.sums))
        ragged.add(part, tally.ragged)
        for nodes in ragged.reduce() if ragged.held > MOST_RAGGED or done == len(parts) else ():
            tree.add(nodes)


def _read_again(parts: list[Part], store: Store, numbering: _Numbering, second: SecondPass) -> dict[str, Estimated]:
    design = numbering.rosters.design
    for part in parts:
        table, row = store.rows(part, NEEDED), 0
        alike = itertools.groupby(part.segments, lambda one: (design.lengths_of[one.cell], one.start, one.stop))
        for (_, start, stop), group in alike:
            cells = [segment.cell for segment in group]
            indices = numbering.indices(cells[0], part.methods, pools=False)
            for low, high in pieces(0, len(cells), max(1, AT_ONCE // ((stop - start) * len(indices) or 1))):
                series = np.add.outer([numbering.first[cell] for cell in cells[low:high]], indices).ravel()
                own, shape = table.slice(row, len(series) * (stop - start)), (high - low, stop - start, len(indices))
                blocks = {name: arrays.as_floats(own[name]).reshape(shape).swapaxes(1, 2).copy() for name in NEEDED}
                second.add(series, {name: block.reshape(len(series), stop - start) for name, block in blocks.items()})
                row += own.num_rows
    return second.estimated()


class RunFigures:
    """The measures of each row of a run's summary. Without `rows`, those that read the rows again are left null.

    `earlier` is of some first parts of the same run, whose sums then need not be read again.
    """

    def __init__(
        self, design: Design, parts: list[Part], store: Store, rows: bool = True, earlier: "RunFigures | None" = None
    ) -> None:
        self.design, self._numbering, self._parts = design, (numbering := _Numbering(design)), len(parts)
        rosters, sums = numbering.rosters, numbering.rosters.sums
        tree, added = Tree(sums), 0
        if earlier and earlier._runs and earlier._can_grow_to(design):
            tree.add(earlier._runs)
            added = earlier._parts
        _add_to(tree, parts[added:], store, numbering)
        self._runs: Nodes | None = tree.merged() if design.target_mcse else None  # for the next round
        if self._runs:
            tree.add(self._runs)
        keys, self._nodes = tree.merged(whole=True)
        self._attempted = attempted = keys[:, COUNT]
        self._found = {measure.name: sums.estimate(measure, self._nodes, attempted) for measure in sums.measures}
        if rows and not design.summary_only:
            self._found |= _read_again(parts, store, numbering, SecondPass(attempted, self._found["bias"].value))
        self._pools = {
            first + index: first + elements
            for cell, first in (numbering.first.items() if design.pool else ())
            for index, elements in enumerate(rosters.of(cell).pools, len(rosters.of(cell).levels))
        }
        shown = np.arange(len(self._nodes))
        if self._pools:
            pooling.average(self._found, self._nodes, self._pools, sums)
            for pooled, elements in self._pools.items():  # it takes the place of its first element
                shown[elements], shown[pooled], shown[elements[0]] = -1, -1, pooled
        self._shown = shown[shown >= 0]
        self.cells = np.repeat(np.arange(len(design.cells)), numbering.sizes)[self._shown]  # each row's place
        self.all_failed = (sums.count(failed, self._nodes) == attempted)[self._shown]

    def _can_grow_to(self, design: Design) -> bool:
        """A leaf that was cut short has been summed as it was."""
        pairs = zip(self.design.cell_replicates, design.cell_replicates, strict=False)
        return self.design.cells == design.cells and all(old == new or old % LEAF == 0 for old, new in pairs)

    def __getitem__(self, name: str) -> Estimated:
        if name not in self._found:  # a joint measure, in a study with no pool
            return Estimated(*np.full((3, len(self._shown)), np.nan))
        return Estimated(*(values[self._shown] for values in self._found[name]))

    def series(self) -> list[Series]:
        every = [one for cell in self.design.cells for one in self._numbering.rosters.of(cell).series]
        return [every[index] for index in self._shown.tolist()]

    def table(self) -> pa.Table:
        figures = self._numbering.rosters.sums.columns(self._nodes, self._attempted, self._found, self._pools)
        table = arrays.table(_keys(self.design, self._numbering) | figures)
        return table.take(arrays.numbers(self._shown)) if self._pools else table


def _keys(design: Design, numbering: _Numbering) -> dict[str, pa.Array]:
    distinct: dict[Series, int] = {}
    examples = {lengths: cell for cell, lengths in design.lengths_of.items()}
    numbers = {
        lengths: np.array([distinct.setdefault(one, len(distinct)) for one in numbering.rosters.of(cell).series], int)
        for lengths, cell in examples.items()
    }
    picks = np.concatenate([numbers[lengths] for lengths in design.lengths_of.values()])
    columns = setting_columns(design, design.cells, numbering.sizes) | series_columns(list(distinct), picks)
    for name in dict.fromkeys(name for method in design.methods for name in method.varied):
        values = [design.by_method[one.method].settings.get(name) for one in distinct]
        columns[f"method_{name}"] = arrays.repeated(*_one_kind([values[pick] for pick in picks.tolist()]))
    return columns


def _one_kind(values: list) -> tuple[list, str]:
    """Two methods may have settings of one name and different kinds."""
    kinds = {type(value).__name__ for value in values if value is not None}
    if len(kinds) == 1 or kinds <= {"int", "float"}:
        return values, min(kinds, default="float")
    return [None if value is None else str(value) for value in values], "str"
