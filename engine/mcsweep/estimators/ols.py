"""Least squares: b = (X'X)^-1 X'y, with residuals r, leverages h and B = (X'X)^-1.

Weights scale the rows by their roots. The covariances are:

classical   s^2 B,   s^2 = r'r / (n - p)
HC0 to HC3  B X' diag(k r^2) X B,   k = 1, n / (n - p), 1 / (1 - h) or 1 / (1 - h)^2
clusters    c B (sum over the G clusters of X_g' r_g r_g' X_g) B,   c = G (n - 1) / ((G - 1) (n - p)),  on G - 1 df
"""

import math
from typing import Any

import numpy as np

from mcsweep.declare.fits import FULL_LEVERAGE, NO_DF, NOT_FINITE, Fit
from mcsweep.estimators import basis
from mcsweep.estimators import normal_equations as equations
from mcsweep.estimators.basis import ONES, Fitted, Writable, Y
from mcsweep.estimators.normal_equations import COEF, SCORE, STEP, row
from mcsweep.native.intrinsics import keep_alive
from mcsweep.native.portable import portable
from mcsweep.native.routines import routine
from mcsweep.numerics.sorting import codes
from mcsweep.numerics.vectors import Matrix, Vector, dot, total

CLASSICAL, HC0, HC1, HC2, HC3 = range(5)
LEVERAGE, SPARE, ROWS = range(basis.ROWS, basis.ROWS + 3)
MOST_EXPLAINED = 1e6  # times the residual sum of squares, beyond which the fit is refined


@routine
def _by_cluster(meat: Writable, Q: Writable, p: int, clusters: Vector) -> int:
    labels, count = codes(clusters)
    scores = np.zeros((p, equations.padded(count)))
    for j in range(p):
        for i in range(len(labels)):
            scores[j, labels[i]] += Q[j, i] * Q[p + Y, i]
    equations.form(meat, scores, row(Q, p + ONES), row(Q, p + ONES))
    keep_alive(scores)
    return count


@routine
def _by_row(meat: Writable, Q: Writable, A: Writable, p: int, kind: int) -> int:
    """Returns whether it exists."""
    squares, h, n, exists = row(Q, p + Y), row(Q, p + LEVERAGE), Q.shape[1], True
    basis.multiply((squares,), (squares, squares), n, ())
    if kind >= HC2:
        equations.leverages(h, A, Q, row(Q, p + SPARE))
        for i in range(n):
            squares[i] /= 1 - h[i] if kind == HC2 else (1 - h[i]) ** 2
            exists &= 1 - h[i] > 1e-12
    equations.form(meat, Q, squares, squares)
    return exists


@routine
def _ols(X: Matrix, y: Vector, weights: Vector, kind: int, clusters: Vector) -> Fitted:
    (n, p), Q = X.shape, basis.transposed(X, ROWS)
    basis.put(Q, p + Y, y)
    if len(weights):
        if (weights <= 0).any():
            raise ValueError("weights must be above 0: leave out the other rows")
        basis.put(Q, p + SPARE, np.sqrt(weights))
        for j in range(p + Y + 1):
            basis.multiply((row(Q, j),), (row(Q, j), row(Q, p + SPARE)), n, ())
    A, inverse, reason = basis.least_squares(Q, p)
    if reason or n == p:
        return basis.failed(p, reason or NO_DF)
    rss = basis.residuals(Q, A, p)
    if dot(row(A, p + SCORE), row(A, p + STEP), p) > MOST_EXPLAINED * rss:
        equations.form(A, Q, row(Q, p + ONES), row(Q, p + Y))
        equations.solve(A)
        A[p + COEF] += A[p + STEP]
        rss = basis.residuals(Q, A, p)
    if not rss + abs(total(clusters)) < math.inf:
        return basis.failed(p, NOT_FINITE)
    cov, factor, df = A, rss / (n - p), n - p
    if len(clusters) or kind != CLASSICAL:
        meat, factor = equations.blank(p), n / (n - p) if kind == HC1 else 1.0
        if len(clusters):
            df = _by_cluster(meat, Q, p, clusters) - 1
            factor = 1.0 if kind == HC0 else (df + 1) * (n - 1) / (df * (n - p))
        elif not _by_row(meat, Q, A, p, kind):
            return basis.failed(p, FULL_LEVERAGE)
        cov = equations.sandwiched(A, meat, p)
        keep_alive(meat)
    keep_alive(Q)
    return basis.fitted(inverse, A, cov, factor, float(df), rss / (n - p), 0.0) if df else basis.failed(p, NO_DF)


@routine
def _kind(cov: basis.Text) -> int:
    if cov == "classical":
        return CLASSICAL
    for kind, name in enumerate(("HC0", "HC1", "HC2", "HC3"), HC0):
        if cov == name:
            return kind
    raise ValueError('cov must be "classical", "HC0", "HC1", "HC2" or "HC3"')


@portable
def ols(X: Any, y: Any, weights: Any = None, cov: str = "classical", clusters: Any = None) -> Fit:
    """Least squares, with classical, heteroscedasticity-consistent or cluster-robust standard errors."""
    design, kind = basis.as_design(X), _kind(cov)
    response = basis.for_each_row(design, y)
    own_weights, labels = basis.optional(design, weights), basis.optional(design, clusters)
    if len(labels) and kind >= HC2:
        raise ValueError('with clusters, leave cov out, or give "HC0" for no small-sample factor')
    return _ols(design, response, own_weights, kind, labels)
