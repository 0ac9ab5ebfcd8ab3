"""Bootstrap intervals from the statistic t of the data and its values t* on resamples of their rows.

percentile   the quantiles of t*
basic        the quantiles of 2 t - t*
bca          the quantiles of t* at Phi(z0 + (z0 + z) / (1 - a (z0 + z))), where Phi(z0) is the share of t* below t,
             a = sum d^3 / (6 (sum d^2)^1.5), and d is the mean of the jackknife's values less each
"""

from typing import Any

import numpy as np
from numba import types

from mcsweep.declare.answers import ABSENT, Draws, real
from mcsweep.native.checking import takes_functions
from mcsweep.native.extensions import anywhere, compile_as
from mcsweep.native.intrinsics import floats, words
from mcsweep.native.loops import take

AT_ONCE = 1024  # rows resampled together, so that they have reached the cache before a statistic reads them


def _arrays(data: Any) -> tuple[Any, ...]:
    return tuple(map(np.asarray, data)) if isinstance(data, tuple) else (np.asarray(data),)


def _room(arrays: Any, count: int) -> tuple[Any, ...]:
    """For this many rows of each."""
    if len(arrays) == 0:
        return ()
    if len(arrays) > 1 and len(arrays[0]) != len(arrays[1]):
        raise ValueError("the arrays of a bootstrap's data must have equally many rows")
    return (np.empty((count,) + arrays[0].shape[1:], arrays[0].dtype),) + _room(arrays[1:], count)  # noqa: RUF005


def _rows(arrays: Any, start: int, stop: int) -> tuple[Any, ...]:
    if len(arrays) == 0:
        return ()
    return (arrays[0][start:stop],) + _rows(arrays[1:], start, stop)  # noqa: RUF005


def _take(arrays: Any, rows: Any, outs: Any) -> None:
    for array, out in zip(arrays, outs, strict=True):
        out[: len(rows)] = array[rows]


def _choose_take(arrays: Any, rows: Any, outs: Any) -> Any:
    def of_floats(arrays: Any, rows: Any, outs: Any) -> None:
        take(floats(outs[0]), floats(arrays[0]), words(rows), len(rows))
        _take(arrays[1:], rows, outs[1:])

    def of_rows(arrays: Any, rows: Any, outs: Any) -> None:
        array, out = arrays[0], outs[0]
        for i in range(len(rows)):
            out[i] = array[np.uint64(rows[i])]
        _take(arrays[1:], rows, outs[1:])

    if not len(arrays):
        return lambda arrays, rows, outs: None
    return of_floats if (arrays[0].dtype, arrays[0].ndim, arrays[0].layout) == (types.float64, 1, "C") else of_rows


compile_as(
    _arrays, lambda data: (lambda data: data) if isinstance(data, types.BaseTuple) else lambda data: (np.asarray(data),)
)
compile_as(_room, lambda arrays, count: _room if len(arrays) else lambda arrays, count: ())
compile_as(_rows, lambda arrays, start, stop: _rows if len(arrays) else lambda arrays, start, stop: ())
compile_as(_take, _choose_take)


@anywhere
def _acceleration(jackknife: Any) -> Any:
    d = jackknife.sum(axis=0) / len(jackknife) - jackknife
    squares = (d * d).sum(axis=0)
    return (d * d * d).sum(axis=0) / (6 * squares * np.sqrt(squares) + (squares == 0))


@takes_functions
def bootstrap(rng: Any, statistic: Any, data: Any, resamples: int = 1999, kind: str = "bca") -> Draws:
    """The result for `statistic(data)`, which is a number or a vector, or for `statistic(*data)` if that is a tuple."""
    if kind != "bca" and kind != "percentile" and kind != "basic":
        raise ValueError('the kind of a bootstrap must be "bca", "percentile" or "basic"')
    arrays = _arrays(data)
    n = len(arrays[0])
    together = max(AT_ONCE // n, 1)
    taken, kept = _room(arrays, together * n), np.arange(n)
    _take(arrays, kept, taken)
    estimate = real(statistic(*_rows(taken, 0, n))) * 1.0
    values, jackknife = np.empty((resamples,) + np.shape(estimate)), np.zeros((n,) + np.shape(estimate))  # noqa: RUF005
    for first in range(0, resamples, together):
        count = min(together, resamples - first)
        _take(arrays, rng.integers(0, n, count * n), taken)
        for i in range(count):
            values[first + i] = real(statistic(*_rows(taken, i * n, i * n + n)))
    for i in range(n if kind == "bca" else 0):
        kept[0], kept[i] = kept[i], kept[0]  # which leaves row i first, and the others in order
        _take(arrays, kept[1:], taken)
        jackknife[i] = real(statistic(*_rows(taken, 0, n - 1)))
    acceleration = _acceleration(jackknife) + (0.0 if kind == "bca" else ABSENT)
    return Draws(2 * estimate - values if kind == "basic" else values, estimate, False, False, 1, acceleration)
