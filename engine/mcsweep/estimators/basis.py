"""What the fits share: their arguments, and a basis for the columns of X.

The normal equations lose digits if the columns are nearly collinear, as one far from 0 is with an intercept. Such an X
is first factored as Q R with Q orthonormal, and the coefficients of Q and their covariance are mapped back by R^-1.
"""

import math
from typing import Annotated, Any, TypeAlias

import numpy as np
from numba import types

from mcsweep.declare.fits import NOT_FINITE, SINGULAR, Fit
from mcsweep.estimators import normal_equations as equations
from mcsweep.estimators.normal_equations import COEF, LENGTH, PIVOT, STEP, padded, row, scale
from mcsweep.native.intrinsics import floats, keep_alive, roomy
from mcsweep.native.loops import applying
from mcsweep.native.routines import by_type, inline, routine
from mcsweep.numerics.vectors import contiguous, dot, flat, transpose

COLLINEAR = 1e-10  # the share of a column's length that must be left when those before it are regressed out
MOST_INFLATION = 100  # of any coefficient's variance by the other columns, if X is to serve as it is
Y, ONES, ROWS = range(3)  # the first rows after the basis
_VECTOR, _MATRIX = types.float64[::1], types.float64[:, ::1]
_add_multiple = applying(lambda x, y, factor: x + factor * y)
multiply = applying(lambda x, y: x * y)


def fit_type(df: Any) -> Any:
    return types.NamedTuple(
        [_VECTOR, _VECTOR, _MATRIX, df, types.boolean, types.float64, types.float64, types.int64], Fit
    )


Text: TypeAlias = Annotated[str, types.unicode_type]
Writable: TypeAlias = Annotated[Any, _MATRIX]
Fitted: TypeAlias = Annotated[Any, fit_type(types.float64)]


@by_type
def as_design(X: Any) -> Any:
    """A vector is one column."""

    def reshaped(X: Any) -> Any:
        given = contiguous(X)
        return given.reshape((len(given), given.size // len(given) if len(given) else given.shape[-1] or 1))

    return (lambda X: contiguous(X)) if getattr(X, "ndim", 0) == 2 else reshaped


@inline
def for_each_row(X: Any, values: Any) -> Any:
    """As a vector. A matrix of one column will do."""
    given = contiguous(values)
    if given.size != len(given):
        raise ValueError("only X may have several columns: the other arrays need one value for each of its rows")
    if len(given) != len(X):
        raise ValueError(
            "X must have a row for each value of the other arrays, and none of them may be a single number"
        )
    return flat(given)


@inline
def optional(X: Any, values: Any) -> Any:
    if values is None:
        return np.empty(0)
    return for_each_row(X, values)


@inline
def put(Q: Any, k: int, values: Any) -> None:
    """A row gets these values, or zeros if there are none."""
    if len(values):
        scale(row(Q, k), floats(values), 1.0, len(values))
        keep_alive(values)
    else:
        Q[k] = 0.0


@inline
def transposed(X: Any, rows: int) -> Any:
    """With this many rows after the columns, of which only ONES is set."""
    n, p = X.shape
    Q = roomy((p + rows, padded(n)))
    transpose(floats(X), p, n, p, floats(Q), padded(n))
    Q[p + ONES] = 1.0
    keep_alive(X)
    return Q


@routine
def _orthonormalise(Q: Writable, inverse: Writable, p: int) -> int:
    """Modified Gram-Schmidt on the first p rows, in place. It leaves R^-1, and returns 0 or why it cannot be done."""
    n = Q.shape[1]
    for j in range(p):
        column, inverse[j, j] = row(Q, j), 1.0
        before = dot(column, column, n)
        if not before < math.inf:
            return NOT_FINITE
        for k in range(j):
            share = dot(row(Q, k), column, n)
            _add_multiple((column,), (column, row(Q, k)), n, (-share,))
            for i in range(k + 1):
                inverse[i, j] -= share * inverse[i, k]
        left = dot(column, column, n)
        if not left > COLLINEAR**2 * before:
            return SINGULAR
        scale(column, column, 1 / math.sqrt(left), n)
        for i in range(j + 1):
            inverse[i, j] /= math.sqrt(left)
    return 0


@inline
def least_squares(Q: Any, p: int) -> tuple[Any, Any, int]:
    """Make the first p rows a good basis, and regress the next on them.

    Returns the solved equations with their coefficients, R^-1 or else an empty matrix, and 0 or why there is no basis.
    """
    A, inverse, reason = equations.blank(p), roomy((0, 0)), 0
    while not reason:
        equations.form(A, Q, row(Q, p + ONES), row(Q, p + Y))
        for j in range(p):
            A[p + LENGTH, j] = A[p + PIVOT, j]
        is_good = equations.solve(A)
        for j in range(p):
            is_good &= A[p + LENGTH, j] * A[j, j] < MOST_INFLATION
            A[p + COEF, j] = A[p + equations.STEP, j]
        if is_good or len(inverse):
            break
        inverse = np.zeros((p, padded(p)))
        reason = _orthonormalise(Q, inverse, p)
    return A, inverse, reason


@inline
def residuals(Q: Any, A: Any, p: int) -> float:
    """They replace y. Returns the sum of their squares."""
    r, n = row(Q, p + Y), Q.shape[1]
    equations.combine(r, r, -1.0, row(A, p + STEP), floats(Q), n, p)
    return dot(r, r, n)


@inline
def fitted(inverse: Any, A: Any, cov: Any, factor: float, df: Any, scale: float, group_variance: float) -> Fit:
    """From the coefficients in A, whose covariance is `factor` times `cov`."""
    p = len(A) - equations.ROWS
    coef, se, whole = roomy((p,)), roomy((p,)), roomy((p, p))
    cov = equations.sandwiched(inverse, cov, p) if len(inverse) else cov
    for i in range(p):
        coef[i] = dot(row(inverse, i), row(A, p + COEF), p) if len(inverse) else A[p + COEF, i]
        se[i] = math.sqrt(max(factor * cov[i, i], 0.0))
        for j in range(i + 1):
            whole[i, j] = whole[j, i] = factor * cov[i, j]
    return Fit(coef, se, whole, df, True, scale, group_variance, 0)


@inline
def failed(p: int, reason: int, df: Any = math.nan) -> Fit:
    nan = math.nan
    return Fit(np.full(p, nan), np.full(p, nan), np.full((p, p), nan), df, False, nan, nan, reason + 0)
