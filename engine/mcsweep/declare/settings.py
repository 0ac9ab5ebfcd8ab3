"""Settings: read from a function's annotations, and checked against them."""

import inspect
import math
import numbers
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeAlias, Union, get_args, get_origin, get_type_hints

import numpy as np

from mcsweep.errors import InputError, suggest

REQUIRED = inspect.Parameter.empty
VARIADIC = inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD
KIND_NAMES = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}


@dataclass(frozen=True)
class Bounds:
    """Limits on a setting: `p: Annotated[float, Bounds(above=0, below=1)]`."""

    above: float | None = None
    at_least: float | None = None
    below: float | None = None
    at_most: float | None = None

    def _limits(self) -> list[tuple[str, Any, float]]:
        tests = {"above": operator.gt, "at_least": operator.ge, "below": operator.lt, "at_most": operator.le}
        return [(name, tests[name], limit) for name, limit in vars(self).items() if limit is not None]

    def admit(self, value: float) -> bool:
        return all(test(value, limit) for _, test, limit in self._limits())

    def __str__(self) -> str:
        return " and ".join(f"{name.replace('_', ' ')} {limit:,}" for name, _, limit in self._limits())


class InDataUnits:
    """Marks a setting whose default suits simulated data only, so that a fit must state it."""


Positive: TypeAlias = Annotated[float, Bounds(above=0)]


@dataclass(frozen=True)
class Setting:
    name: str
    kind: type | None = None  # None until the study's values show it
    default: Any = field(default_factory=lambda: REQUIRED)  # as a plain default, Python 3.11.2 takes it for none
    optional: bool = False
    bounds: Bounds = field(default_factory=Bounds)
    choices: tuple[Any, ...] = ()
    in_data_units: bool = False

    def typed_by(self, values: Iterable[Any]) -> "Setting":
        """An unannotated setting takes the kind of its values."""
        if self.kind:
            return self
        if not (self.default is None or self.default is REQUIRED or _kind_of(self.default)):
            raise InputError(f"{self.name} has the default {self.default!r}. A setting is a number, text or a boolean.")
        kinds = {_kind_of(value) for value in (*values, self.default)} - {None}
        return replace(self, kind=next((kind for kind in (str, float, int, bool) if kind in kinds), float))

    def checked(self, value: Any) -> Any:
        """The value as this setting's kind: 1e6 is a whole number, and 15 is 15.0."""
        assert self.kind
        if value is None and self.optional:
            return None
        kind = _kind_of(value)
        if kind in (int, float) and self.kind in (int, float):
            fits = abs(value) < math.inf and (self.kind is float or value == int(value)) and self.bounds.admit(value)
            if fits and abs(value) >= (2**63 if self.kind is int else 1e308):
                raise InputError(f"{self.name} = {show(value)} is too large. Use a smaller value.")
        else:
            fits = kind is self.kind
        if fits and (not self.choices or value in self.choices):
            return self.kind(value)
        if self.choices:
            raise InputError(f"{self.name} = {show(value)} is not known. {suggest(value, map(str, self.choices))}")
        rule = f"{KIND_NAMES[self.kind]} {self.bounds}".strip()
        quotes = ", without quotes" if kind is str else ""
        raise InputError(f"{self.name} = {show(value)} is not allowed. Give {rule}{quotes}.")


def _kind_of(value: Any) -> type | None:
    kinds: dict[type, Any] = {bool: bool | np.bool_, int: numbers.Integral, float: numbers.Real, str: str}
    return next((kind for kind, classes in kinds.items() if isinstance(value, classes)), None)


def plain(value: Any) -> str:
    """A value as a label shows it. Equal numbers look the same: 15.0 is 15."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**63:
        return str(int(value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def show(value: Any) -> str:
    """A value as a study file writes it."""
    return repr(value) if isinstance(value, str) else plain(value)


def settings_of(function: Callable[..., Any]) -> dict[str, Setting]:
    """Each argument of a function, or field of a NamedTuple, as a setting."""
    try:
        hints = get_type_hints(function, include_extras=True)
    except NameError:  # an annotation names something that only a type checker imports
        hints = {}
    settings = {}
    for name, argument in inspect.signature(function).parameters.items():
        if argument.kind in VARIADIC:
            raise InputError(f"{function.__name__} takes *{name}. Arguments are matched by name, so name each one.")
        if argument.kind == argument.POSITIONAL_ONLY:
            raise InputError(
                f"{function.__name__} takes {name} by position. Arguments are matched by name: remove the /."
            )
        setting = Setting(name, default=argument.default, optional=argument.default is None)
        settings[name] = _annotated(setting, hints.get(name, argument.annotation))
    return settings


def _annotated(setting: Setting, hint: Any) -> Setting:
    origin, parts = get_origin(hint), get_args(hint)
    if origin in (Annotated, Union, UnionType):
        for part in parts:
            setting = _annotated(setting, part)
        return setting
    if origin is Literal:
        return replace(setting, kind=type(parts[0]), choices=parts)
    if isinstance(hint, Bounds):
        return replace(setting, bounds=hint)
    if hint is InDataUnits:
        return replace(setting, in_data_units=True)
    if hint is NoneType:
        return replace(setting, optional=True)
    return replace(setting, kind=hint) if hint in tuple(KIND_NAMES) and setting.kind is not float else setting
