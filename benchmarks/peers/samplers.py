"""The samplers of examples/gibbs as scalar Numba loops that allocate nothing in a sweep.

Each draws its truths and data, and fills `draws` (parameters by kept sweeps).
"""

from collections.abc import Callable
from math import exp, log, sqrt
from time import perf_counter

import numpy as np
from numpy.random import SFC64, Generator

from .intervals import summarise
from .numba_generator import inline, jit
from .workloads import BURN_IN, ITERATIONS, KEPT, SEED, Array

NU0, DF, PENALTY = 6.0, 4.0, 2.0


@inline
def factorise(a: Array) -> None:
    """Cholesky's factor in the lower triangle, with the reciprocals of its diagonal."""
    for i in range(len(a)):
        for j in range(i + 1):
            left = a[i, j]
            for k in range(j):
                left -= a[i, k] * a[j, k]
            a[i, j] = 1 / sqrt(left) if i == j else left * a[j, j]


@inline
def _draw_normal(rng: Generator, factor: Array, x: Array) -> None:
    """`x` holds the shift, and gets the draw."""
    for i in range(len(x)):
        left = x[i]
        for k in range(i):
            left -= factor[i, k] * x[k]
        x[i] = left * factor[i, i]
    for i in range(len(x) - 1, -1, -1):
        left = x[i] + rng.standard_normal()
        for k in range(i + 1, len(x)):
            left -= factor[k, i] * x[k]
        x[i] = left * factor[i, i]


@inline
def _keep(draws: Array, sweep: int, vector: Array, numbers: tuple[float, ...]) -> None:
    if sweep >= BURN_IN:
        for j in range(len(vector)):
            draws[j, sweep - BURN_IN] = vector[j]
        for j in range(len(draws) - len(vector)):
            draws[len(vector) + j, sweep - BURN_IN] = numbers[j]


@jit
def _linear(rng: Generator, draws: Array, n: int, p: int, is_lasso: bool) -> None:
    X, true_sigma2 = rng.standard_normal((n, p)), NU0 / rng.chisquare(NU0)
    truth = rng.laplace(0, sqrt(true_sigma2) / PENALTY, p) if is_lasso else rng.standard_normal(p)
    y = X @ truth + sqrt(true_sigma2) * rng.standard_normal(n)
    xtx, xty, yty = X.T @ X, X.T @ y, y @ y
    q, beta, w, sigma2 = np.empty((p, p)), np.ones(p), np.zeros(p), 1.0
    for sweep in range(ITERATIONS):
        tau, reach = 1 / sigma2, PENALTY * sqrt(sigma2)
        for i in range(p):
            for j in range(i + 1):
                q[i, j] = xtx[i, j] * tau
            if is_lasso:
                w[i] = rng.wald(reach / abs(beta[i]), PENALTY**2)
            q[i, i] += w[i] * tau if is_lasso else 1.0
            beta[i] = xty[i] * tau
        factorise(q)
        _draw_normal(rng, q, beta)
        squares = yty
        for i in range(p):
            half = 0.5 * (xtx[i, i] + w[i]) * beta[i] - xty[i]
            for j in range(i):
                half += xtx[i, j] * beta[j]
            squares += 2 * half * beta[i]
        sigma2 = (NU0 + squares) / (2 * rng.standard_gamma((NU0 + n + p * is_lasso) / 2))
        _keep(draws, sweep, beta, (sigma2,))


def regression(rng: Generator, draws: Array, n: int, p: int) -> None:
    _linear(rng, draws, n, p, False)


def lasso(rng: Generator, draws: Array, n: int, p: int) -> None:
    _linear(rng, draws, n, p, True)


@jit
def hierarchical(rng: Generator, draws: Array, J: int) -> None:
    true_mu, true_tau2, se = rng.standard_normal(), NU0 / rng.chisquare(NU0), np.linspace(0.5, 1.5, J)
    truth = true_mu + sqrt(true_tau2) * rng.standard_normal(J)
    y, weight = truth + se * rng.standard_normal(J), 1 / se**2
    theta, weighted, mu, tau2 = np.empty(J), y * weight, y.mean(), 1.0
    for sweep in range(ITERATIONS):
        prior, total, squares = 1 / tau2, 0.0, 0.0
        for j in range(J):
            v = 1 / (weight[j] + prior)
            theta[j] = v * (weighted[j] + mu * prior) + sqrt(v) * rng.standard_normal()
            total += theta[j]
        w = 1 / (J * prior + 1)
        mu = w * total * prior + sqrt(w) * rng.standard_normal()
        for j in range(J):
            squares += (theta[j] - mu) ** 2
        tau2 = (NU0 + squares) / (2 * rng.standard_gamma((NU0 + J) / 2))
        _keep(draws, sweep, theta, (mu, tau2))


@inline
def _normal_above(rng: Generator, a: float) -> float:
    """By rejection: from the normal or the half normal, or from Robert's exponential."""
    if a < 0.25:
        while True:
            x = rng.standard_normal()
            x = abs(x) if a >= 0 else x
            if x > a:
                return x
    rate = 0.5 * (a + sqrt(a * a + 4))
    while True:
        x = a + rng.standard_exponential() / rate
        if 2 * rng.standard_exponential() > (x - rate) ** 2:
            return x


@jit
def probit(rng: Generator, draws: Array, n: int, p: int) -> None:
    X, truth = rng.standard_normal((n, p)), rng.standard_normal(p)
    sign, factor = np.sign(X @ truth + rng.standard_normal(n)), X.T @ X + np.eye(p)
    factorise(factor)
    beta, shift = np.zeros(p), np.empty(p)
    for sweep in range(ITERATIONS):
        shift[:] = 0.0
        for i in range(n):
            mean = 0.0
            for j in range(p):
                mean += X[i, j] * beta[j]
            z = mean + sign[i] * _normal_above(rng, -sign[i] * mean)
            for j in range(p):
                shift[j] += X[i, j] * z
        _draw_normal(rng, factor, shift)
        beta, shift = shift, beta
        _keep(draws, sweep, beta, (0.0,))


@jit
def t_regression(rng: Generator, draws: Array, n: int, p: int) -> None:
    X, truth, true_sigma2 = rng.standard_normal((n, p)), rng.standard_normal(p), NU0 / rng.chisquare(NU0)
    y = X @ truth + sqrt(true_sigma2) * rng.standard_t(DF, n)
    q, beta, shift, tau = np.empty((p, p)), np.zeros(p), np.empty(p), 1.0
    for sweep in range(ITERATIONS):
        q[:], shift[:], squares = 0.0, 0.0, 0.0
        for i in range(n):
            r = y[i]
            for j in range(p):
                r -= X[i, j] * beta[j]
            w = 2 * rng.standard_gamma((DF + 1) / 2) / (DF + r * r * tau)
            squares += w * r * r
            for j in range(p):
                shift[j] += w * X[i, j] * y[i]
                for k in range(j + 1):
                    q[j, k] += w * X[i, j] * X[i, k]
        tau = 2 * rng.standard_gamma((NU0 + n) / 2) / (NU0 + squares)
        for j in range(p):
            beta[j] = shift[j] * tau
            for k in range(j + 1):
                q[j, k] = q[j, k] * tau + (j == k)
        factorise(q)
        _draw_normal(rng, q, beta)
        _keep(draws, sweep, beta, (1 / tau,))


@jit
def mixture(rng: Generator, draws: Array, n: int) -> None:
    centres = np.array([-3.0, 3.0])
    truth, true_sigma2, true_share = centres + rng.standard_normal(2), NU0 / rng.chisquare(NU0), rng.beta(3.0, 3.0)
    y = np.where(rng.random(n) < true_share, truth[1], truth[0]) + sqrt(true_sigma2) * rng.standard_normal(n)
    mu, z, sigma2, share, total = centres.copy(), np.empty(n, np.int64), 1.0, 0.5, y.sum()
    for sweep in range(ITERATIONS):
        slope, middle, prior = (mu[1] - mu[0]) / sigma2, (mu[0] + mu[1]) / 2, log(share / (1 - share))
        count, upper, squares = 0, 0.0, 0.0
        for i in range(n):
            z[i] = rng.random() * (1 + exp(-prior - slope * (y[i] - middle))) < 1
            count += z[i]
            upper += z[i] * y[i]
        for k in range(2):
            v = 1 / ((count if k else n - count) / sigma2 + 1)
            mu[k] = v * ((upper if k else total - upper) / sigma2 + centres[k]) + sqrt(v) * rng.standard_normal()
        for i in range(n):
            squares += (y[i] - mu[z[i]]) ** 2
        sigma2, share = (
            (NU0 + squares) / (2 * rng.standard_gamma((NU0 + n) / 2)),
            rng.beta(3.0 + count, 3.0 + n - count),
        )
        _keep(draws, sweep, mu, (sigma2, share))


def study(sampler: Callable[..., None], parameters: int, replicates: int, *sizes: int) -> tuple[float, Array]:
    """The seconds taken, and the mean width of each parameter's intervals."""
    rng, draws = Generator(SFC64(SEED)), np.empty((parameters, KEPT))
    sampler(rng, draws, *sizes)  # compiles
    start, width = perf_counter(), np.zeros(parameters)
    for _ in range(replicates):
        sampler(rng, draws, *sizes)
        _, lower, upper = summarise(draws)
        width += upper - lower
    return perf_counter() - start, width / replicates
