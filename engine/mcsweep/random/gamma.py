"""Standard gammas by Marsaglia and Tsang's method, which is exact.

With d = shape - 1/3, x normal and t = 1 + x / sqrt(9 d), the value d t^3 is accepted with probability
exp(-R), where R = d t^3 - d - 3 d log t - x^2/2. That needs shape >= 1; a smaller one is Gamma(shape + 1) U^(1/shape).

R is x^4 / (108 d) times the mean of 1 / (1 + (t - 1) S), where S is Beta(4, 1). By convexity that mean lies between
5 / (1 + 4 t) and (4 + t) / (5 t), which decides nearly every proposal without a logarithm.
"""

import math

import numpy as np

from mcsweep.native.intrinsics import Words
from mcsweep.native.routines import inline, routine
from mcsweep.numerics.elementary import exp, log
from mcsweep.random.normal import standard_normal
from mcsweep.random.streams import next_word, unit


@inline
def gamma_constants(shape: float) -> tuple[float, float]:
    """d, and 1 / sqrt(9 d)."""
    if not (shape >= 0.0) & (shape < math.inf):
        raise ValueError("a gamma's shape must be finite and at least 0")
    d = (shape + 1.0 if shape < 1.0 else shape) - 1 / 3
    return d, 1.0 / np.sqrt(9.0 * d)


@inline
def propose_gamma(d: float, c: float, x: float, u: float) -> tuple[float, bool]:
    """The value, and whether it is surely accepted: u must exceed the chance of rejection, which is below R."""
    t, scaled_square = 1.0 + c * x, c * x * x
    return d * t * (t * t), (60.0 * u * t > scaled_square * scaled_square * (4.0 + t)) & (t > 0.0)


@routine
def _passes(d: float, x: float, u: float, value: float) -> int:
    return log(1.0 - u) < 0.5 * x * x + (d - value) + d * log(value / d)


@routine
def settle_gamma(stream: Words, d: float, c: float, x: float, u: float) -> float:
    """The exact test of the proposal (x, u), and new proposals until one passes."""
    while True:
        (value, sure), fourth = propose_gamma(d, c, x, u), (c * x * x) ** 2
        may_pass = (value > 0.0) & (u * (12.0 + 9.6 * c * x + fourth) >= fourth)  # 1 - exp(-R) > R / (1 + R)
        if sure or (may_pass and _passes(d, x, u, value)):
            return value
        x, u = standard_normal(stream), unit(next_word(stream))


@inline
def accepted_gamma(stream: Words, d: float, c: float) -> float:
    x, u = standard_normal(stream), unit(next_word(stream))
    value, sure = propose_gamma(d, c, x, u)
    return value if sure else settle_gamma(stream, d, c, x, u)


@routine
def standard_gamma(stream: Words, shape: float) -> float:
    d, c = gamma_constants(shape)
    value = accepted_gamma(stream, d, c)
    return value * exp(log(unit(next_word(stream))) / shape) if shape < 1.0 else value


@routine
def _beta_in_logs(stream: Words, a: float, b: float) -> float:
    """For small shapes, whose gammas underflow."""
    odds = standard_gamma(stream, b + 1) / standard_gamma(stream, a + 1)
    log_odds = log(odds) + log(unit(next_word(stream))) / b - log(unit(next_word(stream))) / a
    return exp(-log_odds) if log_odds > 700 else 1 / (1 + exp(log_odds))


@routine
def standard_beta(stream: Words, a: float, b: float) -> float:
    if min(a, b) < 1:
        return _beta_in_logs(stream, a, b)
    x = standard_gamma(stream, a)
    return x / (x + standard_gamma(stream, b))
