"""Whole-number variates, all exact.

A binomial of a few hundred trials is counted outright. Larger ones, and Poissons, use inversion below a mean of 10 and
Hörmann's transformed rejection (BTRS, PTRS) above it, so that the cost does not grow with the mean.
"""

import math

import numpy as np
from numba import uint64

from mcsweep.native.intrinsics import Words, count_ones, high_product
from mcsweep.native.routines import inline, routine
from mcsweep.numerics.elementary import exp, log
from mcsweep.random.streams import load_state, next_word, save_state, sfc64, unit

LARGEST = 1e10  # beyond this, differences of log factorials lose the digits that the exact test needs
TABULATED = 1024
LOG_FACTORIALS = np.array([math.lgamma(k + 1) for k in range(TABULATED)])


@routine
def integer_below(stream: Words, span: int) -> int:
    """Lemire's method: the high word of a product, unless the low word shows it to be one of the surplus few."""
    size = uint64(span)
    while True:
        word = next_word(stream)
        if word * size >= size or word * size >= (uint64(0) - size) % size:
            return high_product(word, size)


@inline
def log_factorial(k: float) -> float:
    if k < TABULATED:
        return LOG_FACTORIALS[uint64(k)]
    return (k + 0.5) * log(k) - k + 0.9189385332046728 + (1 / 12 - 1 / (360 * k * k)) / k


@routine
def _invert(stream: Words, first: float, scale: float, decline: float) -> int:
    """Inversion for a law with P(0) = first and P(k + 1) / P(k) = (scale - k decline) / (k + 1)."""
    while True:
        u, mass, k = unit(next_word(stream)), first, 0
        while u > mass > 0.0:
            u -= mass
            mass *= (scale - k * decline) / (k + 1)
            k += 1
        if mass > 0.0:  # otherwise u fell into the rounding error of the total
            return k


@inline
def _hat(stream: Words, a: float, b: float, centre: float) -> tuple[float, float, float]:
    """A proposal from Hörmann's hat, its distance from the hat's edge, and a uniform to test it with."""
    u, v = unit(next_word(stream)) - 0.5, unit(next_word(stream))
    edge = 0.5 - abs(u)
    return np.floor((2 * a / edge + b) * u + centre), edge, v


@inline
def _count_below(stream: Words, undecided: int, p: float) -> int:
    """How many of some uniforms are below p, found by comparing their binary digits with p's, 64 to a word."""
    below, state = 0, load_state(stream)
    while undecided and p > 0:
        word, state = sfc64(state)
        zeros = count_ones(word >> uint64(-undecided & 63))
        for _ in range((undecided - 1) >> 6):
            word, state = sfc64(state)
            zeros += count_ones(word)
        if p >= 0.5:  # p's next digit is 1
            below, undecided, p = below + zeros, undecided - zeros, 2 * p - 1
        else:
            undecided, p = zeros, 2 * p
    save_state(stream, state)
    return below


@inline
def _rarer_outcomes(stream: Words, n: float, p: float) -> int:
    """Binomial(n, p) for p <= 1/2."""
    q = 1.0 - p
    if n <= 8:
        successes = 0
        for _ in range(int(n)):
            successes += unit(next_word(stream)) < p
        return successes
    if n <= 512:
        return _count_below(stream, int(n), p)
    if n * p < 10:
        log_q = -p if q == 1.0 else log(q) * (p / (1.0 - q))  # accurate when p is tiny
        return _invert(stream, exp(n * log_q), n * (p / q), p / q)
    sd = math.sqrt(n * p * q)
    b = 1.15 + 2.53 * sd
    a = -0.0873 + 0.0248 * b + 0.01 * p
    while True:
        k, edge, v = _hat(stream, a, b, n * p + 0.5)
        if not 0 <= k <= n:
            continue
        if (edge >= 0.07) & (v * b <= 0.92 * b - 4.2):
            return int(k)
        mode = np.floor((n + 1) * p)
        ratio = (log_factorial(mode) - log_factorial(k)) + (log_factorial(n - mode) - log_factorial(n - k))
        if log(v * (2.83 + 5.1 / b) * sd / (a / (edge * edge) + b)) <= ratio + (k - mode) * log(p / q):
            return int(k)


@routine
def binomial(stream: Words, n: float, p: float) -> int:
    if not (0 <= n <= LARGEST and n == np.floor(n) and 0 <= p <= 1):
        raise ValueError("binomial needs a whole n from 0 to 1e10, and p from 0 to 1")
    rarer = _rarer_outcomes(stream, n, min(p, 1.0 - p))
    return rarer if p <= 0.5 else int(n) - rarer


@routine
def poisson(stream: Words, mean: float) -> int:
    if not 0 <= mean <= LARGEST:
        raise ValueError("poisson needs lam from 0 to 1e10")
    if mean < 10:
        return _invert(stream, exp(-mean), mean, 0.0)
    b = 0.931 + 2.53 * math.sqrt(mean)
    a = -0.059 + 0.02483 * b
    while True:
        k, edge, v = _hat(stream, a, b, mean + 0.43)
        if edge >= 0.07 and v <= 0.9277 - 3.6224 / (b - 2):
            return int(k)
        height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b)
        if k >= 0 and log(height) <= k * log(mean) - mean - log_factorial(k):
            return int(k)
