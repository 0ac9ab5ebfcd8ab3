"""The parts of a program: stages, hooks, and the ports through which they get their arguments."""

from collections import namedtuple
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache, cached_property
from typing import Any, NamedTuple

from mcsweep.declare.declarations import Declaration, Function
from mcsweep.declare.settings import Setting
from mcsweep.study.cells import Cell
from mcsweep.study.entries import Entry

FIRST_STATE = "state "


@cache
def named_tuple(fields: tuple[str, ...]) -> Any:
    return namedtuple("values", fields)


class Source(Enum):
    FIXED = auto()  # the same throughout the study: a method's setting, a default, the levels
    SETTING = auto()  # of the cell
    SPREAD = auto()  # of the cell, which in a fit is a chain
    SHARED = auto()  # what a hook prepared for the cell
    VALUE = auto()  # what an earlier stage made of this replicate
    RNG = auto()
    LEVEL = auto()  # the stage is called for each


class Role(Enum):
    MODEL = "the model"
    STATISTICS = "the statistics"
    START = "the start of"
    METHOD = "the method"
    CHECK = "the sampler"  # what it raises is only a warning


class Port(NamedTuple):
    name: str
    source: Source
    link: Any = None  # the fixed value, the Hook, or the key of the replicate's value
    kind: Setting | dict[str, Setting] | None = None  # if it is declared: one setting, or a named tuple of them

    def stated(self, cell: Cell) -> Any:
        """The value of a port that is FIXED, SETTING or SPREAD, as the study states it."""
        if self.source is Source.SETTING:
            return cell.settings[self.name]
        return cell.spread if self.source is Source.SPREAD else self.link

    def argument(self, stated: Any) -> Any:
        if isinstance(self.kind, dict):
            return named_tuple(tuple(self.kind))(*map(Setting.argument, self.kind.values(), stated))
        return self.kind.argument(stated) if self.kind else stated


@dataclass(eq=False)
class Hook:
    function: Function
    ports: tuple[Port, ...]


@dataclass(eq=False)
class Stage:
    role: Role
    name: str
    declaration: Declaration  # that it belongs to
    function: Function
    ports: tuple[Port, ...]
    gives: tuple[str, ...]  # the keys of its values
    needs: "Stage | None"  # whose failure is also its own
    compiled: bool
    stream: str = ""  # with the seed and the cell, this fixes its random numbers
    entry: Entry | None = None
    words: int = 0  # that a sampler reads of a replicate, once that has been seen

    def __str__(self) -> str:
        return f"{self.role.value} {self.name}"

    @cached_property
    def is_random(self) -> bool:
        return self.is_sampler or bool(self.links(Source.RNG))

    @cached_property
    def is_sampler(self) -> bool:
        return self.role is Role.METHOD and bool(self.entry and self.entry.method.sweep)

    @property
    def starts(self) -> tuple[Port, ...]:
        """A sampler's last ports: the first state of each of a replicate's chains."""
        return tuple(port for port in self.ports if port.name.startswith(FIRST_STATE))

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of what it writes into rows, for each variant: a method's results, or a model's truths."""
        if self.role is Role.METHOD and self.entry:
            return self.entry.results
        return getattr(self.declaration, "truth", ()) if self.role is Role.MODEL else ()

    def links(self, source: Source) -> list[Any]:
        return [port.link for port in self.ports if port.source is source]

    def depends_on(self, other: "Stage") -> bool:
        return self is other or bool(self.needs and self.needs.depends_on(other))
