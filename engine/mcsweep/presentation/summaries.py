"""A summary as plain Python columns, and the choice of rows and measures that its tables share."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa

from mcsweep.errors import InputError, suggest
from mcsweep.storage.design import POOLED, element, index_of, vector_of

ELEMENTS_SHOWN = 3  # of each vector, in a table that is too long
Names = str | Sequence[str] | None


class TableOptions(NamedTuple):
    measures: Names = None
    most_rows: int | None = None
    width: int | None = None  # in characters: lesser measures that would not fit are left out
    flat: bool = False  # for programs: every key is a column, and figures carry no marks


class Summary:
    def __init__(self, table: pa.Table) -> None:
        self.table, self.rows = table, range(table.num_rows)
        self._columns: dict[str, list[Any]] = {}

    def __getitem__(self, name: str) -> list[Any]:
        if name not in self._columns:
            self._columns[name] = self.table[name].to_pylist()
        return self._columns[name]

    def values(self, name: str, rows: Iterable[int] | None = None) -> list[Any]:
        """The distinct values, in the order in which they come."""
        column = self[name]
        return list(dict.fromkeys(column if rows is None else (column[row] for row in rows)))

    def having(self, name: str, rows: Iterable[int] | None = None) -> list[int]:
        column = self[name]
        return [row for row in (self.rows if rows is None else rows) if column[row] is not None]

    def grouped(self, names: list[str]) -> list[int]:
        """Every row, with those that agree in these columns brought together."""
        groups: dict[tuple, list[int]] = {}
        for row, key in enumerate(zip(*(self[name] for name in names), strict=True)):
            groups.setdefault(key, []).append(row)
        return [row for rows in groups.values() for row in rows]

    @cached_property
    def main_level(self) -> float:
        return min(self.values("level"), key=lambda level: abs(level - 0.95))

    def cut_note(self, shown: int, in_order: bool = True) -> list[str]:
        if shown == len(self.rows):
            return []
        return [
            f"{'The first' if in_order else 'Only'} {shown:,} of {len(self.rows):,} rows. For all of them use --format "
            "csv, .to_csv() or .summary, or open the summary.csv that `mcsweep report` writes."
        ]


def is_pooled(parameter: Any) -> bool:
    return str(parameter).endswith(element("", POOLED))


def by_vector(parameters: Iterable[Any]) -> dict[Any, list[Any]]:
    """Elements under their vector's name, and any other parameter under its own."""
    vectors: dict[Any, list[Any]] = {}
    for name in parameters:
        is_element = isinstance(name, str) and re.fullmatch(r"\w+\[\d+\]", name)
        vectors.setdefault(vector_of(name) if is_element else name, []).append(name)
    return vectors


def listed_briefly(parameters: Iterable[Any]) -> list[str]:
    """With a run of elements as beta[3] to beta[49]."""
    lists = []
    for own in by_vector(parameters).values():
        is_run = len(own) > 2 and index_of(own[-1]) - index_of(own[0]) == len(own) - 1
        lists.append(f"{own[0]} to {own[-1]}" if is_run else ", ".join(map(str, own)))
    return lists


def first_elements(parameters: Iterable[Any]) -> tuple[set[Any], list[str]]:
    """The parameters without the later elements of long vectors, and a note of those."""
    vectors = by_vector(parameters).values()
    dropped = listed_briefly(name for own in vectors for name in own[ELEMENTS_SHOWN:])
    note = f"Left out: {'; '.join(dropped)}. A study's pool = [...] gives a vector one row."
    return {name for own in vectors for name in own[:ELEMENTS_SHOWN]}, [note] * bool(dropped)


def chosen(what: str, wanted: Names, choices: Sequence[str]) -> list[str]:
    names = [wanted] if isinstance(wanted, str) else list(wanted) if isinstance(wanted, Iterable) else [wanted]
    for name in names or [""]:
        if name not in choices:
            raise InputError(f"there is no {what} {name!r}. {suggest(name, map(str, choices))}")
    return list(dict.fromkeys(names))  # type: ignore[arg-type]
