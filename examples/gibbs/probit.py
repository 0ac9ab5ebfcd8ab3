"""A probit regression by latent normals (Albert and Chib): y = (z > 0), z ~ N(X beta, 1), beta ~ N(0, I).

z | beta ~ N(X beta, 1), above 0 where y is 1 and below 0 where it is not
beta | z ~ N(Q^-1 X'z, Q^-1),   Q = X'X + I
"""

import numpy as np

import mcsweep


@mcsweep.model(data=["X", "y"], truth="beta")
def binary(rng, n: int, p: int):
    X, beta = rng.normal(size=(n, p)), rng.normal(size=p)
    return X, rng.normal(X @ beta) > 0, beta


@mcsweep.gibbs_step(state="beta", start=lambda X, spread: np.full(X.shape[1], spread))
def probit(rng, state, X, y):
    z = mcsweep.truncated_normal(rng, X @ state.beta, 1.0, np.where(y, 0, -np.inf), np.where(y, np.inf, 0))
    return mcsweep.normal_from_precision(rng, X.T @ X + np.eye(X.shape[1]), X.T @ z)
