"""A row rejects if its p-value is at most alpha or, if it has none, if its interval excludes the null value."""

from typing import Any

import numpy as np

from mcsweep.measures.definition import Figure, Sample, measure, where_known

ROUNDING = 4e-16  # 1 - 0.9 is a hair below 0.1


def rejects(p_value: Any, lower: Any, upper: Any, null: Any, level: Any) -> Any:
    excluded = where_known((null < lower) | (null > upper), null, lower)
    return np.where(p_value == p_value, p_value <= 1 - level + ROUNDING, excluded)


@measure(rejects, has_limits=True)
def power(rejected: Sample) -> Figure:
    return rejected.rate


@measure(rejects)
def power_given_ok(rejected: Sample) -> Figure:
    return rejected.share
