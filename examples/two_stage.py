"""Simon's two-stage trial of a response rate: it stops after the first stage if too few patients respond."""

import math

import mcsweep


@mcsweep.model(data=["responses", "patients"], truth="rate")
def simon(rng, rate: float, first: int, stop_at: int, total: int):
    responses = rng.binomial(first, rate)
    if responses <= stop_at:
        return responses, first, rate
    return responses + rng.binomial(total - first, rate), total, rate


@mcsweep.method("rate", extras=["enrolled", "promising"])
def naive(responses, patients, needed: int):
    """The observed share, as if the trial's size had been fixed."""
    share = responses / patients
    return mcsweep.estimate(share, se=math.sqrt(share * (1 - share) / patients)), patients, responses >= needed


def close(estimate, truth):
    """A measure: how often the estimate is within an eighth of the truth."""
    return abs(estimate - truth) < 0.125
