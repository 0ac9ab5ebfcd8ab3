"""What a method can return for a parameter, besides a bare number or array."""

import sys
from typing import Any, NamedTuple

import numpy as np

ABSENT = -sys.float_info.max  # not NaN, which would mean that the method tried and failed
STUDENT_T, INVERSE_CHI2 = 0.0, 1.0
CENTRE_RULE = 'the estimate of draws must be "mean", "median" or a number'

undefined = None


class Estimate(NamedTuple):
    """Without limits of its own, its interval is value + scale t(df), or scale / chi-square(df).

    A field is a float or, for a vector, an array. The limits may have one more axis in front, for the levels.
    """

    value: Any
    se: Any
    law: float
    own_scale: Any  # if absent, the se
    df: Any
    own_p_value: Any  # these are not named as results are, or a user would take ABSENT for a figure
    own_lower: Any
    own_upper: Any


class Draws(NamedTuple):
    values: Any
    estimate: Any = ABSENT  # if absent, their mean or their median
    by_median: bool = False
    shortest: bool = False
    chains: int = 1  # one after another
    acceleration: Any = ABSENT  # of a bootstrap's BCa intervals


def real(value: Any) -> Any:
    """A number as a float, and anything else as an array of floats. Compiled code has its own version."""
    return float(value) if isinstance(value, float) or not np.ndim(value) else np.asarray(value, float)


def centre(estimate: Any) -> tuple[Any, bool]:
    """The fields `estimate` and `by_median` of Draws. Compiled code has its own version."""
    return named_centre(estimate) if isinstance(estimate, str) else (real(estimate), False)


def named_centre(estimate: Any) -> tuple[float, bool]:
    if estimate != "mean" and estimate != "median":
        raise ValueError(CENTRE_RULE)
    return ABSENT, estimate == "median"


def estimate(
    value: Any = ABSENT,
    se: Any = ABSENT,
    df: Any = ABSENT,
    lower: Any = ABSENT,
    upper: Any = ABSENT,
    p_value: Any = ABSENT,
    scale: Any = ABSENT,
) -> Estimate:
    """Whatever a method has for one parameter: numbers or, for a vector, arrays.

    Given `se` and no limits, the engine builds normal intervals or, with `df`, t intervals. `scale` is for a posterior
    that is a t, whose standard deviation is not its scale. If the method takes `levels`, `lower` and `upper` have an
    axis in front for them.
    """
    return Estimate(real(value), real(se), STUDENT_T, real(scale), real(df), real(p_value), real(lower), real(upper))


def variance_estimate(sum_of_squares: Any, df: Any, value: Any = ABSENT, se: Any = ABSENT) -> Estimate:
    """An estimate of a variance, whose intervals are sum_of_squares / chi-square(df)."""
    return Estimate(real(value), real(se), INVERSE_CHI2, real(sum_of_squares), real(df), ABSENT, ABSENT, ABSENT)


def draws(values: Any, estimate: Any = "mean", interval: str = "equal") -> Draws:
    """Draws from a posterior or a bootstrap, with a row for each, and how to summarise them.

    `estimate` is "mean", "median", or the estimate itself, as a bootstrap's from the original data. `interval` is
    "equal" for equal tails, or "hpd" for the shortest.
    """
    if interval != "equal" and interval != "hpd":
        raise ValueError('the interval of draws must be "equal" or "hpd"')
    given, by_median = centre(estimate)
    return Draws(real(values), given, by_median, interval == "hpd", 1, ABSENT)
