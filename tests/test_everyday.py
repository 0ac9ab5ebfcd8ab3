"""Everyday lines compile and agree with NumPy and SciPy. What cannot be compiled runs as plain Python."""

import itertools

import numpy as np
import pytest
from scipy import optimize, special, stats

import mcsweep
from mcsweep import InputError
from test_agreement import compiled

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def row_means(X):
    return X.mean(axis=1, keepdims=True)


def reductions(X, y):
    return (
        X - row_means(X),
        np.array([(X * k).std(axis=0, ddof=1) for k in range(2)]),
        np.median(X, axis=-1),
        np.quantile(X, [0.1, 0.5], axis=0),
        (X > 0).astype(float).cumsum(axis=0),
        np.linalg.norm(X, axis=1),
        X.T.max(axis=0),
    )


def products(X, y):
    counts = (3 * X).astype(int)
    square = X.T @ X + np.eye(X.shape[1])
    return (
        counts.T @ counts,
        (y > 0) @ X,
        (X > 0).T @ (y > 1),
        X[::2] @ X[0],
        X @ X.T,
        np.linalg.solve(square, X.T @ y),
        np.linalg.inv(square),
        np.linalg.cholesky(square),
    )


def lists(X, y):
    return (
        np.column_stack([np.ones(len(y)), y, X]),
        np.concatenate([y, [1, 2.5]]),
        np.vstack([row * 2 for row in X]),
        np.mean([value**2 for value in y]),
        y[:1] * [1.0, 2.0],
        np.tile([0, 1], len(y) // 3),
        np.array([[a * b for a in y] for b in range(3)]),
        np.array([a for a in y if a > 9]),
    )


def faster_than_numbas(X, y):
    return (
        np.sort(y),
        np.argsort(y, kind="stable"),
        np.median(y),
        y[::2].var(),
        np.sum(y > 0),
        np.exp(X.T),
        np.log(y),
        abs(y) ** 1.7,
        y**3,
        X[:1] * X[:, :1] + X[0],
        np.corrcoef(y, np.cos(y)),
    )


def from_scipy(X, y):
    size, shift = abs(y) + 0.1, X[0, 0]
    return (
        special.gammaln(size),
        special.expit(X),
        special.betainc(2, size, 0.3),
        special.ndtri(0.2),
        special.polygamma(1, size),
        special.logsumexp(X, axis=0),
        mcsweep.f_tail(size, 3, 7),
        optimize.brentq(lambda t: t**3 + t - shift, -9.0, 9.0),
    )


@pytest.mark.parametrize("lines", [reductions, products, lists, faster_than_numbas, from_scipy])
@pytest.mark.slow
def test_everyday_lines_agree_at_every_size(lines):
    rng, fast = np.random.default_rng(1), compiled(lines, np.ones((2, 2)), np.ones(2))
    for n in (*range(2, 35), 63, 64, 65, 200, 1025):
        X, y = rng.normal(size=(n, 1 + n % 19)), rng.normal(size=n)
        if n % 3 == 0:
            y = y.round(1)
        if n % 5 == 0 and lines is faster_than_numbas:
            y[rng.integers(n, size=3)] = np.inf, -np.inf, np.nan if n % 2 else 0
        results = fast(X.copy(), y.copy())
        for place, (expected, got) in enumerate(zip(lines(X, y), results, strict=True)):
            np.testing.assert_allclose(got, expected, 1e-10, 1e-11, err_msg=f"n {n}, item {place}", strict=True)


def expressions(x, y, counts, flags, a, k):
    return (
        -a * x**2 + np.sqrt(np.abs(y)) / k - x**3,
        np.minimum(x, y) + np.maximum(0, np.square(y)),
        np.maximum(x, y),
        counts / k + flags * x - 1,
        (~flags & (x < y)) | (counts * 1.0 == x) | (y >= a),
        (x <= 0) * 2.5 + x / 10**19,
    )


def test_expressions_of_vectors_have_numpys_bits_and_broadcast():
    rng, odd = np.random.default_rng(1), [np.nan, np.inf, -np.inf, 0.0, 1.0]
    fast = compiled(expressions, np.ones(1), np.ones(1), np.ones(1, int), np.ones(1, bool), 0.5, 3)
    for n, (alone, a) in itertools.product([*range(19), 100], enumerate([0.5, np.nan, -2.0, 0.0, 1.0])):
        x, y = np.where(rng.random((2, n)) < 0.3, rng.choice(odd, (2, n)), rng.normal(size=(2, n)).round(1))
        given = [x.copy(), y.copy(), rng.integers(-2, 3, n), rng.random(n) < 0.5]
        given = [np.ones(1, own.dtype) if place == alone else own for place, own in enumerate(given)]
        for place, (expected, got) in enumerate(zip(expressions(*given, a, 3), fast(*given, a, 3), strict=True)):
            np.testing.assert_allclose(got, expected, 0 if place else 1e-12, strict=True)  # NumPy's cube is pow's
    error = fast(np.ones(3), np.ones(2), np.ones(3, int), np.ones(3, bool), 0.5, 3)
    assert isinstance(error, ValueError) and "broadcast" in str(error) and "test_everyday.py, line" in str(error)


# Kinds of code


def run(method, out=None, replicates=5):
    data = {"model": "normal_mean", "n": 6, "sigma2": 1, "theta": 0}
    return mcsweep.run({"seed": 1, "replicates": replicates, "data": data, "methods": [method]}, out=out, threads=1)


def t_test(y):
    return mcsweep.estimate(y.mean(), p_value=stats.ttest_1samp(y, 0).pvalue)


def test_what_cannot_be_compiled_runs_with_one_notice_and_resumes_without(tmp_path, capsys):
    first = run(mcsweep.method("theta")(t_test), tmp_path).estimates
    notice = capsys.readouterr().err
    assert notice.count("t_test runs as plain Python") == 1 and "stats.ttest_1samp(y, 0)" in notice
    longer = run(mcsweep.method("theta")(t_test), tmp_path, 8).estimates
    assert "plain Python" not in capsys.readouterr().err and longer[:5].equals(first)
    assert longer.equals(run(mcsweep.method("theta", compiled=False)(t_test), None, 8).estimates)
    with pytest.raises(InputError, match="cannot compile t_test"):
        run(mcsweep.method("theta", compiled=True)(t_test))


def newton(y):
    b = 0
    for _ in range(3):
        b = b + (y - b) / 2
    return b[0]


def test_a_notice_points_to_the_start_of_a_newton_loop(capsys):
    assert not run(mcsweep.method("theta")(newton)).summary["failed"][0].as_py()
    assert "    b = 0\n" in capsys.readouterr().err
