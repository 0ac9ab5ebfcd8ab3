"""The mean truth and the mean estimate, and how often the truth is the null value."""

from typing import Any

import numpy as np

from mcsweep.measures.counts import is_ok
from mcsweep.measures.definition import Figure, Sample, finite, measure, where_known


def true_value(truth: Any, status: Any) -> Any:
    return np.where(is_ok(status), truth, np.nan)


@measure(true_value)
def truth(true: Sample) -> Figure:
    return true.mean


@measure(lambda estimate: finite(estimate))
def mean(estimate: Sample) -> Figure:
    return estimate.mean


@measure(lambda truth, null: where_known(truth == null, truth, null))
def true_nulls(at_null: Sample) -> Figure:
    return at_null.share
