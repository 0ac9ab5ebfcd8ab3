"""The method's own standard errors s: M = sqrt(mean(s^2)), and 100 (M / S - 1), where S is the errors' spread."""

from typing import Any

from mcsweep.measures.bias import error
from mcsweep.measures.definition import Figure, Sample, finite, measure


def squared_se(se: Any) -> Any:
    return finite(se) * se


@measure(squared_se)
def model_se(s2: Sample) -> Figure:
    return s2.mean**0.5


@measure(error, squared_se)
def relative_se_error(e: Sample, s2: Sample) -> Figure:
    return 100 * ((s2.mean / e.variance) ** 0.5 - 1)
