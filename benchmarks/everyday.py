"""Studies in everyday NumPy. Each is a model and a method, timed in mcsweep and as the same source under `njit`.

A model returns its two arrays of data and its truth. A method returns an estimate and its standard error.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Everyday(NamedTuple):
    model: Callable[..., Any]
    method: Callable[..., Any]
    n: int
    replicates: int


def two_samples(rng, n):
    return rng.normal(0.0, 1.0, n), rng.normal(0.5, 2.0, n), 0.5


def welch(rng, x, y):
    n = len(x)
    return y.mean() - x.mean(), np.sqrt((np.var(x) + np.var(y)) / (n - 1))


def heavy_tails(rng, n):
    return rng.standard_t(3.0, n), rng.standard_t(3.0, n) + 0.5, 0.5


def trimmed_means(rng, x, y):
    n, g = len(x), len(x) // 5
    a, b = np.sort(x), np.sort(y)
    wa, wb = np.minimum(np.maximum(a, a[g]), a[n - g - 1]), np.minimum(np.maximum(b, b[g]), b[n - g - 1])
    return b[g : n - g].mean() - a[g : n - g].mean(), np.sqrt((wa.var() + wb.var()) / n) / 0.6


def censored_times(rng, n):
    time, censoring = 2.0 * rng.weibull(1.5, n), rng.exponential(5.0, n)
    return np.minimum(time, censoring), time < censoring, 1.5


def weibull_shape(rng, x, y):
    logs, k, slope = np.log(x), 1.0, 1.0
    for _ in range(6):
        powers = x**k
        first, second = np.sum(powers * logs) / powers.sum(), np.sum(powers * logs**2) / powers.sum()
        slope = second - first**2 + 1 / k**2
        k -= (first - 1 / k - logs[y].mean()) / slope
    return k, 1 / np.sqrt(slope * y.sum())


def binary_response(rng, n):
    X = rng.normal(0.0, 1.0, (n, 4))
    chance = 1 / (1 + np.exp(-X @ np.array([0.5, -0.5, 0.3, 0.0])))
    return X, (rng.random(n) < chance) * 1.0, 0.5


def logistic(rng, x, y):
    b, information = np.zeros(x.shape[1]), np.eye(x.shape[1])
    for _ in range(5):
        p = 1 / (1 + np.exp(-(x @ b)))
        information = (x.T * (p * (1 - p))) @ x
        b = b + np.linalg.solve(information, x.T @ (y - p))
    return b[0], np.sqrt(np.linalg.inv(information)[0, 0])


def fanning_errors(rng, n):
    X = rng.normal(0.0, 1.0, (n, 3))
    return X, X @ np.array([1.0, 0.5, 0.0]) + (1 + np.abs(X[:, 0])) * rng.standard_normal(n), 1.0


def sandwich(rng, x, y):
    bread = np.linalg.inv(x.T @ x)
    b = bread @ (x.T @ y)
    squares = (y - x @ b) ** 2
    return b[0], np.sqrt((bread @ ((x.T * squares) @ x) @ bread)[0, 0])


def skewed(rng, n):
    return rng.lognormal(0.0, 1.0, n), np.zeros(1), 1.0


def bootstrap_median(rng, x, y):
    medians = np.empty(100)
    for i in range(100):
        medians[i] = np.median(x[rng.integers(0, len(x), len(x))])
    return np.median(x), medians.std()


def studies(rng, n):
    se = np.sqrt(rng.chisquare(4.0, n) / 20)
    return 0.3 + np.sqrt(0.1 + se**2) * rng.standard_normal(n), se, 0.3


def random_effects(rng, x, y):
    w = 1 / y**2
    q = np.sum(w * (x - np.sum(w * x) / w.sum()) ** 2)
    tau2 = max(0.0, (q - len(x) + 1) / (w.sum() - np.sum(w**2) / w.sum()))
    w = 1 / (y**2 + tau2)
    return np.sum(w * x) / w.sum(), 1 / np.sqrt(w.sum())


def mixed_normals(rng, n):
    return np.where(rng.random(n) < 0.4, 3.0, 0.0) + rng.standard_normal(n), np.zeros(1), 0.4


def mixture_em(rng, x, y):
    share, low, high = 0.5, x.min(), x.max()
    for _ in range(20):
        upper = share * np.exp(-0.5 * (x - high) ** 2)
        r = upper / (upper + (1 - share) * np.exp(-0.5 * (x - low) ** 2))
        share, low, high = r.mean(), np.sum((1 - r) * x) / np.sum(1 - r), np.sum(r * x) / r.sum()
    return share, np.sqrt(share * (1 - share) / len(x))


def correlated(rng, n):
    x = rng.standard_normal(n)
    return x, 0.5 * x + np.sqrt(0.75) * rng.standard_normal(n), 0.4826


def spearman(rng, x, y):
    a, b = np.argsort(np.argsort(x)) * 1.0, np.argsort(np.argsort(y)) * 1.0
    a, b = a - a.mean(), b - b.mean()
    r = np.sum(a * b) / np.sqrt(np.sum(a**2) * np.sum(b**2))
    return r, (1 - r**2) * np.sqrt(1.06 / (len(x) - 3))


def waiting_times(rng, n):
    return rng.gamma(2.0, 1.5, n), np.zeros(1), 2.0


def gamma_shape(rng, x, y):
    s = np.log(x.mean()) - np.log(x).mean()
    k = (3 - s + np.sqrt((s - 3) ** 2 + 24 * s)) / (12 * s)
    return k, k * np.sqrt(2 / len(x))


TUNED_ON = {
    "welch": Everyday(two_samples, welch, 50, 400_000),
    "trimmed_means": Everyday(heavy_tails, trimmed_means, 40, 60_000),
    "weibull": Everyday(censored_times, weibull_shape, 100, 30_000),
    "logistic": Everyday(binary_response, logistic, 200, 15_000),
    "sandwich": Everyday(fanning_errors, sandwich, 100, 60_000),
    "bootstrap_median": Everyday(skewed, bootstrap_median, 30, 6000),
    "meta_analysis": Everyday(studies, random_effects, 15, 300_000),
    "mixture_em": Everyday(mixed_normals, mixture_em, 200, 6000),
    "spearman": Everyday(correlated, spearman, 80, 40_000),
    "gamma_shape": Everyday(waiting_times, gamma_shape, 100, 150_000),
}


def paired_times(rng, n):
    frailty = rng.gamma(3.0, 1 / 3, n)
    return frailty * rng.exponential(1.0, n), frailty * rng.exponential(2.0, n), 2.0


def jackknife_ratio(rng, x, y):
    n, left_out = len(x), (y.sum() - y) / (x.sum() - x)
    pseudo = n * y.sum() / x.sum() - (n - 1) * left_out
    return pseudo.mean(), pseudo.std() / np.sqrt(n - 1)


def follow_up(rng, n):
    event, dropout = rng.exponential(1.0, n), rng.uniform(0.0, 3.0, n)
    return np.minimum(event, dropout), event <= dropout, np.exp(-0.5)


def kaplan_meier(rng, x, y):
    order = np.argsort(x)
    at_risk, deaths = np.arange(len(x), 0, -1), y[order] & (x[order] <= 0.5)
    survival = np.prod(1 - deaths / at_risk)
    return survival, survival * np.sqrt(np.sum(deaths / (at_risk * np.maximum(at_risk - 1, 1))))


def observational(rng, n):
    z = rng.normal(0.0, 1.0, n)
    treated = (rng.random(n) < 1 / (1 + np.exp(-0.8 * z))) * 1.0
    return np.vstack((z, treated)), rng.normal(0.0, 1.0, n) + z + 0.4 * treated, 0.4


def weighting(rng, x, y):
    z, treated, slope = x[0], x[1], 0.0
    for _ in range(4):
        p = 1 / (1 + np.exp(-slope * z))
        slope += np.sum(z * (treated - p)) / np.sum(z * z * p * (1 - p))
    p = 1 / (1 + np.exp(-slope * z))
    terms = treated * y / p - (1 - treated) * y / (1 - p)
    return terms.mean(), terms.std() / np.sqrt(len(y))


def many_predictors(rng, n):
    X = rng.standard_normal((n, 8))
    return X, X @ np.linspace(1.0, 0.0, 8) + rng.standard_t(5.0, n), 1.0


def ridge(rng, x, y):
    gram, best, chosen, error = x.T @ x, np.inf, 0.0, 0.0
    for penalty in (0.1, 1.0, 10.0):
        inverse = np.linalg.inv(gram + penalty * np.eye(8))
        b, df = inverse @ (x.T @ y), np.trace(inverse @ gram)
        score = np.sum((y - x @ b) ** 2) / (len(y) - df) ** 2
        if score < best:
            best, chosen, error = score, b[0], np.sqrt(score * (len(y) - df) * inverse[0, 0])
    return chosen, error


def scores(rng, n):
    return rng.normal(0.0, 1.0, n), rng.normal(1.0, 1.0, n), 0.7602


def area_under_curve(rng, x, y):
    wins = (y.reshape(-1, 1) > x) * 1.0
    by_case, by_control = wins.sum(axis=1) / len(x), wins.sum(axis=0) / len(y)
    return by_case.mean(), np.sqrt(by_case.var() / len(y) + by_control.var() / len(x))


def autoregression(rng, n):
    y = rng.standard_normal(n)
    for t in range(1, n):
        y[t] += 0.6 * y[t - 1]
    return y[:-1], y[1:], 0.6


def first_lag(rng, x, y):
    a, b = x - x.mean(), y - y.mean()
    slope = np.sum(a * b) / np.sum(a**2)
    return slope, np.sqrt(np.mean((b - slope * a) ** 2) / np.sum(a**2))


def contaminated(rng, n):
    return rng.normal(0.0, 1.0, n) * np.where(rng.random(n) < 0.1, 5.0, 1.0), np.zeros(1), 0.0


def huber(rng, x, y):
    centre = np.median(x)
    limit = 2 * np.median(np.abs(x - centre))
    for _ in range(8):
        w = np.minimum(1.0, limit / (np.abs(x - centre) + 1e-12))
        centre = np.sum(w * x) / np.sum(w)
    r = np.minimum(np.maximum(x - centre, -limit), limit)
    return centre, np.sqrt(np.sum(r**2)) / np.sum(np.abs(x - centre) < limit)


def instrumented(rng, n):
    Z, hidden = rng.standard_normal((n, 3)), rng.standard_normal(n)
    dose = Z @ np.array([0.6, 0.4, 0.2]) + hidden + rng.standard_normal(n)
    return Z, np.vstack((dose, 0.5 * dose + hidden + rng.standard_normal(n))), 0.5


def two_stage(rng, x, y):
    fitted = x @ np.linalg.solve(x.T @ x, x.T @ y[0])
    slope = (fitted @ y[1]) / (fitted @ y[0])
    return slope, np.sqrt(np.mean((y[1] - slope * y[0]) ** 2) / (fitted @ fitted))


def incomes(rng, n):
    return rng.lognormal(0.0, 0.7, n), np.zeros(1), 0.3794


def gini(rng, x, y):
    n, ordered = len(x), np.sort(x)
    below, share = np.cumsum(ordered) / n, np.arange(1, n + 1) / n
    value = 1 + 1 / n - 2 * below.mean() / x.mean()
    influence = ordered * (2 * share - 1 - value) - 2 * below
    return value, influence.std() / x.mean() / np.sqrt(n)


def strata(rng, n):
    return rng.binomial(40, 0.3, n) / 40, rng.binomial(40, 0.4, n) / 40, 0.1


def risk_difference(rng, x, y):
    w = 1 / (x * (1 - x) / 40 + y * (1 - y) / 40 + 0.001)
    return np.sum(w * (y - x)) / w.sum(), np.sqrt(1 / w.sum())


HELD_OUT = {  # nothing in the engine is tuned to these
    "jackknife_ratio": Everyday(paired_times, jackknife_ratio, 60, 100_000),
    "kaplan_meier": Everyday(follow_up, kaplan_meier, 120, 40_000),
    "weighting": Everyday(observational, weighting, 300, 20_000),
    "ridge": Everyday(many_predictors, ridge, 60, 20_000),
    "area_under_curve": Everyday(scores, area_under_curve, 40, 30_000),
    "first_lag": Everyday(autoregression, first_lag, 80, 400_000),
    "huber": Everyday(contaminated, huber, 60, 100_000),
    "two_stage": Everyday(instrumented, two_stage, 150, 100_000),
    "gini": Everyday(incomes, gini, 250, 40_000),
    "risk_difference": Everyday(strata, risk_difference, 12, 400_000),
}
