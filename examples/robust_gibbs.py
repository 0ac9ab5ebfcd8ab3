"""A regression with heavy-tailed priors, which give way when the data disagree with them:

    b ~ prior_scale t(prior_df),  as b ~ N(0, prior_scale^2 / weight) with weight ~ Gamma(prior_df / 2, prior_df / 2)
    sigma ~ half-Cauchy(0, sigma_scale)

One sweep, each line using the newest values:

    weight    ~ Gamma((prior_df + 1) / 2, (prior_df + (b / prior_scale)^2) / 2)
    b         ~ N(v Sxy / sigma2, v),   v = 1 / (Sxx / sigma2 + weight / prior_scale^2)
    log sigma   takes a random-walk Metropolis step
"""

from typing import NamedTuple

import numpy as np

import mcsweep


class Prior(NamedTuple):
    prior_scale: mcsweep.Positive = 1.0
    prior_df: mcsweep.Positive = 3.0
    sigma_scale: mcsweep.Positive = 2.5


def start(stats, prior, spread):
    return stats.slope, (stats.rss + prior.sigma_scale**2) / stats.n * np.exp(2 * spread)


@mcsweep.gibbs_step(state=["coefficient", "sigma2"], statistics=mcsweep.least_squares, prior=Prior, start=start)
def robust(rng, state, stats, prior):
    b, sigma2 = state
    weight = rng.chisquare(prior.prior_df + 1) / (prior.prior_df + (b / prior.prior_scale) ** 2)
    v = 1 / (stats.sxx / sigma2 + weight / prior.prior_scale**2)
    b = rng.normal(v * stats.sxx * stats.slope / sigma2, np.sqrt(v))

    # The density of log sigma is sigma^(1 - n) exp(-squares / (2 sigma2)) / (sigma_scale^2 + sigma2).
    squares = stats.rss + stats.sxx * (b - stats.slope) ** 2
    jump = rng.normal(0, 1.7 / np.sqrt(stats.n))
    proposal = sigma2 * np.exp(2 * jump)
    log_ratio = (1 - stats.n) * jump - squares / 2 * (1 / proposal - 1 / sigma2)
    prior_ratio = (prior.sigma_scale**2 + sigma2) / (prior.sigma_scale**2 + proposal)
    if np.log(rng.random() / prior_ratio) < log_ratio:
        sigma2 = proposal
    return b, sigma2
