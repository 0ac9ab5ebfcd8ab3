"""Arrow arrays from NumPy's buffers. `pyarrow.array` would import pandas, which takes longer than a small study."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

KINDS = {"int": np.int64, "float": np.float64, "bool": np.bool_}


def _bits(flags: np.ndarray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def numbers(values: np.ndarray, valid: np.ndarray | None = None) -> pa.Array:
    """NaN becomes null."""
    values = np.ascontiguousarray(values)
    if valid is None and values.dtype.kind == "f":
        valid = values == values
    validity = None if valid is None or valid.all() else _bits(valid)
    data = _bits(values) if values.dtype.kind == "b" else pa.py_buffer(values)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [validity, data])


def labels(names: Sequence[str], indices: np.ndarray, valid: np.ndarray | None = None) -> pa.Array:
    """names[indices], dictionary-encoded."""
    encoded = [name.encode(errors="backslashreplace") for name in names]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    dictionary = pa.StringArray.from_buffers(len(names), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))
    return pa.DictionaryArray.from_arrays(numbers(indices.astype(np.int32, copy=False), valid), dictionary, safe=False)


def repeated(values: Sequence[Any], kind: str, repeats: Any = 1) -> pa.Array:
    """A column of settings, where None is null."""
    valid = np.repeat([value is not None for value in values], repeats) if None in values else None
    if kind == "str":
        indices = {name: index for index, name in enumerate(dict.fromkeys(value or "" for value in values))}
        return labels(
            list(indices), np.repeat(np.array([indices[value or ""] for value in values], np.int32), repeats), valid
        )
    return numbers(np.repeat(np.array([value or 0 for value in values], KINDS[kind]), repeats), valid)


def decoded(table: pa.Table) -> pa.Table:
    """The table with plain strings in place of dictionaries."""
    fields = [
        field.with_type(field.type.value_type) if pa.types.is_dictionary(field.type) else field
        for field in table.schema
    ]
    return table.cast(pa.schema(fields, table.schema.metadata))


def table(columns: dict[str, Any]) -> pa.Table:
    return decoded(pa.Table.from_arrays(list(columns.values()), list(columns)))


def missing(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    flags = column.is_null()
    flags = flags.combine_chunks() if isinstance(flags, pa.ChunkedArray) else flags
    return np.unpackbits(np.frombuffer(flags.buffers()[1], np.uint8), count=len(flags), bitorder="little").view(bool)


def as_integers(array: pa.Array) -> np.ndarray:
    """Whole numbers without nulls."""
    return np.from_dlpack(array)


def as_floats(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """A float64 column with NaN for null."""
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    values = np.frombuffer(column.buffers()[1] or b"", np.float64, len(column), 8 * column.offset)
    return np.where(missing(column), np.nan, values) if column.null_count else values
