"""Measures of a pooled vector as a whole. Their terms take columns whose last axis runs over its elements."""

from typing import Any

import numpy as np

from mcsweep.measures.coverage import covers
from mcsweep.measures.definition import Figure, Sample, measure
from mcsweep.measures.power import rejects


def covers_all(truth: Any, lower: Any, upper: Any) -> Any:
    return covers(truth, lower, upper).min(axis=-1)


def rejects_a_true_null(truth: Any, p_value: Any, lower: Any, upper: Any, null: Any, level: Any) -> Any:
    rejected = np.where(null == null, rejects(p_value, lower, upper, null, level) * (truth == null), np.nan)
    return np.fmax.reduce(rejected, axis=-1)


@measure(covers_all)
def joint_coverage(covered: Sample) -> Figure:
    return covered.share


@measure(rejects_a_true_null)
def familywise_error(rejected: Sample) -> Figure:
    return rejected.rate
