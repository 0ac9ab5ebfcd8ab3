"""Small matrices, in loops that serve lanes too. Of a symmetric one, only the lower triangle is read."""

from typing import Any

import numpy as np

from mcsweep.native.portable import portable

ROUNDING = 1e-8  # of a variance that is left when the others are known, as a share of the whole


@portable
def factorise(a: Any) -> Any:
    """L, where a = L L', but with the reciprocals of its diagonal. Above the diagonal it is unset."""
    size = len(a)
    if a.shape[1] != size:
        raise ValueError("the matrix must be square")
    factor = np.empty((size, size))
    for j in range(size):
        left = float(a[j, j])
        for k in range(j):
            left -= factor[j, k] * factor[j, k]
        if not left > 0:
            raise np.linalg.LinAlgError("Matrix is not positive definite")
        inverse = factor[j, j] = 1 / np.sqrt(left)
        for i in range(j + 1, size):
            left = float(a[i, j])
            for k in range(j):
                left -= factor[i, k] * factor[j, k]
            factor[i, j] = left * inverse
    return factor


@portable
def solve_with_noise(factor: Any, shift: Any, noise: Any) -> Any:
    """L'^-1 (L^-1 shift + noise)."""
    size = len(factor)
    if len(shift) != size:
        raise ValueError("the shift must have an element for each row of the precision")
    x = np.empty(size)
    for i in range(size):
        left = float(shift[i])
        for k in range(i):
            left -= factor[i, k] * x[k]
        x[i] = left * factor[i, i]
    for i in range(size - 1, -1, -1):
        left = x[i] + noise[i]
        for k in range(size - 1, i, -1):
            left -= factor[k, i] * x[k]
        x[i] = left * factor[i, i]
    return x


@portable
def square_root(cov: Any) -> Any:
    """A lower triangle L with cov = L L'. The matrix may be singular."""
    size = len(cov)
    if cov.shape[1] != size:
        raise ValueError("cov must be square")
    root = np.zeros((size, size))
    for j in range(size):
        for i in range(j, size):
            left, scale = float(cov[i, j]), np.sqrt(cov[i, i] * cov[j, j])
            for k in range(j):
                left -= root[i, k] * root[j, k]
            if i == j:
                root[j, j] = np.sqrt(left) if left > 1e-15 * scale else 0.0
            else:
                root[i, j] = left / root[j, j] if root[j, j] > 0 else 0.0
            unexplained = abs(left - root[i, j] * root[j, j]) + abs(cov[i, j] - cov[j, i])
            if not unexplained <= 10 * ROUNDING * scale:
                raise ValueError("cov must be symmetric and positive semidefinite")
    return root


@portable
def correlated(root: Any, mean: Any, z: Any) -> Any:
    """mean + root z, for each row of z, in place."""
    for row in range(len(z)):
        for i in range(len(root) - 1, -1, -1):
            total = 0.0
            for k in range(i + 1):
                total += root[i, k] * z[row, k]
            z[row, i] = mean[i] + total
    return z


@portable
def triangulate(a: Any, b: Any) -> tuple[Any, float]:
    """Gaussian elimination on a and b side by side, with each column's largest pivot, and the sign of its swaps."""
    size, width = len(a), len(a) + b.shape[1]
    if a.shape[1] != size or len(b) != size:
        raise np.linalg.LinAlgError("the matrix must be square, with a row for each of any right-hand side's")
    both, sign = np.empty((size, width)), 1.0
    for i in range(size):
        for j in range(size):
            both[i, j] = a[i, j]
        for j in range(size, width):
            both[i, j] = b[i, j - size]
    for k in range(size):
        best = k
        for i in range(k + 1, size):
            best = i if abs(both[i, k]) > abs(both[best, k]) else best
        for j in range(k, width):
            both[k, j], both[best, j] = both[best, j], both[k, j]
        sign = sign if best == k else -sign
        for i in range(k + 1, size):
            ratio = both[i, k] / both[k, k] if both[i, k] != 0 else 0.0
            for j in range(k + 1, width):
                both[i, j] -= ratio * both[k, j]
    return both, sign


@portable
def eliminate(a: Any, b: Any) -> Any:
    """a^-1 b, for a matrix b."""
    size, both, x = len(a), triangulate(a, b)[0], np.empty(b.shape)
    for i in range(size - 1, -1, -1):
        if both[i, i] == 0:
            raise np.linalg.LinAlgError("Singular matrix")
        for j in range(size, size + b.shape[1]):
            left = both[i, j]
            for k in range(i + 1, size):
                left -= both[i, k] * x[k, j - size]
            x[i, j - size] = left / both[i, i]
    return x


@portable
def cholesky(a: Any) -> Any:
    factor = factorise(a)
    for i in range(len(a)):
        factor[i, i] = 1 / factor[i, i]
        for j in range(i + 1, len(a)):
            factor[i, j] = 0.0
    return factor
