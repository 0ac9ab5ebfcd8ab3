"""The series that are tallied from a replicate's rows, and what each is judged by."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from mcsweep.analysis.sums import Sums
from mcsweep.storage.design import POOLED, CellKey, Design, Series, element, vector_of


class Roster(NamedTuple):
    """The first rows of a replicate, and then a series for each pool. Any later rows are the reference method's."""

    nulls: np.ndarray  # for each of those rows; NaN where there is none
    levels: np.ndarray
    references: np.ndarray  # the row that it is paired with, or -1
    pools: tuple[np.ndarray, ...] = ()  # the rows of each one's elements
    series: tuple[Series, ...] = ()

    @property
    def size(self) -> int:
        return len(self.levels) + len(self.pools)


class Rosters:
    def __init__(self, design: Design) -> None:
        self.design = design
        self._made: dict[object, Roster] = {}

    @cached_property
    def sums(self) -> Sums:
        return Sums(self.design.measures, bool(self.design.pool))

    def computed(self, labels: tuple[str, ...]) -> tuple[str, ...]:
        """A method that is added later is paired with the reference by computing that again."""
        reference = self.design.reference and self.design.by_method[self.design.reference].label
        return (*labels, reference) if reference and reference not in labels else labels

    def of(self, cell: CellKey, labels: tuple[str, ...] | None = None) -> Roster:
        key = self.design.lengths_of[cell], labels
        if key not in self._made:
            self._made[key] = self._make(cell, labels or tuple(self.design.by_label))
        return self._made[key]

    def _make(self, cell: CellKey, labels: tuple[str, ...]) -> Roster:
        design, pools = self.design, dict[Series, list[int]]()
        own = design.series(cell, labels)
        rows = {one: row for row, one in enumerate(design.series(cell, self.computed(labels)))}
        for row, one in enumerate(own):
            if (vector := vector_of(one.parameter)) in design.pool:
                pools.setdefault(one._replace(parameter=element(vector, POOLED)), []).append(row)
        return Roster(
            nulls=np.array([design.null_of(one.parameter) for one in own], float),
            levels=np.array([one.level for one in own], float),
            references=np.array([rows.get(one._replace(method=design.reference or ""), -1) for one in own], np.int64),
            pools=tuple(map(np.array, pools.values())),
            series=(*own, *pools),
        )
