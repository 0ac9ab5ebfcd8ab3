"""The [methods] tables, expanded into entries: a method, with one value for each of its settings, under a label."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from mcsweep.declare.declarations import CHAIN_SETTINGS, ENGINE_ARGUMENTS, STEP_ARGUMENTS, TRUE, Method, Model
from mcsweep.declare.settings import REQUIRED, Setting, is_list, plain, show
from mcsweep.declare.source import code_of
from mcsweep.errors import InputError, located, suggest
from mcsweep.storage.design import MethodDesign
from mcsweep.study.cells import TOP_KEYS, Grid
from mcsweep.study.lookup import Lookup
from mcsweep.study.spec import all_values, as_table, check_keys, grid_size, identity, listed

MOST_ENTRIES = 1_000


@dataclass(eq=False)
class Entry:
    table: str
    label: str
    method: Method
    use: str | None
    code: str | None
    kinds: dict[str, Setting]  # of its own settings, by argument
    settings: dict[str, Any]
    varied: dict[str, Any]  # those given as lists, by key
    results: tuple[str, ...]  # what the model calls them
    parameters: list[str]  # the results, or the elements of them, that are reported

    @property
    def key(self) -> str:
        """Of its results, among a replicate's values."""
        return f"results {self.label}"

    @cached_property
    def identity(self) -> str:
        return identity(self.method.name, self.settings, self.kinds)

    @cached_property
    def design(self) -> MethodDesign:
        method, by_key = self.method, {self.kinds[argument].name: value for argument, value in self.settings.items()}
        described = self.use, self.code, by_key, self.varied, self.parameters, list(method.variants)
        return MethodDesign(self.label, method.name, *described, method.repeatable)

    @property
    def kept_draws(self) -> int:
        return (
            (self.settings["iterations"] - self.settings["burn_in"]) // self.settings["thin"]
            if self.method.sweep
            else 0
        )

    @property
    def summarised(self) -> tuple[bool, bool]:
        """A sampler's fields `by_median` and `shortest` of Draws."""
        return self.settings["estimate"] == "median", self.settings["interval"] == "hpd"


def method_tables(methods: Any, lookup: Lookup) -> dict[str, tuple[Method, str | None, dict[str, Any]]]:
    """Each table's label, method, use and settings. In Python a bare method or name stands for a table."""
    if isinstance(methods, Method) or is_list(methods):
        named = [(getattr(use, "name", None) or str(use).rpartition(":")[2], use) for use in listed(methods)]
        if len(methods := dict(named)) < len(named):
            raise InputError("methods lists one name twice. Give a dict from distinct labels to methods.")
    tables = {}
    for label, table in as_table(methods or None, "[methods]", "[methods.mle]").items():
        with located(f"[methods.{label}]"):
            if not isinstance(label, str) or not label.strip():
                raise InputError("a method's label must be text that is not blank. Give it a name.")
            table = (
                {"use": table} if isinstance(table, str) or callable(table) else as_table(table, label, "[methods.mle]")
            )
            tables[label] = (*lookup.find(table.pop("use", label), Method), table)
    return tables


def read_entries(tables: Mapping[str, Any], grid: Grid, levels: tuple[float, ...], fitting: bool) -> dict[str, Entry]:
    if (count := sum(grid_size(table, method.settings) for method, _, table in tables.values())) > MOST_ENTRIES:
        raise InputError(f"[methods] makes {count:,} methods, and the limit is {MOST_ENTRIES:,}. Split the study.")
    entries: dict[str, Entry] = {}
    for name, (method, use, table) in tables.items():
        with located(f"[methods.{name}]"):
            own, code = _own_settings(method, table, grid, fitting), code_of(method)
            axes = {argument: all_values(table, setting) for argument, setting in own.items()}
            lists = {setting.name for setting in own.values() if setting.axis(table.get(setting.name)) is not None}
            results = (*(grid.model.aliases.get(one, one) for one in method.parameters), *method.extras)
            reported = [
                one
                for one, declared in zip(results, method.results, strict=True)
                if fitting or declared not in method.latent
            ]
            for values in itertools.product(*axes.values()):
                settings = dict(zip(axes, values, strict=True))
                by_key = {own[argument].name: value for argument, value in settings.items()}
                varied = {key: by_key[key] for key in table if key in lists}
                label = (
                    f"{name}({', '.join(f'{key}={plain(value)}' for key, value in varied.items())})" if varied else name
                )
                if label in entries:
                    raise InputError(f"two methods would be labelled {label!r}. Rename one.")
                entries[label] = Entry(name, label, method, use, code, own, settings, varied, results, reported)
                _check_chain(entries[label], levels)
    return entries


def _supplied_by(model: Model) -> list[str]:
    return [*model.data, *model.settings, *(TRUE + name for name in (*model.truth, *model.aliases) if model.truth)]


def _own_settings(method: Method, table: dict[str, Any], grid: Grid, fitting: bool) -> dict[str, Setting]:
    """The arguments that the study sets: those with a default, and those that the model does not supply."""
    supplied, own = _supplied_by(grid.model), {}
    for name, setting in method.settings.items():
        key = name.removeprefix(TRUE) if fitting else name  # real data come with no truth, so a fit states it
        if setting.default is REQUIRED and name in supplied and not (fitting and key in table):
            if key in table or key.removeprefix(TRUE) in table.keys() - method.settings.keys():
                key = key.removeprefix(TRUE)
                raise InputError(f"{key} = {show(table[key])} has no effect: it comes from [data]. Remove it here.")
            continue
        has_value = name in grid.columns or (name in grid.settings and grid.settings[name].default is not None)
        is_shadowed = (has_value or name in grid.model.data) and setting is not CHAIN_SETTINGS.get(name)
        if key not in table and not (fitting and name in grid.settings) and is_shadowed:
            raise InputError(
                f"{method.name} has its own default for {name}, which the model also has. To use that, remove the "
                f"default; to use another, set {name} in this table."
            )
        own[name] = replace(setting, name=key).typed_by(listed(table[key]) if key in table else [])
    check_keys(table, ["use", *(setting.name for setting in own.values())], elsewhere=(*TOP_KEYS, "chains"))
    from_the_engine = ENGINE_ARGUMENTS + STEP_ARGUMENTS * bool(method.sweep)
    for name, setting in own.items():
        if setting.name not in table and setting.default is REQUIRED:
            other = (
                "Or name its column in [data]."
                if fitting
                else f"Or rename it. {suggest(name, [*supplied, *from_the_engine])}"
            )
            raise InputError(
                f"{method.name} needs {setting.name}, which the data do not give. Set it in this table. {other}"
            )
    if fitting and (unstated := [s.name for s in own.values() if s.in_data_units and s.name not in table]):
        raise InputError(f"a fit must state {', '.join(unstated)}: no default suits data in any units. Add each here.")
    return own


def _check_chain(entry: Entry, levels: tuple[float, ...]) -> None:
    if not entry.method.sweep:
        return
    iterations, burn_in, thin = (entry.settings[name] for name in ("iterations", "burn_in", "thin"))
    if burn_in >= iterations:
        raise InputError(
            f"burn_in = {burn_in} must be below iterations = {iterations}, which includes it. Change either."
        )
    if entry.kept_draws < (least := math.ceil(2 / (1 - levels[-1]) * (1 - 1e-9)) - 1):
        raise InputError(
            f"iterations = {iterations}, burn_in = {burn_in} and thin = {thin} keep {entry.kept_draws} draws, and "
            f"level = {levels[-1]} needs at least {least}. Raise iterations, or lower the level."
        )
