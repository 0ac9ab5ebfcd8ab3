"""Every coefficient of a linear regression, with four standard errors from one fit."""

import numpy as np

import mcsweep


@mcsweep.model(data=["X", "y"], truth="beta", null={"beta": 0})
def linear(rng, n: int, p: int, fanning: float = 0.0):
    """With `fanning` above 0, the errors' spread grows with the size of the first covariate."""
    X, beta = rng.normal(size=(n, p)), np.linspace(0, 1, p)
    return X, rng.normal(X @ beta, 1 + fanning * np.abs(X[:, 0])), beta


def sandwich(weights, variances):
    return np.sqrt(weights**2 @ variances)


@mcsweep.method("beta", variants=["classical", "HC0", "HC1", "HC3"])
def least_squares(X, y):
    n, p = X.shape
    inverse = np.linalg.inv(X.T @ X)
    weights = inverse @ X.T
    b = weights @ y
    squares, leverage = (y - X @ b) ** 2, (X * weights.T).sum(axis=1)
    return {
        "classical": mcsweep.estimate(b, se=np.sqrt(np.diag(inverse) * squares.sum() / (n - p)), df=n - p),
        "HC0": mcsweep.estimate(b, se=sandwich(weights, squares), df=n - p),
        "HC1": mcsweep.estimate(b, se=sandwich(weights, squares * n / (n - p)), df=n - p),
        "HC3": mcsweep.estimate(b, se=sandwich(weights, squares / (1 - leverage) ** 2), df=n - p),
    }
