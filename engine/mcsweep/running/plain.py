"""Calling plain Python models and methods, and writing what they return into rows."""

import copy
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from mcsweep.columns import FIELDS
from mcsweep.declare.declarations import TRUE, Method, Model
from mcsweep.declare.results import Estimate, estimate
from mcsweep.kernels.draws import write_draws
from mcsweep.kernels.intervals import MEMO_SIZE, write_estimate
from mcsweep.kernels.recording import LIMITS_RULE, results_rule

NOT_ABOUT_THE_DATA = (DeprecationWarning, PendingDeprecationWarning, ImportWarning, ResourceWarning)
IMMUTABLE = (int, float, str, np.generic, type(None))


class Attempt(NamedTuple):
    value: Any = None
    error: BaseException | None = None
    warning: Any = None


@contextmanager
def attempting() -> Iterator[Callable[..., Attempt]]:
    """Yields a function that calls another and keeps its exception and its first warning."""
    with warnings.catch_warnings(record=True) as caught, np.errstate(all="warn", under="ignore"):
        warnings.simplefilter("always")

        def attempt(function: Callable[..., Any], *args: Any) -> Attempt:
            try:
                value, error = function(*args), None
            except (Exception, SystemExit) as raised:
                value, error = None, raised
            if not caught:
                return Attempt(value, error)
            relevant = [warning.message for warning in caught if not isinstance(warning.message, NOT_ABOUT_THE_DATA)]
            caught.clear()
            return Attempt(value, error, relevant[0] if relevant else None)

        yield attempt


def draw_dataset(model: Model, arguments: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    returned, names = model.function(**arguments()), model.data + model.truth
    if not isinstance(returned, tuple) or len(returned) != len(names):
        raise TypeError(f"{model.name} must end `return {', '.join(names)}`: its data, then one number for each truth")
    # A model may use its arrays again. Real data, which have no truth, never change.
    dataset = dict(zip(model.data, map(private, returned) if model.truth else returned, strict=False))
    for name, value in zip(model.truth, returned[len(model.data) :], strict=False):
        dataset[TRUE + name] = float(value)
    for alias, name in model.aliases.items() if model.truth else ():
        dataset[TRUE + alias] = dataset[TRUE + name]
    return dataset


def private(value: Any) -> Any:
    """A copy of a dataset's value, which a method may then change without harm to the others."""
    return (
        value if isinstance(value, IMMUTABLE) else value.copy() if type(value) is np.ndarray else copy.deepcopy(value)
    )


def each_result(method: Method, returned: Any) -> tuple[Any, ...]:
    if returned is None:
        return (None,) * len(method.parameters)
    results = returned if isinstance(returned, tuple) and not isinstance(returned, Estimate) else (returned,)
    if len(results) != len(method.parameters):
        raise TypeError(results_rule(method))
    return results


class Recorder:
    """Writes results with the routines that compiled methods use. It works in addresses, which are quick to pass."""

    def __init__(self, levels: np.ndarray, rows: np.ndarray) -> None:
        self._kept, self._row_count = (levels, rows, np.zeros((rows.shape[1], MEMO_SIZE))), rows.shape[1]
        self._levels, self._rows, self._memos = (array.ctypes.data for array in self._kept)

    def write(self, method: Method, result: Any, slot: int, row: int, level: int, count: int) -> None:
        """One parameter's result for `count` levels from `level` on, whose first row is the replicate's `row`."""
        if result is None:
            return
        rows = self._rows + 8 * FIELDS * (slot * self._row_count + row)
        memos, levels = self._memos + 8 * MEMO_SIZE * row, self._levels + 8 * level
        if isinstance(result, float):
            result = estimate(result)
        elif not isinstance(result, Estimate):
            values = np.asarray(result)
            if values.ndim > 1 or values.dtype.kind not in "biuf":
                raise TypeError(results_rule(method))
            if values.ndim:
                write_draws(np.ascontiguousarray(values, float), len(values), 1, levels, count, rows, 0)
                return
            result = estimate(values.item())
        if isinstance(result.lower, float) and isinstance(result.upper, float):
            write_estimate(rows, memos, levels, count, *result)
        elif np.shape(result.lower) == np.shape(result.upper) == (count,):
            for i, limits in enumerate(zip(result.lower, result.upper, strict=True)):
                write_estimate(rows + 8 * FIELDS * i, memos, levels, 1, *result[:-2], *map(float, limits))
        else:
            raise ValueError(LIMITS_RULE)
