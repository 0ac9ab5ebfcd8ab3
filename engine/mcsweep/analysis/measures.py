"""Performance measures and their Monte Carlo standard errors, from the centred sums of each series.

A share p of K rows has MCSE sqrt(p (1 - p) / K). Every other measure is a smooth function of means, and has MCSE
sd(influence) / sqrt(K) by the delta method, which assumes nothing about the estimates' distribution.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from mcsweep.columns import SUMMARY_FIGURES, WILSON_MEASURES
from mcsweep.kernels import moments as node
from mcsweep.storage import arrays

Z_95 = 1.959963984540054
Measure = tuple[np.ndarray, np.ndarray]  # its value and its MCSE


class Moments:
    """The means of two terms u and v, and the sums of products of their deviations."""

    def __init__(self, sums: np.ndarray, name: str) -> None:
        _, p, _, q = node.MOMENTS[name]
        start = node.STARTS[list(node.MOMENTS).index(name)]
        self.sums = sums[:, start + 2 : start + 2 + (p + 1) * (q + 1)].T.reshape(p + 1, q + 1, -1)
        self.count = np.where(self.sums[0, 0] > 0, self.sums[0, 0], np.nan)
        self.mean_u, self.mean_v = sums[:, start], sums[:, start + 1]

    def covariance(self, first: tuple[int, int], second: tuple[int, int]) -> np.ndarray:
        """Between two products of powers of the deviations: (2, 0) is (u - mean_u)^2."""
        both = self.sums[first[0] + second[0], first[1] + second[1]]
        return (both - self.sums[first] * self.sums[second] / self.count) / np.where(
            self.count > 1, self.count - 1, np.nan
        )

    def variance(self, term: tuple[int, int]) -> np.ndarray:
        return np.maximum(self.covariance(term, term), 0)

    def mcse(self, *influence: tuple[np.ndarray | float, tuple[int, int]]) -> np.ndarray:
        """For an influence that is a weighted sum of such products."""
        pieces = [a * b * self.covariance(first, second) for a, first in influence for b, second in influence]
        variance = sum(pieces)
        return np.sqrt(np.where(variance < 1e-13 * sum(map(abs, pieces)), 0, variance) / self.count)  # less is rounding

    def mean(self) -> Measure:
        return self.mean_u, self.mcse((1, U))


U, V, U2, V2 = (1, 0), (0, 1), (2, 0), (0, 2)


def _root(square: Measure) -> Measure:
    root = np.sqrt(square[0])
    return root, np.where(square[1] == 0, 0, square[1] / (2 * root))


def _share(hits: np.ndarray | float, count: np.ndarray) -> Measure:
    share = hits / count
    return share, np.sqrt(share * (1 - share) / count)


def _wilson(share: np.ndarray, count: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    pull = Z_95**2 / count
    centre, half = (share + pull / 2) / (1 + pull), np.sqrt(pull * (share * (1 - share) + pull / 4)) / (1 + pull)
    return np.where(share == 0, 0, centre - half), np.where(share == 1, 1, centre + half)


def bias_of(sums: np.ndarray) -> np.ndarray:
    return Moments(sums, "error").mean_u


@np.errstate(all="ignore")
def measure_columns(attempted: np.ndarray, sums: np.ndarray, cover_unbiased: np.ndarray | None) -> dict[str, pa.Array]:
    """The summary's figures. `cover_unbiased` counts the intervals that hold truth + bias, if that is known."""
    error, width = Moments(sums, "error"), Moments(sums, "width")
    joint, paired = Moments(sums, "error_and_se2"), Moments(sums, "error_and_reference")
    bias, below, above, tested = error.mean_u, sums[:, node.BELOW], sums[:, node.ABOVE], sums[:, node.TESTED]
    mse = bias**2 + error.sums[U2] / error.count, error.mcse((1, U2), (2 * bias, U))
    se2 = Moments(sums, "se2")
    overflowed = se2.mean_u * se2.count > node.OVERFLOW / 2
    ratio = np.where(overflowed, np.nan, np.sqrt(joint.mean_v / joint.variance(U)))
    precision = paired.variance(V) / paired.variance(U)
    counts = {"coverage": width.count, "power": np.where(tested > 0, attempted, np.nan)}
    unbiased = np.nan if cover_unbiased is None else np.where(bias == bias, cover_unbiased, np.nan)
    measures: dict[str, Measure] = {
        "bias": error.mean(),
        "relative_bias": tuple(np.where(sums[:, node.ZERO_TRUTHS] > 0, np.nan, Moments(sums, "relative").mean())),
        "empirical_se": _root((error.variance(U), error.mcse((1, U2)))),
        "mse": mse,
        "rmse": _root(mse),
        "model_se": _root(tuple(np.where(overflowed, np.nan, se2.mean()))),
        "relative_se_error": (
            100 * (ratio - 1),
            50 * ratio * joint.mcse((1 / joint.mean_v, V), (-1 / joint.variance(U), U2)),
        ),
        "coverage": _share(width.count - below - above, width.count),
        "truth_below": _share(below, width.count),
        "truth_above": _share(above, width.count),
        "bias_eliminated_coverage": _share(unbiased, width.count),
        "width": width.mean(),
        "interval_score": Moments(sums, "score").mean(),
        "power": _share(sums[:, node.REJECTED], counts["power"]),
        "power_given_ok": _share(sums[:, node.REJECTED], tested),
        "relative_precision": (
            100 * (precision - 1),
            100 * precision * paired.mcse((1 / paired.variance(V), V2), (-1 / paired.variance(U), U2)),
        ),
        "coverage_difference": Moments(sums, "coverage_gap").mean(),
        "width_difference": Moments(sums, "width_gap").mean(),
    }
    figures = {"replicates": attempted, "min_ess": sums[:, node.MIN_ESS]}
    figures |= {"failed": sums[:, node.FAILED].astype(np.int64), "warned": sums[:, node.WARNINGS].astype(np.int64)}
    for name, (value, mcse) in measures.items():
        figures[name], figures[f"{name}_mcse"] = value, np.where(np.isfinite(value), mcse, np.nan)
    for name in WILSON_MEASURES:
        figures[f"{name}_lower"], figures[f"{name}_upper"] = _wilson(figures[name], counts[name])
    return {name: arrays.numbers(figures[name]) for name in SUMMARY_FIGURES}


def covers_unbiased(intervals: Iterable[np.ndarray], bias: np.ndarray) -> np.ndarray:
    truth, lower, upper = intervals
    return (lower <= (centre := truth + bias)) & (centre <= upper)
