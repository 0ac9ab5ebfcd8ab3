"""Draws into a mean, a standard deviation, exact quantiles and an effective sample size."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

from mcsweep.columns import ESS, ESTIMATE, FIELDS, LOWER, POORLY_MIXED, RANK, RHAT, SE, STATUS, TRUTH, UPPER
from mcsweep.kernels.draws import DESCRIBERS, write_draws
from mcsweep.kernels.quantiles import quantile


def summarised(draws, levels, truth=np.nan, chains=1):
    """Draws by samples, into samples by levels by fields. They go in the fewest lanes that hold them."""
    (count, used), width = draws.shape, min(width for width in DESCRIBERS if width >= draws.shape[1])
    rows, lanes = np.full((used, len(levels), FIELDS), np.nan), np.arange(width) % used
    rows[..., TRUTH] = np.reshape(truth, (-1, 1))
    table, places = np.ascontiguousarray(draws[:, lanes], float), rows.ctypes.data + lanes * rows.strides[0]
    sizes, jitters = (count, width, used, chains), np.full(width, 0.25)
    write_draws(DESCRIBERS[width].address, table, *sizes, np.array(levels), len(levels), places, jitters)
    return rows


def autoregressive(rng, shape, rho=0.99):
    noise = rng.standard_normal(shape)
    noise[0] /= np.sqrt(1 - rho**2)
    return signal.lfilter([1], [1, -rho], noise, axis=0)


KINDS = {
    "skewed": lambda rng, shape: rng.lognormal(0, 3, shape),
    "heavy": lambda rng, shape: rng.standard_cauchy(shape),
    "tied": lambda rng, shape: rng.integers(0, 4, shape),
    "mostly one value": lambda rng, shape: rng.normal(size=shape) * (rng.random(shape) < 0.05),
    "constant": lambda rng, shape: np.full(shape, 0.1),
    "ascending": lambda rng, shape: np.sort(rng.normal(size=shape), axis=0),
    "descending": lambda rng, shape: -np.sort(rng.normal(size=shape), axis=0),
    "tiny": lambda rng, shape: rng.normal(0, 1e-100, shape),
    "offset": lambda rng, shape: rng.normal(1e9, 2, shape),
    "autocorrelated": autoregressive,
}


def check_against_numpy(draws, levels):
    rows, tails = summarised(draws, levels), (1 - np.array(levels)) / 2
    rounding = 1e-12 * np.ptp(draws) + 2 * np.spacing(abs(draws).max() * 1.0)
    for field, p in ((LOWER, tails), (UPPER, 1 - tails)):
        expected = np.quantile(draws, p, axis=0, method="weibull").T
        np.testing.assert_allclose(rows[..., field], expected, rtol=0, atol=rounding)
    centred = draws - draws[0]
    np.testing.assert_allclose(rows[:, 0, ESTIMATE], draws[0] + centred.mean(axis=0), rtol=0, atol=rounding)
    np.testing.assert_allclose(rows[:, -1, SE], centred.std(axis=0, ddof=1), rtol=1e-9)
    assert np.all((rows[..., ESS] > 0) & (rows[..., ESS] < np.inf))


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=50)
@given(
    count=st.integers(2, 70) | st.integers(71, 3000),
    chains=st.sampled_from([1, 3, 8, 31, 32]),
    shares=st.lists(st.floats(0, 1), min_size=1, max_size=4),
    seed=st.integers(0, 99),
)
def test_quantiles_are_numpys_weibull(kind, count, chains, shares, seed):
    highest = 1 - 2 / (count + 1)
    check_against_numpy(KINDS[kind](np.random.default_rng(seed), (count, chains)), highest * np.sort(shares))


@settings(max_examples=300)
@given(draws=st.lists(st.floats(allow_nan=False) | st.integers(-2, 2), min_size=1, max_size=70))
def test_every_order_statistic_of_any_floats(draws):
    values = np.array(draws, float)
    assert [quantile(values, len(values), rank + 1.0) for rank in range(len(values))] == sorted(draws)


def test_draws_that_span_every_power_of_ten_take_few_passes():
    """One pass for each draw would take this test hours."""
    draws = np.r_[-(10 ** np.random.default_rng(1).uniform(-300, 300, 2_000_000)), np.zeros(9)]
    assert quantile(draws, len(draws), 1_999_000.0) == np.sort(draws)[1_998_999]


@pytest.mark.parametrize(("count", "level"), [(3, 0.5), (19, 0.9), (39, 0.95), (199, 0.99), (1999, 0.999)])
def test_the_fewest_draws_for_a_level_give_their_extremes(count, level):
    draws = np.random.default_rng(count).normal(size=(count, 1))
    assert summarised(draws, [level])[0, 0, [LOWER, UPPER]] == pytest.approx([draws.min(), draws.max()], rel=1e-11)
    with pytest.raises(ValueError, match="too few draws"):
        summarised(draws[1:], [level])


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("place", [0, 50, 100])
def test_a_draw_that_is_not_finite_spoils_only_its_own_chain(bad, place):
    draws = np.random.default_rng(1).normal(size=(101, 3))
    clean = summarised(draws, [0.9])
    draws[place, 1] = bad
    rows = summarised(draws, [0.9])
    assert np.isnan(rows[1, 0, [ESTIMATE, LOWER, STATUS]]).all()
    np.testing.assert_array_equal(rows[::2], clean[::2])


@pytest.mark.parametrize("rho", [-0.5, 0.0, 0.5, 0.9])
def test_the_effective_sample_size_of_an_autoregression(rho):
    """Batch means of 88 draws overstate it by 12% at rho = 0.9, and the median of 32 has a standard error of 3%."""
    sizes = summarised(autoregressive(np.random.default_rng(2), (8000, 32), rho), [0.95])[:, 0, ESS]
    assert np.median(sizes) == pytest.approx(8000 * (1 - rho) / (1 + rho), rel=0.25)


@pytest.mark.parametrize(("count", "rho"), [(8000, 0.99), (200_000, 0.9999)])
def test_a_long_slow_chain_has_no_floor_under_its_effective_sample_size(count, rho):
    """They are 40 and 10, where batch means alone would say over 90 and over 440."""
    sizes = summarised(autoregressive(np.random.default_rng(2), (count, 32), rho), [0.95])[:, 0, ESS]
    assert 0.7 < np.median(sizes) / (count * (1 - rho) / (1 + rho)) < 1.7


def test_a_chain_that_is_stuck_or_drifting_has_few_effective_draws():
    walk = np.random.default_rng(3).normal(size=8000).cumsum()
    draws = np.c_[np.ones(8000), np.arange(8000), walk]
    assert np.all(summarised(draws, [0.95])[:, 0, ESS] < 10)


def test_the_rank_counts_the_draws_below_the_truth_and_splits_the_ties():
    draws, truths = np.random.default_rng(4).integers(0, 9, (4000, 16)), np.arange(16) / 2
    below, ties = (draws < truths).sum(axis=0), (draws == truths).sum(axis=0)
    assert summarised(draws, [0.9], truths)[:, 0, RANK] == pytest.approx((below + 0.25 * (ties + 1)) / 4001, rel=1e-14)


@pytest.mark.parametrize("length", [200, 201])
def test_rhat_is_arvizs_split_rhat(length):
    from arviz_stats.base import array_stats

    rng = np.random.default_rng(5)
    draws = 1e6 + autoregressive(rng, (3 * length, 4), 0.5) + np.repeat([0, 0, 1], length)[:, None] * [0, 0.2, 1, 9]
    rows = summarised(draws, [0.9], chains=3)[:, 0]
    expected = [float(array_stats.rhat(own.reshape(3, length), method="split")) for own in draws.T]
    assert rows[:, RHAT] == pytest.approx(expected, rel=1e-8) and rows[2:, POORLY_MIXED].all()


@pytest.mark.parametrize("count", [39, 199, 399, 8000])
def test_independent_draws_are_not_called_poorly_mixed_however_few(count):
    rng = np.random.default_rng(6)
    for draw in (rng.standard_normal, lambda size: rng.random(size) < 0.3, rng.standard_exponential):
        assert np.mean([summarised(draw((count, 32)), [0.95])[:, 0, POORLY_MIXED] for _ in range(30)]) < 0.005
    assert summarised(autoregressive(rng, (count + 400, 32)), [0.95])[:, 0, POORLY_MIXED].all()


def test_constant_draws_are_stuck_unless_they_are_a_whole_number_that_is_true():
    rows = summarised(np.full((500, 4), [1, 1, 0.3, 0.3]), [0.9], [1, 0, 0.3, 0])[:, 0]
    assert rows[:, POORLY_MIXED].tolist() == [0, 1, 1, 1] and rows[:, ESS].tolist() == [500, 1, 1, 1]
