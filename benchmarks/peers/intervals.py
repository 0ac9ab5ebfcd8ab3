"""NumPy's part in both Python peers: draws to intervals, and intervals to totals."""

import numpy as np

from .workloads import BETA, KEPT, TAIL, Array


def summarise(draws: Array) -> tuple[Array, Array, Array]:
    """Each row's mean and its quantiles at p(M + 1), as `method="weibull"` gives them. Reorders `draws`."""
    whole, fraction = divmod(TAIL * (KEPT + 1), 1)
    k = int(whole)
    # NumPy's SIMD selection takes one rank at a time; given several, it falls back to scalar code.
    draws.partition(k)
    lower = (1 - fraction) * draws[:, :k].max(axis=1) + fraction * draws[:, k]
    draws.partition(KEPT - k - 1)
    upper = (1 - fraction) * draws[:, -k:].min(axis=1) + fraction * draws[:, -k - 1]
    return draws.mean(axis=1), lower, upper


def tally(estimate: Array, lower: Array, upper: Array) -> Array:
    error = estimate - BETA
    covered = np.count_nonzero((lower <= BETA) & (upper >= BETA))
    return np.array([error.size, error.sum(), np.square(error).sum(), covered, (upper - lower).sum()])
