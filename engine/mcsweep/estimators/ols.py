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
from mcsweep.estimators.basis import Fitted, row
from mcsweep.native.intrinsics import floats, keep_alive
from mcsweep.native.portable import portable
from mcsweep.native.routines import inline, routine
from mcsweep.numerics.sorting import codes
from mcsweep.numerics.vectors import Matrix, Vector, dot

CLASSICAL, HC0, HC1, HC2, HC3 = range(5)


@inline
def _by_cluster(Q: Any, p: int, clusters: Any, cov: Any) -> int:
    labels, count = codes(clusters)
    scores = np.zeros((p, count))
    for j in range(p):
        for i in range(len(labels)):
            scores[j, labels[i]] += Q[j, i] * Q[p, i]
        for k in range(j + 1):
            cov[j, k] = dot(row(scores, j), row(scores, k), count)
    keep_alive(scores)
    return count


@inline
def _sandwich(Q: Any, n: int, p: int, kind: int, cov: Any) -> bool:
    squares, room = row(Q, p), row(Q, p + 1)
    for i in range(n):
        squares[i], room[i] = squares[i] ** 2, 1.0
    for j in range(p if kind >= HC2 else 0):
        for i in range(n):
            room[i] -= Q[j, i] ** 2
    exists = True
    for i in range(n if kind >= HC2 else 0):
        squares[i] /= room[i] if kind == HC2 else room[i] ** 2
        exists &= room[i] > 1e-12
    basis.add_products(cov, n / (n - p) if kind == HC1 else 1.0, Q, squares, room)
    return exists


@routine
def _ols(X: Matrix, y: Vector, weights: Vector, kind: int, clusters: Vector) -> Fitted:
    (n, p), Q = X.shape, basis.transposed(X, 2)
    residuals = row(Q, p)
    for i in range(n):
        residuals[i] = y[i]
    for i in range(len(weights)):
        if weights[i] <= 0:
            raise ValueError("weights must be above 0: leave out the other rows")
        Q[: p + 1, i] *= math.sqrt(weights[i])
    inverse, reason = basis.orthonormalise(Q, p)
    if reason or n == p:
        return basis.failed(p, reason or NO_DF)
    coef, cov, df = basis.regress_out(Q, p, n), np.zeros((p, p)), n - p
    scale = dot(residuals, residuals, n) / (n - p)
    if not scale + dot(floats(clusters), floats(clusters), len(clusters)) < math.inf:
        return basis.failed(p, NOT_FINITE)
    if len(clusters):
        df = _by_cluster(Q, p, clusters, cov) - 1
        cov *= 1.0 if kind == HC0 else (df + 1) * (n - 1) / (df * (n - p))
    elif kind == CLASSICAL:
        for j in range(p):
            cov[j, j] = scale
    elif not _sandwich(Q, n, p, kind, cov):
        return basis.failed(p, FULL_LEVERAGE)
    keep_alive(Q)
    return basis.fitted(inverse, coef, cov, float(df), scale, 0.0) if df else basis.failed(p, NO_DF)


@routine
def _kind(cov: basis.Text) -> int:
    for kind, name in enumerate(("classical", "HC0", "HC1", "HC2", "HC3")):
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
