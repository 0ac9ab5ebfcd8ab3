"""y = X b + u[group] + e, with Var(e) = s^2 and Var(u) = ratio s^2, by restricted maximum likelihood.

A group of m rows whose means of (X, y) are z has the weight c = m / (1 + ratio m). With W the products within groups,
let W + sum c z z' = L L'. Then L holds the fit, its last pivot is the residual sum of squares, and

    -2 log likelihood = sum log(1 + ratio m) + 2 sum_(j < p) log L_jj + 2 (n - p) log L_pp
    its slope         = sum c - sum c^2 (v_0^2 + ... + v_(p-1)^2 + (n - p) v_p^2),   v = L^-1 z

A grid of ratios brackets each minimum, and the best is taken. It may be at 0. A column that varies within groups has
n - G degrees of freedom, less the number of such columns. Any other has G, less the number of those.
"""

import math
from typing import Annotated, Any, TypeAlias

import numpy as np
from numba import types

from mcsweep.declare.fits import NO_DF, NOT_CONVERGED, NOT_FINITE, Fit
from mcsweep.estimators import basis
from mcsweep.estimators.basis import row
from mcsweep.native.intrinsics import keep_alive
from mcsweep.native.portable import portable
from mcsweep.native.routines import inline, routine
from mcsweep.numerics.elementary import log
from mcsweep.numerics.roots import brentq
from mcsweep.numerics.sorting import codes
from mcsweep.numerics.vectors import Matrix, Vector, dot, total

Fitted: TypeAlias = Annotated[Any, basis.fit_type(types.float64[::1])]
Writable: TypeAlias = Annotated[Any, types.float64[:, ::1]]
SIZE, WEIGHT, SPARE, SQUARES, ROWS = range(5)  # the rows after the groups' means
GROWTH, HIGHEST_RATIO = 4.0, 1e15


@routine
def _slope(ratio: float, within: Matrix, means: Writable, n: int, root: Writable) -> float:
    """It leaves L^-1 in `root`."""
    p, count = len(root) - 1, means.shape[1]
    size, c, v, squares = (
        row(means, p + 1 + SIZE),
        row(means, p + 1 + WEIGHT),
        row(means, p + 1 + SPARE),
        row(means, p + 1 + SQUARES),
    )
    for g in range(count):
        c[g], squares[g] = size[g] / (1 + ratio * size[g]), 0.0
    for j in range(p + 1):
        for k in range(j + 1):
            root[j, k] = within[j, k]
    basis.add_products(root, 1.0, means, c, v)
    if not basis.invert_root(root):
        return math.nan
    for j in range(p + 1):
        means[p + 1 + SPARE] = 0.0
        for k in range(j + 1):
            basis.add_multiple(v, root[j, k], row(means, k), count)
        for g in range(count):
            squares[g] += (n - p if j == p else 1) * v[g] ** 2
    for g in range(count):
        squares[g] = 1 - c[g] * squares[g]
    return dot(c, squares, count)


@inline
def _deviance(ratio: float, sizes: Any, n: int, root: Any) -> float:
    p, deviance = len(root) - 1, 0.0
    for size in sizes:
        deviance += log(1 + ratio * size)
    for j in range(p + 1):
        deviance -= 2 * (n - p if j == p else 1) * log(root[j, j])
    return deviance


@inline
def _best_ratio(within: Any, means: Any, count: int, n: int, root: Any) -> float:
    """NaN if there is none."""
    sizes, low, before = means[len(root) + SIZE, :count], 0.0, _slope(0.0, within, means, n, root)
    best, least = (0.0, _deviance(0.0, sizes, n, root)) if before >= 0 else (math.nan, math.inf)
    high = 0.25 / sizes.max()
    while high < HIGHEST_RATIO and before == before and (before < 0 or high * sizes.min() < 300):
        after = _slope(high, within, means, n, root)
        if before < 0 <= after:
            ratio = brentq(_slope, low, high, (within, means, n, root), 0.0, 1e-11)
            if _deviance(ratio, sizes, n, root) < least:
                best, least = ratio, _deviance(ratio, sizes, n, root)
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
    (n, p), Q, (labels, count) = X.shape, basis.transposed(X, 1), codes(groups)
    (inverse, reason), df = basis.orthonormalise(Q, p), _degrees_of_freedom(X, labels, count)
    if reason or not abs(total(y) + total(groups)) < math.inf:
        return basis.failed(p, reason or NOT_FINITE, df * math.nan)
    if df.min() < 1 or not 1 < count < n:
        return basis.failed(p, NO_DF, df * math.nan)
    means, within, root = basis.padded(p + 1 + ROWS, count), np.zeros((p + 1, p + 1)), np.zeros((p + 1, p + 1))
    Q[p, :n] = y
    coef = basis.regress_out(Q, p, n)  # the residuals of least squares serve as y
    for i in range(n):
        means[p + 1 + SIZE, labels[i]] += 1
        for j in range(p + 1):
            means[j, labels[i]] += Q[j, i]
    for j in range(p + 1):
        means[j, :count] /= means[p + 1 + SIZE, :count]
        for i in range(n):
            Q[j, i] -= means[j, labels[i]]
        for k in range(j + 1):
            within[j, k] = dot(row(Q, j), row(Q, k), n)
    keep_alive(Q)
    ratio = _best_ratio(within, means, count, n, root)
    if not abs(_slope(ratio, within, means, n, root)) < math.inf:
        return basis.failed(p, NOT_CONVERGED, df * math.nan)
    scale = 1 / root[p, p] ** 2 / (n - p)
    return basis.fitted(
        inverse, coef - root[p, :p] / root[p, p], scale * basis.covariance(root, p), df, scale, ratio * scale
    )


@portable
def random_intercept(X: Any, y: Any, groups: Any) -> Fit:
    """A linear mixed model with an intercept for each group. The fit's `group_variance` is their variance."""
    design = basis.as_design(X)
    return _random_intercept(design, basis.for_each_row(design, y), basis.for_each_row(design, groups))
