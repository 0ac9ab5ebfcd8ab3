"""A run's measures against their definitions, and their standard errors against repeated studies."""

import numpy as np
import pytest

import mcsweep
from mcsweep.measures import MEASURES
from truth.measures import disagreements


@mcsweep.method("theta")
def erratic(y, rng):
    """It fails in both ways, and otherwise gives some of what a method can."""
    kind, mean = rng.integers(0, 11), y.mean()
    if kind == 0:
        raise ValueError("no luck")
    if kind == 1:
        return mcsweep.estimate(np.nan)
    if kind == 2:
        return mcsweep.estimate(mean)
    if kind == 3:
        return mcsweep.estimate(mean, p_value=rng.random() / 4)
    if kind == 4:
        return mcsweep.estimate(mean, se=y.std(), p_value=0.05)
    if kind == 5:
        return mcsweep.estimate(mean, se=np.inf)
    if kind == 6:
        return mcsweep.estimate(np.inf * np.sign(mean), se=1.0, p_value=0.2)
    return mcsweep.estimate(y[0], se=y.std(), df=3)


@mcsweep.method("theta")
def constant(theta, scale: float = 1.0):
    return mcsweep.estimate(theta + 0.25, se=scale)


def study(replicates, data, methods, reference):
    return {
        "seed": 5,
        "replicates": replicates,
        "level": [0.8, 0.95],
        "data": data,
        "methods": methods,
        "reference": reference,
    }


GENOTYPE = {"model": "genotype", "n": [2, 30], "sigma2": 2, "beta": [0, 0.5]}
BUILT_IN = {"mle": {}, "bayes_known": {}, "gibbs": {"iterations": 150, "burn_in": 20}}
MEAN = {"model": "normal_mean", "n": 4, "sigma2": 4, "theta": [0, 1, 1e9]}
OWN = {"mle": {}, "erratic": {"use": erratic}, "constant": {"use": constant}}
STUDIES = {
    "one replicate": study(1, GENOTYPE | {"n": 30}, BUILT_IN, "mle"),
    "less than a leaf": study(31, GENOTYPE | {"beta": [0.5]}, BUILT_IN, "gibbs"),
    "undefined estimates": study(9001, GENOTYPE, BUILT_IN, "mle"),
    "drawn truths": study(777, GENOTYPE | {"n": 9, "effect_sd": 1, "sigma2_df": 9}, BUILT_IN, "bayes_known"),
    "failures, constants and offsets": study(5003, MEAN, OWN, "erratic"),
}


@pytest.mark.parametrize("name", STUDIES)
def test_every_measure_follows_its_definition(name):
    spec = STUDIES[name]
    result, cell = mcsweep.run(spec), [key for key, value in spec["data"].items() if isinstance(value, list)]
    summary, estimates = result.summary.to_pandas(), result.estimates.to_pandas()
    assert disagreements(summary, estimates, cell, {"beta": 0, "theta": 0}, spec["reference"]) == []
    keys = [*cell, "method", "parameter", "level"]
    least = estimates.groupby(keys).ess.min()
    np.testing.assert_array_equal(summary.set_index(keys).min_ess[least.index], least)

    second_pass = [
        name + end for name in ("bias_eliminated_coverage", "median_bias", "median_width") for end in ("", "_mcse")
    ]
    unstored = mcsweep.run(spec, summary_only=True).summary
    assert unstored.drop_columns(second_pass).equals(result.summary.drop_columns(second_pass))
    assert all(unstored[column].null_count == len(unstored) for column in second_pass)


def test_a_null_in_the_study_decides_power():
    result = mcsweep.run(STUDIES["less than a leaf"] | {"null": {"beta": 0.5, "sigma2": 1}})
    tables = result.summary.to_pandas(), result.estimates.to_pandas()
    assert disagreements(*tables, ["n"], {"beta": 0.5, "sigma2": 1}, "gibbs") == []


def test_standard_errors_match_the_spread_over_repeated_studies():
    """600 studies of 1,000 replicates, whose spread is known to 3%. The estimates of sigma2 at n = 5 are skewed.

    Bias-eliminated coverage is left out: its standard error, like rsimsum's, takes the bias for known.
    """
    data = {"model": "normal_mean", "n": 5, "sigma2": 2, "theta": 1}
    spec = study(600_000, data, {"mle": {}, "bayes_conjugate": {"nu0": 3}}, "mle")
    rows = mcsweep.run(spec | {"level": 0.8, "parameters": ["sigma2"]}).estimates
    rows = rows.append_column("study", [rows["replicate"].to_numpy() // 1000])
    columns = {name: name for name in ("estimate", "truth", "se", "lower", "upper", "method", "replicate")}
    summary = mcsweep.summarize(rows, **columns, by="study", reference="mle", level=0.8, null=0.8).summary.to_pandas()
    for method, studies in summary.groupby("method"):
        for name in {measure.name for measure in MEASURES} - {"bias_eliminated_coverage", "poorly_mixed"}:
            claimed = np.sqrt((studies[f"{name}_mcse"] ** 2).mean())
            assert claimed == pytest.approx(studies[name].std(), rel=0.13), (method, name)
