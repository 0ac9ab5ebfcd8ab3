"""The user's measures: each is a NumPy function of rows' columns, whose values are put beside the rows."""

from typing import Any

import numpy as np

from mcsweep.columns import FIELDS, ROW, SERIES_KEYS, STATUS
from mcsweep.errors import InputError
from mcsweep.execute.batch import Batch
from mcsweep.measures.counts import is_ok, unbounded
from mcsweep.measures.coverage import covers
from mcsweep.native.explanations import place_of
from mcsweep.storage.plan import Segment
from mcsweep.study.study import OwnMeasure, Study


def _column(name: str, batch: Batch, segments: list[Segment], study: Study) -> np.ndarray:
    """As slots by series, or so that it broadcasts to that."""
    if name in ROW:
        return batch.rows[:, :, ROW.index(name)]
    if name == "covered":
        return covers(*(_column(needed, batch, segments, study) for needed in ("truth", "lower", "upper")))
    if name in SERIES_KEYS:
        return np.array([getattr(one, name) for one in batch.layout.series])
    if name == "replicate":
        return np.concatenate([np.arange(start, stop) for _, start, stop in segments])[:, None]
    values = [study.grid.cells[segment.cell].settings[name] for segment in segments]
    kind = float if None in values and study.grid.settings[name].column_kind != "str" else None
    return np.repeat(np.array(values, kind), [stop - start for _, start, stop in segments])[:, None]


def _evaluated(name: str, measure: OwnMeasure, columns: dict[str, np.ndarray], count: int) -> np.ndarray:
    try:
        with np.errstate(all="ignore"):
            values: Any = np.asarray(measure.function(**{key: own.copy() for key, own in columns.items()}), float)
    except Exception as error:
        raise InputError(
            f"{place_of(measure.function)}: the measure {name} raised {type(error).__name__}: {error}. Its arguments "
            "are arrays, with a value for each row: use &, | and np.where in place of and, or and if."
        ) from error
    if values.shape != (count,):
        raise InputError(
            f"{place_of(measure.function)}: the measure {name} gave shape {values.shape}, where shape ({count},) is "
            "wanted. Return a value for each row: the summary takes their mean."
        )
    return values


def _finite(name: str, measure: OwnMeasure, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """As for bias and width, an unbounded row's infinite value is left out, and the summary counts such rows."""
    infinite = np.isinf(values)
    if not unbounded(*(rows[infinite, ROW.index(key)] for key in ("estimate", "lower", "upper"))).all():
        raise InputError(
            f"{place_of(measure.function)}: the measure {name} is infinite for a row whose estimate and limits are "
            "finite, so it has no mean. Return a finite value there, or NaN to leave the row out."
        )
    return np.where(infinite, np.nan, values)


def with_own_measures(batch: Batch, segments: list[Segment], study: Study) -> np.ndarray:
    """The rows, with a field added for each. A measure gets the rows that are ok and have the columns that it takes."""
    if not study.measures:
        return batch.rows
    shape, ok = batch.rows.shape[:2], is_ok(batch.rows[:, :, STATUS])
    rows = np.concatenate([batch.rows, np.full((*shape, len(study.measures)), np.nan)], axis=2)
    for field, (name, measure) in enumerate(study.measures.items(), FIELDS):
        columns = {key: np.broadcast_to(_column(key, batch, segments, study), shape) for key in measure.columns}
        usable = np.logical_and.reduce([ok, *(own == own for own in columns.values() if own.dtype.kind == "f")])
        if count := int(usable.sum()):
            columns = {
                key: own[usable] == 1 if key in ("covered", "poorly_mixed") else own[usable]
                for key, own in columns.items()
            }
            values = _evaluated(name, measure, columns, count)
            rows[usable, field] = (
                _finite(name, measure, values, batch.rows[usable]) if np.isinf(values).any() else values
            )
            for row in (0, count // 2, count - 1):
                alone = _evaluated(name, measure, {key: own[row : row + 1] for key, own in columns.items()}, 1)
                if not np.isclose(alone[0], values[row], rtol=1e-9, atol=0, equal_nan=True):
                    raise InputError(
                        f"{place_of(measure.function)}: the measure {name} gives a row another value beside other rows "
                        "than alone. It sees the rows in batches of any size, so it must treat each by itself."
                    )
    return rows
