"""The table of estimates: the engine's rows as Arrow, and Arrow as Parquet."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mcsweep.columns import FIELDS, ROW, SERIES_KEYS, UNDEFINED, WARNED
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


def _fields(rows: np.ndarray) -> dict[str, np.ndarray]:
    """Transposed a cacheful at a time, into Arrow's memory, which is reused and so costs no page faults."""
    rows = rows.reshape(-1, FIELDS)
    fields = np.frombuffer(pa.allocate_buffer(rows.nbytes)).reshape(FIELDS, len(rows))
    for start in range(0, len(rows), 2048):
        fields[:, start : start + 2048] = rows[start : start + 2048].T
    return dict(zip(ROW, fields, strict=True))


def estimates_table(
    design: Design,
    segments: list[Segment],
    series: list[Series],
    rows: np.ndarray,
    messages: list[str],
    notes: np.ndarray | None,
) -> pa.Table:
    """`rows` is replicates by series by fields. `notes` has the place of each row's message, or -1."""
    notes = np.full(rows.shape[0] * rows.shape[1], -1, np.int32) if notes is None else notes.ravel()
    field = _fields(rows)
    truth, lower, upper, status = field["truth"], field["lower"], field["upper"], field["status"]
    statuses = ((status == UNDEFINED) | (status == UNDEFINED + WARNED)).view(np.int8) + 2 * (status < 0).view(np.int8)
    replicates = np.concatenate([np.arange(segment.start, segment.stop) for segment in segments])
    lengths = [(segment.stop - segment.start) * len(series) for segment in segments]
    columns = {
        **setting_columns(design, [segment.cell for segment in segments], lengths),
        "replicate": arrays.numbers(np.repeat(replicates, len(series))),
        **series_columns(series, np.tile(np.arange(len(series)), len(replicates))),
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
