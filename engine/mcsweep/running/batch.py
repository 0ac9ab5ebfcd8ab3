"""The rows of some replicates, with the messages of those that failed or warned."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mcsweep.columns import ERROR, ESTIMATE, STATUS, WARNED
from mcsweep.native.routines import exception_of


def text_of(problem: BaseException) -> str:
    return f"{type(problem).__name__}: {problem}".removesuffix(": ")


@dataclass
class Batch:
    rows: np.ndarray  # slots by series by fields
    messages: dict[int, str] = field(default_factory=dict)  # by the row's place: slot * series + series
    errors: dict[str, BaseException] = field(default_factory=dict)  # the first exception behind each message
    details: list[dict[Any, Any]] | None = None  # if wanted, each slot's data by name and results by variant

    def fail(self, slot: int, series: range, error: BaseException) -> None:
        rows = self.rows[slot, series.start : series.stop]
        rows[:, ESTIMATE:STATUS], rows[:, STATUS] = np.nan, ERROR
        self.errors.setdefault(text := text_of(error), error)
        self.messages.update({slot * self.rows.shape[1] + k: text for k in series})

    def warn(self, slot: int, series: range, warning: BaseException) -> None:
        """A row keeps the first message that it gets."""
        for k in series:
            if (place := slot * self.rows.shape[1] + k) not in self.messages:
                self.rows[slot, k, STATUS] += WARNED
                self.messages[place] = text_of(warning)

    def explain_failures(self, first: int, last: int) -> None:
        """Turn the failures that compiled code left in these slots into messages."""
        status = self.rows[first:last, :, STATUS].ravel()
        places = np.flatnonzero(status < 0)
        failures, which = np.unique(status[places], return_inverse=True)
        texts = []
        for error in map(exception_of, (-failures).astype(np.int64).tolist()):
            texts.append(text_of(error))
            self.errors.setdefault(texts[-1], error)
        places += first * self.rows.shape[1]
        self.messages.update(zip(places.tolist(), map(texts.__getitem__, which.tolist()), strict=True))
