"""Least squares, logistic and Cox regressions on simulated data: as scalar Numba loops that allocate nothing in a
replicate, and through statsmodels. Each returns the mean of the first coefficient's standard error.
"""

import warnings
from math import exp, sqrt

import numpy as np
from numpy.random import Generator

from .numba_generator import inline, jit
from .samplers import factorise
from .workloads import Array

EFFECT, GROUP_SIZE, TOLERANCE = 0.3, 10, 1e-7


@inline
def _draw_row(rng: Generator, X: Array, i: int) -> float:
    for j in range(X.shape[1]):
        X[i, j] = rng.standard_normal()
    return EFFECT * X[i, 0]


@inline
def _solve(factor: Array, x: Array) -> None:
    for i in range(len(x)):
        for k in range(i):
            x[i] -= factor[i, k] * x[k]
        x[i] *= factor[i, i]
    for i in range(len(x) - 1, -1, -1):
        for k in range(i + 1, len(x)):
            x[i] -= factor[k, i] * x[k]
        x[i] *= factor[i, i]


@inline
def _first_variance(factor: Array, x: Array) -> float:
    """It finds them all, as an interval for each coefficient needs."""
    total = 0.0
    for j in range(len(x) - 1, -1, -1):
        total = 0.0
        for i in range(j, len(x)):
            x[i] = i == j
            for k in range(j, i):
                x[i] -= factor[i, k] * x[k]
            x[i] *= factor[i, i]
            total += x[i] ** 2
    return total


@inline
def _add_row(X: Array, i: int, weight: float, residual: float, information: Array, score: Array) -> None:
    for j in range(len(score)):
        score[j] += residual * X[i, j]
        for k in range(j + 1):
            information[j, k] += weight * X[i, j] * X[i, k]


@inline
def _predictor(X: Array, i: int, b: Array) -> float:
    eta = 0.0
    for j in range(len(b)):
        eta += X[i, j] * b[j]
    return eta


@inline
def _step(information: Array, score: Array, b: Array) -> bool:
    factorise(information)
    _solve(information, score)
    largest = 0.0
    for j in range(len(b)):
        b[j] += score[j]
        largest = max(largest, abs(score[j]))
    return largest < TOLERANCE


@jit
def ols(rng: Generator, replicates: int, n: int, p: int) -> float:
    X, y, information, b, total = np.empty((n, p)), np.empty(n), np.empty((p, p)), np.empty(p), 0.0
    for _ in range(replicates):
        information[:], b[:], squares = 0.0, 0.0, 0.0
        for i in range(n):
            y[i] = _draw_row(rng, X, i) + rng.standard_normal()
            _add_row(X, i, 1.0, y[i], information, b)
        factorise(information)
        _solve(information, b)
        for i in range(n):
            squares += (y[i] - _predictor(X, i, b)) ** 2
        total += sqrt(_first_variance(information, b) * squares / (n - p))
    return total / replicates


@jit
def glm(rng: Generator, replicates: int, n: int, p: int) -> float:
    X, y, information, b, score, total = np.empty((n, p)), np.empty(n), np.empty((p, p)), np.empty(p), np.empty(p), 0.0
    for _ in range(replicates):
        b[:] = 0.0
        for i in range(n):
            y[i] = (1 + exp(-_draw_row(rng, X, i))) * rng.random() < 1
        for _ in range(25):
            information[:], score[:] = 0.0, 0.0
            for i in range(n):
                mean = 1 / (1 + exp(-_predictor(X, i, b)))
                _add_row(X, i, mean * (1 - mean), y[i] - mean, information, score)
            if _step(information, score, b):
                break
        total += sqrt(_first_variance(information, score))
    return total / replicates


@jit
def cox(rng: Generator, replicates: int, n: int, p: int) -> float:
    """With no ties to allow for. Only the sort allocates."""
    X, time, event, total = np.empty((n, p)), np.empty(n), np.empty(n, np.bool_), 0.0
    information, squares, b, score, sums = np.empty((p, p)), np.empty((p, p)), np.empty(p), np.empty(p), np.empty(p)
    for _ in range(replicates):
        b[:] = 0.0
        for i in range(n):
            own, censoring = exp(-_draw_row(rng, X, i)) * rng.standard_exponential(), 2 * rng.standard_exponential()
            time[i], event[i] = -min(own, censoring), own < censoring
        order = np.argsort(time)
        for _ in range(25):
            information[:], squares[:], score[:], sums[:], at_risk = 0.0, 0.0, 0.0, 0.0, 0.0
            for i in order:
                risk = exp(_predictor(X, i, b))
                at_risk += risk
                _add_row(X, i, risk, risk, squares, sums)
                if event[i]:
                    inverse = 1 / at_risk
                    for j in range(p):
                        score[j] += X[i, j] - sums[j] * inverse
                        for k in range(j + 1):
                            information[j, k] += (squares[j, k] - sums[j] * sums[k] * inverse) * inverse
            if _step(information, score, b):
                break
        total += sqrt(_first_variance(information, score))
    return total / replicates


def by_statsmodels(name: str, rng: Generator, replicates: int, n: int, p: int) -> float:
    import statsmodels.api as sm

    total, groups = 0.0, np.arange(n) // GROUP_SIZE
    for _ in range(replicates):
        eta = EFFECT * (X := rng.standard_normal((n, p)))[:, 0]
        if name == "ols":
            model = sm.OLS(eta + rng.standard_normal(n), X)
        elif name == "glm":
            model = sm.GLM(1.0 * (rng.logistic(size=n) < eta), X, sm.families.Binomial())
        elif name == "cox":
            time, censoring = rng.exponential(np.exp(-eta)), rng.exponential(2, n)
            model = sm.PHReg(np.minimum(time, censoring), X, time < censoring, ties="efron")
        else:
            model = sm.MixedLM(eta + rng.standard_normal(n)[groups] + rng.standard_normal(n), X, groups)
        with warnings.catch_warnings(action="ignore"):
            total += model.fit().bse[0]
    return total / replicates
