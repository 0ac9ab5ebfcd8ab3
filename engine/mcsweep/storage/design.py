"""A study as plain data, and what may change in it between two runs into one folder."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

CellKey = tuple[Any, ...]  # a cell's values in the design's columns


class Series(NamedTuple):
    """One of the rows that each replicate has."""

    method: str
    parameter: str
    level: float


@dataclass(frozen=True)
class MethodDesign:
    label: str
    name: str
    reference: str | None  # what finds it again, or None if it was passed as an object
    code: str | None  # a digest of a user's code
    settings: dict[str, Any]
    varied: dict[str, Any]
    parameters: list[str]


@dataclass(frozen=True)
class Design:
    seed: int
    replicates: int
    levels: list[float]
    reference: str | None
    null: dict[str, float]
    summary_only: bool
    model: str
    model_reference: str | None
    model_code: str | None
    columns: dict[str, str]  # each setting that the study names, and its kind: int, float, bool or str
    cells: list[CellKey]
    methods: list[MethodDesign]

    def to_json(self) -> dict[str, Any]:
        fields = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return fields | {"methods": [vars(method) for method in self.methods]}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Design":
        methods = [MethodDesign(**method) for method in stored["methods"]]
        rebuilt: dict[str, Any] = {"cells": [tuple(cell) for cell in stored["cells"]], "methods": methods}
        return cls(**stored | rebuilt)

    @cached_property
    def by_label(self) -> dict[str, MethodDesign]:
        return {method.label: method for method in self.methods}

    def series(self, labels: Iterable[str] | None = None) -> list[Series]:
        return [
            Series(label, parameter, level)
            for label in (self.by_label if labels is None else labels)
            for parameter in self.by_label[label].parameters
            for level in self.levels
        ]

    def changes_to(self, new: "Design") -> Iterator[str]:
        """Each way in which `new` does more than add replicates, cells or methods."""
        names = {"seed": "seed", "levels": "level", "reference": "reference", "summary_only": "--summary-only"}
        for field, name in (names | {"null": "null", "model": "the model"}).items():
            yield from _changed(name, getattr(self, field), getattr(new, field))
        if new.replicates < self.replicates:
            yield f"replicates fell from {self.replicates:,} to {new.replicates:,}"
        if self.model == new.model and self.model_code != new.model_code:
            yield f"the code of the model {self.model} has changed"
        if list(self.columns) != list(new.columns):
            yield f"[data] named {', '.join(self.columns)} and now names {', '.join(new.columns)}"
        else:
            for name, kind in self.columns.items():
                yield from _changed(f"the kind of {name}", kind, new.columns[name])
            kept = set(new.cells)
            if gone := [cell for cell in self.cells if cell not in kept]:
                first = ", ".join(f"{name}={value}" for name, value in zip(self.columns, gone[0], strict=True))
                yield f"the cell {first} is gone" + (f", with {len(gone) - 1:,} more" if len(gone) > 1 else "")
        for old in self.methods:
            yield from _method_changes(old, new.by_label.get(old.label))


def _changed(name: str, old: Any, new: Any) -> Iterator[str]:
    if old != new:
        yield f"{name} was {old} and is now {new}"


def _method_changes(old: MethodDesign, new: MethodDesign | None) -> Iterator[str]:
    if new is None:
        yield f"the method {old.label} is gone"
    elif old.name != new.name:
        yield f"{old.label} used {old.name} and now uses {new.name}"
    else:
        if old.code != new.code:
            yield f"the code of the method {old.label} has changed"
        for name in old.settings:
            yield from _changed(f"{name} of {old.label}", old.settings[name], new.settings.get(name))
        yield from _changed(f"the list of parameters for {old.label}", old.parameters, new.parameters)
