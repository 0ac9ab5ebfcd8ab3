"""The size of the error e: its standard deviation S, its mean square, and that one's root."""

from mcsweep.measures.bias import error
from mcsweep.measures.definition import Figure, Sample, measure


@measure(error)
def empirical_se(e: Sample) -> Figure:
    return e.variance**0.5


@measure(error)
def mse(e: Sample) -> Figure:
    return e.mean**2 + e.scatter


@measure(error)
def rmse(e: Sample) -> Figure:
    return mse.formula(e) ** 0.5
