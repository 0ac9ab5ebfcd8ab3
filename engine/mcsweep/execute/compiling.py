"""A stage as machine code, for the types that its arguments turn out to have."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numba import from_dtype, types

from mcsweep.declare.declarations import Model
from mcsweep.declare.settings import Setting
from mcsweep.errors import InputError
from mcsweep.execute.constants import Constants
from mcsweep.kernels import bridge
from mcsweep.kernels.chains import ChainBuffer
from mcsweep.native.arguments import CONSTANT, RECORD, Argument
from mcsweep.native.packing import tuple_type, type_of
from mcsweep.program.stages import Port, Role, Source, Stage
from mcsweep.study.cells import Cell


class Kernel(NamedTuple):
    address: int
    arguments: tuple[Argument, ...]
    members: list[Any]  # the types of the values that it packs, one after another
    chain_buffer: ChainBuffer | None = None
    sweep: int = 0


class Compiler:
    def __init__(self, constants: Constants) -> None:
        self.constants = constants
        self._kernels: dict[Any, Kernel] = {}

    def kernel(self, stage: Stage, cell: Cell, kinds: Mapping[str, Any]) -> Kernel:
        """`kinds` has the types of the replicate's values."""
        key = stage, tuple(self._argument(port, cell, kinds) for port in stage.ports)
        if key not in self._kernels:
            self._kernels[key] = _compile(*key, cell.model)
        return self._kernels[key]

    def _argument(self, port: Port, cell: Cell, kinds: Mapping[str, Any]) -> Argument:
        if port.source in (Source.RNG, Source.LEVEL):
            return bridge.RNG_ARGUMENT if port.source is Source.RNG else bridge.LEVEL_ARGUMENT
        if port.source is Source.VALUE:
            return Argument(RECORD, kinds[port.link])
        if isinstance(port.kind, dict):
            return Argument(CONSTANT, tuple_type(map(_type_of_setting, port.kind.values()), port.kind))
        if port.kind:
            return Argument(CONSTANT, _type_of_setting(port.kind))
        return Argument(CONSTANT, compiled_type(self.constants.value(cell, port), port.name))


def _compile(stage: Stage, arguments: tuple[Argument, ...], model: Model) -> Kernel:
    if stage.role is Role.MODEL:
        code = bridge.model(model, arguments)
    elif stage.role is not Role.METHOD or not stage.entry:
        code = bridge.statistics(stage.function, arguments)
    elif stage.is_sampler:
        start, sweep = bridge.sampler(stage.entry.method, arguments)
        return Kernel(start.address, arguments, [], start.metadata, sweep.address)
    else:
        code = bridge.estimator(stage.entry.method, arguments)
    return Kernel(code.address, arguments, list(code.metadata))


def _type_of_setting(setting: Setting) -> Any:
    kind = types.unicode_type if setting.kind is str else from_dtype(np.dtype(setting.kind))
    kind = types.Array(kind, 1, "C", readonly=True) if setting.is_vector else kind
    return types.Optional(kind) if setting.optional else kind


def compiled_type(value: Any, name: str) -> Any:
    try:
        return type_of(value)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name}: {error}. Use numbers, strings, arrays and tuples of them, or declare what reads it with "
            "compiled=False."
        ) from None
