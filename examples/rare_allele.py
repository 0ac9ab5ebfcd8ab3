"""A case-control study of a rare allele, where maximum likelihood often does not exist and Firth's estimate does."""

import numpy as np

import mcsweep


@mcsweep.model(data=["X", "y"], truth="log_odds_ratio", null={"log_odds_ratio": 0})
def case_control(rng, cases: int, frequency: float, odds_ratio: float):
    """As many controls as cases. `frequency` is the allele's among the controls."""
    odds = odds_ratio * frequency / (1 - frequency)
    y = np.repeat([1, 0], cases)
    alleles = rng.binomial(2, np.where(y, odds / (1 + odds), frequency))
    return np.column_stack([np.ones(2 * cases), alleles]), y, np.log(odds_ratio)


@mcsweep.method("log_odds_ratio")
def logistic(X, y, firth: bool = False):
    return mcsweep.glm(X, y, "binomial", firth=firth)[1]
