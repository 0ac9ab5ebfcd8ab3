"""What the fits share. Each works on an orthonormal basis Q of the columns of X = Q R, so that neither their scales nor
their correlations cost any accuracy, and then maps its coefficients and their covariance back through R^-1.

Columns are held as rows, padded with zeros to a multiple of eight, so that sums over the observations are in vectors.
"""

import math
from typing import Annotated, Any, TypeAlias

import numpy as np
from numba import types

from mcsweep.declare.fits import NOT_FINITE, SINGULAR, Fit
from mcsweep.native.intrinsics import at, floats, keep_alive
from mcsweep.native.routines import inline
from mcsweep.native.vectors import dotting, updating
from mcsweep.numerics.vectors import contiguous, dot

COLLINEAR = 1e-10  # the share of a column's length that must be left when those before it are regressed out
FLAT = 1e-13  # the same, squared, for a matrix of information
_VECTOR, _MATRIX = types.float64[::1], types.float64[:, ::1]
_add_multiple, _scale = updating(lambda x, y, factor: x + factor * y), updating(lambda x, _, factor: x * factor)
_one_dot, _two_dots, _four_dots = map(dotting, (1, 2, 4))
multiply = updating(lambda x, y: x * y)


def fit_type(df: Any) -> Any:
    return types.NamedTuple(
        [_VECTOR, _VECTOR, _MATRIX, df, types.boolean, types.float64, types.float64, types.int64], Fit
    )


Text: TypeAlias = Annotated[str, types.unicode_type]
Fitted: TypeAlias = Annotated[Any, fit_type(types.float64)]


@inline
def row(matrix: Any, i: int) -> Any:
    """A pointer, which is good while the matrix is still in use."""
    return at(floats(matrix), i * matrix.shape[1])


@inline
def as_design(X: Any) -> Any:
    """A vector is one column."""
    given = contiguous(X)
    return given.reshape((len(given), given.size // len(given) if len(given) else given.shape[-1] or 1))


@inline
def for_each_row(X: Any, values: Any) -> Any:
    """As a vector. A matrix of one column will do."""
    given = contiguous(values)
    if given.size != len(given):
        raise ValueError("only X may have several columns: the other arrays need one value for each of its rows")
    if len(given) != len(X):
        raise ValueError("X must have a row for each value of the other arrays")
    return given.reshape(len(given))


@inline
def optional(X: Any, values: Any) -> Any:
    if values is None:
        return np.empty(0)
    return for_each_row(X, values)


@inline
def padded(rows: int, length: int) -> Any:
    return np.zeros((rows, (length + 7) & -8))


@inline
def transposed(X: Any, spare: int) -> Any:
    """With some spare rows after the columns."""
    n, p = X.shape
    out, source = padded(p + spare, n), floats(X)
    for j in range(p):
        column = row(out, j)
        for i in range(n):
            column[i] = source[i * p + j]
    return out


@inline
def add_multiple(out: Any, factor: float, x: Any, count: int) -> None:
    _add_multiple(out, out, x, count, (factor,))


@inline
def orthonormalise(Q: Any, p: int) -> tuple[Any, int]:
    """Modified Gram-Schmidt on the first p rows, in place. Returns R^-1, and 0 or why it cannot be done."""
    n, inverse = Q.shape[1], np.zeros((p, p))
    for j in range(p):
        column, inverse[j, j] = row(Q, j), 1.0
        before = dot(column, column, n)
        if not before < math.inf:
            return inverse, NOT_FINITE
        for k in range(j):
            share = dot(row(Q, k), column, n)
            add_multiple(column, -share, row(Q, k), n)
            for i in range(k + 1):
                inverse[i, j] -= share * inverse[i, k]
        left = dot(column, column, n)
        if not left > COLLINEAR**2 * before:
            return inverse, SINGULAR
        scale = 1 / math.sqrt(left)
        _scale(column, column, column, n, (scale,))
        for i in range(j + 1):
            inverse[i, j] *= scale
    keep_alive(Q)
    return inverse, 0


@inline
def regress_out(Q: Any, p: int, n: int) -> Any:
    """Turn the row after the basis into its residuals. Returns its coefficients."""
    coef = np.empty(p)
    for j in range(p):
        coef[j] = dot(row(Q, j), row(Q, p), Q.shape[1])
        add_multiple(row(Q, p), -coef[j], row(Q, j), n)
    return coef


@inline
def add_dots(out: Any, sign: float, x: Any, Q: Any, count: int) -> None:
    """Add sign times x's product with each of the first rows. `out` and `x` are pointers."""
    for k in range(0, count - 3, 4):
        found = _four_dots(x, row(Q, k), Q.shape[1])
        for i in range(4):
            out[k + i] += sign * found[i]
    if count & 2:
        first, second = _two_dots(x, row(Q, count & -4), Q.shape[1])
        out[count & -4] += sign * first
        out[(count & -4) + 1] += sign * second
    if count & 1:
        out[count - 1] += sign * _one_dot(x, row(Q, count - 1), Q.shape[1])[0]


@inline
def add_products(out: Any, sign: float, Q: Any, weights: Any, spare: Any) -> None:
    """Add sign Q W Q' to the lower triangle. `weights` and `spare` are pointers."""
    for j in range(len(out)):
        multiply(spare, weights, row(Q, j), Q.shape[1], ())
        add_dots(row(out, j), sign, spare, Q, j + 1)


@inline
def invert_root(a: Any) -> bool:
    """Turn the lower triangle of a = L L' into L^-1. Returns whether it is clearly positive definite."""
    for i in range(len(a)):
        whole = a[i, i]
        for j in range(i - 1, -1, -1):  # row i of L
            own = 0.0
            for k in range(j + 1):
                own += a[j, k] * a[i, k]
            a[i, j] = own
            a[i, i] -= own * own
        if not a[i, i] > FLAT * whole:
            return False
        a[i, i] = 1 / math.sqrt(a[i, i])
        for j in range(i):
            own = 0.0
            for k in range(j, i):
                own -= a[i, k] * a[k, j]
            a[i, j] = own * a[i, i]
    return True


@inline
def newton_step(root: Any, score: Any, step: Any) -> None:
    """step = L'^-1 L^-1 score, from what invert_root leaves."""
    step[:] = 0.0
    for i in range(len(step)):
        own = 0.0
        for k in range(i + 1):
            own += root[i, k] * score[k]
        for k in range(i + 1):
            step[k] += root[i, k] * own


@inline
def covariance(root: Any, p: int) -> Any:
    """The lower triangle of L'^-1 L^-1."""
    out = np.zeros((p, p))
    for k in range(p):
        for i in range(k + 1):
            for j in range(i + 1):
                out[i, j] += root[k, i] * root[k, j]
    return out


@inline
def fitted(inverse: Any, coef: Any, cov: Any, df: Any, scale: float, group_variance: float) -> Fit:
    """From the coefficients of Q, and the lower triangle of their covariance."""
    p = len(inverse)
    b, se, whole = np.zeros(p), np.empty(p), np.empty((p, p))
    for i in range(p):
        for k in range(i, p):
            b[i] += inverse[i, k] * coef[k]
        for j in range(p):  # se serves as row i of R^-1 cov
            own = 0.0
            for k in range(i, p):
                own += inverse[i, k] * cov[max(j, k), min(j, k)]
            se[j] = own
        for j in range(i + 1):
            own = 0.0
            for k in range(j, p):
                own += se[k] * inverse[j, k]
            whole[i, j] = whole[j, i] = own
    for i in range(p):
        se[i] = math.sqrt(max(whole[i, i], 0.0))
    return Fit(b, se, whole, df, True, scale, group_variance, 0)


@inline
def failed(p: int, reason: int, df: Any = math.nan) -> Fit:
    nan = math.nan
    return Fit(np.full(p, nan), np.full(p, nan), np.full((p, p), nan), df, False, nan, nan, reason + 0)
