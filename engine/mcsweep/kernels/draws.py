"""Draws into rows: mean, standard deviation, exact quantiles and an effective sample size, for many chains at once.

A quantile at position p (M + 1) needs the k smallest draws, and k is small. Cut the chain into more than k groups: the
k-th smallest of the groups' minima has at least k draws at or below it, and few more. So only the draws beyond that
threshold need ordering, whatever their distribution. The upper tail is the lower tail of the negated draws.

The effective sample size is by batch means, with batches of about sqrt(M) draws. That alone cannot fall far below the
number of batches. So where it comes near, the batch means' own autocovariances are added, in pairs, for as long as a
pair is positive (Geyer's initial sequence).

The truth's rank is (draws below it + u (draws equal to it + 1)) / (M + 1), with u uniform, which makes it exactly
uniform for independent draws, even of a discrete parameter. A chain with few effective draws is thinned first.
"""

import math

import numpy as np
from numba import uint64

from mcsweep.columns import ESS, ESTIMATE, FIELDS, LOWER, OK, POORLY_MIXED, RANK, RHAT, SE, STATUS, TRUTH, UPPER
from mcsweep.measures.chains import POOR_ESS, POOR_RHAT
from mcsweep.native.intrinsics import Floats, Words, at, floats, floats_at, keep_alive, stack, trailing_zeros, words
from mcsweep.native.routines import inline, routine
from mcsweep.random.streams import mix, unit

MOST_LANES = 32
SUM, SQUARES, BATCH_START, BATCH_SQUARES, PIVOT, LOW, HIGH, TRUE, BELOW, UP_TO, TOTALS_SIZE = range(
    0, 11 * MOST_LANES, MOST_LANES
)
COUNTS_SIZE = 2 * MOST_LANES
TOO_FEW = (
    "an array with an axis more than its truth is read as draws, and these are too few draws for the level, which "
    "needs 2 / (1 - level) - 1"
)
NEAR_THE_FLOOR, NOISE = 0.25, 3.0  # the correlation time as a share of a batch, and the most that chance makes it
BEYOND_CHANCE = 5.0  # standard errors of the correlation time
THINNED_BELOW = 2000  # effective draws. With more, the ranks are off by less than any study can see
ROUNDING = 1e-9  # 0.05 * 20 must count as 1


@inline
def _partition(values: Floats, low: int, high: int, pivot: float, ties: bool) -> int:
    """Move what is below the pivot to the front, without a branch to mispredict. Returns where the rest begins."""
    for i in range(low, high):
        value = values[i]
        values[i] = values[low]
        values[low] = value
        low += (value <= pivot) if ties else (value < pivot)
    return low


@routine
def select(values: Floats, count: int, rank: int) -> float:
    """The rank-th smallest value, from 0. Those before it in the array are then no larger."""
    low, high = 0, count
    while high - low > 1:
        a, b, c = values[low], values[(low + high) >> 1], values[high - 1]
        pivot = max(min(a, b), min(max(a, b), c))
        split = _partition(values, low, high, pivot, False)
        if split == low:
            split = _partition(values, low, high, pivot, True)
            if rank < split:
                break
        low, high = (low, split) if rank < split else (split, high)
    return values[rank]


@inline
def _absorb(totals: Floats, draws: Floats, width: int, rows: int) -> None:
    for lane in range(width):
        total, squares, low, high = totals[SUM + lane], totals[SQUARES + lane], totals[LOW + lane], totals[HIGH + lane]
        for row in range(rows):
            x = draws[row * width + lane]
            total += x - totals[PIVOT + lane]
            squares += (x - totals[PIVOT + lane]) * (x - totals[PIVOT + lane])
            low, high = x if x < low else low, x if x > high else high
        totals[SUM + lane], totals[SQUARES + lane], totals[LOW + lane], totals[HIGH + lane] = total, squares, low, high


@routine
def _scan(
    draws: Floats, count: int, width: int, group: int, batch: int, extremes: Floats, sums: Floats, totals: Floats
) -> None:
    """Sums about each chain's first draw, in all and by batch, and each group's minimum and negated maximum."""
    own = stack(TOTALS_SIZE)  # on the stack, where LLVM can see that nothing else points
    for lane in range(width):
        own[SUM + lane] = own[SQUARES + lane] = own[BATCH_START + lane] = own[BATCH_SQUARES + lane] = 0.0
        own[PIVOT + lane], own[LOW + lane], own[HIGH + lane] = draws[lane], math.inf, -math.inf
    groups, start, group_end, batch_end, index = count // group, 0, group, batch, 0
    while start < count:
        stop = min(group_end, batch_end, count)
        while start + 4 <= stop:
            _absorb(own, at(draws, start * width), width, 4)
            start += 4
        for i in range(start, stop):
            _absorb(own, at(draws, i * width), width, 1)
        if stop == group_end:
            for lane in range(width):
                extremes[2 * lane * groups + index] = own[LOW + lane]
                extremes[(2 * lane + 1) * groups + index] = -own[HIGH + lane]
                own[LOW + lane], own[HIGH + lane] = math.inf, -math.inf
            group_end, index = group_end + group, index + 1
        if stop == batch_end:
            for lane in range(width):
                sums[lane] = own[SUM + lane] - own[BATCH_START + lane]
                own[BATCH_SQUARES + lane] += sums[lane] ** 2
                own[BATCH_START + lane] = own[SUM + lane]
            batch_end, sums = batch_end + batch, at(sums, width)
        start = stop
    for i in range(TOTALS_SIZE):
        totals[i] = own[i]


@routine
def _mark_tails(draws: Floats, count: int, width: int, totals: Floats, marks: Words) -> None:
    """One bit for each draw that is beyond its chain's thresholds, 64 draws to a word. It also places the truth."""
    own = words(stack(COUNTS_SIZE))
    for i in range(COUNTS_SIZE):
        own[i] = 0
    for start in range(0, count, 64):
        for lane in range(width):
            own[lane] = 0
        for bit in range(min(64, count - start)):
            row = at(draws, (start + bit) * width)
            for lane in range(width):
                own[lane] |= 1 << bit if (row[lane] < totals[LOW + lane]) | (row[lane] > totals[HIGH + lane]) else 0
                own[MOST_LANES + lane] += (row[lane] < totals[TRUE + lane]) + (
                    2**32 if row[lane] <= totals[TRUE + lane] else 0
                )
        for lane in range(width):
            marks[(start >> 6) * width + lane] = own[lane]
    for lane in range(width):
        totals[BELOW + lane], totals[UP_TO + lane] = own[MOST_LANES + lane] & (2**32 - 1), own[MOST_LANES + lane] >> 32


@inline
def jitter_of(word: int) -> float:
    return unit(mix(uint64(word)))


@inline
def _rank(draws: Floats, count: int, width: int, totals: Floats, ess: float, jitter: float) -> float:
    """The pointers are to one lane's."""
    truth, below, up_to, used = totals[TRUE], totals[BELOW], totals[UP_TO], count
    step = int(2 * count / ess + 0.5) - 1 if ess < THINNED_BELOW else 1
    if step > 1:
        below, up_to, used = 0.0, 0.0, 0
        for i in range(count - 1, -1, -step):
            below, up_to, used = below + (draws[i * width] < truth), up_to + (draws[i * width] <= truth), used + 1
    return (below + jitter * (up_to - below + 1)) / (used + 1) if truth == truth else math.nan


@routine
def _split_rhat(draws: Floats, count: int, width: int, chains: int, out: Floats) -> None:
    """sqrt(((n - 1) W + B) / (n W)), where W and B are the variances within and between the chains' halves of n."""
    own, length, half = stack(TOTALS_SIZE), count // chains, count // chains // 2
    for lane in range(width):
        own[PIVOT + lane], own[BATCH_START + lane], own[BATCH_SQUARES + lane] = draws[lane], 0.0, 0.0
        own[SQUARES + lane] = own[LOW + lane] = own[HIGH + lane] = 0.0
    for part in range(2 * chains):
        for lane in range(width):
            own[SUM + lane] = 0.0
        first = (part >> 1) * length + (length - half if part & 1 else 0)
        for i in range(first, first + half):
            _absorb(own, at(draws, i * width), width, 1)
        for lane in range(width):
            own[BATCH_START + lane] += own[SUM + lane]
            own[BATCH_SQUARES + lane] += own[SUM + lane] ** 2
    for lane in range(width):
        within = max(own[SQUARES + lane] - own[BATCH_SQUARES + lane] / half, 0.0) / (2 * chains * (half - 1))
        between = (own[BATCH_SQUARES + lane] - own[BATCH_START + lane] ** 2 / (2 * chains)) / half / (2 * chains - 1)
        out[lane] = np.sqrt((half - 1 + between / within) / half)


@routine
def write_limits(
    tail: Floats, size: int, count: int, levels: Floats, level_count: int, out: Floats, sign: float
) -> None:
    """One end of each interval, from the `size` smallest of `count` draws. Levels ascend, so the tail only shrinks."""
    for i in range(level_count):
        position = max(1.0, (1 - levels[i]) / 2 * (count + 1))
        rank = int(position)
        above = select(tail, size, min(rank, count - 1))
        below = tail[0]
        for j in range(rank):
            below = max(below, tail[j])
        exact = position == rank or math.isinf(below)
        out[i * FIELDS] = sign * (below if exact else below + (position - rank) * (above - below))
        size = min(rank + 1, count)


@routine
def _covariances(sums: Floats, count: int, stride: int, mean: float) -> float:
    """The total of the batch sums' autocovariances from lag 1 on, up to the first pair that is not positive."""
    total = 0.0
    for lag in range(1, count - 1, 2):
        pair = 0.0
        for own in (lag, lag + 1):
            for i in range(count - own):
                pair += (sums[i * stride] - mean) * (sums[(i + own) * stride] - mean)
        if not pair > 0:
            break
        total += pair / count
    return total


@routine
def write_draws(
    draws: Floats,
    count: int,
    width: int,
    used: int,
    chains: int,
    levels: Floats,
    level_count: int,
    rows: Words,
    jitters: Floats,
) -> int:
    """Summarise the first `used` of `width` interleaved samples, each of `count` draws from `chains` chains.

    `rows` has the address of each one's. Returns a bit for each that is left undone, since it is not all finite.
    """
    if (1 - levels[level_count - 1]) / 2 * (count + 1) < 1 - ROUNDING:
        raise ValueError(TOO_FEW)
    needed = min(count, max(1, int((1 - levels[0]) / 2 * (count + 1))) + 1)
    group, batch = max(1, 2 * count // (3 * needed)), int(math.sqrt(count))
    group, batch = group & -4 or group, batch & -4 or batch  # _scan goes four rows at a time
    groups, batches, mark_count = count // group, count // batch, (count + 63) >> 6
    buffer = np.empty(2 * (count + 1) + width * (2 * groups + batches + mark_count))
    low, high, extremes = floats(buffer), at(floats(buffer), count + 1), at(floats(buffer), 2 * (count + 1))
    sums, totals = at(extremes, 2 * groups * width), stack(TOTALS_SIZE)
    marks = words(at(sums, batches * width))
    _scan(draws, count, width, group, batch, extremes, sums, totals)
    unfinished, rhats = 0, stack(MOST_LANES)
    if chains > 1:
        _split_rhat(draws, count, width, chains, rhats)
    for lane in range(used):
        totals[TRUE + lane] = floats_at(rows[lane])[TRUTH]
        if totals[SQUARES + lane] < math.inf:
            totals[LOW + lane] = select(at(extremes, 2 * lane * groups), groups, needed - 1)
            totals[HIGH + lane] = -select(at(extremes, (2 * lane + 1) * groups), groups, needed - 1)
    _mark_tails(draws, count, width, totals, marks)
    for lane in range(used):
        if not totals[SQUARES + lane] < math.inf:
            unfinished |= 1 << lane
            continue
        below = above = 0
        for word in range(mark_count):
            marked = marks[word * width + lane]
            while marked:
                x = draws[(64 * word + trailing_zeros(marked)) * width + lane]
                marked &= marked - 1
                low[below], high[above] = x, -x
                below += x < totals[LOW + lane]
                above += x > totals[HIGH + lane]
        for i in range(below, needed):  # the missing ones equal the threshold
            low[i] = totals[LOW + lane]
        for i in range(above, needed):
            high[i] = -totals[HIGH + lane]
        own = floats_at(rows[lane])
        write_limits(low, max(below, needed), count, levels, level_count, at(own, LOWER), 1.0)
        write_limits(high, max(above, needed), count, levels, level_count, at(own, UPPER), -1.0)
        shift = totals[SUM + lane] / count
        variance = max(0.0, totals[SQUARES + lane] - count * shift * shift) / (count - 1)
        between = (totals[BATCH_SQUARES + lane] - totals[BATCH_START + lane] ** 2 / batches) / (batches - 1) / batch
        if between > variance * max(NEAR_THE_FLOOR * batch, NOISE):
            between += 2 * _covariances(at(sums, lane), batches, width, totals[BATCH_START + lane] / batches) / batch
        ess = 1.0 if not variance > 0 else count * variance / max(between, variance / 100)
        is_slow = (ess < POOR_ESS) & (count > ess * (1 + BEYOND_CHANCE * math.sqrt(2 / (batches - 1))))
        if not variance > 0 and totals[PIVOT + lane] == own[TRUTH] == np.floor(own[TRUTH]):
            ess, is_slow = float(count), False  # a discrete parameter about which the data leave no doubt
        rank = _rank(at(draws, lane), count, width, at(totals, lane), ess, jitters[lane])
        rhat = rhats[lane] if chains > 1 else math.nan
        for i in range(level_count):
            row = at(own, i * FIELDS)
            row[ESTIMATE], row[SE] = totals[PIVOT + lane] + shift, math.sqrt(variance)
            row[ESS], row[RANK], row[RHAT], row[STATUS] = ess, rank, rhat, OK
            row[POORLY_MIXED] = is_slow | (rhat > POOR_RHAT)
    keep_alive(buffer)
    return unfinished
