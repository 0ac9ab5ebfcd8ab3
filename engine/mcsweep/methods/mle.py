"""Least squares, with s^2 = RSS / (n - 1).

b      = slope,  se^2 = s^2 / Sxx,            a t interval on n - 1 df
sigma2 = s^2,    se = s^2 sqrt(2 / (n - 1)),  a chi-square interval
"""

import math
from typing import Any

from mcsweep.declare.answers import estimate, undefined, variance_estimate
from mcsweep.declare.decorators import method
from mcsweep.models.regression import Regression, least_squares


@method(["coefficient", "sigma2"], statistics=least_squares)
def mle(stats: Regression) -> Any:
    """Least squares, with t and chi-square intervals."""
    if stats.sxx == 0:
        return undefined
    df = stats.n - 1
    s2 = stats.rss / df
    return (
        estimate(stats.slope, se=math.sqrt(s2 / stats.sxx), df=df),
        variance_estimate(stats.rss, df, value=s2, se=s2 * math.sqrt(2 / df)),
    )
