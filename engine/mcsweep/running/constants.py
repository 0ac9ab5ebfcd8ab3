"""What a cell gives each stage: a stream key, and what the per-cell hooks prepare."""

import hashlib
import struct
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from mcsweep.declare.declarations import Function, arguments_of
from mcsweep.errors import InputError
from mcsweep.running.python_random import PythonRandom
from mcsweep.study.cells import Cell, describe
from mcsweep.study.study import Study
from mcsweep.study.variants import Variant

PREPARED_AT_ONCE = 256


class Constants:
    """`variant` is None for the model."""

    def __init__(self, study: Study) -> None:
        self.study, self.levels = study, np.array(study.levels)
        self.levels.flags.writeable = False
        self._prepared: Callable[[Cell], dict[Variant | None, Any]] = lru_cache(PREPARED_AT_ONCE)(lambda cell: {})

    def key(self, cell: Cell, variant: Variant | None, purpose: str = "") -> tuple[int, ...]:
        text = f"{self.study.seed}\0{cell.identity}\0{variant.identity if variant else ''}\0{purpose}"
        return struct.unpack("<4q", hashlib.blake2b(text.encode(errors="backslashreplace"), digest_size=32).digest())

    def values(self, cell: Cell, variant: Variant | None) -> dict[str, Any]:
        """Every argument that is the same throughout a cell."""
        return self._fixed(cell, variant) | {"shared": self.shared(cell, variant)}

    def _fixed(self, cell: Cell, variant: Variant | None) -> dict[str, Any]:
        return {**cell.settings, "levels": self.levels, "spread": cell.spread, **(variant.settings if variant else {})}

    def shared(self, cell: Cell, variant: Variant | None) -> Any:
        hook = variant.method.prepare if variant else cell.model.prepare
        if hook is None:
            return self.shared(cell, None) if variant else None
        prepared = self._prepared(cell)
        if variant not in prepared:
            prepared[variant] = self._prepare(hook, cell, variant)
        return prepared[variant]

    def _prepare(self, hook: Function, cell: Cell, variant: Variant | None) -> Any:
        values = self._fixed(cell, variant) | {"shared": variant and self.shared(cell, None)}
        try:
            with PythonRandom(always_seed=True) as random:
                arguments = {name: random.rng if name == "rng" else values[name] for name in arguments_of(hook)}
                key = np.array(self.key(cell, variant, "prepare"))
                return _frozen(random.repeatably(key, 0, lambda: hook(**arguments)))
        except Exception as error:
            columns = self.study.grid.columns
            place = describe(columns, map(cell.settings.get, columns)) or "with no settings"
            raise InputError(f"{hook.__name__} refuses the cell {place}: {type(error).__name__}: {error}") from error


def _frozen(value: Any) -> Any:
    """Read-only views of a hook's arrays, so that no replicate can change what the next one sees."""
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    elif isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(_frozen, value))
    elif type(value) is dict:
        return {key: _frozen(item) for key, item in value.items()}
    return value
