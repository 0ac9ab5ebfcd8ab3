"""What a sample of draws says, short of its quantiles. It is written for one sample, and compiled for lanes of them.

The effective sample size is by batch means, with batches of about sqrt(M) draws. That alone cannot fall far below the
number of batches. So where it comes near, the batch means' own autocovariances are added, in pairs, for as long as a
pair is positive (Geyer's initial sequence).

The truth's rank is (draws below it + u (draws equal to it + 1)) / (M + 1), with u uniform. That is exactly uniform for
independent draws, even of a discrete parameter. A chain with few effective draws is thinned first.

A quantile at position p (M + 1) needs the k smallest draws, and k is small. Cut the sample into more than k groups: a
threshold with k of the groups' minima at or below it has at least k draws there too, and few more. So only the draws
beyond it are marked for ordering, whatever their distribution. The upper tail is the lower tail of the negated draws.
"""

import math

import numpy as np
from numba import uint64

from mcsweep.lanes.passes import LaneFloats, LaneWords
from mcsweep.measures.chains import POOR_ESS, POOR_RHAT

# The first two are given, and the rest are found.
TRUTH, JITTER, MEAN, SD, ESS, RANK, RHAT, POORLY_MIXED, LOW, HIGH, FIGURES = range(11)
NEAR_THE_FLOOR, NOISE = 0.25, 3.0  # the correlation time as a share of a batch, and the most that chance makes it
BEYOND_CHANCE = 5.0  # standard errors of the correlation time
THINNED_BELOW = 2000  # effective draws. With more, the ranks are off by less than any study can see
MOST_HALVINGS, SLACK = 16, 1.04


def _scan(
    draws: LaneFloats, count: int, group: int, batch: int, minima: LaneFloats, sums: LaneFloats
) -> tuple[float, float]:
    """The sum and the sum of squares about the first draw. It also fills in the batches' sums, and each group's
    minimum and negated maximum.
    """
    pivot, total, squares, before, low, high = draws[0], 0.0, 0.0, 0.0, math.inf, -math.inf
    start = groups = batches = 0
    while start < count:
        stop = min((groups + 1) * group, (batches + 1) * batch, count)
        for i in range(start, stop):
            x = draws[i]
            total, squares, low, high = total + (x - pivot), squares + (x - pivot) ** 2, min(low, x), max(high, x)
        if stop == (groups + 1) * group:
            minima[2 * groups], minima[2 * groups + 1] = low, -high
            groups, low, high = groups + 1, math.inf, -math.inf
        if stop == (batches + 1) * batch:
            sums[batches] = total - before
            batches, before = batches + 1, total
        start = stop
    return total, squares


def _threshold(minima: LaneFloats, side: int, count: int, needed: int) -> float:
    """By bisection."""
    low = high = minima[side]
    for i in range(count):
        low, high = min(low, minima[2 * i + side]), max(high, minima[2 * i + side])
    for _ in range(MOST_HALVINGS):
        middle, below = low / 2 + high / 2, 0
        for i in range(count):
            below = below + 1 if minima[2 * i + side] <= middle else below
        low, high = (low, middle) if below >= needed else (middle, high)
        if (below >= needed) & (below <= SLACK * needed):
            break
    return high


def _mark(draws: LaneFloats, count: int, low: float, high: float, truth: float, marks: LaneWords) -> tuple[int, int]:
    """A bit for each draw beyond the thresholds. Returns how many are below the truth, and not above it."""
    below = up_to = 0
    for word in range((count + 63) // 64):
        bits, bit = uint64(0), uint64(1)
        for i in range(64 * word, min(64 * word + 64, count)):
            x = draws[i]
            bits, bit = bits | bit if (x < low) | (x > high) else bits, bit + bit
            below, up_to = below + 1 if x < truth else below, up_to + 1 if x <= truth else up_to
        marks[word] = bits
    return below, up_to


def _long_run_variance(sums: LaneFloats, count: int, batch: int, variance: float) -> float:
    """M times the variance of the mean."""
    total, squares = 0.0, 0.0
    for i in range(count):
        total, squares = total + sums[i], squares + sums[i] ** 2
    mean, between = total / count, (squares - total**2 / count) / (count - 1) / batch
    if between > variance * max(NEAR_THE_FLOOR * batch, NOISE):
        for lag in range(1, count - 1, 2):
            pair = (sums[count - lag - 1] - mean) * (sums[count - 1] - mean)
            for i in range(count - lag - 1):
                pair += (sums[i] - mean) * (sums[i + lag] + sums[i + lag + 1] - 2 * mean)
            if not pair > 0:
                break
            between += 2 * pair / count / batch
    return between


def _split_rhat(draws: LaneFloats, length: int, chains: int) -> float:
    """sqrt(((n - 1) W + B) / (n W)), where W and B are the variances within and between the chains' halves of n."""
    half, parts, pivot, total, squares, of_sums = length // 2, 2 * chains, draws[0], 0.0, 0.0, 0.0
    for part in range(parts):
        first, own = part // 2 * length + part % 2 * (length - half), 0.0
        for i in range(first, first + half):
            own, squares = own + (draws[i] - pivot), squares + (draws[i] - pivot) ** 2
        total, of_sums = total + own, of_sums + own**2
    within, between = max(squares - of_sums / half, 0.0) / (parts * (half - 1)), (of_sums - total**2 / parts) / half
    return np.sqrt((half - 1 + between / (parts - 1) / within) / half)


def describe(
    draws: LaneFloats,
    count: int,
    chains: int,
    needed: int,
    group: int,
    batch: int,
    minima: LaneFloats,
    sums: LaneFloats,
    marks: LaneWords,
    out: LaneFloats,
) -> None:
    """`needed` is k. If a draw is not finite, the standard deviation is not either."""
    total, squares = _scan(draws, count, group, batch, minima, sums)
    low, high = _threshold(minima, 0, count // group, needed), -_threshold(minima, 1, count // group, needed)
    truth, variance, batches = (
        out[TRUTH],
        np.maximum(squares - total * (total / count), 0.0) / (count - 1),
        count // batch,
    )
    ess = count * variance / max(_long_run_variance(sums, batches, batch, variance), variance / 100)
    is_certain = (draws[0] == truth) & (truth == np.floor(truth))  # as a discrete parameter may be
    ess = ess if variance > 0 else float(count) if is_certain else 1.0
    (below, up_to), used = _mark(draws, count, low, high, truth, marks), count
    step = np.floor(4 * count / ess - 3)
    if (step > 1) & (ess < THINNED_BELOW):
        below, up_to, used, i = 0, 0, 0, count - 1
        while i >= 0:
            below, up_to = below + int(draws[i] < truth), up_to + int(draws[i] <= truth)
            used, i = used + 1, i - int(step)
    rhat = _split_rhat(draws, count // chains, chains) if chains > 1 else math.nan
    is_slow = (ess < POOR_ESS) & (count > ess * (1 + BEYOND_CHANCE * np.sqrt(2 / (batches - 1))))
    out[MEAN], out[SD], out[ESS], out[RHAT] = draws[0] + total / count, np.sqrt(variance), ess, rhat
    out[RANK] = (below + out[JITTER] * (up_to - below + 1)) / (used + 1) if truth == truth else math.nan
    out[POORLY_MIXED], out[LOW], out[HIGH] = is_slow | (rhat > POOR_RHAT), low, high
