"""A trial that randomises clusters of unequal size, analysed with and without regard to them."""

import numpy as np

import mcsweep


@mcsweep.model(data=["X", "y", "cluster"], truth="effect", null={"effect": 0})
def trial(rng, clusters: int, icc: float, effect: float, mean_size: float = 20.0):
    cluster = np.repeat(np.arange(clusters), 2 + rng.poisson(mean_size - 2, clusters))
    X = np.column_stack([np.ones(len(cluster)), cluster % 2])
    shared = rng.normal(0, np.sqrt(icc), clusters)[cluster]
    return X, rng.normal(effect * X[:, 1] + shared, np.sqrt(1 - icc)), cluster, effect


@mcsweep.method("effect", variants=["naive", "robust", "mixed"])
def analyses(X, y, cluster):
    return {
        "naive": mcsweep.ols(X, y)[1],
        "robust": mcsweep.ols(X, y, clusters=cluster)[1],
        "mixed": mcsweep.random_intercept(X, y, cluster)[1],
    }
