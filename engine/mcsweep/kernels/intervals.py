"""An estimate into rows: one for each level, with the interval that its law gives."""

import math

from mcsweep.columns import ESTIMATE, FIELDS, LOWER, OK, P_VALUE, RANK, REASON, RHAT, SE, STATUS, TRUTH, UPPER
from mcsweep.declare.answers import ABSENT, STUDENT_T
from mcsweep.native.intrinsics import Floats, at, stack
from mcsweep.native.loops import LONG, applying
from mcsweep.native.routines import inline, routine
from mcsweep.random.conditionals import tail
from mcsweep.random.maths import chi2_quantile, chi2_tail, normal_quantile, t_quantile, t_tail

MEMO_SIZE = 4  # for each row, the last law and df seen and their two multipliers: df seldom changes within a cell
JITTER = -1  # the word before the first memo, from which ties in the replicate's ranks are broken
PENDING, SCORE, AT_ONCE = -1.0, RHAT, 32  # a rank that awaits finish_ranks, and the field that has its z score

_tails = applying(tail, LONG)


@routine
def _remember(memo: Floats, level: float, law: float, df: float) -> None:
    p = (1 - level) / 2
    if law == STUDENT_T:
        quantile = normal_quantile(p) if df == math.inf else t_quantile(p, df)
        memo[2], memo[3] = quantile, -quantile
    else:
        memo[2], memo[3] = 1 / chi2_quantile(1 - p, df), 1 / chi2_quantile(p, df)
    memo[0], memo[1] = law, df


@routine
def _rank(truth: float, value: float, law: float, scale: float, df: float) -> float:
    """The posterior probability below the truth."""
    if law != STUDENT_T:
        return 0.0 if truth <= 0 else chi2_tail(scale / truth, df)
    return t_tail((value - truth) / scale, df)


@routine
def finish_ranks(rows: Floats, stride: int, count: int) -> None:
    """Of some rows of a posterior. A normal one's rank is left as a z score, so that these can be found in vectors."""
    scores = stack(AT_ONCE)
    for first in range(0, count, AT_ONCE):
        own, size = at(rows, first * stride), min(AT_ONCE, count - first)
        for i in range(size):
            scores[i] = own[i * stride + SCORE]
        _tails((scores,), (scores,), size, ())
        for i in range(size):
            row = at(own, i * stride)
            if row[STATUS] == OK and row[RANK] == PENDING:
                row[RANK], row[SCORE] = scores[i], math.nan


@inline
def _stored(value: float) -> float:
    return math.nan if value == ABSENT else value


@routine
def write_estimate(
    rows: Floats,
    memos: Floats,
    levels: Floats,
    level_count: int,
    is_posterior: int,
    value: float,
    se: float,
    law: float,
    scale: float,
    df: float,
    p_value: float,
    lower: float,
    upper: float,
) -> None:
    """The arguments from `value` on are an Estimate's fields. If one is NaN, the rows stay undefined."""
    lost = (value != value) | (se != se) | (scale != scale) | (p_value != p_value) | (lower != lower) | (upper != upper)
    if lost or not (df > 0 or df == ABSENT):
        for i in range(level_count if law < 0 else 0):
            rows[i * FIELDS + REASON] = -law
        return
    scale = se if scale == ABSENT else scale
    if (lower == ABSENT) != (upper == ABSENT) or lower > upper:
        raise ValueError("an interval needs both its limits, with lower <= upper. One may be -np.inf or np.inf")
    if (se < 0 and se != ABSENT) or (scale < 0 and scale != ABSENT):
        raise ValueError("an se cannot be negative")
    if (p_value < 0 and p_value != ABSENT) or p_value > 1:
        raise ValueError("a p_value must be from 0 to 1")
    if lower != ABSENT and level_count > 1:
        raise ValueError("one interval cannot serve several levels: give the method an argument `level`")
    from_law = lower == ABSENT and scale != ABSENT and (value != ABSENT or law != STUDENT_T)
    centre = value if law == STUDENT_T and scale < math.inf else 0.0  # an infinite scale gives the whole line
    df = math.inf if df == ABSENT else df
    rank = score = math.nan
    if is_posterior and from_law and law == STUDENT_T and df == math.inf:
        rank, score = PENDING, (value - rows[TRUTH]) / scale
    elif is_posterior and from_law:
        rank = _rank(rows[TRUTH], value, law, scale, df)
    for i in range(level_count):
        row, memo = at(rows, i * FIELDS), at(memos, i * MEMO_SIZE)
        if from_law:
            if memo[0] != law or memo[1] != df:
                _remember(memo, levels[i], law, df)
            lower, upper = centre + scale * memo[2], centre + scale * memo[3]
        if lower <= upper:
            row[ESTIMATE], row[SE], row[P_VALUE] = _stored(value), _stored(se), _stored(p_value)
            row[LOWER], row[UPPER], row[STATUS] = _stored(lower), _stored(upper), OK
            row[RANK], row[SCORE] = rank, score


write_estimate_inline = inline(write_estimate.function)
