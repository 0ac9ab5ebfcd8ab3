"""A whole study, checked."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from mcsweep.declare.declarations import Declaration
from mcsweep.declare.settings import Bounds, Setting, show
from mcsweep.declare.source import Digest, is_builtin
from mcsweep.errors import InputError, located, suggest
from mcsweep.storage.design import Design, MethodDesign
from mcsweep.study.cells import TOP_KEYS, Grid, read_grid
from mcsweep.study.lookup import Lookup
from mcsweep.study.spec import SEED, Spec, all_values, as_table, check_keys, one_value, read_levels
from mcsweep.study.variants import Variant, method_tables, read_variants

REPLICATES = Setting("replicates", int, bounds=Bounds(at_least=1, at_most=10**12))
MOST_SUMMARY_ROWS = 1_000_000


@dataclass(eq=False)
class Study:
    seed: int
    replicates: int
    levels: tuple[float, ...]
    grid: Grid
    variants: dict[str, Variant]
    reference: str | None = None
    null: dict[str, float] = field(default_factory=dict)
    summary_only: bool = False

    @property
    def declarations(self) -> list[Declaration]:
        return [self.grid.model, *(variant.method for variant in self.variants.values())]

    def is_compiled(self, labels: Iterable[str]) -> bool:
        return self.grid.model.compiled and all(self.variants[label].method.compiled for label in labels)

    @property
    def method_designs(self) -> list[MethodDesign]:
        codes = {method: _code(method) for method in {variant.method for variant in self.variants.values()}}
        return [
            MethodDesign(v.label, v.method.name, v.reference, codes[v.method], _by_key(v), v.varied, list(v.parameters))
            for v in self.variants.values()
        ]

    @cached_property
    def design(self) -> Design:
        """The study as plain data, which is all that storage and analysis know of it."""
        return Design(
            seed=self.seed,
            replicates=self.replicates,
            levels=list(self.levels),
            reference=self.reference,
            null=self.null,
            summary_only=self.summary_only,
            model=self.grid.model.name,
            model_reference=self.grid.reference,
            model_code=_code(self.grid.model),
            columns={name: getattr(self.grid.settings[name].kind, "__name__", "") for name in self.grid.columns},
            cells=list(self.grid.cells),
            methods=self.method_designs,
        )


def _by_key(variant: Variant) -> dict[str, Any]:
    return {variant.kinds[argument].name: value for argument, value in variant.settings.items()}


def _code(declared: Declaration) -> str | None:
    return None if is_builtin(declared.function) else Digest(declared).hex


def read_study(spec: Spec, summary_only: bool = False) -> Study:
    table, lookup = spec.table, Lookup(spec.folder)
    check_keys(table, [*TOP_KEYS, "data", "methods"])
    with located("[data]"):
        grid = read_grid(table.get("data"), lookup)
    levels = read_levels(table)
    variants = read_variants(method_tables(table.get("methods"), lookup), grid, levels, fitting=False)
    _choose_parameters(table, grid, variants)
    reference = one_value(table, Setting("reference", str, None, optional=True, choices=tuple(variants)))
    rows = len(grid.cells) * len(levels) * sum(len(variant.parameters) for variant in variants.values())
    if rows > MOST_SUMMARY_ROWS:
        raise InputError(
            f"the summary would have {rows:,} rows, and the limit is {MOST_SUMMARY_ROWS:,}. Split the study."
        )
    seed, replicates = one_value(table, SEED), one_value(table, REPLICATES)
    return Study(seed, replicates, levels, grid, variants, reference, _null(table, grid, variants), summary_only)


def _estimated(variants: dict[str, Variant]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for variant in variants.values() for name in variant.parameters))


def _choose_parameters(table: dict[str, Any], grid: Grid, variants: dict[str, Variant]) -> None:
    wanted = list(_estimated(variants))
    if table.get("parameters") is not None:
        wanted = all_values(table, Setting("parameters", str, choices=tuple(wanted)))
    for variant in variants.values():
        estimated = list(variant.parameters)
        variant.parameters = {name: place for name, place in variant.parameters.items() if name in wanted}
        if not variant.parameters:
            raise InputError(
                f"{variant.label} estimates {', '.join(estimated)}, so with parameters = {show(wanted)} it would "
                "have no effect. Remove the method, or list one of its parameters."
            )
        for name in variant.parameters.keys() - set(grid.model.truth):
            raise InputError(
                f"{variant.label} estimates {name!r}, for which {grid.model.name} gives no true value. "
                f"{suggest(name, grid.model.truth)} Or leave it out with parameters = [...]."
            )


def _null(table: dict[str, Any], grid: Grid, variants: dict[str, Variant]) -> dict[str, float]:
    given = as_table(table.get("null", {}), "null", "null = { beta = 0 }")
    with located("null"):
        check_keys(given, _estimated(variants))
        return {name: Setting(name, float).checked(value) for name, value in (grid.model.null | given).items()}
