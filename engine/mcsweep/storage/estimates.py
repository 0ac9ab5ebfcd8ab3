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
        name: arrays.repeated([cell[place] for cell in cells], kind, repeats)
        for place, (name, kind) in enumerate(design.columns.items())
    }


def series_columns(series: Sequence[Series], cycles: int) -> dict[str, pa.Array]:
    """The series' keys, over and over."""
    columns = {}
    for key, values in zip(SERIES_KEYS[:2], zip(*series, strict=True), strict=False):
        names, indices = np.unique(np.array(values, object), return_inverse=True)
        columns[key] = arrays.labels(names.tolist(), np.tile(indices.astype(np.int32), cycles))
    return columns | {"level": arrays.numbers(np.tile([one.level for one in series], cycles))}


def _fields(rows: np.ndarray) -> dict[str, np.ndarray]:
    """Transposed a cacheful at a time, into Arrow's memory, which is reused and so costs no page faults."""
    rows = rows.reshape(-1, FIELDS)
    fields = np.frombuffer(pa.allocate_buffer(rows.nbytes)).reshape(FIELDS, -1)
    for start in range(0, len(rows), 2048):
        fields[:, start : start + 2048] = rows[start : start + 2048].T
    return dict(zip(ROW, fields, strict=True))


def _messages(messages: dict[int, str], length: int) -> pa.Array:
    places = {text: place for place, text in enumerate(dict.fromkeys(messages.values()))}
    indices, valid = np.zeros(length, np.int32), np.zeros(length, bool)
    indices[list(messages)], valid[list(messages)] = [places[text] for text in messages.values()], True
    return arrays.labels(list(places) or [""], indices, valid)


def estimates_table(
    design: Design, segments: list[Segment], series: list[Series], rows: np.ndarray, messages: dict[int, str]
) -> pa.Table:
    """`rows` is replicates by series by fields, and `messages` is keyed by the row's place in the table."""
    field = _fields(rows)
    truth, lower, upper, status = field["truth"], field["lower"], field["upper"], field["status"]
    statuses = ((status == UNDEFINED) | (status == UNDEFINED + WARNED)).view(np.int8) + 2 * (status < 0).view(np.int8)
    replicates = np.concatenate([np.arange(segment.start, segment.stop) for segment in segments])
    lengths = [(segment.stop - segment.start) * len(series) for segment in segments]
    columns = {
        **setting_columns(design, [segment.cell for segment in segments], lengths),
        "replicate": arrays.numbers(np.repeat(replicates, len(series))),
        **series_columns(series, len(replicates)),
        **{name: arrays.numbers(field[name]) for name in ("truth", "estimate", "se", "lower", "upper")},
        "covered": arrays.numbers((lower <= truth) & (truth <= upper), lower == lower),
        "status": arrays.labels(STATUSES, statuses),
        **{name: arrays.numbers(field[name]) for name in ("ess", "p_value")},
        "message": _messages(messages, len(truth)),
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
