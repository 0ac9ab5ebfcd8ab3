"""A stage as machine code, for the types that its arguments turn out to have."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numba import from_dtype, types

from mcsweep.declare.declarations import Model
from mcsweep.declare.settings import Setting
from mcsweep.errors import InputError
from mcsweep.execute.constants import Constants
from mcsweep.kernels import bridge, chains, samplers
from mcsweep.lanes.chain import ANY, Input
from mcsweep.messages import say_once
from mcsweep.native.arguments import CONSTANT, RECORD, Argument
from mcsweep.native.explanations import AS_PLAIN
from mcsweep.native.packing import tuple_type, type_of
from mcsweep.program.stages import Port, Role, Source, Stage
from mcsweep.study.cells import Cell

FEW_WORDS = 48  # of a replicate's arguments, with eight for each element of a truth


class Kernel(NamedTuple):
    address: int
    arguments: tuple[Argument, ...]
    members: list[Any]  # the types of the values that it packs, one after another
    sampler: samplers.Sampler | None = None


class Compiler:
    def __init__(self, constants: Constants) -> None:
        self.constants = constants
        self._kernels: dict[Any, Kernel] = {}

    def kernel(self, stage: Stage, cell: Cell, kinds: Mapping[str, Any]) -> Kernel:
        """`kinds` has the types of the replicate's values."""
        arguments = tuple(self._argument(port, cell, kinds) for port in stage.ports)
        words = stage.words + 8 * sum(length for _, length in cell.lengths) if stage.is_sampler else 0
        if (key := (stage, arguments, lanes_for(self.constants.study.size, words))) not in self._kernels:
            self._kernels[key] = self._sampler(*key) if stage.is_sampler else _compile(stage, arguments, cell.model)
        return self._kernels[key]

    def _sampler(self, stage: Stage, arguments: tuple[Argument, ...], width: int) -> Kernel:
        assert stage.entry
        pairs = list(zip(stage.ports, arguments, strict=True))[: len(arguments) - len(stage.starts) + 1]
        inputs = [
            Input(
                port.name,
                own.kind,
                own.origin == CONSTANT,
                _known(port.link) if port.kind and port.source is Source.FIXED else ANY,
            )
            for port, own in pairs
            if port.source is not Source.RNG
        ]
        inputs[-1] = inputs[-1]._replace(name="state")
        made = samplers.sampler(stage.entry.method, tuple(inputs), width)
        if made.notice:
            say_once(made.notice)
        return Kernel(
            chains.run_chains.address, arguments, samplers.first_state(stage.entry.method, tuple(inputs)), made
        )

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


def lanes_for(replicates: int, words: int) -> int:
    """Many lanes hide the latency of a small chain. Fewer keep a larger one's words in the cache, and waste less on a
    fit's few chains.
    """
    return 4 if replicates <= 4 else 32 if words <= FEW_WORDS else 16


def _known(value: Any) -> Any:
    """What a step's code may depend on, of a setting's value."""
    if isinstance(value, tuple):
        return tuple(map(_known, value))
    return value if value is None or isinstance(value, str) else False


def _compile(stage: Stage, arguments: tuple[Argument, ...], model: Model) -> Kernel:
    if stage.role is Role.MODEL:
        code = bridge.model(model, arguments)
    elif stage.role is not Role.METHOD or not stage.entry:
        code = bridge.statistics(stage.function, arguments)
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
        raise InputError(f"{name}: {error}. It takes numbers, strings, arrays and tuples of them. {AS_PLAIN}") from None
