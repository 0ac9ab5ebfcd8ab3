"""A mixture of two normals: y ~ N(mu[z], sigma2), where z is 1 with chance `share`.

The priors are mu ~ N((-3, 3), I), sigma2 ~ nu0 / chi-square(nu0) and share ~ Beta(3, 3). With n_k of the labels k:

z | mu, sigma2, share   is k with a chance in proportion to P(k) exp(-(y - mu[k])^2 / (2 sigma2))
share | z               ~ Beta(3 + n_1, 3 + n_0)
mu[k] | z, sigma2       ~ N(v (sum of their y / sigma2 + its prior mean), v),   v = 1 / (n_k / sigma2 + 1)
sigma2 | z, mu          ~ (nu0 + sum (y - mu[z])^2) / chi-square(nu0 + n)
"""

import numpy as np

import mcsweep

CENTRES = np.array([-3.0, 3.0])


@mcsweep.model(data="y", truth=["mu", "sigma2", "share"])
def two_kinds(rng, n: int, nu0: float = 6.0):
    mu, sigma2, share = rng.normal(CENTRES), nu0 / rng.chisquare(nu0), rng.beta(3, 3)
    return rng.normal(np.where(rng.random(n) < share, mu[1], mu[0]), np.sqrt(sigma2)), mu, sigma2, share


@mcsweep.gibbs_step(state=["mu", "sigma2", "share"], start=lambda spread: (CENTRES + spread, 1.0, 0.5))
def mixture(rng, state, y, nu0):
    mu, sigma2, share = state
    odds = share / (1 - share) * np.exp((mu[1] - mu[0]) / sigma2 * (y - mu.mean()))
    z = rng.random(len(y)) < 1 - 1 / (1 + odds)
    counts, sums = np.array([len(y) - z.sum(), z.sum()]), np.array([y[~z].sum(), y[z].sum()])
    v = 1 / (counts / sigma2 + 1)
    mu = rng.normal(v * (sums / sigma2 + CENTRES), np.sqrt(v))
    sigma2 = (nu0 + np.sum((y - np.where(z, mu[1], mu[0])) ** 2)) / rng.chisquare(nu0 + len(y))
    return mu, sigma2, rng.beta(3 + counts[1], 3 + counts[0])
