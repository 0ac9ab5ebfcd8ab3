"""Methods on real data: their figures, their sources, their refusals and their diagnostics."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import statsmodels.api as sm
from arviz_stats.base import array_stats
from scipy import stats

import mcsweep
from mcsweep.methods.gibbs import HierarchicalPrior, Prior, gibbs, gibbs_hierarchical
from mcsweep.models.regression import Regression

RANDOM = np.random.default_rng(10)
DATA = pd.DataFrame({"x": RANDOM.integers(0, 3, 30), "age": RANDOM.normal(50, 9, 30), "sex": np.arange(30) % 2})
DATA["y"] = 4 + 1.5 * DATA.x + 0.1 * DATA.age + RANDOM.normal(size=30)
REGRESSION = {"y": "y", "x": "x", "intercept": True, "covariates": ["age", "sex"]}
GIBBS = {"prior_mean": 0, "prior_sd": 10, "s0_sq": 1, "iterations": 700, "burn_in": 200}
HIERARCHICAL = {"prior_mean": 0, "prior_sd": 10, "d": 1, "iterations": 500, "burn_in": 100, "thin": 2}


def fit(columns=REGRESSION, methods=None, data=DATA, out=None, **keys):
    return mcsweep.fit({"seed": 1, "data": columns, "methods": methods or {"mle": {}}} | keys, data=data, out=out)


def figures(row, names=("estimate", "se", "lower", "upper")):
    return [row[name] for name in names]


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("covariates", [[], ["age"], ["age", "sex"]], ids=str)
def test_mle_is_least_squares(intercept, covariates):
    design = DATA[["x", *covariates]].assign(**{"one": 1} if intercept else {})
    ols = sm.OLS(DATA.y, design).fit()
    rows = fit(REGRESSION | {"intercept": intercept, "covariates": covariates}, level=[0.9, 0.99]).summary.to_pylist()
    assert [row["parameter"] for row in rows] == ["beta", "beta", "sigma2", "sigma2"]
    for beta, sigma2 in zip(rows[:2], rows[2:], strict=True):
        assert figures(beta) == pytest.approx([ols.params.x, ols.bse.x, *ols.conf_int(1 - beta["level"]).T.x], 1e-10)
        limits = ols.ssr / np.array(stats.chi2.interval(sigma2["level"], ols.df_resid))[::-1]
        assert figures(sigma2) == pytest.approx([ols.scale, ols.scale * np.sqrt(2 / ols.df_resid), *limits], 1e-10)
        assert figures(beta, ["median", "mcse", "ess_bulk", "ess_tail", "rhat"]) == [None] * 5


def test_large_offsets_change_nothing():
    exact = (DATA * 1024).round() / 1024
    for moved, plain in zip(*(fit(data=data).summary.to_pylist() for data in (exact + 1e9, exact)), strict=True):
        assert figures(moved) == pytest.approx(figures(plain), 1e-12)


def test_closed_form_posteriors():
    y, prior = DATA.y.to_numpy(), {"prior_mean": 8}
    methods = {
        "bayes_known": prior | {"prior_sd": 0.5, "sigma2": 3},
        "bayes_conjugate": prior | {"kappa0": 2, "nu0": 3, "s0_sq": 4},
    }
    variance, mean = 1 / (30 / 3 + 4), (2 * 8 + y.sum()) / 32
    squares = 3 * 4 + y @ y + 2 * 8**2 - 32 * mean**2
    laws = [
        stats.norm(variance * (y.sum() / 3 + 8 * 4), np.sqrt(variance)),
        stats.t(33, mean, np.sqrt(squares / 33 / 32)),
        stats.invgamma(33 / 2, scale=squares / 2),
    ]
    for row, law in zip(fit({"y": "y"}, methods).summary.to_pylist(), laws, strict=True):
        assert [*figures(row), row["median"]] == pytest.approx([law.mean(), law.std(), *law.ppf([0.025, 0.975, 0.5])])


def test_every_kind_of_source_gives_the_same_bits(tmp_path):
    DATA.to_csv(tmp_path / "data.csv")
    DATA.to_csv(tmp_path / "data.tsv", sep="\t", index=False)
    DATA.to_parquet(tmp_path / "data.parquet")
    methods = {"mle": {}, "gibbs": GIBBS}
    expected = fit(methods=methods).summary
    for source in [*tmp_path.iterdir(), pa.table(DATA), pl.from_pandas(DATA), DATA.to_dict("list"), DATA.to_records()]:
        assert fit(methods=methods, data=source).summary.equals(expected)
    assert fit(REGRESSION | {"file": str(tmp_path / "data.csv")}, methods, None).summary.equals(expected)
    by_name = fit({"y": "y", "x": "x", "intercept": False}).summary
    for kind in (list, np.array, pd.Series, pa.array, pl.Series):
        assert fit({"y": kind(DATA.y), "x": kind(DATA.x), "intercept": False}, data=None).summary.equals(by_name)


def test_incomplete_rows_are_left_out_and_counted():
    holed = DATA.assign(unused=np.nan, y=DATA.y.mask(DATA.index < 2), age=DATA.age.mask(DATA.index.isin([1, 2])))
    result = fit(data=holed)
    assert result.summary.equals(fit(data=DATA[3:]).summary)
    assert figures(result.manifest["study"]["data"], ["rows", "rows_left_out"]) == [27, 3]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"methods": {"gibbs": {"prior_sd": 1, "s0_sq": 1}}}, "prior_mean"),
        ({"methods": {"gibbs": {"prior_mean": 0, "s0_sq": 1}}}, "prior_sd"),
        ({"methods": {"bayes_conjugate": {"prior_mean": 0}}}, "s0_sq"),
        ({"methods": {"gibbs_hierarchical": {"prior_mean": 0, "prior_sd": 1}}}, r"\bd\b"),
        ({"methods": {"bayes_known": {"prior_mean": 0, "prior_sd": 1}}}, "sigma2"),
        ({"methods": {"gibbs": GIBBS | {"iterations": 201}}}, "draws"),
        ({"chains": 0}, "chains"),
        ({"replicates": 10}, "replicates"),
        ({"columns": {"y": "y", "x": "x"}}, "intercept = true or"),
        ({"columns": {"y": "y", "intercept": True}}, "no effect without x"),
        ({"columns": {"x": "x", "intercept": True}}, "y is missing"),
        ({"columns": {"y": "weight"}}, "weight"),
        ({"columns": REGRESSION | {"covariates": ["x"]}}, "two roles"),
        ({"data": None}, "file is missing"),
        ({"data": DATA[:4]}, "4 complete rows.*needs 5"),
        ({"data": DATA.assign(y=np.nan)}, r"0 complete rows \(30 left out\)"),
        ({"data": DATA.assign(y=np.inf)}, "'y' holds inf in data row 1"),
        ({"data": DATA.assign(y="tall")}, "tall"),
        ({"data": DATA.assign(x=0.1)}, "'x' is constant"),
        ({"data": DATA.assign(x=np.where(DATA.x, 0.3, 0.1 + 0.2))}, "'x' is const"),
        ({"data": DATA.assign(x=0), "columns": REGRESSION | {"intercept": False}}, "'x' is 0 in every row"),
        ({"data": DATA.assign(sex=3 - DATA.age / 7)}, "'sex' is collinear with the intercept, 'age'"),
        ({"data": DATA.assign(sex=1e9 + DATA.age / 7)}, "'sex' is collinear"),
        ({"data": DATA.assign(age=1e9 + DATA.x / 7)}, "'x' is collinear"),
        ({"data": DATA.assign(x=DATA.age - DATA.sex)}, "'x' is collinear"),
    ],
)
def test_bad_input_is_refused(tmp_path, arguments, message):
    with pytest.raises(mcsweep.InputError, match=message):
        fit(**arguments, out=tmp_path / "out")
    assert list(tmp_path.iterdir()) == []


def test_a_sampler_needs_a_seed():
    with pytest.raises(mcsweep.InputError, match="seed"):
        mcsweep.fit({"data": {"y": [1, 2, 3]}, "methods": {"gibbs": GIBBS}})


def test_what_a_fit_stores(tmp_path):
    result = fit(methods={"gibbs": GIBBS, "mle": {}, "gibbs_hierarchical": HIERARCHICAL}, chains=3, out=tmp_path / "a")
    summary, draws = (pq.read_table(tmp_path / "a" / f"{name}.parquet") for name in ("summary", "draws"))
    assert summary.equals(result.summary) and draws.equals(mcsweep.load(tmp_path / "a").draws)
    assert summary.column_names == [
        *("method", "parameter", "level", "estimate", "se", "lower", "median", "upper"),
        *("mcse", "ess_bulk", "ess_tail", "rhat"),
    ]
    assert draws.column_names == ["method", "chain", "draw", "beta", "sigma2", "s0_sq", "rate"]
    kept = {"gibbs": 500, "gibbs_hierarchical": 200}
    places = [(method, chain, draw) for method, count in kept.items() for chain in range(3) for draw in range(count)]
    assert list(zip(*draws.select(range(3)).to_pydict().values(), strict=True)) == places
    assert draws["rate"].null_count == 1500
    assert len(set(draws["beta"].to_pylist())) == len(draws)
    for row in summary.to_pylist():
        if row["method"] in kept:
            own = draws.to_pandas().query("method == @row['method']")[row["parameter"]]
            expected = [own.mean(), own.std(), *np.quantile(own, [0.025, 0.975, 0.5], method="weibull")]
            assert [*figures(row), row["median"]] == pytest.approx(expected, 1e-10)
    with pytest.raises(mcsweep.InputError, match="overwrite"):
        fit(out=tmp_path / "a")


@pytest.mark.parametrize("vague", [{}, {"a": 0.01, "c": 0.01}])
def test_the_diagnostics_are_arvizs(vague):
    """Under the vague prior the rate's draws span a hundred powers of ten, and their ranks must survive."""
    result = fit(methods={"gibbs_hierarchical": HIERARCHICAL | vague})
    tree = result.to_arviz()
    assert dict(tree.posterior.sizes) == {"chain": 4, "draw": 200}
    for row in result.summary.to_pylist():
        draws = tree.posterior[row["parameter"]].to_numpy()
        sizes = array_stats.ess(draws, method="bulk"), array_stats.ess(draws, method="tail", prob=(0.05, 0.95))
        expected = [array_stats.mcse(draws), *sizes, array_stats.rhat(draws)]
        assert figures(row, ["mcse", "ess_bulk", "ess_tail", "rhat"]) == pytest.approx(np.array(expected), 1e-4)


def test_to_arviz_needs_to_know_the_sampler():
    result = fit(methods={"mle": {}, "gibbs": GIBBS, "gibbs_hierarchical": HIERARCHICAL})
    assert list(result.to_arviz("gibbs").posterior) == ["beta", "sigma2"]
    for method in (None, "mle"):
        with pytest.raises(mcsweep.InputError, match="gibbs"):
            result.to_arviz(method)


@mcsweep.gibbs_step(state="theta", prior={"rho": 0.0}, start=lambda y, spread: (30 * spread,))
def sticky(rng, state, prior):
    return (prior.rho * state.theta + (1 - prior.rho**2) ** 0.5 * rng.normal(),)


def test_rhat_tells_chains_that_have_mixed_from_those_that_have_not():
    mixed, slow, stuck = fit({"y": "y"}, {"sticky": {"use": sticky, "rho": [0.5, 0.9999, 1]}}).summary.to_pylist()
    assert mixed["rhat"] < 1.01 and mixed["ess_bulk"] == pytest.approx(32_000 / 3, rel=0.15)
    for row in (slow, stuck):
        assert row["rhat"] > 1.5 and row["ess_bulk"] < 20


@pytest.mark.parametrize("method", ["gibbs", "gibbs_hierarchical"])
def test_the_built_in_chains_start_apart(method):
    declared, prior = {"gibbs": (gibbs, Prior()), "gibbs_hierarchical": (gibbs_hierarchical, HierarchicalPrior())}[
        method
    ]
    low, high = (declared.sweep.start(Regression(9, 9, 1, 4), prior, spread)[1] for spread in (-1, 1))
    assert high > 10 * low


def test_one_chain_has_no_rhat():
    row = fit(methods={"gibbs": GIBBS}, chains=1).summary.to_pylist()[0]
    assert row["rhat"] is None and row["ess_bulk"] > 100


@pytest.mark.parametrize("value", [0.1, 3.0, 1e9 + 0.7])
def test_an_improper_posterior_is_undefined(value):
    prior = {"prior_mean": value, "prior_sd": 1, "d": 1, "a": [1, 5]}
    fitted = mcsweep.fit({"seed": 1, "data": {"y": [value] * 7}, "methods": {"gibbs_hierarchical": prior}})
    variances = [row["estimate"] for row in fitted.summary.to_pylist() if row["parameter"] == "sigma2"]
    assert variances[0] is None and variances[1] > 0.001
    assert "undefined" in repr(fitted)


def test_a_p_value_alone_is_kept_and_shown():
    @mcsweep.method("theta", compiled=False)
    def sign_test(y):
        return mcsweep.estimate(p_value=2 * 0.5 ** (y > 0).sum())

    fitted = mcsweep.fit({"data": {"y": [1.0, 2, 3, 4, 5]}, "methods": [sign_test]})
    assert fitted.summary["p_value"].to_pylist() == [0.0625]
    assert "0.0625" in repr(fitted) and "undefined" not in repr(fitted)


@pytest.mark.parametrize(("suffix", "whole"), [(None, "i"), (".parquet", "i"), (".csv", "f")])
def test_a_users_method_gets_booleans_integers_and_matrices(suffix, whole, tmp_path):
    @mcsweep.method("theta", compiled=False)
    def uses_them(y, event, group, design):
        assert (event.dtype.kind, group.dtype.kind, design.tolist()) == ("b", whole, [[0, 5], [1, 6], [1, 8]])
        return y[event].sum()

    data = frame = pd.DataFrame(
        {"t": [1, 2, None, 4], "died": [True, False, True, True], "g": [0, 1, 0, 1], "z": [5, 6, 7, 8]}
    )
    if suffix:
        getattr(frame, f"to_{suffix[1:]}")(data := tmp_path / f"data{suffix}")
    columns = {"y": "t", "event": "died", "group": "g", "design": ["g", "z"]}
    assert mcsweep.fit({"data": columns, "methods": [uses_them]}, data=data).summary["estimate"].to_pylist() == [5]


def test_only_least_squares_sees_residuals():
    def summaries(x, y, n):
        return y.max(), y.sum(), x.sum(), n

    def adjusted(x, y, intercept, covariates):
        design = np.column_stack([x, covariates, *[np.ones(len(y))] * intercept])
        return np.linalg.lstsq(design, y)[0][0]

    raw = mcsweep.method("beta", extras=["total", "dose", "size"])(summaries)
    methods = {"raw": raw, "adjusted": mcsweep.method("beta", compiled=False)(adjusted), "mle": {}}
    rng = np.random.default_rng(1)
    data = {"x": rng.normal(size=50), "z": rng.normal(size=50), "y": 1.0 * (rng.random(50) < 0.3)}
    columns = {"y": "y", "x": "x", "intercept": True, "covariates": ["z"]}
    result = mcsweep.fit({"data": columns, "methods": methods}, data=data)
    *seen, by_hand, by_residuals, _ = result.summary["estimate"].to_pylist()
    assert seen == pytest.approx([1, data["y"].sum(), data["x"].sum(), 50]) and by_hand == pytest.approx(by_residuals)
    assert "without the intercept or covariates: raw. " in repr(result)
