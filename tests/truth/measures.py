"""Every performance measure and its Monte Carlo standard error, straight from the definitions."""

import numpy as np
import pandas as pd
from scipy import stats


def _mcse(influence):
    return influence.std() / np.sqrt(influence.count())


def _mean(values):
    values = _finite(values)
    return values.mean(), _mcse(values)


def _share(hits, count):
    share = np.float64(hits.sum()) / count if count else np.float64("nan")
    return share, np.sqrt(share * (1 - share) / count)


def _q(error):
    return (error - error.mean()) ** 2 / error.var()


def _finite(values):
    return values.where(np.isfinite(values))


def _covered(rows):
    covered = (rows.lower <= rows.truth) & (rows.truth <= rows.upper)
    return covered.astype(float).where(rows.lower.notna() & rows.truth.notna())


def _paired(rows, reference):
    both = pd.DataFrame({"own": rows.estimate - rows.truth, "other": reference.estimate - reference.truth})
    both = _finite(both).dropna()
    ratio = np.float64(both.other.var()) / both.own.var()
    return {
        "relative_precision": (100 * (ratio - 1), _mcse(100 * ratio * (_q(both.other) - _q(both.own)))),
        "coverage_difference": _mean(_covered(rows) - _covered(reference)),
        "width_difference": _mean((rows.upper - rows.lower) - (reference.upper - reference.lower)),
    }


def _ok(rows):
    return rows[rows.status == "ok"].reindex(columns=["truth", "estimate", "se", "lower", "upper", "p_value"]) * 1.0


@np.errstate(all="ignore")
def measures(attempted, level, null=None, reference=None):
    """The summary's row for one series, whose rows (and its reference's) are a DataFrame indexed by replicate."""
    rows, alpha = _ok(attempted), round(1 - level, 12)
    e, se = _finite(rows.estimate - rows.truth), _finite(rows.se)
    with_se, spans, intervals = (
        rows[e.notna() & se.notna()],
        rows.dropna(subset=["lower", "truth"]),
        rows.dropna(subset="lower"),
    )
    truth, lower, upper = spans.truth, spans.lower, spans.upper
    sd, rmse, model_se = np.float64(e.std()), np.sqrt((e**2).mean()), np.sqrt((se**2).mean())
    ratio = np.sqrt((with_se.se**2).mean()) / (joint_error := with_se.estimate - with_se.truth).std()
    by_p, by_interval = rows.p_value.dropna(), intervals[intervals.p_value.isna() & (null is not None)]
    rejects = np.r_[by_p <= alpha, ~((by_interval.lower <= (null or 0)) & ((null or 0) <= by_interval.upper))]
    centre = truth + e.mean()
    found = {
        "truth": _mean(rows.truth),
        "mean": _mean(rows.estimate),
        "true_nulls": _share(attempted.truth == null, 0 if null is None else attempted.truth.count()),
        "bias": _mean(e),
        "relative_bias": (np.nan, np.nan) if ((rows.truth == 0) & e.notna()).any() else _mean(e / rows.truth),
        "empirical_se": (sd, _mcse(sd * _q(e) / 2) if sd else 0.0),
        "mse": _mean(e**2),
        "rmse": (rmse, _mcse(e**2 / (2 * rmse)) if rmse else 0.0),
        "model_se": (model_se, _mcse(se**2 / (2 * model_se))),
        "relative_se_error": (
            100 * (ratio - 1),
            _mcse(50 * ratio * (with_se.se**2 / (with_se.se**2).mean() - _q(joint_error))),
        ),
        "coverage": _share((lower <= truth) & (truth <= upper), len(spans)),
        "truth_below": _share(truth < lower, len(spans)),
        "truth_above": _share(truth > upper, len(spans)),
        "bias_eliminated_coverage": _share((lower <= centre) & (centre <= upper), len(spans) if e.count() else 0),
        "width": _mean(rows.upper - rows.lower),
        "interval_score": _mean(upper - lower + 2 / alpha * ((lower - truth).clip(0) + (truth - upper).clip(0))),
        "power": _share(rejects, len(attempted) if len(rejects) else 0),
        "power_given_ok": _share(rejects, len(rejects)),
    } | _paired(rows, rows[:0] if reference is None else _ok(reference))
    figures = {"replicates": len(attempted), "failed": len(attempted) - len(rows)}
    figures["unbounded"] = np.isinf(rows[["estimate", "lower", "upper"]]).any(axis=1).sum()
    for name, values in {"median_bias": rows.estimate - rows.truth, "median_width": rows.upper - rows.lower}.items():
        figures[name] = np.median(values.dropna()) if values.count() else np.nan
    for name, (value, mcse) in found.items():
        figures[name], figures[f"{name}_mcse"] = (value, mcse) if np.isfinite(value) else (np.nan, np.nan)
    for name, count in {"coverage": len(spans), "power": len(attempted)}.items():
        limits = np.nan, np.nan
        if np.isfinite(figures[name]):
            limits = stats.binomtest(round(figures[name] * count), count).proportion_ci(method="wilson")
        figures[f"{name}_lower"], figures[f"{name}_upper"] = limits
    return figures


def disagreements(summary, estimates, cell, nulls, reference=None, rtol=1e-8):
    """The figures of a summary that its estimates do not bear out. Both are DataFrames; `cell` names their keys."""
    keys = [*cell, "parameter", "level", "method"]
    series = {key: rows.set_index("replicate") for key, rows in estimates.groupby(keys)}
    assert sorted(series) == sorted(map(tuple, summary[keys].to_numpy()))
    wrong = []
    for row in summary.to_dict("records"):
        key = tuple(row[name] for name in keys)
        expected = measures(series[key], row["level"], nulls.get(row["parameter"]), series.get((*key[:-1], reference)))
        wrong += [
            (key, name, row[name], value)
            for name, value in expected.items()
            if not np.isclose(row[name], value, rtol=rtol, atol=1e-12, equal_nan=True)
        ]
    return wrong
