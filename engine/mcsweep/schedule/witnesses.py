"""A few replicates' rows, kept so that later runs and other processes can show that they compute the same.

No digest of the code can see a changed data file, environment variable or library. Recomputing can.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mcsweep.columns import ERROR, ESS, LOWER, ROW, SE, STATUS, TRUTH, UNDEFINED, UPPER, WARNED
from mcsweep.execute.batch import Batch
from mcsweep.execute.executor import Executor
from mcsweep.storage.design import CellKey
from mcsweep.storage.plan import Segment, Witness

MOST_SERIES = 64  # of one method
OF_SPREAD, OF_SIZE = 1e-6, 1e-10  # a difference is rounding if it is below these shares of the values' spread and size


class Difference(NamedTuple):
    label: str
    words: str


def _sampled(batch: Batch, label: str) -> np.ndarray:
    rows = next(rows for stage, rows in batch.layout.of.items() if stage.entry and stage.entry.label == label)
    return rows[:: len(rows) // MOST_SERIES + 1]


def witnesses_in(batch: Batch, cell: CellKey, replicates: int, executor: Executor) -> list[Witness]:
    """Of the methods that can repeat, from a batch that begins with the cell's first replicates."""
    labels = dict.fromkeys(
        stage.entry.label for stage in batch.layout.of if stage.entry and stage.entry.method.repeatable
    )
    if not executor.study.grid.model.repeatable:
        return []
    return [Witness(cell, label, batch.rows[:replicates, _sampled(batch, label)]) for label in labels]


def _comparable(rows: np.ndarray) -> np.ndarray:
    """Without what may differ between runs: warnings, and a chain's diagnostics, which magnify rounding."""
    rows = rows.copy()
    rows[..., ESS:STATUS], rows[..., STATUS] = 0, np.where(rows[..., STATUS] < 0, ERROR, rows[..., STATUS] % WARNED)
    return rows


@np.errstate(all="ignore")
def _differences(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    finite = np.where(np.isfinite(old), old, np.nan)
    own = np.fmax(finite[..., SE], finite[..., UPPER] - finite[..., LOWER])[..., None] * (np.arange(len(ROW)) <= UPPER)
    spread = np.nan_to_num(np.fmax(np.fmax.reduce(finite) - np.fmin.reduce(finite), own))
    close = abs(new - finite) <= OF_SPREAD * spread + OF_SIZE * abs(finite)
    return np.argwhere(~(close | (old == new) | (np.isnan(old) & np.isnan(new))))


def first_difference(executor: Executor, witnesses: Iterable[Witness]) -> Difference | None:
    """The first way in which the executor does not give these rows."""
    by_replicates: dict[Segment, dict[str, np.ndarray]] = {}
    for cell, label, rows in witnesses:
        by_replicates.setdefault(Segment(cell, 0, len(rows)), {})[label] = rows
    for segment, by_label in by_replicates.items():
        batch = executor.run([segment], tuple(by_label))
        batch.raise_if_fatal()
        for label, stored in by_label.items():
            old, new = _comparable(stored), _comparable(batch.rows[:, (indices := _sampled(batch, label))])
            if len(found := _differences(old, new)):
                replicate, series, field = min(found.tolist(), key=lambda at: (at[2] != STATUS, at[2] != TRUTH))
                method, parameter, _ = batch.layout.series[indices[series]]
                was, now = (_shown(rows[replicate, series, field], field) for rows in (old, new))
                if new[replicate, series, STATUS] < 0 and batch.notes is not None:
                    now += f" ({batch.messages[batch.notes[replicate, indices[series]]]})"
                where = executor.study.grid.whereabouts(segment.cell, replicate)
                return Difference(
                    label, f"in {where}, {method}'s {ROW[field]} for {parameter} was {was} and is now {now}"
                )
    return None


def _shown(value: float, field: int) -> str:
    return {ERROR: "error", UNDEFINED: "undefined"}.get(value, "ok") if field == STATUS else f"{value:.12g}"
