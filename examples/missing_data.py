"""The mean of y, which is missing more often where a correlated x is high: complete cases against imputation."""

import numpy as np
from scipy.special import expit

import mcsweep


@mcsweep.model(data=["x", "y"], truth="mu")
def partly_missing(rng, n: int, correlation: float):
    pairs = rng.multivariate_normal([0, 1], [[1, correlation], [correlation, 1]], n)
    x, y = pairs[:, 0], pairs[:, 1]
    return x, np.where(rng.random(n) < expit(x - 1), np.nan, y), 1.0


@mcsweep.method("mu")
def complete_cases(y):
    seen = y[~np.isnan(y)]
    return mcsweep.ols(np.ones(len(seen)), seen)[0]


@mcsweep.method("mu")
def imputation(rng, x, y, imputations: int = 20):
    """Each imputation draws the regression's parameters from their posterior, and then the missing values."""
    X, seen = np.column_stack([np.ones(len(x)), x]), ~np.isnan(y)
    fit, means, variances = mcsweep.ols(X[seen], y[seen]), [], []
    for _ in range(imputations):
        inflation = fit.df / rng.chisquare(fit.df)
        beta = rng.multivariate_normal(fit.coef, inflation * fit.cov)
        completed = np.where(seen, y, rng.normal(X @ beta, np.sqrt(inflation * fit.scale)))
        means.append(completed.mean())
        variances.append(completed.var(ddof=1) / len(y))
    return mcsweep.rubin(means, variances, df=len(y) - 1)
