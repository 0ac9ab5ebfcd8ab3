"""NumPy's and SciPy's functions that are written in terms of others, and so are compiled like a user's helpers."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mcsweep.numerics import algebra

RECIPES: dict[str, Callable[..., Any]] = {}


def find(function: Any) -> Callable[..., Any] | None:
    """By name, so that SciPy need not be imported. Its ufuncs have no module."""
    package = (getattr(function, "__module__", None) or "scipy" * isinstance(function, np.ufunc)).partition(".")[0]
    return RECIPES.get(f"{package}.{getattr(function, '__name__', '')}")


def recipe(*names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        RECIPES.update(dict.fromkeys(names, function))
        return function

    return register


@recipe("numpy.var")
def _variance(x: Any, axis: Any = None, *, ddof: int = 0) -> Any:
    centre = np.mean(x) if axis is None else np.mean(x, axis, keepdims=True)
    return np.sum((x - centre) ** 2, axis) / np.maximum(np.size(x, axis) - ddof, 0.0)


@recipe("numpy.std")
def _standard_deviation(x: Any, axis: Any = None, *, ddof: int = 0) -> Any:
    return np.sqrt(_variance(x, axis, ddof=ddof))


recipe("numpy.count_nonzero")(lambda x, axis=None: np.sum(x != 0, axis))
recipe("numpy.clip")(lambda x, low, high: np.minimum(np.maximum(x, low), high))
recipe("numpy.sign")(lambda x: np.where(x > 0, 1, np.where(x < 0, -1, x)))
recipe("numpy.outer")(lambda a, b: np.asarray(a)[:, None] * np.asarray(b))
recipe("numpy.eye", "numpy.identity")(lambda n: np.diag(np.ones(n)))
recipe("numpy.trace")(lambda a: np.sum(np.diagonal(a)))
recipe("numpy.diff")(lambda x: x[..., 1:] - x[..., :-1])
recipe("numpy.norm")(lambda x: np.sqrt(np.sum(x * x)))
recipe("scipy.expit")(lambda x: 1 / (1 + np.exp(-x)))
recipe("scipy.logit")(lambda p: np.log(p / (1 - p)))
recipe("numpy.tril")(lambda a, k=0: np.where(np.arange(len(a))[:, None] + k >= np.arange(a.shape[1]), a, False))
recipe("numpy.triu")(lambda a, k=0: np.where(np.arange(len(a))[:, None] + k <= np.arange(a.shape[1]), a, False))
recipe("numpy.diag_indices")(lambda n: (np.arange(n), np.arange(n)))
recipe("numpy.append")(lambda a, b: np.concatenate((np.ravel(a), np.ravel(np.array([b])))))
recipe("numpy.nansum")(lambda x, axis=None: np.sum(np.where(np.isnan(x), 0, x), axis))
recipe("scipy.softmax")(lambda x, axis=None: np.exp(x - _log_sum_exp(x, axis, keepdims=axis is not None)))


@recipe("scipy.logsumexp")
def _log_sum_exp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    x = np.asarray(a)
    top = np.max(x, axis, keepdims=True)
    top = np.where(np.isfinite(top), top, 0.0)
    return np.log(np.sum(np.exp(x - top), axis, keepdims=keepdims)) + np.sum(top, axis, keepdims=keepdims)


@recipe("numpy.searchsorted")
def _place_among(a: Any, v: Any, side: str = "left") -> Any:
    values = v if np.ndim(v) == 0 else np.asarray(v)[..., None]
    return np.sum(a < values if side == "left" else a <= values, -1)


def add_at(totals: Any, labels: Any, values: Any) -> None:
    each = np.full(labels.shape + totals.shape[1:], values)
    for i in range(len(labels)):
        totals[labels[i]] += each[i]


@recipe("numpy.logaddexp")
def _log_add_exp(a: Any, b: Any) -> Any:
    return np.maximum(a, b) + np.log1p(np.exp(np.where(a == b, 0.0, -np.abs(a - b))))


@recipe("numpy.cumsum")
def _cumulative_sum(x: Any) -> Any:
    flat = np.ravel(x)
    out = flat * 1
    for i in range(1, len(out)):
        out[i] += out[i - 1]
    return out


@recipe("numpy.argmax")
def _place_of_largest(x: Any) -> Any:
    flat, best = np.ravel(x), 0
    largest = np.max(flat)
    for i in range(len(flat) - 1, -1, -1):
        best = i if flat[i] == largest or flat[i] != flat[i] else best
    return best


recipe("numpy.argmin")(lambda x: _place_of_largest(-np.asarray(x)))


def count_labels(labels: Any, weights: Any, size: int) -> Any:
    totals = np.zeros(size, int if weights is None else float)
    if weights is not None and len(weights) != len(labels):
        raise ValueError("bincount needs a weight for each label")
    for i in range(len(labels)):
        if (labels[i] < 0) | (labels[i] >= size):
            raise ValueError("bincount needs labels from 0 and, if they change, a minlength above them all")
        totals[labels[i]] += 1 if weights is None else weights[i]
    return totals


@recipe("numpy.concatenate")
def _concatenate(parts: Any) -> Any:
    size = 0
    kind: Any = False
    for part in parts:
        size, kind = size + len(part), np.where(True, kind, np.sum(part[:0]))
    out, size = np.full(size, kind), 0
    for part in parts:
        out[size : size + len(part)] = part
        size += len(part)
    return out


_cholesky = recipe("numpy.cholesky")(algebra.cholesky)


@recipe("numpy.solve")
def _solve(a: Any, b: Any) -> Any:
    return algebra.eliminate(a, b) if np.ndim(b) > 1 else algebra.eliminate(a, np.asarray(b)[:, None])[:, 0]


def _substitute(a: Any, x: Any, lower: bool) -> Any:
    """Solve a triangular system in place."""
    for step in range(len(a)):
        i = step if lower else len(a) - 1 - step
        x[i] = (x[i] - (a[i, :i] @ x[:i] if lower else a[i, i + 1 :] @ x[i + 1 :])) / a[i, i]
    return x


@recipe("scipy.solve_triangular")
def _solve_triangular(a: Any, b: Any, trans: Any = 0, lower: bool = False, check_finite: bool = True) -> Any:
    if a.shape[1] != len(a) or len(b) != len(a):
        raise ValueError("solve_triangular needs a square matrix, with a row for each of the right-hand side's")
    if np.any(np.diagonal(a) == 0):
        raise np.linalg.LinAlgError("singular matrix")
    is_turned = trans not in (0, "N")
    return _substitute(a.T if is_turned else a, np.array(b, float), lower != is_turned)


@recipe("scipy.cho_solve")
def _solve_by_factor(factor: Any, b: Any) -> Any:
    lower = factor[0] if factor[1] else factor[0].T
    return _solve_triangular(lower.T, _solve_triangular(lower, b, lower=True))


@recipe("numpy.slogdet")
def _signed_log_determinant(a: Any) -> Any:
    upper, sign = algebra.triangulate(a, np.zeros((len(a), 0)))
    return sign * np.prod(np.sign(np.diagonal(upper))), np.sum(np.log(np.abs(np.diagonal(upper))))


@recipe("numpy.det")
def _determinant(a: Any) -> Any:
    upper, sign = algebra.triangulate(a, np.zeros((len(a), 0)))
    return sign * np.prod(np.diagonal(upper))


recipe("numpy.inv")(lambda a: _solve(a, np.eye(len(a))))
recipe("scipy.cholesky")(lambda a, lower=False: _cholesky(a) if lower else _cholesky(a.T).T)
recipe("scipy.cho_factor")(lambda a, lower=False: (_cholesky(a) if lower else _cholesky(a.T).T, lower))
