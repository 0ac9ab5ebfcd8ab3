"""The part of a run that one figure shows: a parameter, a level, and some methods and cells."""

from collections.abc import Mapping
from typing import Any, TypedDict

import numpy as np

from mcsweep.errors import InputError
from mcsweep.presentation.canvas import MOST_METHODS, NothingToDraw, look
from mcsweep.presentation.performance import BOUNDED_ONLY, Performance
from mcsweep.presentation.summaries import Names, by_vector, chosen
from mcsweep.presentation.wording import settings, some
from mcsweep.storage.design import CellKey


class Choice(TypedDict, total=False):
    parameter: str  # default: the first. A figure of a measure also takes a vector's name
    level: float  # default: the nearest to 0.95
    methods: Names  # default: the first ten
    where: Mapping[str, Any]  # a value, or a list of them, for some of the settings


class Selection:
    def __init__(self, result: Any, measure: str, choice: Choice, vectors: bool = False) -> None:
        summary = getattr(result, "view", None)
        if not isinstance(summary, Performance):
            raise InputError("this figure is of a simulation study. Give what `run`, `summarize` or `load` returned.")
        if choice:
            chosen("option", list(choice), list(Choice.__annotations__))
        self.summary = summary
        chosen("measure", measure, [*summary.measures, *["replicates"] * (measure == "replicates")])
        self.parameter = choice.get("parameter", summary["parameter"][0])
        self.level = choice.get("level", summary.main_level)
        where = dict(choice.get("where") or {})
        if where:
            chosen("setting", list(where), summary.settings)
        is_vector = vectors and self.parameter not in summary["parameter"]
        self.elements = by_vector(summary.values("parameter")).get(self.parameter, []) if is_vector else []
        wanted = {"parameter": self.elements or [self.parameter], "level": [self.level], **where}
        rows = list(summary.rows)
        for name, values in (wanted | {"method": choice.get("methods") or summary.values("method")}).items():
            values, column = set(chosen(name, values, summary.values(name))), summary[name]
            rows = [row for row in rows if column[row] in values]
        self.all_rows = rows
        self.rows = {(self.cell_of(row), summary["method"][row]): row for row in rows}
        able = summary.values("method", summary.having(measure, rows))
        if not able:
            raise NothingToDraw(f"no method has a {measure} for {self.parameter} here. Choose another figure.")
        self.methods = able[:MOST_METHODS]
        self.cells = list(dict.fromkeys(cell for cell, _ in self.rows))
        self.varying = summary.varying(summary.settings, rows)
        self.notes = [self.name_of(self.cells[0], [name for name in summary.settings if name not in self.varying])]
        if len(able) > MOST_METHODS:
            self.notes.append(f"the first {MOST_METHODS} of {len(able)} methods")
        if measure in BOUNDED_ONLY:
            unbounded = summary.values("method", sorted(summary.troubled["unbounded"].intersection(rows)))
            self.notes += [f"any infinite values of {some(unbounded, 3)} are left out"] if unbounded else []
        everyone = summary.values("method")  # so that a method looks the same in every figure
        order = everyone if len(everyone) <= MOST_METHODS else self.methods
        self.looks = {method: look(order.index(method)) for method in self.methods}

    @property
    def note(self) -> str:
        return "; ".join(filter(None, self.notes))

    def cell_of(self, row: int) -> CellKey:
        return tuple(self.summary.at(row, self.summary.settings).values())

    def part_of(self, cell: CellKey, names: list[str]) -> tuple:
        return tuple(cell[self.summary.settings.index(name)] for name in names)

    def name_of(self, cell: CellKey, names: list[str] | None = None) -> str:
        names = self.varying if names is None else names
        return settings(dict(zip(names, self.part_of(cell, names), strict=True)))

    def distinct(self, names: list[str]) -> list[tuple]:
        """The combinations of these settings that occur: numbers in order, and anything else as it comes."""
        found = list(dict.fromkeys(self.part_of(cell, names) for cell in self.cells))
        ranks = [
            {value: rank for rank, value in enumerate(dict.fromkeys(values))} for values in zip(*found, strict=True)
        ]
        ranks = [{value: value for value in rank} if are_numbers(list(rank)) else rank for rank in ranks]
        return sorted(found, key=lambda values: [rank[value] for rank, value in zip(ranks, values, strict=True)])

    def keep_cells(self, most: int) -> None:
        """Spread evenly over the grid."""
        if len(self.cells) > most:
            self.notes.append(f"{most} of {len(self.cells):,} cells")
            self.cells = [self.cells[round(place)] for place in np.linspace(0, len(self.cells) - 1, most)]

    def values(self, name: str, cells: list[CellKey], method: str) -> np.ndarray:
        column = self.summary[name]
        rows = (self.rows.get((cell, method)) for cell in cells)
        values = np.array([None if row is None else column[row] for row in rows], float)
        return np.where(np.isinf(values), np.nan, values)


def are_numbers(values: list[Any]) -> bool:
    return all(type(value) in (int, float) for value in values)
