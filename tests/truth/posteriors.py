"""Posteriors for y = b x + e by quadrature over the log precision, with b integrated out."""

import numpy as np
from scipy import optimize, special, stats


def gamma_prior(nu0, s0_sq):
    """The log density of the precision, up to a constant."""
    return lambda precision: (nu0 / 2 - 1) * np.log(precision) - nu0 * s0_sq / 2 * precision


def hierarchical_prior(nu0, a, c, d):
    """With the rate integrated out, s0_sq has density s^(a - 1) (d + s)^-(a + c). Integrating s gives Tricomi's U."""
    return lambda precision: (
        (nu0 / 2 - 1) * np.log(precision)
        + np.log(special.hyperu(a + nu0 / 2, nu0 / 2 + 1 - c, nu0 * d / 2 * precision))
    )


class Mixture:
    def __init__(self, weights, means, sds):
        self.weights, self.means, self.sds = weights, means, sds
        self.mean = means[0] + weights @ (means - means[0])
        self.sd = np.sqrt(weights @ (sds**2 + (means - self.mean) ** 2))

    def cdf(self, value):
        return self.weights @ stats.norm.cdf(value, self.means, self.sds)

    def quantile(self, p):
        return optimize.brentq(lambda value: self.cdf(value) - p, self.mean - 10 * self.sd, self.mean + 10 * self.sd)


def posterior(x, y, prior_mean, prior_sd, log_prior, flat_columns=None):
    """The laws of b and of sigma2. `flat_columns` are further regressors, with flat priors."""
    offset = y[0] if flat_columns is None and np.all(x == 1) else 0.0
    design = np.column_stack([x] if flat_columns is None else [x, flat_columns])
    fitted, (rss,), *_ = np.linalg.lstsq(design, y - offset)
    slope, unit_variance, df = fitted[0] + offset, np.linalg.inv(design.T @ design)[0, 0], len(y) - design.shape[1]
    log_precision = np.log(df / rss) + np.linspace(-18, 4, 4901)
    precision, step = np.exp(log_precision), log_precision[1] - log_precision[0]
    log_mass = log_prior(precision) + (df / 2 + 1) * log_precision - precision * rss / 2
    log_mass += stats.norm.logpdf(slope, prior_mean, np.sqrt(prior_sd**2 + unit_variance / precision))
    weights = special.softmax(log_mass)
    variance = 1 / (precision / unit_variance + 1 / prior_sd**2)
    coefficient = Mixture(weights, slope + variance * (prior_mean - slope) / prior_sd**2, np.sqrt(variance))
    return coefficient, Mixture(weights, 1 / precision, step / precision)  # each point is smoothed over its neighbours
