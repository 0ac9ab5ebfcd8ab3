"""Logistic regression by statsmodels. In small samples x often separates the outcomes, and no estimate exists."""

import numpy as np
from statsmodels.discrete.discrete_model import Logit

import mcsweep


@mcsweep.model(data=["x", "y"], truth="slope", null={"slope": 0})
def logistic(rng, n: int, slope: float, intercept: float = 0.0):
    x = rng.normal(size=n)
    return x, rng.binomial(1, 1 / (1 + np.exp(-intercept - slope * x))), slope


@mcsweep.method("slope", compiled=False)
def logit(x, y):
    fit = Logit(y, np.column_stack([np.ones(len(x)), x])).fit(disp=False)
    if not fit.mle_retvals["converged"]:
        return mcsweep.undefined
    return mcsweep.estimate(fit.params[1], se=fit.bse[1], p_value=fit.pvalues[1])
