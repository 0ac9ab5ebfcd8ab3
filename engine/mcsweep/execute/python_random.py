"""Random numbers for plain Python: a NumPy Generator on the replicate's stream."""

import random
import threading
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.random.bit_generator import ISpawnableSeedSequence
from numpy.random.mtrand import get_bit_generator, set_bit_generator

from mcsweep.random.streams import STREAM_WORDS, seed_stream

Result = TypeVar("Result")
GLOBAL_GENERATORS: tuple[Any, ...] = np.random.random.__self__, random.random.__self__  # type: ignore[attr-defined]
_GLOBAL_STATE = threading.RLock()


class StreamUse(NamedTuple):
    """What one call did with its random numbers."""

    drew: bool
    numpy_ended_at: bytes
    python_ended_at: int


def reseed(generators: Iterable[Any]) -> None:
    """Start users' own generators afresh, from the system's entropy."""
    for generator in generators:
        if isinstance(generator, random.Random | np.random.RandomState):
            if generator not in GLOBAL_GENERATORS:
                generator.seed()
        else:
            bits = getattr(generator, "bit_generator", generator)
            bits.state = type(bits)().state


class _Spawner(ISpawnableSeedSequence):
    """Children of the generator, such as SciPy's quasi-random samplers make, are seeded from its current stream."""

    rng: np.random.Generator

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        return np.ones(n_words, dtype)

    def spawn(self, n_children: int) -> Any:
        return np.random.SeedSequence(self.rng.integers(2**63, size=4)).spawn(n_children)


class PythonRandom:
    """While open, `np.random` and `random` follow the same stream, so a library that is given no `rng` repeats too."""

    def __init__(self, always_seed: bool = False) -> None:
        self._always_seed = always_seed

    def __enter__(self) -> "PythonRandom":
        spawner: Any = _Spawner()
        self.rng = spawner.rng = np.random.Generator(np.random.SFC64(spawner))
        self._stream = np.zeros(STREAM_WORDS, np.uint64)
        self._address = self._stream.ctypes.data
        self._state: Any = dict(self.rng.bit_generator.state) | {
            "state": {"state": self._stream},
            "has_gauss": 0,
            "gauss": 0.0,
        }
        _GLOBAL_STATE.acquire()
        self._saved = get_bit_generator(), np.random.get_state(legacy=False), random.getstate()
        set_bit_generator(self.rng.bit_generator)
        random.seed(0)
        self._twin = None if self._always_seed else random.Random(0)
        return self

    def __exit__(self, *_: object) -> None:
        set_bit_generator(self._saved[0])
        np.random.set_state(self._saved[1])
        random.setstate(self._saved[2])
        _GLOBAL_STATE.release()

    def use(self) -> StreamUse:
        """Of the last call."""
        ended_at = self.rng.bit_generator.state["state"]["state"]
        drew = self._twin is None or not np.array_equal(ended_at, self._stream)
        return StreamUse(drew, ended_at.tobytes(), hash(random.getstate()))

    def repeatably(self, key: np.ndarray | int, replicate: int, call: Callable[[], Result]) -> Result:
        """Make a call on a replicate's stream.

        Seeding `random` is slow and seldom needed. So a twin runs in step with it, until some call puts them out of
        step. That call is made again, and it and all later ones are seeded.
        """
        seed_stream(self._address, key, replicate)
        np.random.set_state(self._state)
        if self._twin is None:
            random.seed(self._stream.item(0))
        result = call()
        if self._twin is None or self._twin.random() == random.random():
            return result
        self._twin = None
        return self.repeatably(key, replicate, call)
