"""The normal equations (Q W Q') step = Q u, where the rows of Q are the columns of a design.

Every row is padded with zeros to a multiple of eight, so that all the work is in vectors. The equations are held in a
matrix with some rows after its own p.
"""

from typing import Any

from mcsweep.native.intrinsics import Floats, at, choose, floats, fma, roomy
from mcsweep.native.loops import applying, summing
from mcsweep.native.routines import inline, routine
from mcsweep.numerics.vectors import dot

# The solution (until it is found, minus the score); Q u; the diagonal, and then the pivots; 0, 1, 2...; and for the
# fits: each column's squared length, the coefficients, and the last step that was taken.
STEP, SCORE, PIVOT, PLACE, LENGTH, COEF, TAKEN, ROWS = range(8)
FLAT = 1e-13  # the share of a diagonal element that must be left in its pivot


def _within(w: Any, u: Any, *q: Any) -> list[Any]:
    return [(u, own) for own in q] + [(w * q[i], q[j]) for i in range(4) for j in range(i + 1)]


def _between(w: Any, *q: Any) -> list[Any]:
    return [(w * q[i], q[4 + j]) for i in range(4) for j in range(4)]


_within_four, _between_fours = summing(_within, 14), summing(_between, 16)
_add_four = applying(lambda x, p, q, r, s, a, b, c, d: fma(b, q, fma(a, p, x)) + fma(d, s, c * r))
_pivot_row = applying(lambda x, place, k, inverse: choose(place == k, inverse, x * inverse))
_other_row = applying(lambda x, pivot_row, place, k, factor: fma(-factor, pivot_row, choose(place == k, 0.0, x)))
_add_product, _scaled = applying(lambda x, y, z: fma(y, z, x)), applying(lambda x, factor: x * factor)


@inline
def padded(length: int) -> int:
    return (length + 7) & -8


@inline
def row(matrix: Any, i: int) -> Any:
    """A pointer, which is good while the matrix is still in use."""
    return at(floats(matrix), i * matrix.shape[1])


@inline
def scale(out: Any, x: Any, factor: float, count: int) -> None:
    _scaled((out,), (x,), count, (factor,))


@inline
def blank(p: int) -> Any:
    A = roomy((p + ROWS, padded(p)))
    A[:] = 0.0
    for j in range(padded(p)):
        A[p + PLACE, j] = j
    return A


@inline
def _four_rows(Q: Floats, n: int, p: int, first: int) -> Any:
    """The last row stands in for any beyond it."""
    return (
        at(Q, first * n),
        at(Q, min(first + 1, p - 1) * n),
        at(Q, min(first + 2, p - 1) * n),
        at(Q, min(first + 3, p - 1) * n),
    )


@routine
def _form(A: Floats, p: int, Q: Floats, n: int, w: Floats, u: Floats) -> None:
    width = padded(p)
    for first in range(0, p, 4):
        own = _four_rows(Q, n, p, first)
        found = _within_four((w, u) + own, n, ())  # noqa: RUF005
        for i in range(4):
            if first + i < p:
                column, start = at(A, p * width + first + i), 4 + i * (i + 1) // 2
                column[STEP * width], column[SCORE * width], column[PIVOT * width] = (
                    -found[i],
                    found[i],
                    found[start + i],
                )
                for j in range(i + 1):
                    A[(first + i) * width + first + j] = A[(first + j) * width + first + i] = found[start + j]
        for other in range(0, first, 4):
            products = _between_fours((w,) + own + _four_rows(Q, n, p, other), n, ())  # noqa: RUF005
            for i in range(4):
                for j in range(4 if first + i < p else 0):
                    A[(first + i) * width + other + j] = A[(other + j) * width + first + i] = products[4 * i + j]


@inline
def form(A: Any, Q: Any, w: Floats, u: Floats) -> None:
    _form(floats(A), len(A) - ROWS, floats(Q), Q.shape[1], w, u)


@routine
def _solve(A: Floats, p: int) -> int:
    width = padded(p)
    pivots, places = at(A, (p + PIVOT) * width), at(A, (p + PLACE) * width)
    for k in range(p):
        own = at(A, k * width)
        if not own[k] > FLAT * pivots[k]:
            return False
        pivots[k] = own[k]
        _pivot_row((own,), (own, places), width, (float(k), 1 / own[k]))
        for i in range(p + 1):
            if i != k:
                other = at(A, i * width)
                _other_row((other,), (other, own, places), width, (float(k), other[k]))
    return True


@inline
def solve(A: Any) -> bool:
    """Invert the matrix in place and find the step, by Gauss and Jordan. Returns whether it was clearly definite."""
    return bool(_solve(floats(A), len(A) - ROWS))


@routine
def combine(out: Floats, start: Floats, sign: float, factors: Floats, Q: Floats, n: int, p: int) -> None:
    """start + sign Q' factors. The factors are padded with zeros."""
    for j in range(0, p, 4):
        own = sign * factors[j], sign * factors[j + 1], sign * factors[j + 2], sign * factors[j + 3]
        _add_four((out,), (out if j else start,) + _four_rows(Q, n, p, j), n, own)  # noqa: RUF005


@inline
def leverages(out: Floats, A: Any, Q: Any, spare: Floats) -> None:
    """The diagonal of Q' A Q."""
    p, n = len(A) - ROWS, Q.shape[1]
    for i in range(n):
        out[i] = 0.0
    for j in range(p):
        for i in range(n):
            spare[i] = 0.0
        combine(spare, spare, 1.0, row(A, j), floats(Q), n, p)
        _add_product((out,), (out, spare, row(Q, j)), n, ())


@inline
def sandwiched(bread: Any, meat: Any, p: int) -> Any:
    """bread meat bread'."""
    width, out = padded(p), blank(p)
    for i in range(p):
        half = row(out, p + STEP)
        out[p + STEP] = 0.0
        combine(half, half, 1.0, row(bread, i), floats(meat), width, p)
        for j in range(i + 1):
            out[i, j] = out[j, i] = dot(half, row(bread, j), width)
    return out
