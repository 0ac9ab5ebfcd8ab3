"""The sufficient statistics of y = coefficient x + e."""

from typing import Any, NamedTuple

import numpy as np

from mcsweep.native.intrinsics import dot, floats, keep_alive


class Regression(NamedTuple):
    n: float
    sxx: float
    slope: float  # by least squares, or 0 when every x is 0
    rss: float


def least_squares(x: Any, y: Any, flat_priors: int = 0) -> Regression:
    """Reduce x and y. `flat_priors` columns have already been regressed out of both.

    RSS comes from the residuals, since Syy - Sxy^2/Sxx cancels when the mean is large against the spread. They also
    correct the slope's rounding error.
    """
    n = len(y)
    if len(x) != n:
        raise ValueError("x and y must have one length")
    room = np.empty(2 * n)
    xs, residuals = room[:n], room[n:]
    for i in range(n):
        xs[i], residuals[i] = x[i], y[i]
    sxx = dot(floats(xs), floats(xs), n)
    inverse = 1 / sxx if sxx != 0 else 0.0
    slope = dot(floats(xs), floats(residuals), n) * inverse
    for i in range(n):
        residuals[i] -= slope * xs[i]
    left = dot(floats(xs), floats(residuals), n)
    rss = dot(floats(residuals), floats(residuals), n) - left * left * inverse
    keep_alive(room)
    return Regression(float(n - flat_priors), sxx, slope + left * inverse, 0.0 if rss < 0 else rss)
