"""The measures that need the rows again once the bias is known: exact medians, and shares that use the bias.

A median's MCSE is sqrt(K) / 2 times the slope of the ordered values against their rank, across its 95% interval.
"""

import math
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from mcsweep.analysis.sums import Z_95, Estimated
from mcsweep.columns import ROW
from mcsweep.measures import MEASURES
from mcsweep.measures.definition import columns_of

LATER = [measure for measure in MEASURES if measure.needs_rows]
NEEDED = [name for name in ROW if any(name in columns_of(measure.terms[0]) for measure in LATER)]
REACH = 5  # ranks kept each side of the middle, in units of sqrt(K). It drifts that far with a chance below 1e-15


class _Medians:
    """Of series whose values come a block at a time. Between blocks, only those near the middle are kept."""

    def __init__(self, attempted: np.ndarray) -> None:
        self._left, most = attempted.copy(), int(attempted.max())
        self._width = min(most, 2 * REACH * math.isqrt(most) + 64)
        self._seen, self._count, self._dropped_below = np.zeros((3, len(attempted)), np.int64)
        self._floor, self._ceiling = np.full(len(attempted), -np.inf), np.full(len(attempted), np.inf)
        self._value, self._mcse = np.full((2, len(attempted)), np.nan)

    @cached_property
    def _kept(self) -> np.ndarray:
        """Untouched, and so free, for series that come whole."""
        return np.empty((len(self._left), self._width))

    def add(self, series: np.ndarray, values: np.ndarray) -> None:
        """`values` has a row for each series, and is spoilt."""
        self._left[series] -= values.shape[1]
        self._count[series] += (values == values).sum(axis=1)
        begun, unfinished = self._seen[series] > 0, self._left[series] > 0
        if begun.any() or unfinished.any():
            values = np.hstack([values, np.where(begun[:, None], self._kept[series], np.nan)])
        values.sort(axis=1)
        self._seen[series] = 1
        if unfinished.any():
            self._keep(series[unfinished], values[unfinished] if not unfinished.all() else values)
        if not unfinished.all():
            self._finish(series[~unfinished], values[~unfinished] if unfinished.any() else values)

    def _keep(self, series: np.ndarray, ordered: np.ndarray) -> None:
        middle, rows = self._count[series] // 2 - self._dropped_below[series], np.arange(len(series))
        start = (middle - self._width // 2).clip(0, ordered.shape[1] - self._width - 1)
        self._kept[series] = np.take_along_axis(ordered, start[:, None] + np.arange(self._width), 1)
        self._floor[series] = np.fmax(self._floor[series], np.where(start > 0, ordered[rows, start - 1], np.nan))
        self._ceiling[series] = np.fmin(self._ceiling[series], ordered[rows, start + self._width])
        self._dropped_below[series] += start

    def _finish(self, series: np.ndarray, ordered: np.ndarray) -> None:
        count = self._count[series]
        low = np.floor((count - 1 - Z_95 * np.sqrt(count)) / 2).astype(np.int64).clip(0)
        ranks = np.array([low, (count - 1) // 2, count // 2, count - 1 - low]) - self._dropped_below[series]
        found = ordered[np.arange(len(series)), ranks.clip(0, ordered.shape[1] - 1)]
        found[(found < self._floor[series]) | (found > self._ceiling[series]) | (ranks < 0)] = np.nan
        self._value[series] = found[1] / 2 + found[2] / 2
        self._mcse[series] = (found[3] - found[0]) / (ranks[3] - ranks[0]) * np.sqrt(count) / 2

    def estimated(self) -> Estimated:
        return Estimated(self._value, self._mcse, self._count.astype(float))


class _Shares:
    def __init__(self, attempted: np.ndarray) -> None:
        self._hits, self._count = np.zeros((2, len(attempted)))

    def add(self, series: np.ndarray, values: np.ndarray) -> None:
        self._hits[series] += (values == 1).sum(axis=1)
        self._count[series] += (values == values).sum(axis=1)

    def estimated(self) -> Estimated:
        return Estimated.share(self._hits, self._count)


class SecondPass:
    def __init__(self, attempted: np.ndarray, bias: np.ndarray) -> None:
        self._bias = bias
        self._gatherers = {one: (_Medians if one.is_median else _Shares)(attempted) for one in LATER}

    @np.errstate(all="ignore")
    def add(self, series: np.ndarray, columns: Mapping[str, np.ndarray]) -> None:
        """Each of NEEDED has a row for each of these distinct series, and a column for each of some replicates."""
        columns = {**columns, "bias": self._bias[series, None]}
        for measure, gatherer in self._gatherers.items():
            gatherer.add(series, measure.terms[0](*map(columns.get, columns_of(measure.terms[0]))))

    @np.errstate(all="ignore")
    def estimated(self) -> dict[str, Estimated]:
        return {measure.name: gatherer.estimated() for measure, gatherer in self._gatherers.items()}
