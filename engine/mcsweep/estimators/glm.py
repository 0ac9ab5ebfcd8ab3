"""Generalised linear models by Newton's method, with eta = X b + offset.

The score is X'u and the information X'W X. For the logit, u = y - m and w = m (1 - m); for the Poisson, u = y - m and
w = m. The probit steps by its observed information, and reports the expected. Firth's fit maximises the likelihood
times |X'W X|^(1/2), which adds h w' / (2 w) to u, where h is the leverage.

Under separation the steps in eta never shrink, however flat the likelihood becomes. So convergence is judged by them.
"""

import math
from typing import Any

import numpy as np

from mcsweep.declare.fits import NO_EVENTS, NOT_CONVERGED, NOT_FINITE, SEPARATION, Fit
from mcsweep.estimators import basis
from mcsweep.estimators.basis import Fitted, row
from mcsweep.estimators.newton import MOST_STEPS, SETTLED, choose_step, go_half_back, largest_change, overshoots
from mcsweep.native.intrinsics import Floats, floats, keep_alive
from mcsweep.native.portable import portable
from mcsweep.native.routines import inline, routine
from mcsweep.numerics.elementary import exp, log
from mcsweep.numerics.vectors import Matrix, Vector, dot, total
from mcsweep.random.conditionals import ROOT_2_PI, scaled_tail

LOGIT, PROBIT, POISSON = range(3)
ETA, U, W, SLOPE, CHANGE, SPARE, ROWS = range(7)  # the rows after the basis. SLOPE is w' / w
MOST_FIRTH_STEPS = 500


@routine
def _terms(link: int, expected: int, y: Floats, eta: Floats, u: Floats, w: Floats, slope: Floats, n: int) -> None:
    """In forms that stay accurate when a mean is near 0 or 1."""
    for i in range(n if link != PROBIT else 0):
        w[i] = exp(eta[i] if link == POISSON else -abs(eta[i]))
    for i in range(n if link == POISSON else 0):
        u[i], slope[i] = y[i] - w[i], 1.0
    for i in range(n if link == LOGIT else 0):
        larger = 1 / (1 + w[i])
        smaller = w[i] * larger
        u[i] = y[i] - 1 + smaller if eta[i] > 0 else y[i] - smaller
        w[i], slope[i] = smaller * larger, math.copysign(larger - smaller, -eta[i])
    for i in range(n if link == PROBIT else 0):
        height, scaled = exp(-0.5 * eta[i] ** 2), scaled_tail(abs(eta[i]))
        far, near = 1 / (ROOT_2_PI * scaled), height / (ROOT_2_PI * (1 - height * scaled))
        of_one, of_zero = (near, far) if eta[i] > 0 else (far, near)  # the density over each outcome's chance
        observed = y[i] * of_one * (of_one + eta[i]) + (1 - y[i]) * of_zero * (of_zero - eta[i])
        u[i], w[i] = y[i] * of_one - (1 - y[i]) * of_zero, near * far if expected else observed
        slope[i] = of_zero - of_one - 2 * eta[i]


@inline
def _inform(Q: Any, root: Any) -> bool:
    root[:] = 0.0
    basis.add_products(root, 1.0, Q, row(Q, len(root) + W), row(Q, len(root) + SPARE))
    return basis.invert_root(root)


@inline
def _penalise(Q: Any, root: Any) -> None:
    """Add Firth's term to u. Weights of w (1 + h) then give better steps."""
    p, n = len(root), Q.shape[1]
    u, w, slope, squares, own = row(Q, p + U), row(Q, p + W), row(Q, p + SLOPE), np.zeros(n), row(Q, p + SPARE)
    for j in range(p):
        Q[p + SPARE] = 0.0
        for k in range(j + 1):
            basis.add_multiple(own, root[j, k], row(Q, k), n)
        for i in range(n):
            squares[i] += own[i] ** 2
    for i in range(n):
        u[i], w[i] = u[i] + 0.5 * w[i] * squares[i] * slope[i], w[i] * (1 + w[i] * squares[i])


@routine
def _glm(X: Matrix, y: Vector, link: int, offset: Vector, firth: int) -> Fitted:
    (n, p), Q = X.shape, basis.transposed(X, ROWS)
    inverse, reason = basis.orthonormalise(Q, p)
    if reason or not abs(total(y) + total(offset)) < math.inf:
        return basis.failed(p, reason or NOT_FINITE)
    eta, u, w, change = row(Q, p + ETA), row(Q, p + U), row(Q, p + W), row(Q, p + CHANGE)
    is_sound, root, work = True, np.empty((p, p)), np.zeros((3, p))
    coef, score, step = work[0], work[1], work[2]
    for i in range(n):
        is_sound &= (y[i] >= 0) & ((y[i] <= 1) | (link == POISSON))
        eta[i], change[i] = offset[i] if len(offset) else 0.0, 0.0
    if not is_sound:
        raise ValueError("y must be from 0 to 1 for the binomial, and at least 0 for the Poisson")
    if not firth and total(y) == 0:
        return basis.failed(p, NO_EVENTS)
    if link == POISSON or len(offset):  # start from the least-squares fit to a rough eta
        for i in range(n):
            u[i] = (log(y[i] + 0.5) if link == POISSON else 0.0) - eta[i]
        for j in range(p):
            coef[j] = dot(row(Q, j), u, n)
            basis.add_multiple(eta, coef[j], row(Q, j), n)
    promised = 0.0
    for _ in range(MOST_FIRTH_STEPS if firth else MOST_STEPS):
        _terms(link, firth, floats(y), eta, u, w, row(Q, p + SLOPE), n)
        is_curved = _inform(Q, root)
        if firth and is_curved:
            _penalise(Q, root)
            _inform(Q, root)
        if overshoots(u, change, promised, n) or (firth and promised and not is_curved):
            go_half_back(step, coef, eta, change, n)
            promised *= 0.5
            continue
        if not is_curved:
            break
        promised = choose_step(Q, root, u, score, step)
        if largest_change(Q, step, coef, eta, change) < (SETTLED / 100 if firth else SETTLED):
            if firth or link == PROBIT:
                _terms(link, 1, floats(y), eta, u, w, row(Q, p + SLOPE), n)
                _inform(Q, root)
            return basis.fitted(inverse, coef, basis.covariance(root, p), math.inf, 1.0, 0.0)
    keep_alive(Q)
    return basis.failed(p, NOT_CONVERGED if firth else SEPARATION)


@routine
def _link(family: basis.Text, link: basis.Text) -> int:
    if family == "binomial" and link in ("", "logit", "probit"):
        return PROBIT if link == "probit" else LOGIT
    if family == "poisson" and link in ("", "log"):
        return POISSON
    raise ValueError('family must be "binomial", with link "logit" or "probit", or "poisson", with link "log"')


@portable
def glm(X: Any, y: Any, family: str, link: str | None = None, offset: Any = None, firth: bool = False) -> Fit:
    """A logistic, probit or Poisson regression, by maximum likelihood or with Firth's penalty."""
    design = basis.as_design(X)
    response, own_offset = basis.for_each_row(design, y), basis.optional(design, offset)
    return _glm(design, response, _link(family, "" if link is None else link), own_offset, int(firth))
