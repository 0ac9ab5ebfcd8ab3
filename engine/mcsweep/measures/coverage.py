"""How often the interval [L, U] holds the truth T, on which side it misses, and how often it holds T + bias."""

from typing import Any

from mcsweep.measures.definition import Figure, Sample, measure, where_known


def covers(truth: Any, lower: Any, upper: Any) -> Any:
    return where_known((lower <= truth) & (truth <= upper), truth, lower)


@measure(covers, has_limits=True)
def coverage(covered: Sample) -> Figure:
    return covered.share


@measure(lambda truth, lower: where_known(truth < lower, truth, lower))
def truth_below(below: Sample) -> Figure:
    return below.share


@measure(lambda truth, upper: where_known(truth > upper, truth, upper))
def truth_above(above: Sample) -> Figure:
    return above.share


@measure(lambda truth, bias, lower, upper: covers(truth + bias, lower, upper))
def bias_eliminated_coverage(covered: Sample) -> Figure:
    return covered.share
