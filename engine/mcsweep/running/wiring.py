"""A model and some methods as compiled stages, with each argument traced to the place that it comes from."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numba import from_dtype, types

from mcsweep.declare.declarations import TRUE, Function, arguments_of
from mcsweep.declare.settings import Setting, settings_of
from mcsweep.errors import InputError
from mcsweep.kernels import stages
from mcsweep.kernels.chains import Layout
from mcsweep.kernels.driver import MODEL_FAILURE, NO_FAILURE
from mcsweep.kernels.stages import CONSTANT, RECORD, Argument
from mcsweep.native.packing import owner_offsets, size_of, tuple_type, type_of
from mcsweep.running.constants import Constants
from mcsweep.study.cells import Cell
from mcsweep.study.variants import Variant


@dataclass(eq=False)
class Wire:
    """One stage."""

    failure_at: int
    needs: int
    variant: Variant | None = None
    address: int = 0  # 0 for plain Python
    arguments: list[Argument] = field(default_factory=list)
    places: dict[str, int] = field(default_factory=dict)  # of the arguments that are in the record
    defaults: dict[str, Any] = field(default_factory=dict)  # for arguments that the study does not supply
    result_at: int = 0
    holds_arrays: bool = False
    layout: Layout | None = None
    sweep: int = 0


@dataclass
class Value:
    """Something that a stage leaves in the record."""

    place: int
    kind: Any
    failure_at: int


class Wiring:
    """`example` is a cell whose prepared values have the types that all the cells' have.

    For a plain Python model, `given` has the types of the data that compiled stages read, and then of the truths. With
    `keep_results`, compiled methods leave their results in the record too.
    """

    def __init__(
        self,
        constants: Constants,
        variants: list[Variant],
        example: Cell,
        given: dict[str, Any] | None,
        keep_results: bool,
    ) -> None:
        self._constants, self._example = constants, example
        model = example.model
        wanted = (variant.method.statistics for variant in variants)
        reductions = [function for function in dict.fromkeys(wanted) if function and function is not model.statistics]
        self.record_size = MODEL_FAILURE + 1 + len(reductions) + len(variants)
        self.values: dict[Any, Value] = {}  # by name, by reduction or by variant
        self.owners: list[int] = []
        self.wires: list[Wire] = []
        self._add_model(given)
        for function in reductions:
            self._add_reduction(function)
        for variant in variants:
            self._add_method(variant, keep_results)

    def _new_wire(self, needs: int, variant: Variant | None = None) -> Wire:
        self.wires.append(Wire(MODEL_FAILURE + len(self.wires), needs, variant))
        return self.wires[-1]

    def _reserve(self, wire: Wire, name: Any, kind: Any) -> None:
        self.values[name] = Value(self.record_size, kind, wire.failure_at)
        owners = list(owner_offsets(kind, self.record_size)) if wire.address else []
        wire.result_at, wire.holds_arrays = wire.result_at or self.record_size, wire.holds_arrays or bool(owners)
        self.owners += owners
        self.record_size += size_of(kind)

    def _add_model(self, given: dict[str, Any] | None) -> None:
        model, wire = self._example.model, self._new_wire(NO_FAILURE)
        if given is None:
            code = stages.producer(model.function, self._bind(wire, model.function), model.data, model.truth)
            wire.address = code.address
            given = dict(zip([*model.data, *(TRUE + name for name in model.truth)], code.facts, strict=True))
        for name, kind in given.items():
            self._reserve(wire, name, kind)
        for alias, name in model.aliases.items():
            if TRUE + name in self.values:
                self.values[TRUE + alias] = self.values[TRUE + name]
        if model.statistics:
            self.values[model.statistics] = self.values["stats"]

    def _add_reduction(self, function: Function) -> None:
        wire = self._new_wire(MODEL_FAILURE)
        wire.defaults = {name: setting.default for name, setting in settings_of(function).items()}
        code = stages.producer(function, self._bind(wire, function))
        wire.address = code.address
        self._reserve(wire, function, code.facts)

    def _add_method(self, variant: Variant, keep_results: bool) -> None:
        method = variant.method
        wire = self._new_wire(
            self.values[method.statistics].failure_at if method.statistics else MODEL_FAILURE, variant
        )
        if method.sweep:
            stats, names = self.values[method.statistics], method.sweep.prior
            prior = tuple_type([_type_of_setting(variant.kinds[name]) for name in names], names)
            wire.places["stats"], wire.defaults["the prior"] = stats.place, [variant.settings[name] for name in names]
            wire.arguments = [
                Argument("stats", RECORD, stats.kind),
                Argument("the prior", CONSTANT, prior),
                Argument("spread", CONSTANT, types.float64),
            ]
            start, sweep = stages.sampler(method, tuple(wire.arguments))
            wire.address, wire.layout, wire.sweep = start.address, start.facts, sweep.address
        elif method.compiled:
            code = stages.estimator(method, self._bind(wire, method.function))
            wire.address = code.address
            if keep_results:
                self._reserve(wire, variant, code.facts)

    def _bind(self, wire: Wire, function: Function) -> tuple[Argument, ...]:
        variant = wire.variant
        values, own = wire.defaults | self._constants.values(self._example, variant), variant.kinds if variant else {}
        settings = self._constants.study.grid.settings | own
        for name in arguments_of(function):
            value = self.values.get(variant.method.statistics if variant and name == "stats" else name)
            if name in ("rng", "level"):
                wire.arguments.append(stages.RNG_ARGUMENT if name == "rng" else stages.LEVEL_ARGUMENT)
            elif value and name not in own:
                wire.places[name] = value.place
                wire.holds_arrays |= any(place in self.owners for place in owner_offsets(value.kind, value.place))
                wire.arguments.append(Argument(name, RECORD, value.kind))
            else:
                kind = _type_of_setting(settings[name]) if name in settings else compiled_type(values[name], name)
                wire.arguments.append(Argument(name, CONSTANT, kind))
        return tuple(wire.arguments)


def _type_of_setting(setting: Setting) -> Any:
    kind = types.unicode_type if setting.kind is str else from_dtype(np.dtype(setting.kind))
    return types.Optional(kind) if setting.optional else kind


def compiled_type(value: Any, name: str) -> Any:
    try:
        return type_of(value)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name}: {error}. Use numbers, strings, arrays and tuples of them, or declare what reads it with "
            "compiled=False."
        ) from None
