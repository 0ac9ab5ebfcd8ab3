"""The built-in models and closed-form methods against exact answers."""

import numpy as np
import pytest
from scipy import stats

import mcsweep
from conftest import EXAMPLES
from truth import regression as exact
from truth.laws import MANY_ERRORS, UNLIKELY, follows

DRAWS = ["observations", "statistics"]
SHARES = ("coverage", "truth_below", "truth_above", "power_given_ok")
KNOWN, CONJUGATE = {"prior_mean": 0.5, "prior_sd": 2}, {"prior_mean": -1, "kappa0": 0.7, "nu0": 3, "s0_sq": 2}


def run(data, methods, replicates=100_000, summary_only=True, **study):
    study |= {"seed": 11, "replicates": replicates, "data": data, "methods": methods}
    return mcsweep.run(study, summary_only=summary_only, threads=1)


def check(row, expected):
    for name, value in expected.items():
        count = row["replicates"] - row["failed"]
        error = np.sqrt((abs(value * (1 - value)) + 1 / count) / count) if name in SHARES else row[f"{name}_mcse"]
        assert row[name] == pytest.approx(value, abs=MANY_ERRORS * error + 1e-9), (name, row)


def check_closed_form(row, design, b, known, conjugate):
    n, sigma2, level, of_sigma2 = row["n"], row["sigma2"], row["level"], row["parameter"] == "sigma2"
    if row["method"] == "mle":
        check(row, exact.mle_of_sigma2(n, sigma2, level) if of_sigma2 else exact.mle(design, n, sigma2, b, level))
        assert stats.binomtest(row["failed"], row["replicates"], design[1][design[0] == 0].sum()).pvalue > UNLIKELY
        return
    assert row["failed"] == 0
    if row["method"] == "bayes_known":
        check(row, exact.bayes_known(design, sigma2, b, level, **known))
    else:
        check(row, exact.bayes_conjugate(design, n, sigma2, b, level, **conjugate)[of_sigma2])


@pytest.mark.parametrize(
    ("n", "sigma2", "figures"),
    [
        (5, 15, [2.525864, 7.822313, -0.990678, 1.220920, 0.904839, 3.174791]),
        (50, 0.5, [0.006132, 0.312247, -0.009140, 0.006141, 0.949129, 0.305152]),
    ],
)
def test_the_enumeration_gives_the_known_figures(n, sigma2, figures):
    design = exact.genotype_sxx(n)
    mle, known = exact.mle(design, n, sigma2, 1.5, 0.95), exact.bayes_known(design, sigma2, 1.5, 0.95)
    assert [mle["mse"], mle["width"], *known.values()] == pytest.approx(figures, abs=1e-6)
    assert design[0][0] > 0 or design[1][0] == pytest.approx(1 / 243)


def test_the_example_study_agrees_with_enumeration():
    rows = mcsweep.run(EXAMPLES / "genotype.toml", replicates=5000, summary_only=True).summary.to_pylist()
    designs = {n: exact.genotype_sxx(n) for n in (5, 50, 500)}
    assert len(rows) == 24
    for row in rows:
        if row["method"] != "gibbs":
            check_closed_form(row, designs[row["n"]], 1.5, {}, {})
        elif row["n"] == 500:  # where sigma2 is as good as known
            check(row, {"coverage": exact.bayes_known(designs[500], row["sigma2"], 1.5, 0.95)["coverage"]})


@pytest.mark.parametrize("draw", DRAWS)
def test_the_headline_figures_to_three_decimals(draw):
    data = {"model": "genotype", "n": 5, "sigma2": 15, "beta": 1.5, "draw": draw}
    mle, known = run(data, {"mle": {}, "bayes_known": {}}, 4_000_000, parameters=["beta"]).summary.to_pylist()
    check(known, {"coverage": 0.904839, "bias": -0.990678})
    check(mle, {"coverage": 0.95, "mse": 2.525864})
    assert stats.binomtest(mle["failed"], 4_000_000, 1 / 243).pvalue > UNLIKELY


@pytest.mark.parametrize("draw", DRAWS)
@pytest.mark.parametrize(
    "data",
    [
        {"model": "genotype", "n": [2, 41], "beta": -0.7},
        {"model": "genotype", "n": [6, 150], "beta": 0.4, "maf": 0.1},
        {"model": "genotype", "n": 9, "beta": 0, "maf": 0.8},
        {"model": "normal_mean", "n": [2, 100], "theta": 0.3},
    ],
    ids=str,
)
def test_other_settings_agree_with_enumeration(data, draw):
    methods = {"mle": {}, "bayes_known": KNOWN, "bayes_conjugate": CONJUGATE}
    for row in run(data | {"sigma2": 3, "draw": draw}, methods, level=[0.99, 0.5]).summary.to_pylist():
        design = exact.genotype_sxx(row["n"], data.get("maf")) if "beta" in data else exact.constant_sxx(row["n"])
        check_closed_form(row, design, data.get("beta", data.get("theta")), KNOWN, CONJUGATE)


def test_drawn_statistics_are_exact_at_a_large_n():
    data = {"model": "genotype", "n": 500_000, "sigma2": 3, "beta": 1.5, "draw": "statistics"}
    beta, sigma2 = run(data, {"mle": {}}).summary.to_pylist()
    check(beta, {"bias": 0, "mse": 3 / (500_000 * 5 / 3), "coverage": 0.95})
    check(sigma2, exact.mle_of_sigma2(500_000, 3, 0.95))


@pytest.mark.parametrize("data", [{"model": "genotype", "beta": 1, "maf": 0.2}, {"model": "normal_mean", "theta": 1}])
def test_drawn_statistics_have_the_law_of_the_observations(data):
    data = data | {"n": 6, "sigma2": 2, "effect_sd": 0.5, "sigma2_df": 7}

    def features(draw):
        rows = run(data | {"draw": draw}, {"bayes_conjugate": {}}, 50_000, False).estimates
        truth, estimate, se = (rows[name].to_numpy().reshape(-1, 2).T for name in ("truth", "estimate", "se"))
        kappa = (estimate[1] / se[0] ** 2).round()
        return *truth, *estimate, kappa, (estimate[0] - truth[0]) / se[0], estimate[1] / truth[1]

    observed, drawn = map(features, DRAWS)
    assert min(stats.ks_2samp(a, b).pvalue for a, b in zip(observed, drawn, strict=True)) > UNLIKELY
    assert follows(drawn[0], stats.norm(1, 0.5)) and follows(1 / drawn[1], stats.gamma(3.5, scale=1 / 7))


@mcsweep.method("sigma2")
def last_error(x, y, true_coefficient):
    return y[-1] - true_coefficient * x[-1]


@pytest.mark.parametrize(
    ("errors", "law"),
    [
        ({}, stats.norm(0, 2)),
        ({"errors": "t", "df": 2.5}, stats.t(2.5, 0, 2 / np.sqrt(5))),
        ({"errors": "exponential"}, stats.expon(-2 - 1e-12, 2)),
    ],
)
def test_errors_are_centred_and_scaled_to_sigma2(errors, law):
    assert (law.mean(), law.var()) == pytest.approx((0, 4), abs=1e-9)
    data = {"model": "genotype", "n": [3, 50], "sigma2": 4, "beta": 1.5} | errors
    assert follows(run(data, {"error": {"use": last_error}}, 50_000, False).estimates["estimate"].to_numpy(), law)


@pytest.mark.parametrize("errors", [{"errors": "t", "df": 9}, {"errors": "exponential"}])
def test_least_squares_keeps_its_moments_under_other_errors(errors):
    data = {"model": "genotype", "n": 8, "sigma2": 4, "beta": 1.5} | errors
    beta, sigma2 = run(data, {"mle": {}}).summary.to_pylist()
    check(beta, {"bias": 0, "mse": exact.mle(exact.genotype_sxx(8), 8, 4, 1.5, 0.95)["mse"]})
    check(sigma2, {"bias": 0})


def test_a_large_mean_costs_no_accuracy():
    data = {"model": "normal_mean", "n": 50, "sigma2": 4, "theta": 1e9}
    theta, sigma2 = run(data, {"mle": {}}).summary.to_pylist()
    check(theta, {"bias": 0, "mse": 4 / 50, "coverage": 0.95})
    check(sigma2, exact.mle_of_sigma2(50, 4, 0.95))


@pytest.mark.parametrize("draw", DRAWS)
def test_posteriors_are_calibrated_when_the_truth_comes_from_the_prior(draw):
    """With only 199 draws kept, any other quantile rule would undercover by 0.01."""
    data = {"model": "genotype", "n": [3, 20], "beta": 0.5, "effect_sd": 2, "sigma2": 3, "sigma2_df": 5, "draw": draw}
    gibbs = KNOWN | {"nu0": 5, "s0_sq": 3, "iterations": 1045, "burn_in": 50, "thin": 5}
    for row in run(data, {"bayes_known": KNOWN, "gibbs": gibbs}, 60_000, level=[0.5, 0.95]).summary.to_pylist():
        tail = (1 - row["level"]) / 2
        check(row, {"coverage": row["level"], "truth_below": tail, "truth_above": tail, "bias": 0})
        assert row["failed"] == 0
