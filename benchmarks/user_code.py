"""Models and methods as a user would write them, on the public interface alone."""

import math

import numpy as np

import mcsweep

PRIOR = {"prior_mean": 0.0, "prior_sd": 1.0, "nu0": 1.0, "s0_sq": 1.0}


def start(stats, prior, spread):
    return stats.slope, (stats.rss + prior.nu0 * prior.s0_sq) / (stats.n + prior.nu0)


@mcsweep.gibbs_step(state=["beta", "sigma2"], statistics=mcsweep.least_squares, prior=PRIOR, start=start)
def gibbs(rng, state, stats, prior):
    """The built-in sampler, with the same arithmetic."""
    weight = state.sigma2 * (1 / prior.prior_sd**2)
    share = 1 / (stats.sxx + weight)
    error = weight * share * (prior.prior_mean - stats.slope) + np.sqrt(state.sigma2 * share) * rng.normal()
    squares = stats.rss + prior.nu0 * prior.s0_sq + stats.sxx * error**2
    return stats.slope + error, squares * (0.5 / rng.gamma((stats.n + prior.nu0) / 2))


@mcsweep.gibbs_step(state="beta", start=lambda: 0.0)
def white_noise(rng):
    """A chain that costs little beyond its quantiles."""
    return rng.normal()


@mcsweep.method("beta", prepare=lambda: np.random.default_rng(1).standard_normal(8000))
def fixed_draws(shared):
    return shared


def two_groups(rng, n: int, shift: float = 0.5):
    return rng.normal(0.0, 1.0, n), rng.normal(shift, 2.0, n), shift


def difference(x, y):
    return y.mean() - x.mean(), math.sqrt((x.var() + y.var()) / (len(x) - 1))


compiled_groups = mcsweep.model(data=["x", "y"], truth="shift")(two_groups)
plain_groups = mcsweep.model(data=["x", "y"], truth="shift", compiled=False)(two_groups)


@mcsweep.method("shift")
def compiled_difference(x, y):
    value, se = difference(x, y)
    return mcsweep.estimate(value, se)


@mcsweep.method("shift", compiled=False)
def first_pair(x, y):
    return y[0] - x[0]


@mcsweep.method("shift", compiled=False)
def bootstrap(rng, x, y):
    """Takes a few milliseconds."""
    return np.array([rng.choice(y, len(y)).mean() - rng.choice(x, len(x)).mean() for _ in range(100)])


VARIATES = {
    "random": lambda rng, n: rng.random(n),
    "uniform": lambda rng, n: rng.uniform(-1.0, 2.0, n),
    "integers": lambda rng, n: rng.integers(0, 3, n),
    "normal": lambda rng, n: rng.normal(1.0, 2.0, n),
    "standard_normal": lambda rng, n: rng.standard_normal(n),
    "standard_t": lambda rng, n: rng.standard_t(5.0, n),
    "exponential": lambda rng, n: rng.exponential(2.0, n),
    "gamma": lambda rng, n: rng.gamma(5.0, 2.0, n),
    "beta": lambda rng, n: rng.beta(2.0, 3.0, n),
    "chisquare": lambda rng, n: rng.chisquare(4.0, n),
    "lognormal": lambda rng, n: rng.lognormal(0.0, 1.0, n),
    "weibull": lambda rng, n: rng.weibull(1.5, n),
    "binomial": lambda rng, n: rng.binomial(100, 0.4, n),
    "poisson": lambda rng, n: rng.poisson(4.0, n),
    "choice": lambda rng, n: rng.choice(100, n),
    "permutation": lambda rng, n: rng.permutation(n),
    "scalar_random": lambda rng, n: np.array([rng.random() for _ in range(n)]),
    "scalar_normal": lambda rng, n: np.array([rng.normal() for _ in range(n)]),
}
VARIATES_A_CALL = 1000


def variate_model(draw):
    @mcsweep.model(data="last", truth="mean")
    def variates(rng, n: int):
        return float(draw(rng, n)[-1]), 0.0

    return variates


@mcsweep.method("mean")
def last_variate(last):
    return last


@mcsweep.model(data="y", truth="theta", null={"theta": 0})
def noisy_vector(rng, n: int):
    return rng.normal(size=n), np.zeros(n)


@mcsweep.method("theta")
def each_element(y):
    return mcsweep.estimate(y, se=1.0, df=9)
