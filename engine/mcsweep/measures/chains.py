"""Whether chains mix, and whether posteriors are calibrated.

If truths come from the prior, the truth's rank u in a right posterior is uniform. Neyman's smooth test sums the
squares of the means of the first four Legendre polynomials in u, which see a shift, a wrong spread, skew and tails.
Scaled by K, that is chi-square(4).
"""

from typing import Any

import numpy as np
from numpy.polynomial import legendre

from mcsweep.measures.definition import Figure, Measure, Sample, measure

POOR_ESS, POOR_RHAT = 400, 1.05
DEGREE, FEWEST_RANKS = 4, 10


@measure(lambda poorly_mixed: poorly_mixed)
def poorly_mixed(slow: Sample) -> Figure:
    return slow.share


ranks = Measure("ranks", (lambda rank: 2 * rank - 1,), lambda v: v.variance)  # its sums reach the fourth power


def uniformity(count: Any, mean: Any, central: Any) -> Any:
    """The p-value, from the mean of v = 2 u - 1 and its central moments of orders 0 to 4."""
    raw = list(central)
    for low in range(DEGREE):  # the binomial theorem, by repeated synthetic division
        for power in range(DEGREE, low, -1):
            raw[power] = raw[power] + mean * raw[power - 1]
    means = {
        k: sum(c * m for c, m in zip(legendre.leg2poly(np.eye(k + 1)[k]), raw, strict=False))
        for k in range(1, DEGREE + 1)
    }
    half = count * sum((2 * k + 1) * own**2 for k, own in means.items()) / 2
    return np.where(count >= FEWEST_RANKS, np.exp(-half) * (1 + half), np.nan)
