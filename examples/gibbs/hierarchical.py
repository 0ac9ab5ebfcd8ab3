"""Groups with known standard errors: y ~ N(theta, se^2), and theta ~ N(mu, tau2).

The priors are mu ~ N(0, 1) and tau2 ~ nu0 / chi-square(nu0).

theta | mu, tau2 ~ N(v (y / se^2 + mu / tau2), v),   v = 1 / (1 / se^2 + 1 / tau2)
mu | theta, tau2 ~ N(w sum(theta) / tau2, w),        w = 1 / (J / tau2 + 1)
tau2 | theta, mu ~ (nu0 + sum (theta - mu)^2) / chi-square(nu0 + J)
"""

import numpy as np

import mcsweep


@mcsweep.model(data=["y", "se"], truth=["theta", "mu", "tau2"])
def groups(rng, J: int, nu0: float = 6.0):
    mu, tau2, se = rng.normal(), nu0 / rng.chisquare(nu0), np.linspace(0.5, 1.5, J)
    theta = rng.normal(mu, np.sqrt(tau2), J)
    return rng.normal(theta, se), se, theta, mu, tau2


@mcsweep.gibbs_step(state=["theta", "mu", "tau2"], start=lambda y, spread: (y, y.mean() + spread, 1.0))
def hierarchical(rng, state, y, se, nu0):
    v = 1 / (1 / se**2 + 1 / state.tau2)
    theta = rng.normal(v * (y / se**2 + state.mu / state.tau2), np.sqrt(v))
    w = 1 / (len(y) / state.tau2 + 1)
    mu = rng.normal(w * theta.sum() / state.tau2, np.sqrt(w))
    return theta, mu, (nu0 + np.sum((theta - mu) ** 2)) / rng.chisquare(nu0 + len(y))
