"""What a method can return for a parameter, besides a bare number or an array of draws."""

import sys
from typing import Any, NamedTuple

import numpy as np

ABSENT = -sys.float_info.max  # not NaN, which would mean that the method tried and failed
STUDENT_T, INVERSE_CHI2 = 0.0, 1.0

undefined = None


class Estimate(NamedTuple):
    """Without limits of its own, its interval is value + scale t(df), or scale / chi-square(df)."""

    value: float
    se: float
    law: float
    scale: float
    df: float
    p_value: float
    lower: Any
    upper: Any


def limit(value: Any) -> Any:
    """One limit as a float, or one for each level as an array. Compiled code has its own version."""
    return float(value) if isinstance(value, float) or not np.ndim(value) else np.asarray(value, float)


def estimate(
    value: float = ABSENT,
    se: float = ABSENT,
    df: float = ABSENT,
    lower: Any = ABSENT,
    upper: Any = ABSENT,
    p_value: float = ABSENT,
    scale: float = ABSENT,
) -> Estimate:
    """Whatever a method has for one parameter.

    Given `se` and no limits, the engine builds normal intervals or, with `df`, t intervals. `scale` is for a posterior
    that is a t, whose standard deviation is not its scale. `lower` and `upper` are numbers if the method takes
    `level`, or arrays if it takes `levels`.
    """
    spread = float(se) if scale == ABSENT else float(scale)
    return Estimate(float(value), float(se), STUDENT_T, spread, float(df), float(p_value), limit(lower), limit(upper))


def variance_estimate(sum_of_squares: float, df: float, value: float = ABSENT, se: float = ABSENT) -> Estimate:
    """An estimate of a variance, whose intervals are sum_of_squares / chi-square(df)."""
    return Estimate(float(value), float(se), INVERSE_CHI2, float(sum_of_squares), float(df), ABSENT, ABSENT, ABSENT)
