"""What a cell gives each stage: the key of its random stream, its settings, and what hooks prepare."""

import hashlib
import inspect
import struct
from functools import lru_cache
from typing import Any

import numpy as np

from mcsweep.declare.settings import plain
from mcsweep.errors import InputError
from mcsweep.execute.copies import frozen
from mcsweep.execute.python_random import PythonRandom
from mcsweep.program.stages import Hook, Port, Source, Stage
from mcsweep.study.cells import Cell
from mcsweep.study.study import Study

PREPARED_AT_ONCE = 256  # results of each hook


class Constants:
    def __init__(self, study: Study) -> None:
        self.study = study
        self.salt = self._key("ranks")[0]
        self._results: dict[Hook, Any] = {}

    def _key(self, *parts: str) -> tuple[int, ...]:
        text = "\0".join([str(self.study.seed), *parts])
        return struct.unpack("<4q", hashlib.blake2b(text.encode(errors="backslashreplace"), digest_size=32).digest())

    def key(self, cell: Cell, stage: Stage) -> tuple[int, ...]:
        return self._key(cell.identity, stage.stream, "")

    def value(self, cell: Cell, port: Port) -> Any:
        """The argument of a port that is the same throughout a cell."""
        return self._shared(cell, port.link) if port.source is Source.SHARED else port.argument(port.stated(cell))

    def _shared(self, cell: Cell, hook: Hook) -> Any:
        """Cells that agree in the settings that a hook reaches share its result."""
        if hook not in self._results:
            self._results[hook] = lru_cache(PREPARED_AT_ONCE)(lambda settings: [])
        held = self._results[hook](_settings_reached(cell, hook))
        if not held:
            held.append(self._prepare(cell, hook))
        return held[0]

    def _prepare(self, cell: Cell, hook: Hook) -> Any:
        arguments = {port.name: self.value(cell, port) for port in hook.ports if port.source is not Source.RNG}
        try:
            with PythonRandom(always_seed=True) as random:
                arguments |= {port.name: random.rng for port in hook.ports if port.source is Source.RNG}
                key = np.array(self._key("hook", _identity(cell, hook)))
                return frozen(random.repeatably(key, 0, lambda: hook.function(**arguments)))
        except Exception as error:
            name, place = _name(hook), self.study.grid.describe(cell) or "with no settings"
            raise InputError(f"{name} refuses the cell {place}: {type(error).__name__}: {error}") from error


def _settings_reached(cell: Cell, hook: Hook) -> tuple[Any, ...]:
    return tuple(
        _settings_reached(cell, port.link) if port.source is Source.SHARED else port.stated(cell)
        for port in hook.ports
        if port.source in (Source.SHARED, Source.SETTING)
    )


def _name(hook: Hook) -> str:
    return getattr(hook.function, "__name__", type(hook.function).__name__)


def _identity(cell: Cell, hook: Hook) -> str:
    """Its name, or what a lambda mentions, and those of its settings that are not at its own defaults."""
    name = _name(hook) + (str(hook.function.__code__.co_names) if _name(hook) == "<lambda>" else "")
    declared = inspect.signature(hook.function).parameters
    settings = [(port.name, plain(port.stated(cell))) for port in hook.ports if port.kind]
    return f"{name}{sorted((key, value) for key, value in settings if value != plain(declared[key].default))}"
