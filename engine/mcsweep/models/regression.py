"""The sufficient statistics of y = coefficient x + e."""

from typing import Any, NamedTuple

import numpy as np

from mcsweep.native.intrinsics import floats, keep_alive
from mcsweep.native.portable import portable
from mcsweep.native.vectors import summing

_products = summing(lambda x, y: [x * x, x * y], 2)
_residual_products = summing(lambda x, y, slope: [x * (r := y - slope * x), r * r], 2)


class Regression(NamedTuple):
    n: float
    sxx: float
    slope: float  # by least squares, or 0 when every x is 0
    rss: float


@portable
def least_squares(x: Any, y: Any) -> Regression:
    """Reduce x and y.

    RSS comes from the residuals, since Syy - Sxy^2/Sxx cancels when the mean is large against the spread. They also
    correct the slope's rounding error.
    """
    n = len(y)
    if len(x) != n:
        raise ValueError("x and y must have one length")
    x, y = np.ascontiguousarray(np.asarray(x, np.float64)), np.ascontiguousarray(np.asarray(y, np.float64))
    sxx, sxy = _products(floats(x), floats(y), n, ())
    inverse = 1 / sxx if sxx != 0 else 0.0
    left, squares = _residual_products(floats(x), floats(y), n, (sxy * inverse,))
    keep_alive((x, y))
    rss = squares - left * left * inverse  # if next to nothing remains, the fit is exact and the rest is rounding
    return Regression(float(n), sxx, sxy * inverse + left * inverse, 0.0 if rss < 1e-14 * squares else rss)
