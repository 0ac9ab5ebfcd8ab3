"""The table of estimates: the engine's rows as Arrow, and Arrow as Parquet."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mcsweep.columns import ROW, SERIES_KEYS, UNDEFINED, WARNED
from mcsweep.storage import arrays
from mcsweep.storage.design import CellKey, Design, Series
from mcsweep.storage.plan import Segment
from mcsweep.versions import STAMP

BYTES_ON_DISK, BYTES_IN_MEMORY = 40, 130  # for one row, roughly
NEVER_NULL = ("replicate", *SERIES_KEYS, "status")
STATUSES = ("ok", "undefined", "error")


def setting_columns(design: Design, cells: Sequence[CellKey], repeats: object) -> dict[str, pa.Array]:
    return {
        name: arrays.repeated([cell[index] for cell in cells], kind, repeats)
        for index, (name, kind) in enumerate(design.columns.items())
    }


def series_columns(series: Sequence[Series], picks: np.ndarray) -> dict[str, pa.Array]:
    """The keys of series[picks]."""
    columns = {}
    for key in SERIES_KEYS[:2]:
        names, indices = np.unique(np.array([getattr(one, key) for one in series], object), return_inverse=True)
        columns[key] = arrays.labels(names.tolist(), indices.astype(np.int32)[picks])
    return columns | {"level": arrays.numbers(np.array([one.level for one in series], float)[picks])}


@lru_cache(4)
def _series_in_turn(series: tuple[Series, ...], replicates: int) -> dict[str, pa.Array]:
    return series_columns(series, np.tile(np.arange(len(series)), replicates))


def estimates_table(
    design: Design,
    segments: list[Segment],
    series: list[Series],
    fields: np.ndarray,
    messages: list[str],
    notes: np.ndarray | None,
) -> pa.Table:
    """`fields` has a row for each, by replicate and then series. `notes` has the place of each message, or -1."""
    notes = np.full(fields.shape[1], -1, np.int32) if notes is None else notes.ravel()
    field = dict(zip(ROW, fields, strict=True))
    truth, lower, upper, status = field["truth"], field["lower"], field["upper"], field["status"]
    statuses = ((status == UNDEFINED) | (status == UNDEFINED + WARNED)).view(np.int8) + 2 * (status < 0).view(np.int8)
    replicates = np.concatenate([np.arange(segment.start, segment.stop) for segment in segments])
    lengths = [(segment.stop - segment.start) * len(series) for segment in segments]
    columns = {
        **setting_columns(design, [segment.cell for segment in segments], lengths),
        "replicate": arrays.numbers(np.repeat(replicates, len(series))),
        **_series_in_turn(tuple(series), len(replicates)),
        **{name: arrays.numbers(field[name]) for name in ("truth", "estimate", "se", "lower", "upper")},
        "covered": arrays.numbers((lower <= truth) & (truth <= upper), (lower == lower) & (truth == truth)),
        "status": arrays.labels(STATUSES, statuses),
        **{name: arrays.numbers(field[name]) for name in ("ess", "p_value")},
        "message": arrays.labels(messages or [""], notes.clip(0), notes >= 0),
        **{name: arrays.numbers(field[name]) for name in ("rank", "rhat")},
        "poorly_mixed": arrays.numbers(field["poorly_mixed"] == 1, field["poorly_mixed"] >= 0),
    }
    schema = pa.schema(pa.field(name, column.type, name not in NEVER_NULL) for name, column in columns.items())
    return pa.Table.from_arrays(list(columns.values()), schema=schema)


def write_estimates(table: pa.Table, path: Path) -> None:
    """Random floats do not compress, so only the keys are encoded. Readers see plain strings."""
    settings = table.column_names[: table.column_names.index("replicate")]
    options = {"use_dictionary": [*settings, *SERIES_KEYS, "truth", "status", "message"], "write_statistics": settings}
    with pq.ParquetWriter(path, table.schema, compression="none", store_schema=False, **options) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata(STAMP)
