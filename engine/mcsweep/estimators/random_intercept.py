"""y = X b + u[group] + e, with Var(e) = s^2 and Var(u) = ratio s^2, by restricted maximum likelihood.

A group of m rows whose means are x and y has the weight c = m / (1 + ratio m). Add c times their products to the
products within groups: that gives the normal equations, with the matrix A, and the residual sum of squares, RSS. Then

    -2 log likelihood = sum log(1 + ratio m) + log |A| + (n - p) log RSS
    its slope         = sum c - sum c^2 (x' A^-1 x + (n - p) (y - x'b)^2 / RSS)

A grid of ratios brackets each minimum, and the best is taken. It may be at 0. A column that varies within groups has
n - G degrees of freedom, less the number of such columns. Any other has G, less the number of those.
"""

import math
from typing import Annotated, Any, TypeAlias

import numpy as np
from numba import types

from mcsweep.declare.fits import NO_DF, NOT_CONVERGED, NOT_FINITE, Fit
from mcsweep.estimators import basis
from mcsweep.estimators import normal_equations as equations
from mcsweep.estimators.basis import ONES, Writable, Y
from mcsweep.estimators.normal_equations import COEF, FLAT, PIVOT, SCORE, STEP, padded, row
from mcsweep.native.intrinsics import floats, keep_alive
from mcsweep.native.portable import portable
from mcsweep.native.routines import inline, routine
from mcsweep.numerics.elementary import log
from mcsweep.numerics.roots import brentq
from mcsweep.numerics.sorting import codes
from mcsweep.numerics.vectors import Matrix, Vector, dot, total

Fitted: TypeAlias = Annotated[Any, basis.fit_type(types.float64[::1])]
SIZE, WEIGHT, SPARE, LEVERAGE, ROWS = range(Y + 1, Y + 6)  # the rows after the groups' means
GROWTH, HIGHEST_RATIO = 4.0, 1e15


@routine
def _fit(ratio: float, within: Matrix, squares: float, means: Writable, A: Writable) -> float:
    """Solve A. `squares` is the sum of y's within groups. Returns the RSS, or NaN."""
    p, count = len(A) - equations.ROWS, means.shape[1]
    size, c, weighted = row(means, p + SIZE), row(means, p + WEIGHT), row(means, p + SPARE)
    for g in range(count):
        c[g] = size[g] / (1 + ratio * size[g])
    basis.multiply((weighted,), (c, row(means, p + Y)), count, ())
    equations.form(A, means, c, weighted)
    for i in range((p + PIVOT + 1) * padded(p)):
        floats(A)[i] += floats(within)[i]
    whole = squares + dot(weighted, row(means, p + Y), count)
    rss = whole - dot(row(A, p + SCORE), row(A, p + STEP), p) if equations.solve(A) else math.nan
    return rss if rss > FLAT * whole else math.nan


@routine
def _slope(ratio: float, within: Matrix, squares: float, means: Writable, A: Writable, n: int) -> float:
    p, count, rss = len(A) - equations.ROWS, means.shape[1], _fit(ratio, within, squares, means, A)
    c, h, r = row(means, p + WEIGHT), row(means, p + LEVERAGE), row(means, p + SPARE)
    equations.leverages(h, A, means, r)
    equations.combine(r, row(means, p + Y), -1.0, row(A, p + STEP), floats(means), count, p)
    for g in range(count):
        h[g] = 1 - c[g] * (h[g] + (n - p) / rss * r[g] ** 2)
    return dot(c, h, count)


@routine
def _deviance(ratio: float, within: Matrix, squares: float, means: Writable, A: Writable, n: int) -> float:
    p = len(A) - equations.ROWS
    deviance = (n - p) * log(_fit(ratio, within, squares, means, A))
    for size in means[p + SIZE]:
        deviance += log(1 + ratio * size)
    for j in range(p):
        deviance += log(A[p + PIVOT, j])
    return deviance


@inline
def _best_ratio(sizes: Any, within: Any, squares: float, means: Any, A: Any, n: int) -> float:
    """NaN if there is none."""
    low, high, before = 0.0, 0.25 / sizes.max(), _slope(0.0, within, squares, means, A, n)
    best, least = (0.0, _deviance(0.0, within, squares, means, A, n)) if before >= 0 else (math.nan, math.inf)
    while high < HIGHEST_RATIO and before == before and (before < 0 or high * sizes.min() < 300):
        after = _slope(high, within, squares, means, A, n)
        if before < 0 <= after:
            ratio = brentq(_slope, low, high, (within, squares, means, A, n), 0.0, 1e-11)
            deviance = _deviance(ratio, within, squares, means, A, n)
            if deviance < least:
                best, least = ratio, deviance
        low, high, before = high, GROWTH * high, after
    return best


@inline
def _degrees_of_freedom(X: Any, labels: Any, count: int) -> Any:
    (n, p), example = X.shape, np.empty(count, np.int64)
    for i in range(n):
        example[labels[i]] = i
    varies = np.zeros(p, np.bool_)
    for i in range(n):
        for j in range(p):
            varies[j] |= X[i, j] != X[example[labels[i]], j]
    return np.where(varies, 1.0 * (n - count - varies.sum()), 1.0 * (count - (~varies).sum()))


@routine
def _random_intercept(X: Matrix, y: Vector, groups: Vector) -> Fitted:
    (n, p), Q, (labels, count) = X.shape, basis.transposed(X, basis.ROWS), codes(groups)
    basis.put(Q, p + Y, y)
    (A, inverse, reason), df = basis.least_squares(Q, p), _degrees_of_freedom(X, labels, count)
    if reason or not abs(total(y) + total(groups)) < math.inf:
        return basis.failed(p, reason or NOT_FINITE, df * math.nan)
    if df.min() < 1 or not 1 < count < n:
        return basis.failed(p, NO_DF, df * math.nan)
    basis.residuals(Q, A, p)  # which serve as y
    means, within = np.zeros((p + ROWS, padded(count))), equations.blank(p)
    for i in range(n):
        means[p + SIZE, labels[i]] += 1
        for j in range(p + Y + 1):
            means[j, labels[i]] += Q[j, i]
    for j in range(p + Y + 1):
        means[j, :count] /= means[p + SIZE, :count]
        for i in range(n):
            Q[j, i] -= means[j, labels[i]]
    equations.form(within, Q, row(Q, p + ONES), row(Q, p + Y))
    squares = dot(row(Q, p + Y), row(Q, p + Y), n)
    keep_alive(Q)
    ratio = _best_ratio(means[p + SIZE, :count], within, squares, means, A, n)
    scale = _fit(ratio, within, squares, means, A) / (n - p)
    if not scale < math.inf:
        return basis.failed(p, NOT_CONVERGED, df * math.nan)
    A[p + COEF] += A[p + STEP]
    return basis.fitted(inverse, A, A, scale, df, scale, ratio * scale)


@portable
def random_intercept(X: Any, y: Any, groups: Any) -> Fit:
    """A linear mixed model with an intercept for each group. The fit's `group_variance` is their variance."""
    design = basis.as_design(X)
    return _random_intercept(design, basis.for_each_row(design, y), basis.for_each_row(design, groups))
