"""Whether a sample follows a law, out to the furthest quantiles that its size can test."""

import numpy as np
from scipy import stats

UNLIKELY = 1e-5  # a p-value that a few hundred right answers do not reach
MANY_ERRORS = 4.5  # the same, in standard errors


def p_value(sample, law):
    """Pearson's test on 40 even bins, the outer two halved again and again until they expect 20 values."""
    sample = np.sort(sample, axis=None)
    assert np.isfinite(sample).all()
    low, high = law.support()
    assert low <= sample[0] and sample[-1] <= high
    tails = 0.025 / 2 ** np.arange(1, np.log2(0.025 * len(sample) / 20))
    edges = np.unique([*law.ppf([*tails, *np.arange(1, 40) / 40]), *law.isf(tails)])
    below = law.cdf(edges)
    sharp = len(sample) * (law.cdf(edges + 4 * np.spacing(abs(edges))) - below) < 0.1  # rounding cannot move a value
    edges = edges[sharp & (below > 0) & (len(sample) * (1 - below) > 5)]
    counts = np.diff([0, *np.searchsorted(sample, edges, "right"), len(sample)])
    return stats.chisquare(counts, len(sample) * np.diff([0, *law.cdf(edges), 1])).pvalue


def follows(sample, law):
    return p_value(sample, law) > UNLIKELY


def equally_likely(outcomes, possible):
    """Whether the rows of `outcomes` are uniform on `possible` distinct values."""
    counts = np.unique(outcomes, axis=0, return_counts=True)[1]
    return len(counts) == possible and stats.chisquare(counts).pvalue > UNLIKELY


def independent(first, second):
    """Pearson's test on an 8 by 8 table of quantiles, and the correlation."""
    a, b = (np.searchsorted(np.quantile(x, np.arange(1, 8) / 8), x.ravel()) for x in (first, second))
    table = np.bincount(8 * a + b, minlength=64).reshape(8, 8)
    return min(stats.chi2_contingency(table).pvalue, stats.pearsonr(a, b).pvalue) > UNLIKELY
