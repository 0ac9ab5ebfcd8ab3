"""Rubin's rules for m imputations, with Barnard and Rubin's degrees of freedom.

W is the mean of the variances, B the variance of the estimates, T = W + (1 + 1 / m) B and g = (1 + 1 / m) B / T. If the
complete data would have had v degrees of freedom,

    1 / df = g^2 / (m - 1) + (v + 3) / ((v + 1) v (1 - g))
"""

import math
from typing import Any

import numpy as np

from mcsweep.declare.answers import ABSENT, STUDENT_T, Estimate, real
from mcsweep.native.extensions import anywhere


@anywhere
def rubin(estimates: Any, variances: Any, df: Any = None) -> Estimate:
    """One result from each imputation's estimate and variance. For a vector, each has a row for each imputation."""
    values, squares = real(estimates), real(variances)
    m, complete = len(values), math.inf if df is None else 1.0 * df
    if m < 2 or values.shape != squares.shape or not complete > 0 or np.any(squares < 0):
        raise ValueError("rubin needs two or more estimates, a variance of at least 0 for each, and df above 0")
    mean = values.sum(axis=0) / m
    missing = (1 + 1 / m) * ((values - mean) ** 2).sum(axis=0) / (m - 1)
    total = squares.sum(axis=0) / m + missing
    share = missing / (total + (total == 0))
    observed = (1 + 2 / (complete + 1)) / complete / np.maximum(1 - share, 1e-300)
    pooled_df = 1 / np.maximum(share**2 / (m - 1) + observed, 1e-300)
    return Estimate(mean, np.sqrt(total), STUDENT_T, ABSENT, pooled_df, ABSENT, ABSENT, ABSENT)
