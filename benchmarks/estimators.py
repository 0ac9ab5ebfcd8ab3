"""Studies of mcsweep's estimators, and of the same source as `everyday` has."""

import numpy as np

import mcsweep

from .everyday import Everyday
from .peers.fits import EFFECT, GROUP_SIZE
from .studies import Study, study


def design(rng, n, p):
    X, beta = rng.standard_normal((n, p)), np.zeros(p)
    beta[0] = EFFECT
    return X, EFFECT * X[:, 0], beta


@mcsweep.model(data=["X", "y"], truth="beta", compiled=True)
def linear(rng, n: int, p: int):
    X, eta, beta = design(rng, n, p)
    return X, eta + rng.standard_normal(n), beta


@mcsweep.model(data=["X", "y"], truth="beta", compiled=True)
def binary(rng, n: int, p: int):
    X, eta, beta = design(rng, n, p)
    return X, (1 + np.exp(-eta)) * rng.random(n) < 1, beta


@mcsweep.model(data=["X", "time", "event"], truth="beta", compiled=True)
def censored(rng, n: int, p: int):
    X, eta, beta = design(rng, n, p)
    time, censoring = np.exp(-eta) * rng.standard_exponential(n), rng.exponential(2.0, n)
    return X, np.minimum(time, censoring), time < censoring, beta


@mcsweep.model(data=["X", "y", "groups"], truth="beta", compiled=True)
def grouped(rng, n: int, p: int):
    (X, eta, beta), groups = design(rng, n, p), np.arange(n) // GROUP_SIZE
    return X, eta + rng.standard_normal(n)[groups] + rng.standard_normal(n), groups, beta


FITS = {
    "ols": (linear, lambda X, y: mcsweep.ols(X, y)),
    "glm": (binary, lambda X, y: mcsweep.glm(X, y, "binomial")),
    "cox": (censored, lambda X, time, event: mcsweep.cox(X, time, event)),
    "random_intercept": (grouped, lambda X, y, groups: mcsweep.random_intercept(X, y, groups)),
}


def fit_study(name: str, n: int, p: int) -> Study:
    model, fit = FITS[name]
    return study({"model": model, "n": n, "p": p}, {name: mcsweep.method("beta", compiled=True)(fit)})


@mcsweep.model(data=["x", "y"], truth="value", compiled=True)
def pairs(rng, n: int):
    return rng.standard_normal(n), rng.standard_normal(n), 0.0


def correlation(x, y):
    return np.corrcoef(x, y)[0, 1]


BOOTSTRAPS = {
    "mean": lambda rng, x: mcsweep.bootstrap(rng, np.mean, x),
    "correlation": lambda rng, x, y: mcsweep.bootstrap(rng, correlation, (x, y)),
}


def bootstrap_study(name: str, n: int) -> Study:
    return study({"model": pairs, "n": n}, {name: mcsweep.method("value", compiled=True)(BOOTSTRAPS[name])})


def everyday_study(one: Everyday) -> Study:
    make, fit = one.model, one.method

    @mcsweep.model(data=["x", "y"], truth="value", compiled=True)
    def model(rng, n: int):
        return make(rng, n)

    @mcsweep.method("value", compiled=True)
    def method(rng, x, y):
        value, se = fit(rng, x, y)
        return mcsweep.estimate(value, se)

    return study({"model": model, "n": one.n}, {"method": method})
