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
from mcsweep.native.extensions import anywhere, compile_as, takes_functions

AT_ONCE = 4096  # rows drawn in one call


def _arrays(data: Any) -> tuple[Any, ...]:
    return tuple(map(np.asarray, data)) if isinstance(data, tuple) else (np.asarray(data),)


def _copies(arrays: Any, count: int) -> tuple[Any, ...]:
    """Of the first rows."""
    if len(arrays) == 0:
        return ()
    if len(arrays) > 1 and len(arrays[0]) != len(arrays[1]):
        raise ValueError("the arrays of a bootstrap's data must have equally many rows")
    return (arrays[0][:count].copy(),) + _copies(arrays[1:], count)  # noqa: RUF005


def _take(arrays: Any, rows: Any, outs: Any) -> None:
    for array, out in zip(arrays, outs, strict=True):
        out[...] = array[rows]


def _take_compiled(arrays: Any, rows: Any, outs: Any) -> None:
    array, out = arrays[0], outs[0]
    for i in range(len(rows)):
        out[i] = array[np.uint64(rows[i])]
    _take(arrays[1:], rows, outs[1:])


compile_as(
    _arrays, lambda data: (lambda data: data) if isinstance(data, types.BaseTuple) else lambda data: (np.asarray(data),)
)
compile_as(_copies, lambda arrays, count: _copies if len(arrays) else lambda arrays, count: ())
compile_as(_take, lambda arrays, rows, outs: _take_compiled if len(arrays) else lambda arrays, rows, outs: None)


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
    resample, shorter = _copies(arrays, n), _copies(arrays, n - 1)
    estimate = real(statistic(*resample)) * 1.0
    values, jackknife = np.empty((resamples,) + np.shape(estimate)), np.zeros((n,) + np.shape(estimate))  # noqa: RUF005
    for first in range(0, resamples, AT_ONCE // n + 1):
        rows = rng.integers(0, n, (min(AT_ONCE // n + 1, resamples - first), n))
        for i in range(len(rows)):
            _take(arrays, rows[i], resample)
            values[first + i] = real(statistic(*resample))
    kept = np.arange(1, n)
    for i in range(n if kind == "bca" else 0):
        _take(arrays, kept, shorter)
        jackknife[i] = real(statistic(*shorter))
        kept[min(i, n - 2)] = i
    acceleration = _acceleration(jackknife) + (0.0 if kind == "bca" else ABSENT)
    return Draws(2 * estimate - values if kind == "basic" else values, estimate, False, False, 1, acceleration)
