"""The Bayesian lasso (Park and Casella): beta ~ N(0, sigma2 / w), where 1 / w is exponential with rate penalty^2 / 2.

The variance's prior is nu0 / chi-square(nu0). With W = diag(w):

w | beta, sigma2 ~ inverse Gaussian(penalty sigma / |beta|, penalty^2)
beta | w, sigma2 ~ N(Q^-1 X'y / sigma2, Q^-1),   Q = (X'X + W) / sigma2
sigma2 | w, beta ~ (nu0 + |y - X beta|^2 + beta'W beta) / chi-square(nu0 + n + p)
"""

import numpy as np

import mcsweep


@mcsweep.model(data=["X", "y"], truth=["beta", "sigma2"])
def sparse(rng, n: int, p: int, penalty: float = 2.0, nu0: float = 6.0):
    X, sigma2 = rng.normal(size=(n, p)), nu0 / rng.chisquare(nu0)
    beta = rng.normal(0, np.sqrt(sigma2 * rng.exponential(2 / penalty**2, p)))
    return X, rng.normal(X @ beta, np.sqrt(sigma2)), beta, sigma2


def products(X, y):
    return X.T @ X, X.T @ y, y @ y


@mcsweep.gibbs_step(
    state=["beta", "sigma2"], statistics=products, start=lambda X, spread: (np.ones(X.shape[1]), np.exp(spread))
)
def lasso(rng, state, stats, n, penalty, nu0):
    XtX, Xty, yty = stats
    w = rng.wald(penalty * np.sqrt(state.sigma2) / np.abs(state.beta), penalty**2)
    A = XtX + np.diag(w)
    beta = mcsweep.normal_from_precision(rng, A / state.sigma2, Xty / state.sigma2)
    squares = yty + beta @ (A @ beta - 2 * Xty)
    return beta, (nu0 + squares) / rng.chisquare(nu0 + n + len(beta))
