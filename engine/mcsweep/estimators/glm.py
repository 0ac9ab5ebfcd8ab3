"""Generalised linear models by Newton's method, with eta = X b + offset.

The score is X'u and the information X'W X. For the logit, u = y - m and w = m (1 - m); for the Poisson, u = y - m and
w = m. The probit steps by its observed information, and reports the expected. Firth's fit maximises the likelihood
times |X'W X|^(1/2), which adds h w' / (2 w) to u, where h is the leverage.

Under separation the steps in eta never shrink, however flat the likelihood becomes. So convergence is judged by them.

Firth's penalty is not concave: a row of high leverage can hold the fit at a lower mode, where it keeps its weight. So
the fit starts again with the eta of each of the highest few pushed out, and keeps the highest mode that it finds.
"""

import math
from typing import Any

import numpy as np

from mcsweep.declare.fits import NO_EVENTS, NOT_CONVERGED, NOT_FINITE, SEPARATION, Fit
from mcsweep.estimators import basis
from mcsweep.estimators import normal_equations as equations
from mcsweep.estimators.basis import Fitted, Writable
from mcsweep.estimators.newton import MOST_STEPS, SETTLED, go_half_back, overshoots, take_step
from mcsweep.estimators.normal_equations import COEF, PIVOT, row
from mcsweep.native.intrinsics import Floats, at, choose, floats
from mcsweep.native.loops import LONG, applying, summing
from mcsweep.native.portable import portable
from mcsweep.native.routines import inline, routine
from mcsweep.numerics.elementary import exp, log, log1p
from mcsweep.numerics.vectors import Matrix, Vector, total
from mcsweep.random.conditionals import ROOT_2_PI, scaled_tail

LOGIT, PROBIT, POISSON = range(3)
Y, ETA, U, W, SLOPE, OFFSET, LEVERAGE, ROWS = range(basis.ROWS, basis.ROWS + 8)  # after the basis. SLOPE is w' / w
MOST_FIRTH_STEPS, FIRTH_SETTLED, ROUGHLY = 5000, SETTLED / 100, 1e-2  # its steps converge only linearly
LEAST_VARIANCE, LEAST_LEVERAGE = 0.5, 0.2  # of a row's eta, and of the row, if it may hold the fit
MOST_ROWS_TRIED, PUSHES = 4, (6.0, 30.0)


# Each link's u, w and slope, in forms that stay accurate when a mean is near 0 or 1


def _logit(y: Any, eta: Any) -> Any:
    odds = exp(-abs(eta))
    larger = 1 / (1 + odds)
    smaller = odds * larger
    u = choose(eta > 0, y - 1 + smaller, y - smaller)
    return u, smaller * larger, choose(eta > 0, smaller - larger, larger - smaller)


def _probit(y: Any, eta: Any, is_expected: Any) -> Any:
    height, scaled = exp(-0.5 * eta * eta), scaled_tail(abs(eta))
    far, near = 1 / (ROOT_2_PI * scaled), height / (ROOT_2_PI * (1 - height * scaled))
    of_one, of_zero = choose(eta > 0, near, far), choose(eta > 0, far, near)  # the density over each outcome's chance
    observed = y * of_one * (of_one + eta) + (1 - y) * of_zero * (of_zero - eta)
    return y * of_one - (1 - y) * of_zero, choose(is_expected > 0, near * far, observed), of_zero - of_one - 2 * eta


def _poisson(y: Any, eta: Any) -> Any:
    mean = exp(eta)
    return y - mean, mean, mean * 0 + 1


def _log_likelihood(y: Any, eta: Any, link: Any) -> Any:
    """Of one row, less what does not depend on eta."""
    size, (own, other) = abs(eta), (choose(eta > 0, y, 1 - y), choose(eta > 0, 1 - y, y))
    far = log(scaled_tail(size)) - 0.5 * size * size  # the normal's farther tail
    logit, probit = -other * size - log1p(exp(-size)), other * far + own * log1p(-exp(far))
    return choose(link == LOGIT, logit, choose(link == PROBIT, probit, y * eta - exp(eta)))


_log_likelihoods = applying(_log_likelihood)
_logits, _probits, _poissons = applying(_logit, LONG), applying(_probit, LONG // 2), applying(_poisson, LONG)
_penalised = applying(lambda u, w, slope, h: (u + 0.5 * w * h * slope, w * (1 + w * h)))
_rough_odds = applying(lambda y, offset, factor: factor * (y - 0.5) - offset)
_rough_logs = applying(lambda y, offset: log(y + 0.5) - offset)
_outside = summing(lambda y, most: [np.where((y < 0) | (y > most), 1.0, 0.0)], 1)


@routine
def _terms(link: int, is_expected: int, y: Floats, n: int) -> None:
    """`y` is the first of the rows, each of length n."""
    given, outs = (y, at(y, (ETA - Y) * n)), (at(y, (U - Y) * n), at(y, (W - Y) * n), at(y, (SLOPE - Y) * n))
    if link == LOGIT:
        _logits(outs, given, n, ())
    elif link == PROBIT:
        _probits(outs, given, n, (float(is_expected),))
    else:
        _poissons(outs, given, n, ())


@inline
def _inform(Q: Any, A: Any, p: int, link: int, is_expected: int) -> None:
    """The equations at the current coefficients."""
    equations.combine(row(Q, p + ETA), row(Q, p + OFFSET), 1.0, row(A, p + COEF), floats(Q), Q.shape[1], p)
    _terms(link, is_expected, row(Q, p + Y), Q.shape[1])
    equations.form(A, Q, row(Q, p + W), row(Q, p + U))


@routine
def _penalise(Q: Writable, A: Writable, p: int) -> None:
    """Add Firth's term to u. Weights of w (1 + h) then give better steps."""
    u, w = row(Q, p + U), row(Q, p + W)
    equations.leverages(row(Q, p + LEVERAGE), A, Q, row(Q, p + ETA))
    _penalised((u, w), (u, w, row(Q, p + SLOPE), row(Q, p + LEVERAGE)), Q.shape[1], ())
    equations.form(A, Q, w, u)


@routine
def _climb(Q: Writable, A: Writable, p: int, link: int, firth: int, settled: float) -> int:
    """From the coefficients in A. Returns whether it reached a mode, whose covariance A then has."""
    promised = 0.0
    for _ in range(MOST_FIRTH_STEPS if firth else MOST_STEPS):
        _inform(Q, A, p, link, firth)
        is_curved = equations.solve(A)
        if firth and is_curved:
            _penalise(Q, A, p)
            equations.solve(A)
        if overshoots(A, promised) or (firth and promised and not is_curved):
            go_half_back(A)
            promised *= 0.5
            continue
        if not is_curved:
            break
        promised, change = take_step(A)
        if change < settled**2:
            if firth or link == PROBIT:
                _inform(Q, A, p, link, 1)
                equations.solve(A)
            return True
    return False


@routine
def _height(Q: Writable, A: Writable, n: int, p: int, link: int) -> float:
    """The penalised log likelihood at the mode that was last reached."""
    _log_likelihoods((row(Q, p + U),), (row(Q, p + Y), row(Q, p + ETA)), n, (float(link),))
    return total(Q[p + U, :n]) + 0.5 * total(np.log(A[p + PIVOT, :p]))


@routine
def _reach_higher_mode(Q: Writable, A: Writable, n: int, p: int, link: int) -> int:
    """Returns whether it did. The rows of Q must be those of the mode in A."""
    height = _height(Q, A, n, p, link)
    equations.leverages(row(Q, p + LEVERAGE), A, Q, row(Q, p + U))
    variances = Q[p + LEVERAGE, :n].copy()
    leverages = variances * Q[p + W, :n] * (variances > LEAST_VARIANCE)
    for _ in range(MOST_ROWS_TRIED):
        i = leverages.argmax()
        if not leverages[i] > LEAST_LEVERAGE:
            break
        leverages[i] = 0.0
        for push in PUSHES:
            trial, outwards = A.copy(), 1.0 if link != POISSON and Q[p + Y, i] > 0.5 else -1.0
            for j in range(p):
                trial[p + COEF, :p] += outwards * push / variances[i] * Q[j, i] * A[j, :p]
            is_higher = _climb(Q, trial, p, link, True, ROUGHLY) and _height(Q, trial, n, p, link) > height + 1e-8
            if is_higher and _climb(Q, trial, p, link, True, FIRTH_SETTLED):
                A[:] = trial
                return True
    return False


@routine
def _glm(X: Matrix, y: Vector, link: int, offset: Vector, firth: int) -> Fitted:
    (n, p), Q = X.shape, basis.transposed(X, ROWS)
    basis.put(Q, p + Y, y)
    basis.put(Q, p + OFFSET, offset)
    start, given = (row(Q, p + basis.Y),), (row(Q, p + Y), row(Q, p + OFFSET))  # least squares on a rough eta
    if link == POISSON:
        _rough_logs(start, given, n, ())
    else:
        _rough_odds(start, given, n, (4.0 if link == LOGIT else ROOT_2_PI,))
    A, inverse, reason = basis.least_squares(Q, p)
    events = total(y)
    if reason or not abs(events + total(offset)) < math.inf:
        return basis.failed(p, reason or NOT_FINITE)
    if _outside(given[:1], n, (math.inf if link == POISSON else 1.0,))[0]:
        raise ValueError("y must be from 0 to 1 for the binomial, and at least 0 for the Poisson")
    if not firth and events == 0:
        return basis.failed(p, NO_EVENTS)
    if not _climb(Q, A, p, link, firth, FIRTH_SETTLED if firth else SETTLED):
        return basis.failed(p, NOT_CONVERGED if firth else SEPARATION)
    while firth and _reach_higher_mode(Q, A, n, p, link):
        pass
    return basis.fitted(inverse, A, A, 1.0, math.inf, 1.0, 0.0)


@routine
def _link(family: basis.Text, link: basis.Text) -> int:
    if family == "binomial" and (not link or link == "logit" or link == "probit"):
        return PROBIT if link == "probit" else LOGIT
    if family == "poisson" and (not link or link == "log"):
        return POISSON
    raise ValueError('family must be "binomial", with link "logit" or "probit", or "poisson", with link "log"')


@portable
def glm(X: Any, y: Any, family: str, link: str | None = None, offset: Any = None, firth: bool = False) -> Fit:
    """A logistic, probit or Poisson regression, by maximum likelihood or with Firth's penalty."""
    design = basis.as_design(X)
    response, own_offset = basis.for_each_row(design, y), basis.optional(design, offset)
    return _glm(design, response, _link(family, "" if link is None else link), own_offset, int(firth))
