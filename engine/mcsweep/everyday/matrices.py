"""Products and solves. BLAS and LAPACK take only floats of one type, and are slow to call."""

import operator
from typing import Annotated, Any, TypeAlias

import numpy as np
from numba import types

from mcsweep.native.intrinsics import Floats, at, floats, keep_alive
from mcsweep.native.loops import multiplying
from mcsweep.native.operations import as_dtype
from mcsweep.native.routines import inline, routine
from mcsweep.native.substitutes import SUBSTITUTES
from mcsweep.numerics import algebra
from mcsweep.numerics.vectors import Matrix, contiguous, dot

New: TypeAlias = Annotated[Any, types.float64[:, ::1]]
MOST_PRODUCTS = 200_000  # beyond which BLAS is quicker
MISMATCH = "the sizes of a matrix product do not match"


_four_rows, _one_row = multiplying(4), multiplying(1)


@inline
def _times_a_column(
    a: Floats, a_row: int, a_step: int, b: Floats, b_step: int, inner: int, rows: int, out: Floats
) -> None:
    """Four rows at a time, whose sums can overlap."""
    for i in range(0, rows if rows >= 4 else 0, 4):
        own, first, second, third, fourth = at(a, min(i, rows - 4) * a_row), 0.0, 0.0, 0.0, 0.0
        for k in range(inner):
            x, factor = at(own, k * a_step), b[k * b_step]
            first, second = first + x[0] * factor, second + x[a_row] * factor
            third, fourth = third + x[2 * a_row] * factor, fourth + x[3 * a_row] * factor
        place = at(out, min(i, rows - 4))
        place[0], place[1], place[2], place[3] = first, second, third, fourth
    for i in range(rows if rows < 4 else 0):
        _one_row(at(a, i * a_row), a_row, a_step, b, b_step, inner, 1, at(out, i), 1)


@routine
def _multiply(
    a: Floats, a_row: int, a_step: int, b: Floats, b_step: int, inner: int, rows: int, columns: int, out: Floats
) -> None:
    """Strides are in floats."""
    if columns == 1 and a_row != 1:
        return _times_a_column(a, a_row, a_step, b, b_step, inner, rows, out)
    if columns == 1:  # its transpose, whose items are adjacent
        a, a_step, b, b_step, rows, columns = b, b_step, a, a_step, 1, rows
    for j in range(0, columns, 8):
        for i in range(0, rows, 4 if rows >= 4 else 1):
            first = min(i, rows - 4) if rows >= 4 else i
            given = at(a, first * a_row), a_row, a_step, at(b, j), b_step, inner, min(8, columns - j)
            if rows >= 4:
                _four_rows(*(*given, at(out, first * columns + j), columns))
            else:
                _one_row(*(*given, at(out, first * columns + j), columns))


@inline
def _product(a: Any, b: Any) -> Any:
    (rows, inner), columns = a.shape, b.shape[1]
    if inner != len(b):
        raise ValueError(MISMATCH)
    out = np.empty((rows, columns))
    if columns > 1 and b.strides[1] != 8:
        own = b.copy()
        _multiply(
            floats(a), a.strides[0] >> 3, a.strides[1] >> 3, floats(own), columns, inner, rows, columns, floats(out)
        )
        keep_alive(own)
    else:
        _multiply(
            floats(a),
            a.strides[0] >> 3,
            a.strides[1] >> 3,
            floats(b),
            b.strides[0] >> 3,
            inner,
            rows,
            columns,
            floats(out),
        )
    keep_alive((a, b))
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
