"""A linear regression with independent priors: beta ~ N(0, I), and sigma2 ~ nu0 / chi-square(nu0).

beta | sigma2 ~ N(Q^-1 X'y / sigma2, Q^-1),   Q = X'X / sigma2 + I
sigma2 | beta ~ (nu0 + |y - X beta|^2) / chi-square(nu0 + n)
"""

import numpy as np

import mcsweep


@mcsweep.model(data=["X", "y"], truth=["beta", "sigma2"])
def linear(rng, n: int, p: int, nu0: float = 6.0):
    X, beta, sigma2 = rng.normal(size=(n, p)), rng.normal(size=p), nu0 / rng.chisquare(nu0)
    return X, rng.normal(X @ beta, np.sqrt(sigma2)), beta, sigma2


def products(X, y):
    return X.T @ X, X.T @ y, y @ y


@mcsweep.gibbs_step(
    state=["beta", "sigma2"], statistics=products, start=lambda X, spread: (np.zeros(X.shape[1]), np.exp(spread))
)
def regression(rng, state, stats, n, nu0):
    XtX, Xty, yty = stats
    beta = mcsweep.normal_from_precision(rng, XtX / state.sigma2 + np.eye(len(Xty)), Xty / state.sigma2)
    squares = yty + beta @ (XtX @ beta - 2 * Xty)
    return beta, (nu0 + squares) / rng.chisquare(nu0 + n)
