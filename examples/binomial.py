"""Three intervals for a proportion, from k successes in n trials."""

import math
from typing import Annotated

import numpy as np
from scipy.stats import beta

import mcsweep


@mcsweep.model(data="k", truth="p")
def binomial(rng, n: Annotated[int, mcsweep.Bounds(at_least=1)], p: Annotated[float, mcsweep.Bounds(above=0, below=1)]):
    return rng.binomial(n, p), p


@mcsweep.method("p")
def wald(k, n):
    """The engine builds normal intervals from an estimate and its standard error."""
    share = k / n
    return mcsweep.estimate(share, se=math.sqrt(share * (1 - share) / n))


@mcsweep.method("p")
def wilson(k, n, level):
    """A method that takes `level` gives its own limits, and is called once for each level."""
    z = mcsweep.normal_quantile((1 + level) / 2)
    centre = (k + z**2 / 2) / (n + z**2)
    half = z * math.sqrt(k * (n - k) / n + z**2 / 4) / (n + z**2)
    return mcsweep.estimate(k / n, lower=centre - half, upper=centre + half)


def beta_quantiles(n, levels):
    """Runs once a cell, in plain Python, so it can call SciPy: the limits for every k and level."""
    k = np.arange(n + 1)[:, None]
    posterior = beta(k + 0.5, n - k + 0.5)
    return posterior.ppf((1 - levels) / 2), posterior.ppf((1 + levels) / 2)


@mcsweep.method("p", prepare=beta_quantiles)
def jeffreys(k, n, shared):
    """The equal-tailed interval of the posterior Beta(k + 1/2, n - k + 1/2)."""
    lower, upper = shared
    return mcsweep.estimate((k + 0.5) / (n + 1), lower=lower[k], upper=upper[k])
