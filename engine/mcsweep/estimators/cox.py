"""Cox's proportional hazards, by Newton's method on the partial likelihood with Efron's treatment of ties.

With risks r = exp(X b), the k-th of d events at one time (k from 0) is set against those at risk, less k / d of each
of the d. Let S be that total of r, and a the mean of x under it. With H the total of 1 / S over the events that a row
is set against, each times its share in them:

    score = X'(event - r H)        information = X' diag(r H) X - sum over the events of a a'

With the rows latest first, and each time's events last, S and S a are running totals once tied events are given their
mean. H is a running total from the other end, likewise averaged.
"""

import math
from typing import Any

import numpy as np

from mcsweep.declare.fits import CONSTANT, NO_EVENTS, NOT_FINITE, SEPARATION, SINGULAR, Fit
from mcsweep.estimators import basis
from mcsweep.estimators import normal_equations as equations
from mcsweep.estimators.basis import ONES, Fitted
from mcsweep.estimators.newton import MOST_STEPS, SETTLED, go_half_back, overshoots, take_step
from mcsweep.estimators.normal_equations import COEF, PIVOT, padded, row
from mcsweep.native.intrinsics import Floats, at, choose, floats, keep_alive, roomy, words
from mcsweep.native.loops import accumulating, applying, take
from mcsweep.native.portable import portable
from mcsweep.native.routines import inline, routine
from mcsweep.numerics.sorting import argsort
from mcsweep.numerics.vectors import Matrix, Vector, exp_each, total

EVENT = basis.Y
ZEROS, RISK, INVERSE, HAZARD, U, ROWS = range(basis.ROWS, basis.ROWS + 6)  # after the basis. INVERSE is 1 / S
CANCELLED = 10  # the information is a difference, so it is flat sooner

_forwards, _backwards = accumulating(backwards=False), accumulating(backwards=True)
_inverses = applying(lambda event, at_risk: choose(event > 0, 1 / at_risk, 0.0))
_weights = applying(lambda event, risk, hazard: (risk * hazard, event - risk * hazard))


@inline
def _tied_events(time: Any, event: Any, order: Any) -> Any:
    """Put each time's events last in the order. Returns where each run of several starts and stops."""
    ties, start, count = np.empty((len(order) // 2, 2), np.int64), 0, 0
    for stop in range(1, len(order) + 1):
        if stop == len(order) or time[order[stop]] != time[order[start]]:
            for i in range(start, stop if stop - start > 1 else start):
                order[start], order[i] = order[i], order[start]
                start += event[order[start]] == 0
            if stop - start > 1:
                ties[count, 0], ties[count, 1], count = start, stop, count + 1
            start = stop
    return ties[:count]


@inline
def _average(values: Floats, ties: Any) -> None:
    for k in range(len(ties)):
        tied = 0.0
        for i in range(ties[k, 0], ties[k, 1]):
            tied += values[i]
        for i in range(ties[k, 0], ties[k, 1]):
            values[i] = tied / (ties[k, 1] - ties[k, 0])


@inline
def _total_at_risk(totals: Floats, risk: Floats, column: Floats, n: int, ties: Any) -> None:
    """S for a column of ones, and S a for a column of X."""
    basis.multiply((totals,), (risk, column), n, ())
    _average(totals, ties)
    _forwards(totals, n)


@inline
def _inform(Q: Any, A: Any, p: int, ties: Any, means: Any, spare: Any) -> None:
    """The equations at the current coefficients."""
    n, event, risk, u = Q.shape[1], row(Q, p + EVENT), row(Q, p + RISK), row(Q, p + U)
    inverse, hazard = row(Q, p + INVERSE), row(Q, p + HAZARD)
    equations.combine(risk, row(Q, p + ZEROS), 1.0, row(A, p + COEF), floats(Q), n, p)
    exp_each(risk, risk, n)
    _total_at_risk(inverse, risk, row(Q, p + ONES), n, ties)
    _inverses((inverse,), (event, inverse), n, ())
    for j in range(p):
        a = row(means, j)
        _total_at_risk(a, risk, row(Q, j), n, ties)
        basis.multiply((a,), (a, inverse), n, ())
    equations.scale(hazard, inverse, 1.0, n)
    _backwards(hazard, n)
    _average(hazard, ties)
    _weights((risk, u), (event, risk, hazard), n, ())
    equations.form(A, Q, risk, u)
    equations.form(spare, means, event, event)
    for j in range(p):
        A[p + PIVOT, j] *= CANCELLED
        for k in range(padded(p)):
            A[j, k] -= spare[j, k]


@routine
def _cox(X: Matrix, time: Vector, event: Vector) -> Fitted:
    (n, p), events = X.shape, total(event)
    if not abs(events) < math.inf or np.isnan(time).any():
        return basis.failed(p, NOT_FINITE)
    if total(np.abs(event * (1 - event))):
        raise ValueError("event must be 1 or True for an event, and 0 or False for a censored time")
    if not events:
        return basis.failed(p, NO_EVENTS)
    order, Q = argsort(-time), roomy((p + ROWS, padded(n)))
    ties = _tied_events(time, event, order)
    Q[:] = 0.0
    Q[p + ONES] = 1.0
    take(row(Q, p + EVENT), floats(event), words(order), n)
    places = order * p
    for j in range(p):
        take(row(Q, j), at(floats(X), j), words(places), n)
        column = Q[j, :n]
        column -= X[0, j]  # exactly 0 in a constant column
        column -= total(column) / n
    keep_alive((order, places, event))
    A, inverse, reason = basis.least_squares(Q, p)
    if reason:
        return basis.failed(p, CONSTANT if reason == SINGULAR else reason)
    A[p + COEF], means, spare, promised = 0.0, roomy((p, padded(n))), equations.blank(p), 0.0
    for count in range(MOST_STEPS):
        _inform(Q, A, p, ties, means, spare)
        if overshoots(A, promised):
            go_half_back(A)
            promised *= 0.5
            continue
        if not equations.solve(A):
            return basis.failed(p, SEPARATION if count else CONSTANT)
        promised, change = take_step(A)
        if change < SETTLED**2:
            return basis.fitted(inverse, A, A, 1.0, math.inf, 1.0, 0.0)
    keep_alive((Q, means))
    return basis.failed(p, SEPARATION)


@portable
def cox(X: Any, time: Any, event: Any) -> Fit:
    """Log hazard ratios. X has no column of ones, and `event` is false where a time is censored."""
    design = basis.as_design(X)
    return _cox(design, basis.for_each_row(design, time), basis.for_each_row(design, event))
