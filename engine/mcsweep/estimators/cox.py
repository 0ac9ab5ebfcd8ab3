"""Cox's proportional hazards, by Newton's method on the partial likelihood with Efron's treatment of ties.

With risks r = exp(X b), the k-th of d events at one time (k from 0) is set against those at risk, less k / d of each
of the d. Let S be that total of r, and a the mean of x under it. With H the total of 1 / S over the events that a row
is set against, each times its share in them:

    score = X'(event - r H)        information = X' diag(r H) X - sum over the events of a a'
"""

import math
from typing import Any

import numpy as np

from mcsweep.declare.fits import NO_EVENTS, NOT_FINITE, SEPARATION, SINGULAR, Fit
from mcsweep.estimators import basis
from mcsweep.estimators.basis import Fitted, row
from mcsweep.estimators.newton import MOST_STEPS, SETTLED, choose_step, go_half_back, largest_change, overshoots
from mcsweep.native.intrinsics import keep_alive
from mcsweep.native.portable import portable
from mcsweep.native.routines import inline, routine
from mcsweep.numerics.sorting import argsort
from mcsweep.numerics.vectors import Matrix, Vector, exp_each, total

ETA, RISK, EVENT, U, CHANGE, SPARE, ROWS = range(7)  # the rows after the basis


@inline
def _risk_sets(time: Any, event: Any, order: Any) -> tuple[Any, Any, Any]:
    """With the rows latest first, and each time's events last. For each event: the rows at risk end at `last`, those
    tied with it begin at `first`, and `share` is k / d.
    """
    rows = np.empty((2, len(order) + 1), np.int64)
    first, last, share, start, count = rows[0], rows[1], np.zeros(len(order) + 1), 0, 0
    while start < len(order):
        stop = start + 1
        while stop < len(order) and time[order[stop]] == time[order[start]]:
            stop += 1
        censored = start
        for i in range(start, stop):
            order[censored], order[i] = order[i], order[censored]
            censored += event[order[censored]] == 0
        first[count], last[count] = censored, stop
        for k in range(1, stop - censored):
            first[count + k], last[count + k], share[count + k] = censored, stop, k / (stop - censored)
        start, count = stop, count + stop - censored
    return first[:count], last[:count], share[:count]


@inline
def _against(values: Any, n: int, first: Any, last: Any, share: Any, running: Any, out: Any) -> None:
    """Each event's total of the values that it is set against."""
    so_far = running[0] = 0.0
    for i in range(n):
        so_far = running[i + 1] = so_far + values[i]
    for k in range(len(first)):
        whole = running[np.uint64(last[k])]
        out[k] = whole - share[k] * (whole - running[np.uint64(first[k])])


@inline
def _derivatives(Q: Any, first: Any, last: Any, share: Any, means: Any, root: Any) -> None:
    """Leaves event - r H in the row U, and the information in `root`."""
    p, n, events = len(root), Q.shape[1], len(first)
    risk, u, spare, inverse, running = (
        row(Q, p + RISK),
        row(Q, p + U),
        row(Q, p + SPARE),
        row(means, p),
        np.empty(n + 1),
    )
    exp_each(row(Q, p + ETA), risk, n)
    _against(risk, n, first, last, share, running, inverse)
    for k in range(events):
        inverse[k] = 1 / inverse[k]
    for j in range(p):
        own, column = row(means, j), row(Q, j)
        basis.multiply(spare, risk, column, n, ())
        _against(spare, n, first, last, share, running, own)
        basis.multiply(own, own, inverse, events, ())
        root[j] = 0.0
        basis.add_dots(row(root, j), -1.0, own, means, j + 1)
    running[:] = 0.0
    for k in range(events):  # H by its jumps
        running[last[k]] += inverse[k] * (1 - share[k])
        running[first[k]] += inverse[k] * share[k]
    hazard = 0.0
    for i in range(n - 1, -1, -1):
        hazard += running[i + 1]
        risk[i] *= hazard
        u[i] = Q[p + EVENT, i] - risk[i]
    basis.add_products(root, 1.0, Q, risk, spare)


@routine
def _cox(X: Matrix, time: Vector, event: Vector) -> Fitted:
    (n, p), order = X.shape, argsort(-time)
    if not abs(total(event)) < math.inf or np.isnan(time).any():
        return basis.failed(p, NOT_FINITE)
    if not ((event == 0) | (event == 1)).all():
        raise ValueError("event must be 1 or True for an event, and 0 or False for a censored time")
    (first, last, share), Q = _risk_sets(time, event, order), basis.padded(p + ROWS, n)
    if not len(first):
        return basis.failed(p, NO_EVENTS)
    for i in range(n):
        Q[p + EVENT, i] = event[order[i]]
        for j in range(p):
            Q[j, i] = X[order[i], j] - X[0, j]  # exactly 0 in a constant column
    for j in range(p):
        Q[j, :n] -= total(Q[j]) / n
    inverse, reason = basis.orthonormalise(Q, p)
    if reason:
        return basis.failed(p, reason)
    means, root, work, promised = basis.padded(p + 1, len(first)), np.empty((p, p)), np.zeros((3, p)), 0.0
    coef, score, step, eta, u, change = work[0], work[1], work[2], row(Q, p + ETA), row(Q, p + U), row(Q, p + CHANGE)
    for count in range(MOST_STEPS):
        _derivatives(Q, first, last, share, means, root)
        if overshoots(u, change, promised, n):
            go_half_back(step, coef, eta, change, n)
            promised *= 0.5
            continue
        if not (np.diag(root).min() > 1e-12 * len(first) / n and basis.invert_root(root)):
            return basis.failed(p, SEPARATION if count else SINGULAR)
        promised = choose_step(Q, root, u, score, step)
        if largest_change(Q, step, coef, eta, change) < SETTLED:
            return basis.fitted(inverse, coef, basis.covariance(root, p), math.inf, 1.0, 0.0)
    keep_alive(Q)
    return basis.failed(p, SEPARATION)


@portable
def cox(X: Any, time: Any, event: Any) -> Fit:
    """Log hazard ratios. X has no column of ones, and `event` is false where a time is censored."""
    design = basis.as_design(X)
    return _cox(design, basis.for_each_row(design, time), basis.for_each_row(design, event))
