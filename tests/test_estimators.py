"""The estimators against statsmodels and SciPy, in plain Python and in compiled code."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats

import mcsweep

SEEDS = settings(max_examples=12)(given(seed=st.integers(0, 10**6), n=st.integers(40, 300), p=st.integers(2, 6)))
BAD_SCALES = np.array([1, 1e-6, 1e7, 1, 1e3, 1])


def design(seed, n, p):
    rng = np.random.default_rng(seed)
    X = np.c_[np.ones(n), rng.normal(size=(n, p - 1)) + rng.normal(size=(n, 1))]
    return rng, X, X @ rng.normal(0, 0.25, p)


def agrees(fit_of, X, coef, cov, tolerance=1e-6, first=1):
    """Also on badly scaled columns, of which the last is far from 0 if there is an intercept or none is needed."""
    change = np.diag(BAD_SCALES[: len(coef)])
    change[0, -1] += 1e6 * change[-1, -1] * first
    for mix in (np.eye(len(coef)), change):
        fit, back = fit_of(X @ mix + 1e6 * (mix is change and not first) * np.diag(mix)), np.linalg.inv(mix)
        se = np.sqrt(np.diag(back @ cov @ back.T))
        assert fit.converged and not fit.message
        assert np.all(abs(fit.coef - back @ coef) <= tolerance * se) and fit.se == pytest.approx(se, rel=tolerance)
        assert np.all(abs(fit.cov - back @ cov @ back.T) <= 2 * tolerance * np.outer(se, se))
    return fit


@pytest.mark.parametrize("cov", ["classical", "HC0", "HC1", "HC2", "HC3", "clusters"])
@SEEDS
def test_ols(cov, seed, n, p):
    rng, X, mean = design(seed, n, p)
    y, clusters = rng.normal(mean, 1 + abs(X[:, 1])), rng.geometric(0.15, n)
    for weights in (None, rng.uniform(0.2, 5, n)):
        options = {"cov_type": "cluster", "cov_kwds": {"groups": clusters}} if cov == "clusters" else {}
        theirs = sm.WLS(y, X, 1.0 if weights is None else weights).fit(
            **options or {"cov_type": cov.replace("classical", "nonrobust")}
        )
        ours = {"clusters": clusters} if options else {"cov": cov}
        fit = agrees(
            lambda X, w=weights, ours=ours: mcsweep.ols(X, y, w, **ours), X, theirs.params, theirs.cov_params()
        )
        assert fit.df == (len(set(clusters)) - 1 if options else n - p) and fit.scale == pytest.approx(theirs.scale)


@pytest.mark.parametrize("p", [1, 4, 7, 8, 9, 13, 17])
def test_fits_of_any_width(p):
    """Their columns go in fours, and their equations in eights."""
    rng = np.random.default_rng(p)
    X, groups = rng.normal(size=(203, p)), np.arange(203) // 7
    y, event = rng.normal(X @ rng.normal(0, 0.2, p) + rng.normal(size=29)[groups]), rng.random(203) < 0.7
    pairs = [
        (mcsweep.ols(X, y, cov="HC3"), sm.OLS(y, X).fit(cov_type="HC3")),
        (mcsweep.glm(X, y > 0, "binomial"), sm.Logit(1.0 * (y > 0), X).fit(disp=0, tol=1e-12)),
        (mcsweep.cox(X, y.round(1) + 9, event), sm.PHReg(y.round(1) + 9, X, event, ties="efron").fit(tol=1e-12)),
    ]
    truths = [(theirs.params, theirs.cov_params()) for _, theirs in pairs] + [reml(X, y, groups)[:2]]
    for fit, (coef, cov) in zip(
        [*(ours for ours, _ in pairs), mcsweep.random_intercept(X, y, groups)], truths, strict=True
    ):
        assert fit.coef == pytest.approx(coef, abs=1e-6) and fit.cov == pytest.approx(cov, abs=1e-8)


@pytest.mark.parametrize("origin", [0, 3, 9, 11, 1e3, 1e6])
@pytest.mark.parametrize("mean", [0, 1e3, 1e9])
def test_least_squares_keeps_its_digits_on_either_side_of_a_change_of_basis(origin, mean):
    """Whole numbers, so that moving the origins is exact."""
    rng = np.random.default_rng(1)
    X, y = np.c_[np.ones(60), rng.integers(-1, 2, (60, 2))], rng.integers(-9, 10, 60)
    centred, fit = sm.OLS(y, X).fit(), mcsweep.ols(X + np.array([0, 0, origin]), y + mean)
    assert fit.coef[1:] == pytest.approx(centred.params[1:], abs=1e-12 + 1e-15 * (origin + mean))
    assert fit.se[1:] == pytest.approx(centred.bse[1:], rel=1e-12 + 1e-15 * (origin + mean))


FAMILIES = {
    "logit": ("binomial", sm.families.Binomial()),
    "probit": ("binomial", sm.families.Binomial(sm.families.links.Probit())),
    "log": ("poisson", sm.families.Poisson()),
}


def response(rng, link, eta):
    mean = FAMILIES[link][1].link.inverse(eta)
    return rng.poisson(mean) if link == "log" else rng.random(len(eta)) < mean


@pytest.mark.parametrize("link", FAMILIES)
@SEEDS
def test_glm(link, seed, n, p):
    rng, X, eta = design(seed, n, p)
    for offset in (None, rng.normal(5 * (link == "log"), 0.5, n)):
        y = response(rng, link, eta + (0 if offset is None else offset))
        theirs = sm.GLM(y * 1.0, X, FAMILIES[link][1], offset=offset).fit(tol=1e-11, tol_criterion="params")
        agrees(
            lambda X, y=y, own=offset: mcsweep.glm(X, y, FAMILIES[link][0], link, own),
            X,
            theirs.params,
            theirs.cov_params(),
        )


@pytest.mark.parametrize("link", FAMILIES)
@SEEDS
def test_firth_maximises_the_penalised_likelihood_under_separation_too(link, seed, n, p):
    rng, X, eta = design(seed, n // 2, p)
    X[:, 1], family = np.arange(len(X)) < 3, FAMILIES[link][1]
    y = response(rng, link, eta) * (1.0 - X[:, 1])

    def information(b):
        return (X.T * family.weights(family.link.inverse(X @ b))) @ X

    def penalised(b):
        return family.loglike(y, family.link.inverse(X @ b)) + np.linalg.slogdet(information(b))[1] / 2

    plain, fit = (mcsweep.glm(X, y, FAMILIES[link][0], link, firth=firth) for firth in (False, True))
    assert not plain.converged and "separation" in plain.message and np.isnan(plain.coef).all()
    slopes = [(penalised(fit.coef + h) - penalised(fit.coef - h)) / 2e-5 for h in 1e-5 * np.eye(p)]
    assert np.abs(slopes).max() < 1e-6 and fit.cov == pytest.approx(np.linalg.inv(information(fit.coef)), rel=1e-6)


@pytest.mark.parametrize("n", [6, 10, 20])
def test_firth_finds_the_highest_mode_beside_a_row_of_high_leverage(n):
    """About one of these samples in ten has a lower mode nearer to 0. The truth is the best point of a grid."""
    rng, grid = np.random.default_rng(n), np.mgrid[-14:8:0.2, -6:16:0.2].reshape(2, -1).T

    def penalised(b, X, y):
        eta = b @ X.T
        w = special.expit(eta) * special.expit(-eta)
        determinant = (w @ np.subtract.outer(X[:, 1], X[:, 1]) ** 2 * w).sum(-1) / 2
        return (y * eta - np.logaddexp(0, eta)).sum(-1) + np.log(determinant + 1e-300) / 2

    for _ in range(60):
        X = np.c_[np.ones(n), rng.lognormal(0, 1.5, n)]
        y = rng.random(n) < special.expit(X[:, 1] - 1)
        assert penalised(mcsweep.glm(X, y, "binomial", firth=True).coef, X, y) > penalised(grid, X, y).max() - 1e-9


def test_one_coefficient_has_no_figures_that_were_not_computed():
    assert not any(hasattr(mcsweep.ols(X4, Y4)[1], name) for name in ("p_value", "lower", "upper", "scale"))


def test_firth_adds_a_half_to_each_cell_of_a_table():
    x, y = np.repeat([0, 0, 1], [12, 8, 1]), np.repeat([0, 1, 1], [12, 8, 1])
    assert mcsweep.glm(np.c_[np.ones(21), x], y, "binomial", firth=True).coef[1] == pytest.approx(
        np.log(1.5 / 0.5 * 12.5 / 8.5)
    )


def test_separation_is_found_exactly_when_a_linear_program_finds_it():
    rng, found = np.random.default_rng(1), []
    for _ in range(400):
        X = np.c_[np.ones(12), rng.normal(size=12), rng.random(12) < 0.3]
        y = rng.random(12) < special.expit(X @ [0, 2, 1])
        signed = X * np.where(y, 1, -1)[:, None]
        is_separated = optimize.linprog(-signed.sum(axis=0), -signed, np.zeros(12), bounds=(-1, 1)).fun < -1e-7
        if np.ptp(X[:, 2]):
            found.append(is_separated)
            assert [mcsweep.glm(X, y, "binomial", link).converged for link in ("logit", "probit")] == [
                not is_separated
            ] * 2
            assert mcsweep.glm(X, y, "binomial", firth=True).converged
    assert 0.2 < np.mean(found) < 0.8


@pytest.mark.parametrize("grain", [1e-9, 0.25, 2])
@SEEDS
def test_cox(grain, seed, n, p):
    rng, X, eta = design(seed, n, p + 1)
    X, time, censoring = X[:, 1:], rng.exponential(np.exp(-eta)), rng.exponential(2, n)
    event, time = time < censoring, np.ceil(np.minimum(time, censoring) / grain)
    theirs = sm.PHReg(time, X, event, ties="efron").fit(tol=1e-12)
    agrees(lambda X: mcsweep.cox(X, time, event), X, theirs.params, theirs.cov_params(), first=0)


def reml(X, y, groups):
    """By dense matrices."""
    same = np.equal.outer(groups, groups)

    def fit(ratio):
        inverse = np.linalg.inv(V := np.eye(len(y)) + ratio * same)
        cov = np.linalg.inv(X.T @ inverse @ X)
        r = y - X @ (b := cov @ X.T @ inverse @ y)
        scale = r @ inverse @ r / (len(y) - len(b))
        deviance = np.linalg.slogdet(V)[1] - np.linalg.slogdet(cov)[1] + (len(y) - len(b)) * np.log(scale)
        return deviance, b, scale * cov, scale, ratio * scale

    found = optimize.minimize_scalar(lambda root: fit(root**2)[0], bounds=(0, 20), options={"xatol": 1e-9})
    return fit(found.x**2)[1:]


@pytest.mark.parametrize("sd", [0, 0.5, 5])
@SEEDS
def test_random_intercept(sd, seed, n, p):
    rng, X, mean = design(seed, n // 4 + 30, p)
    groups = np.r_[np.arange(6), rng.geometric(0.25, len(X) - 6) % 9]
    X[:, 1] = groups % 2
    y = rng.normal(mean + sd * rng.normal(size=9)[groups])
    coef, cov, scale, between = reml(X, y, groups)
    fit = agrees(lambda X: mcsweep.random_intercept(X, y, groups), X, coef, cov, 1e-5)
    assert [fit.scale, fit.group_variance] == pytest.approx([scale, between], rel=1e-5, abs=1e-6)
    assert fit.df.tolist() == [len(set(groups)) - 2] * 2 + [len(y) - len(set(groups)) - p + 2] * (p - 2)


def test_random_intercept_agrees_with_statsmodels_and_takes_a_data_frame():
    rng, X, mean = design(3, 90, 3)
    groups = np.array(list("abcdefghi"))[codes := rng.integers(0, 9, 90)]
    y = rng.normal(mean + rng.normal(size=9)[codes])
    with warnings.catch_warnings(action="ignore"):
        theirs = sm.MixedLM(y, X, groups).fit(method="powell", xtol=1e-9, ftol=1e-13)
    fit = mcsweep.random_intercept(pd.DataFrame(X).astype({0: bool}), pd.Series(y), pd.Series(groups))
    assert [*fit.coef, fit.scale, fit.group_variance] == pytest.approx(
        [*theirs.fe_params, theirs.scale, theirs.cov_re[0, 0]], rel=1e-4
    )


X4, Y4 = np.c_[np.ones(4), np.arange(4.0)], np.array([0.0, 0, 1, 1])


@pytest.mark.parametrize(
    ("fit", "reason"),
    [
        (lambda: mcsweep.ols(np.c_[X4, X4 @ [0.1, 0.7]], Y4), "singular"),
        (lambda: mcsweep.ols(X4[:1], Y4[:1]), "singular"),
        (lambda: mcsweep.ols(X4[:0], Y4[:0]), "singular"),
        (lambda: mcsweep.ols(X4[:2], Y4[:2]), "no degrees"),
        (lambda: mcsweep.ols(X4, Y4, clusters=np.ones(4)), "no degrees"),
        (lambda: mcsweep.ols(X4, Y4 * np.nan), "NaN"),
        (lambda: mcsweep.ols(X4 * [1, np.nan], Y4), "NaN"),
        (lambda: mcsweep.ols(1.0 * (X4 == [1, 3]), Y4, cov="HC3"), "leverage"),
        (lambda: mcsweep.glm(X4, Y4, "binomial"), "separation"),
        (lambda: mcsweep.glm(X4, 0 * Y4, "poisson"), "no events"),
        (lambda: mcsweep.glm(X4 * [1, 0], Y4, "binomial", firth=True), "singular"),
        (lambda: mcsweep.cox(X4[:, 1], np.arange(4.0), 0 * Y4), "no events"),
        (lambda: mcsweep.cox(X4[:, 1], np.arange(4.0), np.ones(4)), "separation"),
        (lambda: mcsweep.cox(Y4, np.array([1.0, 3, 2, 4]), Y4), "separation"),
        (lambda: mcsweep.cox(X4, np.arange(4.0), np.ones(4)), "no intercept"),
        (lambda: mcsweep.cox(np.arange(50_000) < 7, np.arange(50_000), np.arange(50_000) > 9), "singular"),
        (lambda: mcsweep.random_intercept(X4, Y4, np.arange(4.0)), "no degrees"),
    ],
)
def test_a_fit_that_does_not_exist_says_why(fit, reason):
    fit = fit()
    assert not fit.converged and reason in fit.message and np.isnan([*fit.coef, *fit.se]).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mcsweep.ols(X4, Y4[:3]), "a row for each"),
        (lambda: mcsweep.ols(X4, X4), "only X may"),
        (lambda: mcsweep.ols(X4, Y4, clusters=np.array(["a", None, "b", "b"])), "label in row 1"),
        (lambda: mcsweep.ols(X4, Y4, cov="hc3"), '"HC3"'),
        (lambda: mcsweep.ols(X4, Y4, Y4), "above 0"),
        (lambda: mcsweep.glm(X4, 2 * Y4, "binomial"), "from 0 to 1"),
        (lambda: mcsweep.glm(X4, Y4, "gamma"), '"poisson"'),
        (lambda: mcsweep.cox(Y4, Y4, Y4 + 1), "event must be"),
        (lambda: mcsweep.rubin([1.0], [1.0]), "two or more"),
        (lambda: mcsweep.bootstrap(None, np.mean, Y4, kind="t"), '"basic"'),
    ],
)
def test_a_wrong_argument_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


# In a study


@mcsweep.model(data=["X", "y", "g"], truth=["beta", "slope"], compiled=True)
def small(rng, n: int = 14):
    X = np.ones((n, 2))
    X[:, 1] = rng.normal(size=n)
    return X, rng.random(n) < 1 / (1 + np.exp(-3 * X[:, 1])), np.arange(n) % 4, np.array([0.0, 3.0]), 3.0


def both_kinds(function, *parameters, replicates=60, **options):
    methods = {kind: mcsweep.method(parameters, compiled=kind == "a", **options)(function) for kind in "ab"}
    rows = mcsweep.run(
        {"seed": 1, "replicates": replicates, "data": {"model": small}, "methods": methods}, threads=1
    ).estimates.to_pandas()
    return (rows[rows.method.str.startswith(kind)].reset_index(drop=True) for kind in "ab")


def test_a_method_may_return_a_fit_or_one_coefficient(capsys):
    def fits(X, y, g):
        ml, mixed = mcsweep.glm(X, y, "binomial"), mcsweep.random_intercept(X, y, g)
        firth, robust = mcsweep.glm(X, y, family="binomial", firth=True), mcsweep.ols(X, y, cov="HC3")
        hazards = mcsweep.cox(X[:, 1:], g, y)
        return {
            "ml": (ml, ml[1]),
            "firth": (firth, firth[-1]),
            "mixed": (mixed, mixed[len(X[0]) - 1]),
            "other": (robust, hazards[0]),
        }

    compiled, plain = both_kinds(fits, "beta", "slope", variants=["ml", "firth", "mixed", "other"])
    assert compiled.drop(columns="method").equals(plain.drop(columns="method"))
    ml, firth = (compiled[compiled.method == f"a.{name}"] for name in ("ml", "firth"))
    assert set(firth.status) == {"ok"} and set(ml.status) == {"ok", "undefined"} and ml.ess.isna().all()
    assert ml.message.str.startswith("separation").fillna(False).equals(ml.status == "undefined")
    assert f"a.ml was undefined in {(ml.status != 'ok').sum() // 3} replicates: separation" in capsys.readouterr().err
    mixed = compiled[(compiled.method == "a.mixed") & (compiled.parameter != "beta[0]")]
    np.testing.assert_allclose(mixed.upper, mixed.estimate + stats.t.ppf(0.975, 9) * mixed.se)


def test_methods_may_share_a_fit():
    compiled, plain = both_kinds(lambda stats: stats[1], "slope", statistics=lambda X, y: mcsweep.ols(X, y))
    assert compiled.upper.notna().all() and compiled.upper.equals(plain.upper)


@pytest.mark.parametrize("kind", ["bca", "percentile", "basic"])
def test_bootstrap_intervals_are_scipys_on_the_same_resamples(kind):
    x = np.random.default_rng(1).lognormal(size=(2, 25))
    levels, correlation = [0.8, 0.95], lambda a, b: np.corrcoef(a, b)[0, 1]
    result = mcsweep.bootstrap(np.random.default_rng(2), correlation, tuple(x), 999, kind)
    method = mcsweep.method("r", compiled=False)(lambda y: result)
    rows = mcsweep.fit(
        {"chains": 1, "level": levels, "data": {"y": x[0]}, "methods": {"m": method}}
    ).summary.to_pylist()
    values = 2 * result.estimate - result.values if kind == "basic" else result.values
    for row in rows:
        given = stats._resampling.BootstrapResult(None, values, None)
        theirs = stats.bootstrap(
            tuple(x),
            correlation,
            paired=True,
            n_resamples=0,
            bootstrap_result=given,
            method=kind,
            confidence_level=row["level"],
        )
        # SciPy interpolates at p (B - 1) + 1 and mcsweep at p (B + 1), which are less than one resample apart.
        places = [
            np.searchsorted(np.sort(result.values), ends)
            for ends in (theirs.confidence_interval, [row["lower"], row["upper"]])
        ]
        assert abs(places[0] - places[1]).max() <= 1 and row["se"] == pytest.approx(theirs.standard_error)
        assert row["estimate"] == correlation(*x)


@pytest.mark.slow
def test_a_compiled_bootstrap_takes_closures_tuples_and_vectors():
    def resampled(rng, X, y, g):
        shift = 1.0 * g[1]
        slope = mcsweep.bootstrap(rng, lambda x: np.exp(x).mean() + shift, X[:, 1], resamples=3999)
        return mcsweep.bootstrap(rng, lambda X, y: X.mean(axis=0) + y.mean(), (X, y), 3999, "basic"), slope

    compiled, plain = both_kinds(resampled, "beta", "slope", replicates=4)
    np.testing.assert_allclose(compiled.estimate, plain.estimate)
    assert (
        abs(compiled[["lower", "upper", "se"]] - plain[["lower", "upper", "se"]]).max(axis=1) < 0.55 * plain.se
    ).all()


def test_a_numpy_function_as_a_statistic_agrees_with_numpy():
    def of_a_nan(rng, X):
        return mcsweep.bootstrap(rng, np.median, np.append(X[:, 1], np.nan), 99, "percentile")

    assert [set(rows.status) for rows in both_kinds(of_a_nan, "slope", replicates=2)] == [{"undefined"}] * 2


def test_rubins_rules():
    def pooled(X):
        return mcsweep.rubin(X[:5] * X[5:10], 1 + X[:5] ** 2, 12), mcsweep.rubin(
            [X[i, 1] for i in range(5)], np.ones(5)
        )

    compiled, plain = both_kinds(pooled, "beta", "slope", replicates=3)
    np.testing.assert_allclose(compiled.upper, plain.upper)
    q, u = np.array([1.2, 0.8, 1.5, 1.1]), np.array([0.2, 0.25, 0.3, 0.21])
    total = u.mean() + 1.25 * q.var(ddof=1)
    old, observed = 3 * (1 + u.mean() / (1.25 * q.var(ddof=1))) ** 2, 21 / 23 * 20 * u.mean() / total
    assert (mcsweep.rubin(q, u).value, mcsweep.rubin(q, u).se ** 2, mcsweep.rubin(q, u).df) == pytest.approx(
        (1.15, total, old)
    )
    assert mcsweep.rubin(q, u, 20).df == pytest.approx(old * observed / (old + observed))
