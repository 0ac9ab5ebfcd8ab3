"""Posteriors in closed form.

With sigma2 known and b ~ N(prior_mean, prior_sd^2):

    b ~ N(v (Sxy / sigma2 + prior_mean / prior_sd^2), v),   v = 1 / (Sxx / sigma2 + 1 / prior_sd^2)

With b | sigma2 ~ N(prior_mean, sigma2 / kappa0) and 1 / sigma2 ~ Gamma(nu0 / 2, nu0 s0_sq / 2), kappa = kappa0 + Sxx,
nu = nu0 + n and SS = nu0 s0_sq + RSS + (kappa0 Sxx / kappa) (slope - prior_mean)^2:

    b ~ (kappa0 prior_mean + Sxy) / kappa + sqrt(SS / (nu kappa)) t(nu)        sigma2 ~ SS / chi-square(nu)
"""

import math
from typing import Any

from mcsweep.declare.answers import estimate, variance_estimate
from mcsweep.declare.decorators import method
from mcsweep.declare.settings import Positive
from mcsweep.methods.priors import Location, Scale
from mcsweep.models.regression import Regression, least_squares


@method("coefficient", statistics=least_squares, posterior=True)
def bayes_known(stats: Regression, true_sigma2: Positive, prior_mean: Location = 0.0, prior_sd: Scale = 1.0) -> Any:
    """A normal prior on the coefficient, with the variance known."""
    prior_weight = true_sigma2 / prior_sd**2
    share = 1 / (stats.sxx + prior_weight)
    return estimate((stats.sxx * stats.slope + prior_weight * prior_mean) * share, se=math.sqrt(true_sigma2 * share))


@method(["coefficient", "sigma2"], statistics=least_squares, posterior=True)
def bayes_conjugate(
    stats: Regression, prior_mean: Location = 0.0, kappa0: Positive = 1.0, nu0: Positive = 1.0, s0_sq: Scale = 1.0
) -> Any:
    """The conjugate normal-gamma prior."""
    kappa, nu = kappa0 + stats.sxx, nu0 + stats.n
    ss = nu0 * s0_sq + stats.rss + kappa0 * stats.sxx / kappa * (stats.slope - prior_mean) ** 2
    mean, sigma2 = (kappa0 * prior_mean + stats.sxx * stats.slope) / kappa, ss / (nu - 2)
    coefficient = estimate(mean, se=math.sqrt(sigma2 / kappa), df=nu, scale=math.sqrt(ss / (nu * kappa)))
    if nu <= 4:  # sigma2 then has no posterior variance
        return coefficient, variance_estimate(ss, nu, value=sigma2)
    return coefficient, variance_estimate(ss, nu, value=sigma2, se=sigma2 * math.sqrt(2 / (nu - 4)))
