"""Methods for a matrix X and a response y. The samplers have beta ~ N(prior_mean, prior_sd^2 I).

For a normal response, 1 / sigma2 ~ Gamma(nu0 / 2, nu0 s0_sq / 2). With Q = X'X / sigma2 + I / prior_sd^2:

    beta       ~ N(Q^-1 (X'y / sigma2 + prior_mean / prior_sd^2), Q^-1)
    1 / sigma2 ~ Gamma((n + nu0) / 2, (|y - X beta|^2 + nu0 s0_sq) / 2)

For a binary one, latent z ~ N(X beta, 1) have the signs of y - 1/2, and take the place of y, with sigma2 = 1.
"""

from typing import Any, Literal, NamedTuple

import numpy as np

from mcsweep.declare.decorators import gibbs_step, method
from mcsweep.declare.settings import Positive
from mcsweep.estimators.glm import glm
from mcsweep.estimators.ols import ols as least_squares
from mcsweep.methods.priors import Location, Scale
from mcsweep.random.conditionals import normal_from_precision, truncated_normal
from mcsweep.random.maths import exp


@method("beta")
def ols(X: Any, y: Any, cov: Literal["classical", "HC0", "HC1", "HC2", "HC3"] = "classical") -> Any:
    """Least squares, with t intervals from classical or robust standard errors."""
    return least_squares(X, y, None, cov)


@method("beta")
def logistic(X: Any, y: Any, firth: bool = False) -> Any:
    """Logistic regression, with Wald intervals."""
    return glm(X, y, "binomial", "logit", None, firth)


@method("beta")
def probit(X: Any, y: Any, firth: bool = False) -> Any:
    """Probit regression, with Wald intervals."""
    return glm(X, y, "binomial", "probit", None, firth)


@method("beta")
def poisson(X: Any, y: Any, firth: bool = False) -> Any:
    """Poisson regression, with Wald intervals."""
    return glm(X, y, "poisson", "log", None, firth)


class Products(NamedTuple):
    """About a centre near the fit, since |y - X beta|^2 would cancel if it were expanded about 0."""

    centre: Any
    XtX: Any
    Xtr: Any  # r is y - X centre
    rtr: float


def products(X: Any, y: Any) -> Products:
    (n, p), fit = X.shape, least_squares(X, y)
    centre, XtX, Xtr, rtr = fit.coef if fit.converged else np.zeros(p), np.zeros((p, p)), np.zeros(p), 0.0
    for i in range(n):
        r = y[i] * 1.0
        for j in range(p):
            r -= X[i, j] * centre[j]
        for j in range(p):
            Xtr[j] += X[i, j] * r
            for k in range(p):
                XtX[j, k] += X[i, j] * X[i, k]
        rtr += r * r
    return Products(centre, XtX, Xtr, rtr)


def start_regression(stats: Products, y: Any, nu0: float, s0_sq: float, spread: float) -> tuple[Any, float]:
    return stats.centre, (stats.rtr + nu0 * s0_sq) / (len(y) + nu0) * exp(2 * spread)


@gibbs_step(state=["beta", "sigma2"], statistics=products, start=start_regression)
def gibbs_regression(
    rng: Any,
    state: Any,
    stats: Products,
    n: int,
    prior_mean: Location = 0.0,
    prior_sd: Scale = 1.0,
    nu0: Positive = 1.0,
    s0_sq: Scale = 1.0,
) -> Any:
    """A Gibbs sampler for a linear regression, with independent normal and gamma priors."""
    precision = stats.XtX * (1 / state.sigma2) + np.eye(len(stats.XtX)) / prior_sd**2
    shift = stats.Xtr * (1 / state.sigma2) + (prior_mean - stats.centre) / prior_sd**2
    error = normal_from_precision(rng, precision, shift)
    squares = stats.rtr + error @ (stats.XtX @ error - 2 * stats.Xtr)
    return stats.centre + error, (np.maximum(squares, 0.0) + nu0 * s0_sq) / rng.chisquare(n + nu0)


def start_probit(X: Any, y: Any, spread: float) -> Any:
    if np.any((y != 0) & (y != 1)):
        raise ValueError("y must be 0 or 1 for a probit regression")
    fit = glm(X, y, "binomial", "probit", None, True)
    return fit.coef + spread * fit.se if fit.converged else np.zeros(X.shape[1])


@gibbs_step(state="beta", start=start_probit)
def gibbs_probit(rng: Any, state: Any, X: Any, y: Any, prior_mean: Location = 0.0, prior_sd: Scale = 1.0) -> Any:
    """Albert and Chib's sampler for a probit regression, with normal priors."""
    z = truncated_normal(rng, X @ state.beta, 1.0, np.where(y, 0, -np.inf), np.where(y, np.inf, 0))
    return normal_from_precision(rng, X.T @ X + np.eye(X.shape[1]) / prior_sd**2, X.T @ z + prior_mean / prior_sd**2)
