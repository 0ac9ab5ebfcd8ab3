"""A summary as plain Python columns, and the choice of rows and measures that its tables share."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from mcsweep.errors import InputError, suggest

POOR_ESS = 400
Names = str | Sequence[str] | None


class Layout(NamedTuple):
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

    @property
    def main_level(self) -> float:
        return min(self.values("level"), key=lambda level: abs(level - 0.95))

    def cut_note(self, layout: Layout) -> list[str]:
        if len(self.rows) <= (layout.most_rows or len(self.rows)):
            return []
        return [
            f"The first {layout.most_rows:,} of {len(self.rows):,} rows. For all of them use --format csv, "
            ".to_csv() or .summary, or open the summary.csv that `mcsweep report` writes."
        ]


def chosen(what: str, wanted: Names, choices: Sequence[str]) -> list[str]:
    names = [wanted] if isinstance(wanted, str) else list(wanted) if isinstance(wanted, Iterable) else [wanted]
    for name in names or [""]:
        if name not in choices:
            raise InputError(f"there is no {what} {name!r}. {suggest(name, map(str, choices))}")
    return list(dict.fromkeys(names))  # type: ignore[arg-type]
