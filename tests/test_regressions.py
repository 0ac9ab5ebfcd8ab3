"""The built-in regression model and its methods, and fits by formula."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import special, stats

import mcsweep
from mcsweep import InputError

BETA = [0.3, -0.5, 0.2]


def study(methods, replicates, **data):
    data = {"model": "regression", "beta": BETA, **data}
    return {"seed": 1, "replicates": replicates, "data": data, "methods": methods}


@pytest.mark.parametrize(
    ("method", "data", "family"),
    [
        ("ols", {"sigma2": 4}, sm.families.Gaussian()),
        ("logistic", {"response": "binary"}, sm.families.Binomial()),
        ("probit", {"response": "binary", "link": "probit"}, sm.families.Binomial(sm.families.links.Probit())),
        ("poisson", {"response": "count"}, sm.families.Poisson()),
    ],
)
def test_a_large_dataset_has_the_stated_law_and_statsmodels_fit(method, data, family, tmp_path):
    mcsweep.run(study({method: {}}, 1, n=20_000, correlation=-0.6, **data), out=tmp_path)
    replayed = mcsweep.replay(tmp_path, cell={}, replicate=0)
    table, rows = replayed.data.to_pandas(), replayed.estimates.to_pandas()
    X = table.filter(like="X").to_numpy()
    theirs = sm.GLM(table.y, X, family).fit(tol=1e-12)
    assert np.cov(X.T) == pytest.approx(np.array([[0, 0, 0], [0, 1, -0.6], [0, -0.6, 1]]), abs=4 * 0.01)
    assert (abs(theirs.params - BETA) < 4 * theirs.bse).all()
    assert theirs.scale == pytest.approx(data.get("sigma2", 1), rel=4 * 0.01)
    np.testing.assert_allclose(rows[["estimate", "se"]], np.c_[theirs.params, theirs.bse], 1e-6)


def test_the_samplers_match_quadrature():
    x = np.linspace(-1, 2, 12)
    y = np.random.default_rng(1).normal(0.8 * x)
    b, s2 = np.meshgrid(np.linspace(-4, 6, 600), np.exp(np.linspace(-4, 5, 400)))
    prior = stats.norm.pdf(b, 0.2, 0.7)
    normal = (
        prior
        * stats.invgamma.pdf(s2, 1.5, scale=3)
        * s2
        * stats.norm.pdf(y, b[..., None] * x, s2[..., None] ** 0.5).prod(-1)
    )
    probit = prior * special.ndtr(np.sign(y) * b[..., None] * x).prod(-1)
    for method, response, priors, exact in [
        ("gibbs_regression", y, {"nu0": 3, "s0_sq": 2}, [np.average(one, weights=normal) for one in (b, s2)]),
        ("gibbs_probit", 1.0 * (y > 0), {}, [np.average(b, weights=probit)]),
    ]:
        methods = {method: {"prior_mean": 0.2, "prior_sd": 0.7, **priors}}
        rows = mcsweep.fit(
            {"seed": 1, "data": {"formula": "y ~ x - 1"}, "methods": methods}, data={"x": x, "y": response}
        )
        rows = rows.summary.to_pandas()
        assert (abs(rows.estimate - exact) < 4 * rows.mcse).all() and (rows.mcse < 0.01).all()


def test_an_impossible_correlation_is_refused():
    with pytest.raises(InputError, match="cannot all have correlation"):
        mcsweep.run(study({"ols": {}}, 1, n=20, beta=[0, 0, 0, 0], correlation=-0.6))


@pytest.fixture
def trial():
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"dose": rng.uniform(1, 3, 60), "site": rng.choice(["north", "east", "<b>"], 60)})
    table = table.assign(ward=rng.integers(1, 4, 60), y=rng.normal(table.dose))
    table.loc[3, "dose"], table.loc[7, "site"] = np.nan, None
    return table


@pytest.mark.parametrize("formula", ["y ~ dose + C(site)", "y ~ np.log(dose) * site + C(ward)"])
@pytest.mark.parametrize("saved", [None, {}, {"sep": ";"}])
def test_a_formula_gives_every_coefficient_by_name(formula, saved, trial, tmp_path):
    data = trial
    if saved is not None:
        trial.to_csv(data := tmp_path / "trial.csv", index=False, **saved)
    rows = mcsweep.fit({"data": {"formula": formula}, "methods": {"ols": {}}}, data=data).summary.to_pandas()
    theirs = smf.ols(formula, trial).fit()
    expected = np.c_[theirs.params, theirs.bse, theirs.conf_int()]
    ours = rows.set_index("parameter").loc[theirs.params.index]
    assert len(rows) == len(expected)
    np.testing.assert_allclose(ours[["estimate", "se", "lower", "upper"]], expected, 1e-9)


def test_a_declared_factor_keeps_its_levels_order(trial):
    trial = trial.astype({"site": pd.CategoricalDtype(["unused", "north", "east", "<b>"]), "ward": "category"})
    theirs = smf.ols("y ~ site + ward", trial.assign(site=trial.site.cat.remove_unused_categories())).fit().params
    rows = mcsweep.fit({"data": {"formula": "y ~ site + ward"}, "methods": {"ols": {}}}, data=trial).summary.to_pydict()
    assert dict(zip(rows["parameter"], rows["estimate"], strict=True)) == pytest.approx(dict(theirs))


def test_a_method_may_take_labels_beside_a_formula(trial):
    mixed = mcsweep.method("beta", compiled=False)(lambda X, y, groups: mcsweep.ols(X, y, clusters=groups))
    rows = mcsweep.fit({"data": {"formula": "y ~ dose", "groups": "site"}, "methods": {"m": mixed}}, data=trial).summary
    kept = trial.dropna()
    theirs = smf.ols("y ~ dose", kept).fit(cov_type="cluster", cov_kwds={"groups": kept.site.factorize()[0]})
    assert rows["se"].to_pylist() == pytest.approx(list(theirs.bse))


def test_levels_that_look_alike_are_pointed_out(trial, capsys):
    trial.loc[0, "site"] = "North"
    mcsweep.fit({"data": {"formula": "y ~ site"}, "methods": {"ols": {}}}, data=trial)
    assert "site has both 'North' and 'north'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ dosage", "dosage"),
        ("dose + site", "one response"),
        ("y ~ dose +* site", "cannot be used"),
        ("site ~ dose", "Code it as numbers"),
        ("y ~ np.log(dose - 2)", "not finite"),
    ],
)
def test_a_bad_formula_is_explained(formula, message, trial):
    with pytest.raises(InputError, match=message):
        mcsweep.fit({"data": {"formula": formula}, "methods": {"ols": {}}}, data=trial)
