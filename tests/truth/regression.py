"""The performance of the closed-form methods in y = b x + e, by enumerating Sxx.

Given Sxx, slope ~ N(b, sigma2 / Sxx) and RSS ~ sigma2 chi-square(n - 1), independently. If Sxx = 0, RSS has n df.
"""

import numpy as np
from scipy import special, stats


def genotype_sxx(n, maf=None):
    """The values that Sxx takes, and their probabilities."""
    shares = np.full(3, 1 / 3) if maf is None else stats.binom.pmf([0, 1, 2], 2, maf)
    ones, twos = np.nonzero(np.add.outer(np.arange(n + 1), np.arange(n + 1)) <= n)
    mass = np.bincount(ones + 4 * twos, stats.multinomial.pmf(np.c_[n - ones - twos, ones, twos], n, shares))
    values = np.flatnonzero(mass > 1e-14)
    return values.astype(float), mass[values]


def constant_sxx(n):
    return np.array([float(n)]), np.ones(1)


def _averaged(mass, **given_sxx):
    return {name: float(np.sum(mass * value) / mass.sum()) for name, value in given_sxx.items()}


def mle(design, n, sigma2, b, level):
    """Where it is defined."""
    sxx, mass = (column[design[0] > 0] for column in design)
    df, sd = n - 1, np.sqrt(sigma2 / sxx)
    t = stats.t.isf((1 - level) / 2, df)
    mean_s = np.sqrt(2 / df) * np.exp(special.gammaln((df + 1) / 2) - special.gammaln(df / 2))
    power = stats.nct.sf(t, df, b / sd) + stats.nct.sf(t, df, -b / sd)
    tail = (1 - level) / 2
    return _averaged(mass, bias=0, mse=sd**2, width=2 * t * mean_s * sd, power_given_ok=power) | {
        "coverage": level,
        "truth_below": tail,
        "truth_above": tail,
    }


def mle_of_sigma2(n, sigma2, level):
    tail, df = (1 - level) / 2, n - 1
    width = sigma2 * df * (1 / stats.chi2.ppf(tail, df) - 1 / stats.chi2.isf(tail, df))
    return {"bias": 0, "mse": 2 * sigma2**2 / df, "coverage": level, "truth_below": tail, "width": width}


def bayes_known(design, sigma2, b, level, prior_mean=0.0, prior_sd=1.0):
    sxx, mass = design
    variance = 1 / (sxx / sigma2 + 1 / prior_sd**2)
    bias, sd = variance * (prior_mean - b) / prior_sd**2, variance * np.sqrt(sxx / sigma2) + 1e-100
    half = stats.norm.isf((1 - level) / 2) * np.sqrt(variance)
    coverage = stats.norm.cdf(half, bias, sd) - stats.norm.cdf(-half, bias, sd)
    return _averaged(mass, bias=bias, mse=bias**2 + sd**2, coverage=coverage, width=2 * half)


def bayes_conjugate(design, n, sigma2, b, level, prior_mean=0.0, kappa0=1.0, nu0=1.0, s0_sq=1.0):
    """For b and for sigma2. Given the slope, which is on a grid, an interval covers if RSS is within bounds."""
    z = np.linspace(-7, 7, 561)
    sxx, mass = design[0][:, None], np.outer(design[1], stats.norm.pdf(z))
    slope = b + z * np.sqrt(sigma2 / np.maximum(sxx, 1))
    kappa, nu, rss = kappa0 + sxx, nu0 + n, stats.chi2(n - (sxx > 0), scale=sigma2)
    error = (kappa0 * prior_mean + sxx * slope) / kappa - b
    rest = nu0 * s0_sq + kappa0 * sxx / kappa * (slope - prior_mean) ** 2
    covers = rss.sf(nu * kappa * (error / stats.t.isf((1 - level) / 2, nu)) ** 2 - rest)
    low, high = sigma2 * np.array(stats.chi2.interval(level, nu))
    return (
        _averaged(mass, bias=error, mse=error**2, coverage=covers),
        _averaged(
            mass, bias=(rest + rss.mean()) / (nu - 2) - sigma2, coverage=rss.cdf(high - rest) - rss.cdf(low - rest)
        ),
    )
