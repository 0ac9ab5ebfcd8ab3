"""The sufficient statistics of y = coefficient x + e."""

from typing import Any, NamedTuple

from mcsweep.native.intrinsics import floats, keep_alive
from mcsweep.native.loops import summing
from mcsweep.native.portable import portable
from mcsweep.numerics.vectors import contiguous

_products = summing(lambda x, y, slope: [x * x, x * (r := y - slope * x), r * r], 3)
MOST_CANCELLED = 64  # times the RSS


class Regression(NamedTuple):
    n: float
    sxx: float
    slope: float  # by least squares, or 0 when every x is 0
    rss: float


@portable
def least_squares(x: Any, y: Any) -> Regression:
    """Reduce x and y.

    Syy - Sxy^2/Sxx cancels when the mean is large against the spread. The sums are then taken again, of the residuals.
    """
    n = len(y)
    if len(x) != n:
        raise ValueError("x and y must have one length")
    x, y = contiguous(x), contiguous(y)
    slope = 0.0
    for _ in range(2):
        sxx, left, squares = _products((floats(x), floats(y)), n, (slope,))
        change = left / sxx if sxx != 0 else 0.0
        slope, rss = slope + change, squares - change * left
        if squares < MOST_CANCELLED * rss:
            break
    keep_alive((x, y))
    return Regression(float(n), sxx, slope, 0.0 if rss < 1e-14 * squares else rss)  # less is an exact fit's rounding
