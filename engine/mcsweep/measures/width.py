"""The length U - L of the interval, and the interval score, which adds 2 / alpha times the distance of a miss."""

from typing import Any

import numpy as np

from mcsweep.measures.definition import Figure, Sample, finite, measure


def length(lower: Any, upper: Any) -> Any:
    return finite(upper - lower)


def score(truth: Any, lower: Any, upper: Any, level: Any) -> Any:
    miss = np.where(truth >= lower, 0.0, lower - truth) + np.where(truth <= upper, 0.0, truth - upper)
    return finite(upper - lower + 2 / (1 - level) * miss)


@measure(length)
def width(lengths: Sample) -> Figure:
    return lengths.mean


@measure(lambda lower, upper: upper - lower)
def median_width(lengths: Sample) -> Figure:
    return lengths.median


@measure(score)
def interval_score(scores: Sample) -> Figure:
    return scores.mean
