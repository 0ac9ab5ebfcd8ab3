"""exp and log as polynomials: they vectorise, and give the same bits on every processor. Both are within 2 ulp."""

import math

from numba import uint64

from mcsweep.native.intrinsics import as_bits, as_float, choose, fma
from mcsweep.native.routines import inline

LN2_HIGH, LN2_LOW = 0.6931471805599453, 2.3190468138462996e-17
ROUNDER = 1.5 * 2.0**52  # adding this leaves the nearest integer in the low bits
SQRT_HALF, ONE, MANTISSA = 0x3FE6A09E667F3BCD, 0x3FF0000000000000, 0x000FFFFFFFFFFFFF

ATANH_SERIES = tuple(2 / k for k in range(21, 1, -2))
EXP_SERIES = tuple(1 / math.factorial(k) for k in range(13, 1, -1))  # from the square on


@inline
def polynomial(coefficients: tuple[float, ...], x: float) -> float:
    """An even number of coefficients, highest first. Odd and even powers go separately, to halve the latency."""
    odd, even = coefficients[0], coefficients[1]
    for pair in range(1, len(coefficients) // 2):
        odd, even = fma(odd, x * x, coefficients[2 * pair]), fma(even, x * x, coefficients[2 * pair + 1])
    return fma(odd, x, even)


@inline
def log(x: float) -> float:
    """With x = 2^k (1 + f) and s = f / (2 + f): log x = k log 2 + 2 atanh s."""
    subnormal = x < 2.0**-1022
    bits = as_bits(choose(subnormal, x * 2.0**54, x)) + uint64(ONE - SQRT_HALF)
    k = as_float((bits >> uint64(52)) | as_bits(2.0**52)) - choose(subnormal, 2.0**52 + 1077.0, 2.0**52 + 1023.0)
    f = as_float((bits & uint64(MANTISSA)) + uint64(SQRT_HALF)) - 1.0
    s = f / (2.0 + f)
    series = polynomial(ATANH_SERIES, s * s)
    result = fma(k, LN2_HIGH, f - fma(s, f - s * s * series, -k * LN2_LOW))
    return choose(x < 0.0, math.nan, choose(x == 0.0, -math.inf, choose(x < math.inf, result, x)))


@inline
def log1p(x: float) -> float:
    """log(1 + x), corrected for the rounding of the sum."""
    rounded = 1.0 + x
    return log(rounded) + choose((rounded > 0.0) & (rounded < math.inf), (x - (rounded - 1.0)) / rounded, 0.0)


@inline
def exp(x: float) -> float:
    """With x = k log 2 + r: exp x = 2^k exp r. 2^k is applied in halves, so that it can overflow and underflow."""
    x = choose(x > 710.0, 710.0, x)
    x = choose(x < -746.0, -746.0, x)
    k = fma(x, 1 / LN2_HIGH, ROUNDER) - ROUNDER
    r = fma(k, -LN2_LOW, fma(k, -LN2_HIGH, x))
    series = 1.0 + fma(r * r, polynomial(EXP_SERIES, r), r)
    half = fma(k, 0.5, ROUNDER) - ROUNDER
    first = as_float(as_bits(half + (ROUNDER + 1023.0)) << uint64(52))
    second = as_float(as_bits(k - half + (ROUNDER + 1023.0)) << uint64(52))
    return series * first * second
