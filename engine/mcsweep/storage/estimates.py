"""The table of estimates: the engine's rows as Arrow, and Arrow as Parquet."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mcsweep.columns import FIELDS, ROW, SERIES_KEYS
from mcsweep.storage import arrays
from mcsweep.storage.design import CellKey, Design, Series
from mcsweep.storage.plan import Segment
from mcsweep.versions import STAMP

BYTES_ON_DISK, BYTES_IN_MEMORY = 40, 130  # for one row, roughly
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
        columns[key] = arrays.labels(names, np.tile(indices.astype(np.int32), cycles))
    return columns | {"level": arrays.numbers(np.tile([one.level for one in series], cycles))}


def estimates_table(
    design: Design, segments: list[Segment], series: list[Series], rows: np.ndarray, messages: dict[int, str]
) -> pa.Table:
    """`rows` is replicates by series by fields, and `messages` is keyed by the row's place in the table."""
    field = dict(zip(ROW, rows.reshape(-1, FIELDS).T.copy(), strict=True))
    truth, lower, upper, status = field["truth"], field["lower"], field["upper"], field["status"]
    replicates = np.concatenate([np.arange(segment.start, segment.stop) for segment in segments])
    lengths = [(segment.stop - segment.start) * len(series) for segment in segments]
    texts = {text: place for place, text in enumerate(dict.fromkeys(messages.values()))}
    message = np.full(len(truth), -1, np.int32)
    message[list(messages)] = [texts[text] for text in messages.values()]
    columns = {
        **setting_columns(design, [segment.cell for segment in segments], lengths),
        "replicate": arrays.numbers(np.repeat(replicates, len(series))),
        **series_columns(series, len(replicates)),
        **{name: arrays.numbers(field[name]) for name in ("truth", "estimate", "se", "lower", "upper")},
        "covered": arrays.numbers((lower <= truth) & (truth <= upper), lower == lower),
        "status": arrays.labels(STATUSES, np.array([0, 1, 0, 1, 2], np.int32)[np.maximum(status, -1).astype(np.int8)]),
        **{name: arrays.numbers(field[name]) for name in ("ess", "p_value")},
        "message": arrays.labels(list(texts) or [""], np.maximum(message, 0), message >= 0),
    }
    return pa.Table.from_arrays(list(columns.values()), list(columns))


def write_estimates(table: pa.Table, path: Path) -> None:
    """Random floats do not compress, so only the keys are encoded. Readers see plain strings."""
    settings = table.column_names[: table.column_names.index("replicate")]
    options = {"use_dictionary": [*settings, *SERIES_KEYS, "truth", "status", "message"], "write_statistics": settings}
    with pq.ParquetWriter(path, table.schema, compression="none", store_schema=False, **options) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata(STAMP)
