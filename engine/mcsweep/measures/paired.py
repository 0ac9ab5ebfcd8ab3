"""A method against the reference method, on the replicates that both could analyse."""

from typing import Any

from mcsweep.measures.bias import error
from mcsweep.measures.coverage import covers
from mcsweep.measures.definition import Figure, Sample, measure
from mcsweep.measures.width import length


def coverage_gap(
    truth: Any, lower: Any, upper: Any, reference_truth: Any, reference_lower: Any, reference_upper: Any
) -> Any:
    return covers(truth, lower, upper) - covers(reference_truth, reference_lower, reference_upper)


def width_gap(lower: Any, upper: Any, reference_lower: Any, reference_upper: Any) -> Any:
    return length(lower, upper) - length(reference_lower, reference_upper)


@measure(error, lambda reference_estimate, reference_truth: error(reference_estimate, reference_truth))
def relative_precision(e: Sample, reference: Sample) -> Figure:
    return 100 * (reference.variance / e.variance - 1)


@measure(coverage_gap)
def coverage_difference(gap: Sample) -> Figure:
    return gap.mean


@measure(width_gap)
def width_difference(gap: Sample) -> Figure:
    return gap.mean
