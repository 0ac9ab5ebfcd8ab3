"""Draws that full conditionals need and NumPy lacks. They work in plain Python, in compiled code and in lanes.

The truncated normal is by inversion, which takes the same work in every lane. With Q the normal tail, an interval
(a, b) that is reflected to lie mostly above 0, and u uniform, the draw solves Q(x) = Q(b) + u (Q(a) - Q(b)).
Q and its inverse are minimax fits, good to the last bits. Far out, where Q would underflow, Newton's method on log Q
takes their place.
"""

import math
from typing import Any

import numpy as np

from mcsweep.native.intrinsics import choose, fma
from mcsweep.native.portable import portable
from mcsweep.native.routines import inline, routine
from mcsweep.numerics import algebra
from mcsweep.numerics.elementary import exp, log, polynomial
from mcsweep.random.maths import each

# fmt: off
# (x + 5) Q(x) exp(x^2 / 2), in t = (x - 5) / (x + 5)
SCALED_TAIL = (
    -1.4191921893751352e-10, -7.842796363645234e-10, 1.3221029627910637e-09, 9.268659037032018e-09,
    -7.068045654003209e-09, -6.740161179773142e-08, 3.875330922438858e-08, 4.334561019475896e-07,
    -3.337060350836233e-07, -2.768861633372952e-06, 3.979457180792064e-06, 1.66808435196405e-05,
    -4.9762364675076814e-05, -5.937558516344092e-05, 0.0005448989774454366, -0.0007978694284287862,
    -0.002993376760347635, 0.02079506680331947, -0.06911863870695671, 0.16502036617018967,
    -0.31353315667128584, 0.49530561596998063, -0.6653825028900568, 0.769193049750063,
)
# x / s where Q(x) = p, in s = sqrt(-2 log p) - sqrt(2 log 2), for p from 1e-26 to 1/2
NUMERATOR = (
    9.166793523409021e-07, 8.253072536198971e-05, 0.002375146432735804, 0.03178835792975752, 0.23597005453680595,
    1.057534829963083, 2.9094007087732865, 4.736995501081998, 4.133596680915037, 1.475664626635606,
)
DENOMINATOR = (
    9.166646253109808e-07, 8.145716461520336e-05, 0.002284960817204421, 0.029478211108554104, 0.20966129187181953,
    0.8970257819624874, 2.342320365592164, 3.6025227920738216, 2.965220344726706, 1.0,
)
# fmt: on
AT_THE_MEDIAN, ROOT_2_PI = 1.1774100225154747, 2.5066282746310002
FAR, BEYOND_REACH, NEWTON_STEPS = 6.0, 40.0, 7


@inline
def scaled_tail(x: float) -> float:
    """Q(x) exp(x^2 / 2), for x >= 0."""
    inverse = 1.0 / (x + 5.0)
    return polynomial(SCALED_TAIL, fma(-10.0, inverse, 1.0)) * inverse


@inline
def tail(x: float) -> float:
    """Q(x)."""
    size = choose(abs(x) > BEYOND_REACH, BEYOND_REACH, abs(x))
    square = size * size
    small = scaled_tail(size) * exp(-0.5 * square) * (1.0 - 0.5 * fma(size, size, -square))
    return choose(x < 0, 1.0 - small, small)


@inline
def _depth(area: float) -> float:
    """s, for the nearer tail."""
    return np.sqrt(-2.0 * log(max(min(area, 1.0 - area), 1e-26))) - AT_THE_MEDIAN


@routine
def _far_out(u: float, a: float, b: float) -> float:
    """x - a."""
    at_a, beyond = scaled_tail(a), exp(-0.5 * (b - a) * (b + a)) * scaled_tail(b)
    wanted, excess = log(beyond / at_a + u * (1.0 - beyond / at_a)), 0.0
    for _ in range(NEWTON_STEPS):
        here = scaled_tail(a + excess)
        excess += (log(here / at_a) - excess * (a + 0.5 * excess) - wanted) * here * ROOT_2_PI
    return excess


@inline
def _ends(loc: float, scale: float, lower: float, upper: float) -> tuple[float, float, float]:
    """a, b, and -1 if they have been reflected or else 1."""
    low, high = (lower - loc) * (1.0 / scale), (upper - loc) * (1.0 / scale)
    return (-high, -low, -1.0) if high < -low else (low, high, 1.0)


@inline
def _area(u: float, loc: float, scale: float, lower: float, upper: float) -> float:
    if not (scale > 0) & (scale < math.inf) & (lower < upper) & (abs(loc) < math.inf):
        raise ValueError("truncated_normal needs a finite loc, a scale above 0 and lower < upper")
    a, b, _ = _ends(loc, scale, lower, upper)
    beyond = tail(b) if b < math.inf else 0.0
    return u if a > FAR else beyond + u * (tail(a) - beyond)


@inline
def _placed(area: float, depth: float, loc: float, scale: float, lower: float, upper: float) -> float:
    a, b, sign = _ends(loc, scale, lower, upper)
    x = loc + sign * scale * math.copysign(
        depth * polynomial(NUMERATOR, depth) / polynomial(DENOMINATOR, depth), 0.5 - area
    )
    if a > FAR:
        x = (upper if sign < 0 else lower) + sign * scale * _far_out(max(area, 1e-300), a, b)
    return min(max(x, lower), upper)


@portable
def _truncate(u: Any, loc: Any, scale: Any, lower: Any, upper: Any) -> Any:
    """In three short loops, whose trips the processor can overlap."""
    area = each(_area, u, loc, scale, lower, upper)
    return each(_placed, area, each(_depth, area), loc, scale, lower, upper)


def _uniforms(rng: Any, shape: Any) -> Any:
    if len(shape) == 0:
        return rng.random()
    return rng.random(shape)


def truncated_normal(rng: Any, loc: Any = 0.0, scale: Any = 1.0, lower: Any = -math.inf, upper: Any = math.inf) -> Any:
    """N(loc, scale^2) between `lower` and `upper`, which may be infinite. Arrays broadcast."""
    shape = np.broadcast_shapes(np.shape(loc), np.shape(scale), np.shape(lower), np.shape(upper))
    return _truncate(_uniforms(rng, shape), loc, scale, lower, upper)


def normal_from_precision(rng: Any, precision: Any, shift: Any) -> Any:
    """N(precision^-1 shift, precision^-1), for a matrix and a vector."""
    return algebra.solve_with_noise(algebra.factorise(precision), shift, rng.standard_normal(len(shift)))


@portable
def _label(u: float, weights: Any) -> int:
    total, is_sound = 0.0, True
    for k in range(len(weights)):
        total, is_sound = total + weights[k], is_sound & (weights[k] >= 0)
    if not is_sound & (total > 0) & (total < math.inf):
        raise ValueError("categorical needs finite weights of at least 0, with a total above 0")
    label, so_far, reach = 0, 0.0, u * total
    for k in range(len(weights) - 1):
        so_far += weights[k]
        label += int(so_far <= reach)
    return label


@portable
def _labels(u: Any, weights: Any) -> Any:
    labels = np.empty(len(u), np.int64)
    for i in range(len(u)):
        labels[i] = _label(u[i], weights[i])
    return labels


def _categorical(rng: Any, weights: Any) -> Any:
    if weights.ndim == 1:
        return _label(rng.random(), weights)
    return _labels(rng.random(len(weights)), weights)


def categorical(rng: Any, weights: Any) -> Any:
    """A label from 0 to K - 1, with chances in proportion to K weights. A matrix gives a label for each row."""
    return _categorical(rng, np.asarray(weights))
