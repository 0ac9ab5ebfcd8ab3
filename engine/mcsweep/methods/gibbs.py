"""Gibbs samplers for b ~ N(prior_mean, prior_sd^2), independent of 1 / sigma2 ~ Gamma(nu0 / 2, nu0 s0_sq / 2).

The hierarchical one adds s0_sq ~ Gamma(a, rate) and rate ~ Gamma(c, d). One sweep, each line using the newest values:

    b          ~ N(v (Sxy / sigma2 + prior_mean / prior_sd^2), v),   v = 1 / (Sxx / sigma2 + 1 / prior_sd^2)
    1 / sigma2 ~ Gamma((n + nu0) / 2, (RSS + Sxx (b - slope)^2 + nu0 s0_sq) / 2)
    s0_sq      ~ Gamma(a + nu0 / 2, rate + nu0 / (2 sigma2))
    rate       ~ Gamma(c + a, d + s0_sq)
"""

import math
from typing import Any, NamedTuple

import numpy as np

from mcsweep.declare.decorators import gibbs_step
from mcsweep.declare.settings import Positive
from mcsweep.methods.modes import Marginal, in_conflict, likeliest_s0_sq, starting_sigma2, warn_of_two_modes
from mcsweep.methods.priors import Location, Scale
from mcsweep.models.regression import Regression, least_squares
from mcsweep.random.maths import exp


class Prior(NamedTuple):
    prior_mean: Location = 0.0
    prior_sd: Scale = 1.0
    nu0: Positive = 1.0
    s0_sq: Scale = 1.0


class HierarchicalPrior(NamedTuple):
    prior_mean: Location = 0.0
    prior_sd: Scale = 1.0
    nu0: Positive = 1.0
    a: Positive = 1.0
    c: Positive = 1.0
    d: Scale = 1.0


def update(rng: Any, sigma2: float, s0_sq: float, stats: Regression, prior: Any) -> tuple[float, float]:
    """The first two lines of the sweep."""
    prior_weight = sigma2 * (1 / prior.prior_sd**2)
    share = 1 / (stats.sxx + prior_weight)  # v / sigma2
    error = prior_weight * share * (prior.prior_mean - stats.slope) + np.sqrt(sigma2 * share) * rng.standard_normal()
    squares = stats.rss + prior.nu0 * s0_sq + stats.sxx * error**2
    return stats.slope + error, squares * (0.5 / rng.standard_gamma((stats.n + prior.nu0) / 2))


def marginal(stats: Regression, prior: Any, scale: float, a: float, c: float) -> Marginal:
    gap = stats.sxx * (stats.slope - prior.prior_mean) ** 2
    return Marginal(stats.n, stats.rss, gap, stats.sxx * prior.prior_sd**2, prior.nu0, scale, a, c)


def start(stats: Regression, prior: Prior, spread: float) -> tuple[float, float]:
    posterior = marginal(stats, prior, prior.s0_sq, 0.0, 0.0)
    if in_conflict(posterior):
        return stats.slope, starting_sigma2(posterior, spread)
    return stats.slope, (stats.rss + prior.nu0 * prior.s0_sq) / (stats.n + prior.nu0) * exp(2 * spread)


@gibbs_step(
    state=["coefficient", "sigma2"],
    statistics=least_squares,
    prior=Prior,
    start=start,
    check=lambda stats, prior, iterations: warn_of_two_modes(marginal(stats, prior, prior.s0_sq, 0.0, 0.0), iterations),
)
def gibbs(rng: Any, state: Any, stats: Regression, prior: Prior) -> Any:
    """A Gibbs sampler for independent normal and gamma priors."""
    return update(rng, state.sigma2, prior.s0_sq, stats, prior)


def start_hierarchical(stats: Regression, prior: HierarchicalPrior, spread: float) -> tuple[float, float, float, float]:
    improper = stats.rss == 0 and 2 * prior.a <= stats.n - 1  # data with no scatter then pull sigma2 down to 0
    sigma2 = (stats.rss / stats.n if stats.rss > 0 else math.nan if improper else prior.d) * exp(2 * spread)
    s0_sq = sigma2
    posterior = marginal(stats, prior, prior.d, prior.a, prior.c)
    if in_conflict(posterior):
        sigma2 = starting_sigma2(posterior, spread)
        s0_sq = likeliest_s0_sq(posterior, sigma2)
    return stats.slope, sigma2, s0_sq, (prior.c + prior.a) / (prior.d + s0_sq)


@gibbs_step(
    state=["coefficient", "sigma2", "s0_sq", "rate"],
    latent=["s0_sq", "rate"],
    statistics=least_squares,
    prior=HierarchicalPrior,
    start=start_hierarchical,
    check=lambda stats, prior, iterations: warn_of_two_modes(
        marginal(stats, prior, prior.d, prior.a, prior.c), iterations
    ),
)
def gibbs_hierarchical(rng: Any, state: Any, stats: Regression, prior: HierarchicalPrior) -> Any:
    """As gibbs, with a gamma prior on s0_sq and another on that prior's rate."""
    coefficient, sigma2 = update(rng, state.sigma2, state.s0_sq, stats, prior)
    s0_sq = rng.standard_gamma(prior.a + prior.nu0 / 2) * sigma2 / (state.rate * sigma2 + prior.nu0 / 2)
    return coefficient, sigma2, s0_sq, rng.standard_gamma(prior.c + prior.a) / (prior.d + s0_sq)
