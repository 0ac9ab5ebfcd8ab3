"""Random-effects meta-analysis: study i reports y_i ~ N(theta_i, se_i^2), with theta_i ~ N(mu, tau^2)."""

import math
from typing import Annotated

import numpy as np

import mcsweep


@mcsweep.model(data=["y", "se"], truth=["mu", "tau"], null={"mu": 0})
def random_effects(rng, studies: Annotated[int, mcsweep.Bounds(at_least=2)], mu: float, tau: float):
    se = rng.uniform(0.1, 0.6, studies)
    return rng.normal(rng.normal(mu, tau, studies), se), se, mu, tau


def pooled(y, se):
    """The weighted mean and its weights, with DerSimonian and Laird's moment estimate of tau^2."""
    w = 1 / se**2
    q = np.sum(w * (y - np.average(y, weights=w)) ** 2)
    tau2 = max(0.0, (q - (len(y) - 1)) / (w.sum() - np.sum(w**2) / w.sum()))
    w = 1 / (se**2 + tau2)
    return np.average(y, weights=w), w


@mcsweep.method("mu")
def dersimonian_laird(y, se):
    mean, w = pooled(y, se)
    return mcsweep.estimate(mean, se=1 / math.sqrt(w.sum()))


@mcsweep.method("mu")
def hartung_knapp(y, se):
    mean, w = pooled(y, se)
    df = len(y) - 1
    return mcsweep.estimate(mean, se=math.sqrt(np.sum(w * (y - mean) ** 2) / (df * w.sum())), df=df)


@mcsweep.method(["mu", "tau"])
def hierarchical(rng, y, se, mu_sd: mcsweep.Positive, tau_scale: mcsweep.Positive, draws: int = 2000):
    """A Gibbs sampler for mu ~ N(0, mu_sd^2) and tau ~ half-Cauchy(0, tau_scale).

    With theta_i = mu + t z_i, z_i ~ N(0, 1), t ~ N(0, tau_scale^2 / weight), weight ~ chi-square(1) and tau = |t|,
    every conditional is normal or gamma, and the chain does not stick near tau = 0.
    """
    mus, taus = np.empty(draws), np.empty(draws)
    t = tau_scale * rng.normal()
    for sweep in range(-draws // 4, draws):  # the sweeps before 0 are burn-in
        precision, total = 1 / mu_sd**2, 0.0
        for i in range(len(y)):  # mu, with z integrated out
            w = 1 / (se[i] ** 2 + t**2)
            precision, total = precision + w, total + w * y[i]
        mu = rng.normal(total / precision, 1 / math.sqrt(precision))

        weight = rng.exponential(2 / (1 + (t / tau_scale) ** 2))
        precision, total = weight / tau_scale**2, 0.0
        for i in range(len(y)):  # each z, and what it says of t
            w = 1 / (se[i] ** 2 + t**2)
            z = rng.normal(w * t * (y[i] - mu), se[i] * math.sqrt(w))
            precision, total = precision + (z / se[i]) ** 2, total + z * (y[i] - mu) / se[i] ** 2
        t = rng.normal(total / precision, 1 / math.sqrt(precision))

        if sweep >= 0:
            mus[sweep], taus[sweep] = mu, abs(t)
    return mus, taus
