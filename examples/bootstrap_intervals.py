"""Three bootstrap intervals for a skewed variable's mean, and for its correlation with another."""

import numpy as np

import mcsweep


@mcsweep.model(data=["x", "y"], truth=["mean", "correlation"])
def skewed_pairs(rng, n: int):
    shared = rng.exponential(size=n)
    return shared + rng.exponential(size=n), shared + rng.exponential(size=n), 2.0, 0.5


def correlation(x, y):
    return np.corrcoef(x, y)[0, 1]


@mcsweep.method(["mean", "correlation"])
def resampled(rng, x, y, kind: str = "bca"):
    return mcsweep.bootstrap(rng, np.mean, x, kind=kind), mcsweep.bootstrap(rng, correlation, (x, y), kind=kind)
