"""Where a sampler's posterior lies when the prior and the data conflict.

It can then have two modes: one where b follows the data, and one where b follows its prior and sigma2 is large enough
to explain the gap. A chain may never cross between them. With b integrated out, G = Sxx (slope - prior_mean)^2 and
V = Sxx prior_sd^2, the log density of u = log sigma2 is

    log prior(u) - (n - 1) u / 2 - RSS / (2 sigma2) - log(sigma2 + V) / 2 - G / (2 (sigma2 + V))

Only the last term is not concave, so two modes need a G that is large against V and RSS. The modes' masses, and the
integral over s0_sq in the hierarchical prior, are by Laplace's method, which is enough to choose a start.
"""

import math
from typing import NamedTuple

from mcsweep.random.maths import exp, log

STEP, GOLDEN = 0.1, 0.3819660112501051
MATTERS = 1e-3  # a mode's share of the posterior
TWO_MODES = (
    "the prior and the data conflict, so the posterior has two modes that both matter, and a chain seldom crosses "
    "between them. These figures may describe only one. Widen prior_sd, or move prior_mean"
)


class Marginal(NamedTuple):
    n: float
    rss: float
    g: float
    v: float
    nu0: float
    scale: float  # s0_sq or, if `a` is above 0, the hierarchical prior's d
    a: float
    c: float


class Modes(NamedTuple):
    major: float  # each a value of u
    minor: float
    share: float  # the minor one's
    stay: float  # about how many sweeps a chain stays in the minor one


def in_conflict(m: Marginal) -> bool:
    df = m.n - 1 + (-2 * m.a if m.a > 0 else m.nu0)
    return m.rss + m.nu0 * (m.a == 0) > 0 and m.g > max(9 * m.v, 2 * (m.rss + df * m.v))


def likeliest_s0_sq(m: Marginal, sigma2: float) -> float:
    """Given sigma2, and on the log scale: the root of a quadratic."""
    rate, shape = m.nu0 / (2 * sigma2), m.nu0 / 2 + m.a
    middle = rate * m.scale + m.c - m.nu0 / 2
    root = math.sqrt(middle * middle + 4 * rate * shape * m.scale)
    return 2 * shape * m.scale / (middle + root) if middle > 0 else (root - middle) / (2 * rate)


def height(m: Marginal, u: float) -> float:
    sigma2, s0_sq, hierarchy = exp(u), m.scale, 0.0
    if m.a > 0:
        s0_sq = likeliest_s0_sq(m, sigma2)
        weight = s0_sq / (m.scale + s0_sq)
        curvature = m.nu0 * s0_sq / (2 * sigma2) + (m.a + m.c) * weight * (1 - weight)
        hierarchy = (m.nu0 / 2 + m.a) * log(s0_sq) - (m.a + m.c) * log(m.scale + s0_sq) - log(curvature) / 2
    squares = (m.rss + m.nu0 * s0_sq) / sigma2 + m.g / (sigma2 + m.v)
    return hierarchy - ((m.n - 1 + m.nu0) * u + squares + log(sigma2 + m.v)) / 2


def summit(m: Marginal, low: float, high: float) -> tuple[float, float]:
    """The highest point between two others, and the log of the mass around it."""
    width = 1 / math.sqrt(m.n + m.nu0)
    while high - low > width / 20:
        left, right = low + GOLDEN * (high - low), high - GOLDEN * (high - low)
        low, high = (left, high) if height(m, left) < height(m, right) else (low, right)
    top = height(m, low)
    curvature = (2 * top - height(m, low - width) - height(m, low + width)) / width**2
    return low, top + log(2 * math.pi / (curvature if curvature > 0.01 else 0.01)) / 2


def find_modes(m: Marginal) -> Modes:
    usual = m.scale * (m.a + 1) / m.c if m.a > 0 else m.scale
    low = log((m.rss + m.nu0 * m.scale * (m.a == 0)) / (m.n + m.nu0)) - 1
    high = log(max(usual, m.rss + m.g)) + 2
    major, minor = (low, -math.inf), (low, -math.inf)
    before, here, valley, crossing = -math.inf, height(m, low), math.inf, math.inf
    for step in range(int((high - low) / STEP) if high - low < 2000 else 0):
        u = low + step * STEP
        after = height(m, u + STEP)
        if before < here >= after:
            found = summit(m, u - STEP, u + STEP)
            if found[1] > minor[1]:
                major, minor = (found, major) if found[1] > major[1] else (major, found)
                crossing, valley = valley, here
        before, here, valley = here, after, min(valley, here) if major[1] > -math.inf else math.inf
    share = 1 / (1 + exp(major[1] - minor[1]))
    return Modes(major[0], minor[0], share, exp(minor[1] - crossing) * math.sqrt(m.n + m.nu0) / 0.6)


def starting_sigma2(m: Marginal, spread: float) -> float:
    """In the mode with the most mass. If the other matters, half of a fit's chains start there, for R-hat to see."""
    modes = find_modes(m)
    return exp((modes.minor if spread < 0 and modes.share > MATTERS else modes.major) + 2 * spread / math.sqrt(m.n))


def warn_of_two_modes(m: Marginal, iterations: int) -> None:
    if in_conflict(m):
        modes = find_modes(m)
        if modes.share > MATTERS and modes.stay > 10 and iterations * modes.share / modes.stay < 20:
            raise RuntimeWarning(TWO_MODES)
