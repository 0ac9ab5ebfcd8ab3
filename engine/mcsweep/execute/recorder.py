"""Python's results and truths into rows, through the writers that compiled code uses."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mcsweep.kernels.intervals import JITTER, MEMO_SIZE
from mcsweep.kernels.writers import write_truth, writer_for
from mcsweep.native.packing import type_of, writer

Targets = Sequence[np.ndarray | None]
_WAYS: dict[Any, Any] = {}  # by a value's class and dimensions, which are quicker to find than its type


class Recorder:
    """It works in addresses, which are quick to pass."""

    def __init__(self, levels: Sequence[float], rows: np.ndarray) -> None:
        self._words = np.zeros(512, np.int64)
        memos = np.zeros(rows.shape[1] * MEMO_SIZE - JITTER + 1)
        self.jitter = memos.view(np.uint64)
        self._kept = self._words, rows, memos[-JITTER:], np.array(levels)
        self._value, self._rows, self._memos, self._levels = (array.ctypes.data for array in self._kept)
        self._stride = rows.strides[0]

    def write_truths(self, truths: Sequence[Any], targets: Targets, slot: int) -> None:
        for truth, target in zip(truths, targets, strict=True):
            if target is not None:
                self._write(truth, target, slot, 0, 0, write_truth)

    def write_results(self, results: Sequence[Any], targets: Targets, slot: int, level: int, count: int) -> None:
        """For `count` levels from `level` on."""
        for result, target in zip(results, targets, strict=True):
            if result is not None and target is not None:
                self._write(result, target, slot, level, count)

    def _write(self, value: Any, target: np.ndarray, slot: int, level: int, count: int, routine: Any = None) -> None:
        key = type(value), *[getattr(part, "ndim", 0) for part in (value if isinstance(value, tuple) else (value,))]
        if key not in _WAYS:
            write, form = writer_for(kind := type_of(value))
            _WAYS[key] = writer(kind), write, form.ctypes.data
        pack, write, form = _WAYS[key]
        words = pack(value, kept := list[Any]())
        self._words[: len(words)] = words
        rows = self._rows + slot * self._stride
        (routine or write)(self._value, form, target, rows, self._memos, self._levels, level, count)
        kept.clear()
