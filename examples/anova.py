"""Fisher's and Welch's tests that several groups have one mean, when their sizes and spreads differ."""

import numpy as np

import mcsweep


@mcsweep.model(data=["group", "y"])
def groups(rng, sizes: list[int], sds: list[float], shift: float):
    """The last group's mean is `shift`, and the others' are 0."""
    group = np.repeat(np.arange(len(sizes)), sizes)
    return group, rng.normal(shift * (group == len(sizes) - 1), sds[group])


def moments(group, y, sizes):
    means = np.bincount(group, y) / sizes
    return means, np.bincount(group, (y - means[group]) ** 2) / (sizes - 1)


@mcsweep.method(statistics=moments)
def fisher(stats, sizes):
    (means, variances), k, n = stats, len(sizes), sizes.sum()
    between = np.sum(sizes * (means - np.average(means, weights=sizes)) ** 2) / (k - 1)
    return mcsweep.estimate(p_value=mcsweep.f_tail(between / np.average(variances, weights=sizes - 1), k - 1, n - k))


@mcsweep.method(statistics=moments)
def welch(stats, sizes):
    (means, variances), k = stats, len(sizes)
    w = sizes / variances
    between = np.sum(w * (means - np.average(means, weights=w)) ** 2) / (k - 1)
    slack = np.sum((1 - w / w.sum()) ** 2 / (sizes - 1)) / (k**2 - 1)
    return mcsweep.estimate(p_value=mcsweep.f_tail(between / (1 + 2 * (k - 2) * slack), k - 1, 1 / (3 * slack)))
