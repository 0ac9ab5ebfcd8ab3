"""Pooled vectors, exact medians and users' own measures."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mcsweep
from mcsweep.analysis import pooling
from mcsweep.analysis.second_pass import SecondPass
from mcsweep.measures import MEASURES
from test_user_code import declared, sample


@mcsweep.model(data="y", truth="theta", null={"theta": 0})
def correlated(rng, rho: float, study: int = 0):
    """Six unbiased estimates of unequal spread, whose errors have correlation rho."""
    theta, scale = np.array([0.0, 0.0, 1, 2, 3, 4]), np.array([1.0, 1, 1, 2, 2, 4])
    return theta + scale * (np.sqrt(rho) * rng.normal() + np.sqrt(1 - rho) * rng.normal(size=6)), theta


@mcsweep.method("theta", variants=["raw", "shrunk"])
def two(rng, y):
    se = np.array([1.0, 1, 1, 2, 2, 4]) * rng.uniform(0.8, 1.2) * rng.uniform(0.9, 1.1, 6)
    if y[0] > 2:
        y[1] = np.nan
    return {"raw": mcsweep.estimate(y, se=se), "shrunk": mcsweep.estimate(0.7 * y + np.sin(y) / 4, se=se / 1.5)}


def narrow(lower, upper):
    return upper - lower < 3


STUDY = {"seed": 1, "level": 0.8, "reference": "two.raw", "methods": [two], "measures": {"narrow": narrow}}
AVERAGED = [*(measure.name for measure in MEASURES), "narrow"]


def test_a_pooled_row_averages_its_elements_and_adds_the_joint_measures():
    study = STUDY | {"replicates": 2500, "data": {"model": correlated, "rho": [0, 0.7]}}
    apart, pooled = mcsweep.run(study), mcsweep.run(study | {"pool": ["theta"]})
    assert pooled.estimates.equals(apart.estimates)
    found, keys = pooled.summary.to_pandas().set_index(["rho", "method"]), ["rho", "method"]
    assert list(found.parameter) == ["theta[*]"] * 4
    averages = apart.summary.to_pandas().groupby(keys)[AVERAGED].agg(lambda values: values.mean(skipna=False))
    np.testing.assert_allclose(found[AVERAGED], averages)
    for key, rows in apart.estimates.to_pandas().groupby(keys):
        table = {
            name: rows.pivot(index="replicate", columns="parameter", values=name) for name in ("covered", "estimate")
        }
        covered, whole = table["covered"].astype(float), table["estimate"].notna().all(axis=1)
        assert found.failed[key] == (~whole).sum() > 0
        assert found.joint_coverage[key] == pytest.approx(covered[whole].all(axis=1).mean())
        assert found.familywise_error[key] == pytest.approx((covered.iloc[:, :2] == 0).any(axis=1).mean())
        assert found.narrow[key] == pytest.approx(
            (rows.upper - rows.lower).groupby(rows.parameter).apply(lambda w: (w.dropna() < 3).mean()).mean()
        )


def spread_over_claims():
    """For each measure and correlation: its spread over 300 studies, which is known to 4%, over its claimed MCSE."""
    data = {"model": correlated, "rho": [0, 0.7], "study": range(300)}
    summary = mcsweep.run(STUDY | {"replicates": 300, "data": data, "pool": "theta"}).summary.to_pandas()
    studies = summary.query("method == 'two.shrunk'").groupby("rho")
    names = {*AVERAGED, "joint_coverage", "familywise_error"} - {
        "truth",
        "true_nulls",
        "relative_bias",
        "poorly_mixed",
        "bias_eliminated_coverage",
    }
    return pd.DataFrame(
        {name: studies[name].std() / studies[f"{name}_mcse"].agg(lambda m: (m**2).mean() ** 0.5) for name in names}
    )


def test_pooled_errors_match_the_spread_over_repeated_studies():
    ratios = spread_over_claims()
    assert (abs(ratios - 1) < 0.17).all(axis=None), ratios.T


def test_that_check_catches_errors_that_ignore_the_dependence(monkeypatch):
    monkeypatch.setattr("mcsweep.analysis.tallies.dependence", lambda *given: np.ones_like(pooling.dependence(*given)))
    assert spread_over_claims().bias[0.7] > 1.5


@settings(max_examples=30)
@given(st.integers(0, 2**32), st.integers(1, 30_000), st.integers(1, 40), st.sampled_from([None, 0, 1]))
def test_medians_are_exact_however_the_rows_come(seed, count, blocks, digits):
    rng = np.random.default_rng(seed)
    values = rng.standard_cauchy((3, count))
    values = values if digits is None else values.round(digits)
    values[1, rng.random(count) < 0.3], values[2, rng.random(count) < 0.4] = np.nan, np.inf
    second = SecondPass(np.full(3, count), np.zeros(3))
    for block in np.array_split(values, min(blocks, count), axis=1):
        second.add(np.arange(3), {"truth": 0 * np.ones_like(block), "estimate": block, "lower": block, "upper": block})
    expected = [np.median(own[own == own]) if (own == own).any() else np.nan for own in values]
    np.testing.assert_array_equal(second.estimated()["median_bias"].value, expected)


PLAIN = {"seed": 1, "replicates": 100, "level": [0.5, 0.9], "data": {"model": sample, "n": [3, 5]}}
PLAIN["methods"] = {
    "m": declared(lambda y: (mcsweep.estimate(y[0], se=1) if y[1] < 1 else None, y[1]), extras="second", compiled=False)
}


def test_a_measure_takes_any_column_and_skips_rows_that_lack_it():
    def mixed(covered, level, n, replicate, parameter, weight=2):
        return np.where(replicate % 2, weight * ~covered * level * n, np.nan) * (parameter == "mu")

    result = mcsweep.run(PLAIN | {"measures": {"mixed": mixed}})
    rows = result.estimates.to_pandas().query("replicate % 2 == 1 and covered == covered")
    values = (2 * ~rows.covered.astype(bool) * rows.level * rows.n).groupby([rows.n, rows.level])
    summary = result.summary.to_pandas()
    np.testing.assert_allclose(
        summary.query("parameter == 'mu'")[["mixed", "mixed_mcse"]].T, [values.mean(), values.sem()]
    )
    assert summary.query("parameter == 'second'").mixed.isna().all() and "mixed" in repr(result)


@pytest.mark.parametrize(
    ("measures", "message"),
    [
        ({"a": lambda estimate: estimate.mean()}, r"gave shape \(\), where shape \(\d+,\) is wanted"),
        ({"a": lambda estimate: estimate - estimate.mean()}, "treat each by itself"),
        ({"a": lambda estimate: 1 if estimate > 0 else 0}, "use &, | and np.where"),
        ({"a": lambda lowr: lowr}, "Did you mean 'lower'"),
        ({"bias": narrow}, "names another already"),
        ({"N": narrow}, "names another already"),
        ({"a": "narrow"}, "file.py:name"),
    ],
)
def test_a_bad_measure_is_refused_before_the_run(measures, message, tmp_path):
    with pytest.raises(mcsweep.InputError, match=message):
        mcsweep.run(PLAIN | {"measures": measures}, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_pooled_measure_of_ones_own_averages_the_elements_that_have_it():
    def real(truth, lower):
        return np.where(truth != 0, lower > 0, np.nan)

    study = {"seed": 1, "replicates": 2000, "data": {"model": correlated, "rho": 0.7}, "methods": [two]}
    result = mcsweep.run(study | {"pool": ["theta"], "measures": {"real": real}})
    rows = result.estimates.to_pandas().query("method == 'two.raw' and truth != 0")
    shares = (rows.lower > 0).groupby(rows.replicate).mean()
    assert result.summary["real"][0].as_py() == pytest.approx(shares.mean())
    assert result.summary["real_mcse"][0].as_py() == pytest.approx(shares.sem(), rel=0.05)


def test_a_measure_leaves_out_an_unbounded_rows_infinity_and_refuses_any_other():
    method = declared(lambda y: np.inf if y[0] > 1 else y[0], compiled=False)
    study = {"seed": 1, "replicates": 200, "data": {"model": sample}, "methods": [method]}
    result = mcsweep.run(study | {"measures": {"size_of": lambda estimate: abs(estimate)}})
    estimates = result.estimates["estimate"].to_numpy()
    assert result.summary["unbounded"][0].as_py() == np.isinf(estimates).sum() > 0
    assert result.summary["size_of"][0].as_py() == pytest.approx(abs(estimates[np.isfinite(estimates)]).mean())
    with pytest.raises(mcsweep.InputError, match="the measure ratio is infinite"):
        mcsweep.run(study | {"measures": {"ratio": lambda estimate: estimate / 0}})
