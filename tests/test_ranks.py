"""Simulation-based calibration, and what is said of mixing."""

import numpy as np
import pytest
from scipy import special, stats

import mcsweep
from mcsweep.presentation.replicate_figures import RANK_GRID, uniform_band
from truth.laws import UNLIKELY

FROM_THE_PRIOR = {"model": "normal_mean", "n": 20, "theta": 0, "effect_sd": 1, "sigma2": 1, "sigma2_df": 4}


def run(data, methods, replicates=2000, **options):
    return mcsweep.run({"seed": 1, "replicates": replicates, "data": data, "methods": methods}, threads=1, **options)


@mcsweep.gibbs_step(state=["theta", "sigma2"], statistics=mcsweep.least_squares, start=lambda stats: (stats.slope, 1.0))
def faulty(rng, state, stats, fault: float = 0.0):
    v = 1 / (1 + stats.sxx / state.sigma2)
    b = rng.normal(v * stats.sxx * stats.slope / state.sigma2, np.sqrt(v))
    return b, (4 + stats.rss + stats.sxx * (b - stats.slope) ** 2) / rng.chisquare(4 + stats.n + fault)


def test_a_gamma_shape_that_is_half_too_large_is_caught_where_coverage_misses_it(tmp_path):
    result = run(
        FROM_THE_PRIOR, {"m": {"use": faulty, "fault": [0, 1], "iterations": 1200, "burn_in": 200}}, out=tmp_path
    )
    summary = result.summary.to_pandas()
    assert (abs(summary.coverage - 0.95) < 3 * summary.coverage_mcse).all()
    assert (summary.rank_p[:2] > 0.01).all() and summary.rank_p[3] < 1e-4
    assert sum(line.endswith("ranks not uniform") for line in repr(result).splitlines()) == 1
    page = mcsweep.report(tmp_path).read_text()
    assert "m(fault=1) has ranks that are not uniform" in page and "consistent with uniform for: m(fault=0)" in page
    assert (tmp_path / "figures" / "ranks-sigma2.png").exists()
    figure = mcsweep.figures.ranks(result, parameter="sigma2")
    outside = [(abs(axes.lines[-1].get_ydata()) > abs(uniform_band(2000)).max(axis=0)).any() for axes in figure.axes]
    assert outside == [False, True]


def test_rank_p_is_neymans_smooth_test_however_the_run_is_kept():
    methods = {"bayes_conjugate": {}, "mle": {}}
    result = run(FROM_THE_PRIOR | {"effect_sd": [0, 1]}, methods, 300)
    assert result.summary["rank_p"].equals(
        run(FROM_THE_PRIOR | {"effect_sd": [0, 1]}, methods, 300, summary_only=True).summary["rank_p"]
    )
    rows = result.estimates.to_pandas().groupby(["effect_sd", "method", "parameter"])
    for row in result.summary.to_pylist():
        u = rows.get_group((row["effect_sd"], row["method"], row["parameter"]))["rank"]
        statistic = sum(len(u) * (2 * k + 1) * special.eval_legendre(k, 2 * u - 1).mean() ** 2 for k in range(1, 5))
        is_tested = row["method"] != "mle" and (row["effect_sd"] or row["parameter"] == "sigma2")
        assert row["rank_p"] == (pytest.approx(stats.chi2.sf(statistic, 4), rel=1e-8) if is_tested else None)
        assert u.notna().all() == (row["method"] != "mle")


@pytest.mark.parametrize("compiled", [True, False])
def test_a_closed_form_posterior_ranks_the_truth_by_its_distribution_function(compiled):
    def laws(y):
        return mcsweep.estimate(y[0], se=2.0, df=3), mcsweep.variance_estimate(y[1] ** 2, 5)

    methods = {"t": mcsweep.method(["theta", "sigma2"], posterior=True, compiled=compiled)(laws), "bayes_known": {}}
    rows = run(FROM_THE_PRIOR, methods, 200).estimates.to_pandas()
    t, variance, normal = (rows[start::3] for start in range(3))
    np.testing.assert_allclose(t["rank"], stats.t.cdf(t.truth, 3, t.estimate, 2))
    np.testing.assert_allclose(
        variance["rank"], stats.chi2.sf(variance.lower * stats.chi2.isf(0.025, 5) / variance.truth, 5)
    )
    np.testing.assert_allclose(normal["rank"], stats.norm.cdf(normal.truth, normal.estimate, normal.se), rtol=1e-13)


@mcsweep.model(data="y", truth=["x", "z"])
def informed(rng, copy: int, signal: float = 3.0):
    z = rng.random() < 0.5
    return rng.normal(signal * z), rng.normal(), z


@mcsweep.gibbs_step(state=["x", "z"], start=lambda rng: (rng.normal(), False))
def slow(rng, state, y, signal, rho: float = 0.95):
    """Right, but x has about ten effective draws. Often every draw of z is the same."""
    return rng.normal(rho * state.x, np.sqrt(1 - rho**2)), rng.random() < 1 / (1 + np.exp(signal * (signal / 2 - y)))


def test_the_test_keeps_its_size_with_autocorrelated_chains_and_discrete_parameters():
    methods = {"m": {"use": slow, "iterations": 400, "burn_in": 0}}
    summary = run({"model": informed, "copy": list(range(200))}, methods, 1000, summary_only=True).summary.to_pandas()
    for _, own in summary.groupby("parameter"):
        assert stats.binomtest(int((own.rank_p < 0.05).sum()), 200, 0.05).pvalue > 1e-3
    assert summary.poorly_mixed[summary.parameter == "x"].min() > 0.99
    assert summary.poorly_mixed[summary.parameter == "z"].mean() < 0.002
    ranks = run({"model": informed, "copy": 0}, methods, 50_000).estimates.to_pandas().groupby("parameter")["rank"]
    assert all(stats.kstest(own, "uniform").pvalue > UNLIKELY for _, own in ranks)


@pytest.mark.parametrize("count", [30, 2000])
def test_the_band_holds_95_percent_of_uniform_samples(count):
    samples = np.sort(np.random.default_rng(1).random((2000, count)))
    excess = np.array([np.searchsorted(own, RANK_GRID) / count - RANK_GRID for own in samples])
    low, high = uniform_band(count)
    assert ((low - 1e-12 <= excess) & (excess <= high + 1e-12)).all(axis=1).mean() == pytest.approx(0.955, abs=0.025)


def test_a_fixed_truth_has_no_figure_of_ranks():
    with pytest.raises(mcsweep.InputError, match="drawn afresh"):
        mcsweep.figures.ranks(run(FROM_THE_PRIOR | {"effect_sd": 0}, {"bayes_known": {}}, 50))


@mcsweep.gibbs_step(state="x", start=lambda spread: 5 * spread)
def sticks_at_times(rng, state, y):
    return rng.normal() if y < 1.5 else state.x + 0.01 * rng.normal()


def test_the_share_that_mixes_poorly_is_reported_with_rhat():
    result = run(
        {"model": informed, "copy": 0}, {"m": {"use": sticks_at_times, "chains": [1, 4], "iterations": 2500}}, 400
    )
    one, four = (own for _, own in result.estimates.to_pandas().groupby("method"))
    assert (
        one.rhat.isna().all()
        and np.array_equal(four.rhat > 2, one.poorly_mixed)
        and (four.rhat > 2).equals(four.rhat > 1.02)
    )
    assert result.summary["poorly_mixed"].to_pylist() == [one.poorly_mixed.mean()] * 2
    assert 0.4 < one.poorly_mixed.mean() < 0.6 and f"{one.poorly_mixed.mean():.0%} poorly mixed" in repr(result)


def test_a_bootstrap_has_no_rank_and_independent_draws_mix():
    def resampled(rng, y):
        return rng.choice(y, (199, len(y))).mean(axis=1)

    methods = {"bare": mcsweep.method("theta")(resampled)}
    methods["centred"] = mcsweep.method("theta")(lambda rng, y: mcsweep.draws(resampled(rng, y), estimate=y.mean()))
    bare, centred = (own for _, own in run(FROM_THE_PRIOR, methods, 500).estimates.to_pandas().groupby("method"))
    assert bare.poorly_mixed.sum() <= 1 and bare["rank"].between(0, 1).all()
    assert centred[["rank", "ess", "poorly_mixed"]].isna().all(axis=None)
