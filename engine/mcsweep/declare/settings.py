"""Settings: read from a function's annotations, and checked against them."""

import inspect
import json
import math
import numbers
import operator
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeAlias, Union, get_args, get_origin, get_type_hints

import numpy as np

from mcsweep.errors import InputError, suggest

REQUIRED = inspect.Parameter.empty
VARIADIC = inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD
LONGEST_VECTOR = 10_000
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
    """A vector's value is held as its text, "[4, 8, 10]", which serves as a key, in a label and in a column."""

    name: str
    kind: type | None = None  # None until the study's values show it
    default: Any = field(default_factory=lambda: REQUIRED, hash=False)  # Python 3.11.2 takes a plain REQUIRED for none
    optional: bool = False
    bounds: Bounds = field(default_factory=Bounds)
    choices: tuple[Any, ...] = ()
    in_data_units: bool = False
    is_vector: bool = False  # of values of its kind

    @property
    def column_kind(self) -> str:
        return "str" if self.is_vector else getattr(self.kind, "__name__", "")

    @cached_property
    def default_value(self) -> Any:
        """The default as `checked` would give it, though it need not be within the bounds."""
        if self.default is None or self.default is REQUIRED or not self.kind:
            return self.default
        return self.checked(self.default) if self.is_vector else self.kind(self.default)

    def axis(self, given: Any) -> Sequence[Any] | None:
        """The values, if what a study gives is a list of them and not one."""
        is_axis = is_list(given) and not (self.is_vector and all(map(_kind_of, given)))
        return given if is_axis else None

    def argument(self, value: Any) -> Any:
        """A checked value as a function receives it."""
        return read_only(np.array(json.loads(value), self.kind)) if self.is_vector and value else value

    def typed_by(self, values: Iterable[Any]) -> "Setting":
        """An unannotated setting takes the kind of its values."""
        if self.kind:
            return self
        if not (self.default is None or self.default is REQUIRED or _kind_of(self.default)):
            raise InputError(
                f"{self.name} has the default {self.default!r}. A setting is a number, text or a boolean, or a vector "
                f"if it is annotated `{self.name}: list[float]`."
            )
        kinds = {_kind_of(value) for value in (*values, self.default)} - {None}
        return replace(self, kind=next((kind for kind in (str, float, int, bool) if kind in kinds), float))

    def checked(self, value: Any) -> Any:
        """The value as this setting's kind: 1e6 is a whole number, and 15 is 15.0."""
        assert self.kind
        if value is None and self.optional:
            return None
        if self.is_vector:
            return self._checked_vector(value)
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
        vector = f", or annotate a vector as `{self.name}: list[float]`" * is_list(value)
        hint = ", without quotes" if kind is str else vector
        raise InputError(f"{self.name} = {show(value)} is not allowed. Give {rule}{hint}.")

    def _checked_vector(self, value: Any) -> str:
        with suppress(TypeError, ValueError):
            value = json.loads(value)  # as a result's column holds it
        if self.kind is str:
            raise InputError(f"{self.name} is a list of text, and a vector holds numbers. Code them as numbers.")
        if not is_list(value) or not 0 < len(value) <= LONGEST_VECTOR or any(map(is_list, value)):
            raise InputError(
                f"{self.name} = {show(value)[:200]} is not allowed. Give a list of 1 to {LONGEST_VECTOR:,} numbers, as "
                "in [4, 8, 10], or a list of such lists for an axis."
            )
        element = replace(self, name=f"an element of {self.name}", is_vector=False, optional=False)
        return f"[{', '.join(plain(element.checked(item)) for item in value)}]"


def is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or (isinstance(value, np.ndarray) and value.ndim > 0)


def read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view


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
    if origin is list:
        return replace(_annotated(setting, parts[0]), is_vector=True)
    if origin is Literal:
        return replace(setting, kind=type(parts[0]), choices=parts)
    if isinstance(hint, Bounds):
        return replace(setting, bounds=hint)
    if hint is InDataUnits:
        return replace(setting, in_data_units=True)
    if hint is NoneType:
        return replace(setting, optional=True)
    return replace(setting, kind=hint) if hint in tuple(KIND_NAMES) and setting.kind is not float else setting
