"""A regression with heavy-tailed priors, which give way when the data disagree with them:

    b ~ prior_scale t(prior_df),  as b ~ N(0, prior_scale^2 / weight) with weight ~ Gamma(prior_df / 2, prior_df / 2)
    sigma ~ half-Cauchy(0, sigma_scale)

One sweep, each line using the newest values:

    weight    ~ Gamma((prior_df + 1) / 2, (prior_df + (b / prior_scale)^2) / 2)
    b         ~ N(v Sxy / sigma2, v),   v = 1 / (Sxx / sigma2 + weight / prior_scale^2)
    log sigma   takes a random-walk Metropolis step
"""

import math
from typing import NamedTuple

import mcsweep


class Prior(NamedTuple):
    prior_scale: mcsweep.Positive = 1.0
    prior_df: mcsweep.Positive = 3.0
    sigma_scale: mcsweep.Positive = 2.5


def start(stats, prior, spread):
    return stats.slope, (stats.rss + prior.sigma_scale**2) / stats.n * mcsweep.exp(2 * spread)


@mcsweep.gibbs_step(
    state=["coefficient", "sigma2"],
    statistics=mcsweep.least_squares,
    prior=Prior,
    start=start,
    normals=2,
    uniforms=1,
    gammas=lambda stats, prior: (prior.prior_df + 1) / 2,
)
def robust(state, stats, prior, noise):
    b, sigma2 = state
    weight = 2 * noise.gamma[0] / (prior.prior_df + (b / prior.prior_scale) ** 2)
    v = 1 / (stats.sxx / sigma2 + weight / prior.prior_scale**2)
    b = v * stats.sxx * stats.slope / sigma2 + math.sqrt(v) * noise.normal[0]

    # The density of log sigma is sigma^(1 - n) exp(-squares / (2 sigma2)) / (sigma_scale^2 + sigma2).
    squares = stats.rss + stats.sxx * (b - stats.slope) ** 2
    jump = 1.7 / math.sqrt(stats.n) * noise.normal[1]
    proposal = sigma2 * mcsweep.exp(2 * jump)
    log_ratio = (1 - stats.n) * jump - squares / 2 * (1 / proposal - 1 / sigma2)
    prior_ratio = (prior.sigma_scale**2 + sigma2) / (prior.sigma_scale**2 + proposal)
    accept = mcsweep.log(noise.uniform[0] / prior_ratio) < log_ratio
    return b, proposal if accept else sigma2
