"""Products and solves. BLAS and LAPACK take only floats of one type, and are slow to call."""

import operator
from typing import Annotated, Any, TypeAlias

import numpy as np
from numba import types

from mcsweep.native.intrinsics import at, floats, keep_alive
from mcsweep.native.operations import as_dtype
from mcsweep.native.routines import inline, routine
from mcsweep.native.substitutes import SUBSTITUTES
from mcsweep.numerics import algebra
from mcsweep.numerics.vectors import Matrix, contiguous, dot

Strided: TypeAlias = Annotated[Any, types.Array(types.float64, 2, "A", readonly=True)]
New: TypeAlias = Annotated[Any, types.float64[:, ::1]]
SHORT, MOST_PRODUCTS = 12, 30_000  # the inner size that is not worth vectors, and the work beyond which BLAS is quicker
MISMATCH = "the sizes of a matrix product do not match"


@inline
def _by_rows(a: Any) -> Any:
    out, (rows, columns) = np.empty(a.shape), a.shape
    for i in range(rows):
        own = at(floats(out), i * columns)
        for j in range(columns):
            own[j] = a[np.uint64(i), np.uint64(j)]
    return out


@routine
def _product(a: Strided, b: Strided) -> New:
    (rows, inner), columns = a.shape, b.shape[1]
    if inner != len(b):
        raise ValueError(MISMATCH)
    out = np.empty((rows, columns))
    if inner <= SHORT:
        for i in range(rows):
            for j in range(columns):
                own = 0.0
                for k in range(inner):
                    own += a[np.uint64(i), np.uint64(k)] * b[np.uint64(k), np.uint64(j)]
                out[np.uint64(i), np.uint64(j)] = own
        return out
    left, right = a if a.strides[1] == 8 else _by_rows(a), b.T if b.strides[0] == 8 else _by_rows(b.T)
    for i in range(rows):
        for j in range(columns):
            x, y = at(floats(left), i * (left.strides[0] >> 3)), at(floats(right), j * (right.strides[0] >> 3))
            out[i, j] = dot(x, y, inner)
    keep_alive((left, right))
    return out


@inline
def _of_matrices(a: Any, b: Any) -> Any:
    if a.size * b.shape[1] > MOST_PRODUCTS and min(len(a), b.shape[1]) > 1:
        return np.ascontiguousarray(a) @ np.ascontiguousarray(b)
    return _product(a, b)


@inline
def _of_vectors(a: Any, b: Any) -> float:
    if len(a) != len(b):
        raise ValueError(MISMATCH)
    x, y = contiguous(a), contiguous(b)
    found = dot(floats(x), floats(y), len(x))
    keep_alive((x, y))
    return found


@inline
def _exactly(a: Any, b: Any, dtype: Any) -> Any:
    """Of matrices of integers or booleans."""
    if a.shape[1] != len(b):
        raise ValueError(MISMATCH)
    out = np.zeros((len(a), b.shape[1]), dtype)
    for i in range(len(a)):
        for k in range(len(b)):
            for j in range(b.shape[1]):
                out[i, j] += a[i, k] * b[k, j]
    return out


@SUBSTITUTES(operator.matmul, np.matmul, np.dot, np.ndarray.dot)
def _matmul(_: Any, a: Any, b: Any) -> Any:
    if not all(isinstance(x, types.Array) and x.ndim in (1, 2) for x in (a, b)):
        return None
    dtype = np.result_type(as_dtype(a.dtype), as_dtype(b.dtype)).type
    if dtype is np.float64 and a.ndim == b.ndim == 1:
        return lambda a, b: _of_vectors(a, b)
    if dtype is np.float64:
        small = _of_matrices if a.ndim == b.ndim else _product
        product = inline(lambda a, b: small(np.asarray(a, np.float64), np.asarray(b, np.float64)))
    elif issubclass(dtype, np.integer | np.bool_):
        product = inline(lambda a, b: _exactly(a, b, dtype))
    else:
        return None
    return {
        (2, 2): lambda a, b: product(a, b),
        (2, 1): lambda a, b: product(a, b[:, None]).reshape(len(a)),
        (1, 2): lambda a, b: product(a[None, :], b)[0],
        (1, 1): lambda a, b: product(a[None, :], b[:, None])[0, 0],
    }[a.ndim, b.ndim]


@routine
def _solve(a: Matrix, b: Matrix) -> New:
    return algebra.eliminate(a, b)


@routine
def _cholesky(a: Matrix) -> New:
    return algebra.cholesky(a)


def _are_usual(*kinds: Any) -> bool:
    return (
        all(isinstance(x, types.Array) and x.dtype in (types.float64, types.int64) for x in kinds)
        and kinds[0].ndim == 2
    )


@SUBSTITUTES(np.linalg.solve)
def _solution(_: Any, a: Any, b: Any) -> Any:
    def solve(a: Any, b: Any) -> Any:
        return _solve(contiguous(a), contiguous(b).reshape((len(b), b.size // max(len(b), 1)))).reshape(b.shape)

    return _are_usual(a, b) and b.ndim <= 2 and solve


@SUBSTITUTES(np.linalg.inv)
def _inverse(_: Any, a: Any) -> Any:
    return _are_usual(a) and (lambda a: _solve(contiguous(a), np.eye(len(a))))


@SUBSTITUTES(np.linalg.cholesky)
def _factor(_: Any, a: Any) -> Any:
    return _are_usual(a) and (lambda a: _cholesky(contiguous(a)))


@SUBSTITUTES(np.linalg.lstsq)
def _least_squares(_: Any, a: Any, b: Any, rcond: Any = types.none) -> Any:
    """NumPy's default is not Numba's."""
    return rcond == types.none and (lambda a, b, rcond=None: np.linalg.lstsq(a * 1.0, b * 1.0, 2.0**-52 * max(a.shape)))
