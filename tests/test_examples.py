"""The examples of users' own code, each against an answer that is found without the engine."""

import itertools
import json
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.discrete.discrete_model import Logit
from statsmodels.regression.linear_model import OLS
from statsmodels.stats.meta_analysis import combine_effects
from statsmodels.stats.oneway import anova_oneway
from statsmodels.stats.proportion import proportion_confint

import mcsweep
from conftest import EXAMPLES


def means_on_grid(log_density, **values):
    weights = np.exp(log_density - log_density.max())
    return {name: np.sum(weights * value) / weights.sum() for name, value in values.items()}


def test_binomial_intervals_cover_as_enumeration_says():
    summary = mcsweep.run(EXAMPLES / "binomial.toml").summary.to_pandas()
    assert len(summary) == 12
    assert not summary.failed.any()
    for row in summary.itertuples():
        k = np.arange(row.n + 1)
        lower, upper = proportion_confint(k, row.n, method=row.method.replace("wald", "normal"))
        exact = stats.binom.pmf(k, row.n, row.p) @ ((lower <= row.p) & (row.p <= upper))
        assert row.coverage == pytest.approx(exact, abs=4 * row.coverage_mcse), row


def test_robust_sampler_matches_quadrature():
    rng = np.random.default_rng(1)
    x = rng.integers(0, 3, 8).astype(float)
    y = 4 * x + 3 * rng.standard_t(4, 8)
    b, log_sigma = np.meshgrid(np.linspace(-12, 20, 1200), np.linspace(-2, 5, 600))
    sigma = np.exp(log_sigma)
    likelihood = sum(stats.norm.logpdf(y_i, b * x_i, sigma) for x_i, y_i in zip(x, y, strict=True))
    prior = stats.t.logpdf(b, 3) + stats.halfcauchy.logpdf(sigma, scale=2.5) + log_sigma
    exact = means_on_grid(likelihood + prior, beta=b, sigma2=sigma**2)
    methods = {"robust": {"use": f"{EXAMPLES}/robust_gibbs.py:robust", "iterations": 50_000}}
    fit = mcsweep.fit({"seed": 1, "data": {"x": x, "y": y, "intercept": False}, "methods": methods})
    for row in fit.summary.to_pylist():
        assert row["estimate"] == pytest.approx(exact[row["parameter"]], abs=4 * row["mcse"])
        assert row["rhat"] < 1.01


def test_robust_prior_gives_way_to_a_large_coefficient():
    summary = mcsweep.run(EXAMPLES / "robust_gibbs.toml", replicates=300).summary.to_pandas()
    coverage = summary.set_index(["n", "beta", "method"]).coverage
    assert not summary.failed.any()
    assert coverage[10, 4, "gibbs"] < 0.7 < 0.8 < coverage[10, 4, "robust"]


def test_meta_analysis_matches_statsmodels(tmp_path):
    summary = mcsweep.run(EXAMPLES / "meta_analysis.toml", out=tmp_path, replicates=20).summary.to_pandas()
    assert not summary.failed.any()
    for replicate in range(3):
        replayed = mcsweep.replay(tmp_path, cell="studies=10,tau=0.5", replicate=replicate)
        data, rows = replayed.data.to_pandas(), replayed.estimates.to_pandas().set_index("method")
        exact = combine_effects(data.y.to_numpy(), data.se.to_numpy() ** 2, method_re="dl")
        assert exact.tau2 > 0  # statsmodels does not truncate it
        for method, limits in [
            ("dersimonian_laird", exact.conf_int(use_t=False)[1]),
            ("hartung_knapp", exact.conf_int(use_t=True)[3]),
        ]:
            assert [rows.lower[method], rows.upper[method]] == pytest.approx(list(limits))


def test_eight_schools_matches_quadrature():
    schools = pd.read_csv(EXAMPLES / "eight_schools.csv")
    mu, tau = np.meshgrid(np.linspace(-20, 30, 400), np.arange(0.025, 150, 0.05))
    likelihood = sum(stats.norm.logpdf(s.effect, mu, np.hypot(s.stderr, tau)) for s in schools.itertuples())
    exact = means_on_grid(likelihood + stats.norm.logpdf(mu, 0, 5) + stats.cauchy.logpdf(tau, 0, 5), mu=mu, tau=tau)
    assert exact == pytest.approx({"mu": 4.41, "tau": 3.60}, abs=0.03)
    for row in mcsweep.fit(EXAMPLES / "eight_schools.toml").summary.to_pylist():
        assert row["estimate"] == pytest.approx(exact[row["parameter"]], abs=4 * row["mcse"])
        assert row["mcse"] < 0.02


def test_logit_keeps_what_statsmodels_says(tmp_path):
    result = mcsweep.run(EXAMPLES / "statsmodels_logit.toml", out=tmp_path, replicates=100, threads=1)
    small = result.summary.to_pandas().set_index("n").loc[10]
    assert small.failed > 0
    assert small.warned > 0
    rows = result.estimates.to_pandas().query("n == 10")
    groups = rows.groupby([rows.status, rows.message.isna()])
    for row in itertools.chain.from_iterable(group.head(1).itertuples() for _, group in groups):
        data = mcsweep.replay(tmp_path, cell={"n": 10}, replicate=row.replicate).data.to_pandas()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model = Logit(data.y.to_numpy(), np.column_stack([np.ones(10), data.x]))
            fit = model.fit(disp=False)
            limits = fit.conf_int()[1]
        assert row.message.endswith(str(caught[0].message)) if caught else pd.isna(row.message)
        assert (row.status == "ok") == fit.mle_retvals["converged"]
        if row.status == "ok":
            assert [row.lower, row.upper, row.p_value] == pytest.approx([*limits, fit.pvalues[1]])


def test_every_coefficient_matches_statsmodels_and_the_classical_interval_is_exact(tmp_path):
    result = mcsweep.run(EXAMPLES / "coefficients.toml", replicates=400, out=tmp_path)
    exact = result.summary.to_pandas().query("fanning == 0 and method == 'ols.classical'")
    assert list(exact.groupby("p").size()) == [2, 10, 50]
    assert (abs(exact.coverage - 0.95) < 4 * (0.95 * 0.05 / 400) ** 0.5).all()
    data = mcsweep.replay(tmp_path, cell={"p": 50, "fanning": 2}, replicate=7).data.to_pandas()
    rows = result.estimates.to_pandas().query("p == 50 and fanning == 2 and replicate == 7")
    for method, own in rows.groupby("method"):
        fit = OLS(data.y, data.drop(columns="y")).fit(cov_type=method[4:].replace("classical", "nonrobust"), use_t=True)
        np.testing.assert_allclose(own[["estimate", "lower", "upper"]], np.c_[fit.params, fit.conf_int()], 1e-9)


def test_the_anova_matches_scipy_and_the_noncentral_f(tmp_path):
    result = mcsweep.run(EXAMPLES / "anova.toml", replicates=20_000, out=tmp_path)
    for row in result.summary.to_pandas().query("method == 'fisher' and sds == '[1, 1, 1]'").itertuples():
        *_, last = sizes = json.loads(row.sizes)
        df, noncentrality = sum(sizes) - 3, row.shift**2 * last * (1 - last / sum(sizes))
        assert row.power == pytest.approx(
            stats.ncf.sf(stats.f.isf(0.05, 2, df), 2, df, noncentrality + 1e-12), abs=4 * row.power_mcse
        )
    replay = mcsweep.replay(tmp_path, cell="sizes=[4, 8, 18],sds=[1, 1, 3],shift=1.5", replicate=3)
    samples = [own for _, own in replay.data.to_pandas().groupby("group").y]
    welch = anova_oneway(samples, use_var="unequal").pvalue
    assert replay.estimates["p_value"].to_pylist() == pytest.approx([stats.f_oneway(*samples).pvalue, welch])


def test_the_two_stage_trial_matches_enumeration():
    summary = mcsweep.run(EXAMPLES / "two_stage.toml").summary.to_pandas().set_index(["rate", "parameter"])
    first, second = np.indices((11, 20))
    enrolled, responses = np.where(first > 1, 29, 10), first + second * (first > 1)
    for rate in (0.1, 0.2, 0.3):
        chance, error = (
            stats.binom.pmf(first, 10, rate) * stats.binom.pmf(second, 19, rate),
            responses / enrolled - rate,
        )
        for parameter, measure, values in [
            ("enrolled", "mean", enrolled),
            ("promising", "mean", responses >= 6),
            ("rate", "bias", error),
            ("rate", "close", abs(error) < 0.125),
        ]:
            row = summary.loc[rate, parameter]
            assert row[measure] == pytest.approx(np.sum(chance * values), abs=4 * row[f"{measure}_mcse"])


def summary_of(example, replicates):
    return mcsweep.run(EXAMPLES / f"{example}.toml", replicates=replicates).summary.to_pandas()


def is_near(rows, measure, expected):
    return len(rows) and (abs(rows[measure] - expected) < 4 * rows[f"{measure}_mcse"]).all()


def test_a_rare_alleles_estimate_is_missing_when_an_arm_has_no_carrier():
    rows = summary_of("rare_allele", 1000).query("odds_ratio == 1")
    none = (1 - rows.frequency) ** (2 * rows.cases)
    chance = np.where(rows.method == "ml", 1 - (1 - none) ** 2, none**2)
    assert (abs(rows.failed - 1000 * chance) <= 4 * np.sqrt(1000 * chance * (1 - chance))).all()


@pytest.mark.slow
def test_a_survival_trial_covers_only_if_adjusted():
    rows = summary_of("survival_trial", 400).query("n == 400 and hazard_ratio < 1")
    assert is_near(rows[rows.method == "cox.adjusted"], "coverage", 0.95)
    assert not is_near(rows[rows.method == "cox.unadjusted"], "bias", 0)


@pytest.mark.slow
def test_a_cluster_trial_covers_only_if_it_heeds_its_clusters():
    rows = summary_of("cluster_trial", 400).query("clusters == 30 and icc == 0.2")
    assert is_near(rows[rows.method != "by.naive"], "coverage", 0.95) and rows.coverage.min() < 0.7


@pytest.mark.slow
def test_imputation_mends_the_bias_of_complete_cases():
    rows = summary_of("missing_data", 400).query("n == 200 and correlation > 0")
    seen = stats.norm.expect(lambda x: x * stats.logistic.sf(x - 1)) / stats.norm.expect(
        lambda x: stats.logistic.sf(x - 1)
    )
    assert is_near(rows[rows.method == "complete"], "bias", 0.7 * seen)
    assert is_near(imputed := rows[rows.method == "imputed"], "bias", 0) and is_near(imputed, "coverage", 0.95)


@pytest.mark.slow
def test_bootstrap_intervals_cover_at_large_n():
    rows = summary_of("bootstrap_intervals", 100).query("n == 100")
    assert len(rows) == 6 and (rows.coverage > 0.95 - 4 * np.sqrt(0.05 * 0.95 / 100)).all()
