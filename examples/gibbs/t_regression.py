"""A regression with t errors, by latent weights: y ~ N(X beta, sigma2 / w), w ~ chi-square(df) / df.

The priors are beta ~ N(0, I) and sigma2 ~ nu0 / chi-square(nu0). With r = y - X beta and W = diag(w):

w | beta, sigma2 ~ chi-square(df + 1) / (df + r^2 / sigma2)
sigma2 | w, beta ~ (nu0 + r'W r) / chi-square(nu0 + n)
beta | w, sigma2 ~ N(Q^-1 X'W y / sigma2, Q^-1),   Q = X'W X / sigma2 + I
"""

import numpy as np

import mcsweep


@mcsweep.model(data=["X", "y"], truth=["beta", "sigma2"])
def heavy_tailed(rng, n: int, p: int, df: float = 4.0, nu0: float = 6.0):
    X, beta, sigma2 = rng.normal(size=(n, p)), rng.normal(size=p), nu0 / rng.chisquare(nu0)
    return X, X @ beta + np.sqrt(sigma2) * rng.standard_t(df, n), beta, sigma2


@mcsweep.gibbs_step(state=["beta", "sigma2"], start=lambda X, spread: (np.full(X.shape[1], spread), 1.0))
def t_regression(rng, state, X, y, df, nu0):
    squares = (y - X @ state.beta) ** 2
    w = rng.chisquare(df + 1, len(y)) / (df + squares / state.sigma2)
    sigma2 = (nu0 + w @ squares) / rng.chisquare(nu0 + len(y))
    XtW = X.T * w
    beta = mcsweep.normal_from_precision(rng, XtW @ X / sigma2 + np.eye(X.shape[1]), XtW @ y / sigma2)
    return beta, sigma2
