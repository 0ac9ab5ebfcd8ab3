"""Every variate against SciPy, one at a time and in bulk; and the functions that compiled code can call."""

import math
import subprocess
import sys
from functools import cache

import mpmath
import numpy as np
import pytest
from numba import njit
from scipy import stats

import mcsweep
from mcsweep.random import bulk, distributions, gamma, normal  # noqa: F401 (distributions adds methods to rng)
from mcsweep.random.generator import as_rng
from truth.laws import equally_likely, follows, independent

MANY = 300_000
SHAPES = [0.001, 0.05, 0.5, 0.999, 1.0, 1.001, 1.5, 3.0, 25.5, 1e3, 1e6]
HUGE_BINOMIALS = [(10**6, 0.8), (10**10, 3e-10), (10**10, 2e-9), (10**10, 0.5)]


def stream(size=4):
    return np.random.default_rng(2026).integers(-(2**63), 2**63, size)


# name: (the call, the law, the parameters to try, parameters that must be refused)
METHODS = {
    "random": (lambda r, a, b, n: r.random(n), lambda a, b: stats.uniform(), [(0, 0)], []),
    "uniform": (lambda r, a, b, n: r.uniform(a, b, n), lambda a, b: stats.uniform(a, b - a), [(-2, 5)], [(1, 0)]),
    "standard_normal": (lambda r, a, b, n: r.standard_normal(n), lambda a, b: stats.norm(), [(0, 0)], []),
    "normal": (lambda r, a, b, n: r.normal(a, b, n), stats.norm, [(3, 1), (0, 2), (-1e9, 0.5)], [(0, -1)]),
    "lognormal": (
        lambda r, a, b, n: r.lognormal(a, b, n),
        lambda a, b: stats.lognorm(b, scale=math.exp(a)),
        [(1, 0.3), (-2, 20)],
        [(0, -1)],
    ),
    "exponential": (lambda r, a, b, n: r.exponential(a, n), lambda a, b: stats.expon(0, a), [(2.5, 0)], [(-1, 0)]),
    "gamma": (
        lambda r, a, b, n: r.gamma(a, b, n),
        lambda a, b: stats.gamma(a, scale=b),
        [(shape, 3) for shape in SHAPES],
        [(-1, 1), (1, -1), (math.nan, 1), (math.inf, 1)],
    ),
    "chisquare": (lambda r, a, b, n: r.chisquare(a, n), lambda a, b: stats.chi2(a), [(0.3, 0), (499, 0)], [(0, 0)]),
    "standard_t": (
        lambda r, a, b, n: r.standard_t(a, n),
        lambda a, b: stats.t(a),
        [(0.5, 0), (2.1, 0), (30, 0), (1e9, 0)],
        [(0, 0), (math.nan, 0)],
    ),
    "beta": (
        lambda r, a, b, n: r.beta(a, b, n),
        stats.beta,
        [(0.005, 0.005), (0.5, 0.5), (0.1, 7), (7, 0.3), (1, 1), (2, 5), (1e5, 3e5)],
        [(0, 1), (1, -1)],
    ),
    "weibull": (lambda r, a, b, n: r.weibull(a, n), lambda a, b: stats.weibull_min(a), [(0.2, 0), (9, 0)], [(-1, 0)]),
    "laplace": (lambda r, a, b, n: r.laplace(a, b, n), stats.laplace, [(1, 3)], [(0, -1)]),
    "logistic": (lambda r, a, b, n: r.logistic(a, b, n), stats.logistic, [(1, 3)], [(0, -1)]),
    "standard_cauchy": (lambda r, a, b, n: r.standard_cauchy(n), stats.cauchy, [(0, 1)], []),
    "geometric": (lambda r, a, b, n: r.geometric(a, n), stats.geom, [(0.9, 0), (0.001, 0)], [(0, 0), (1.1, 0)]),
    "negative_binomial": (
        lambda r, a, b, n: r.negative_binomial(a, b, n),
        stats.nbinom,
        [(0.3, 0.1), (40, 0.7)],
        [(0, 0.5), (1, 0)],
    ),
    "hypergeometric": (
        lambda r, a, b, n: r.hypergeometric(a, b, 30, n),
        lambda a, b: stats.rv_discrete(values=(range(31), stats.hypergeom.pmf(range(31), a + b, a, 30))),
        [(28, 5), (3, 200), (500, 400)],
        [(10, 10), (-1, 50)],
    ),
    "binomial": (
        lambda r, a, b, n: r.binomial(a, b, n),
        stats.binom,
        [
            *((1, 0.3), (8, 0.6), (9, 0.5), (64, 0.5), (65, 0.25), (128, 1 / 3), (100, 0.93), (512, 0.001), (512, 0.4)),
            *((513, 0.019), (513, 0.02), (1000, 0.993), (2100, 0.49), *HUGE_BINOMIALS),
        ],
        [(-1, 0.5), (2.5, 0.5), (5, 1.1), (5, -0.1), (5, math.nan), (1e11, 0.5)],
    ),
    "poisson": (
        lambda r, a, b, n: r.poisson(a, n),
        lambda a, b: stats.poisson(a),
        [(mean, 0) for mean in (0.001, 1, 9.99, 10, 37.5, 1024, 1e6, 1e10)],
        [(-1, 0), (math.nan, 0), (1e11, 0)],
    ),
}


@cache
def sampler(name):
    """`count` variates, by `form`: drawn singly, in one long array, or in arrays of 7."""
    call = njit(METHODS[name][0] if name in METHODS else lambda r, a, b, n: r.integers(a, b, n))

    @njit
    def draw(state, a, b, count, form):
        rng = as_rng(state)
        if form == 0:
            return np.array([call(rng, a, b, None) for _ in range(count)])
        size = count if form == 1 else 7
        out = np.empty((count // size, size), type(call(rng, a, b, None)))
        for row in out:
            for i, value in enumerate(call(rng, a, b, size)):
                row[i] = value
        return out.reshape(-1)

    return draw


FORMS = range(3)


@pytest.mark.parametrize(("name", "a", "b"), [(name, *pair) for name, row in METHODS.items() for pair in row[2]])
def test_a_variate_follows_its_law(name, a, b):
    state = stream()
    sample = [sampler(name)(state, float(a), float(b), MANY, form) for form in FORMS]
    assert follows(np.concatenate(sample), METHODS[name][1](a, b))


@pytest.mark.parametrize(("name", "a", "b"), [(name, *pair) for name, row in METHODS.items() for pair in row[3]])
def test_bad_parameters_are_refused(name, a, b):
    for form in FORMS:
        with pytest.raises(ValueError, match=r"must|needs|cannot"):
            sampler(name)(stream(), float(a), float(b), 70, form)


@pytest.mark.parametrize(
    ("name", "a", "b", "value"),
    [
        ("binomial", 50, 0, 0),
        ("binomial", 50, 1, 50),
        ("binomial", 0, 0.5, 0),
        ("poisson", 0, 0, 0),
        ("gamma", 0, 1, 0),
        ("normal", 3, 0, 3),
        ("uniform", 3, 3, 3),
    ],
)
def test_a_degenerate_law_gives_its_one_value(name, a, b, value):
    assert set(sampler(name)(stream(), float(a), float(b), 100, 1)) == {value}


def test_the_test_of_a_law_sees_small_faults():
    sample = np.random.default_rng(1).standard_normal(3 * MANY)
    assert follows(sample, stats.norm())
    assert not follows(1.01 * sample, stats.norm())
    assert not follows(sample.clip(-3.7, 3.7), stats.norm())


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("low", "span"),
    [(0, 3), (-7, 30), (5, 3 * 2**30), (0, 2**32 - 1), (0, 2**32), (-9, 3 * 2**40), (-(2**63), 3 * 2**62)],
)
def test_integers_are_uniform_however_wide(low, span, form):
    """Without rejection, three quarters of 2^32 or 2^64 would favour one remainder of 3."""
    offsets = (sampler("integers")(stream(), low, low + span, MANY, form) - low).view(np.uint64)
    assert offsets.max() < span
    assert follows(offsets % 3, stats.randint(0, 3))
    assert follows(offsets, stats.randint(0, span) if span < 100 else stats.uniform(0, float(span)))


def test_integers_need_a_range():
    for form in FORMS:
        with pytest.raises(ValueError, match="low < high"):
            sampler("integers")(stream(), 3, 3, 70, form)


@pytest.mark.parametrize("name", ["random", "standard_normal", "integers"])
def test_values_in_a_long_array_are_independent(name):
    limits = (0, 2**20) if name == "integers" else (0.0, 0.0)
    sample = sampler(name)(stream(), *limits, MANY, 1)
    assert all(independent(sample[lag:], sample[:-lag]) for lag in (1, bulk.FAN, bulk.GROUP, bulk.CHUNK))


@pytest.mark.parametrize("span", [3, 7, 1000])
def test_integers_from_one_word_are_independent(span):
    rows = sampler("integers")(stream(), 0, span, 2**19, 1).reshape(-1, 4, bulk.FAN).swapaxes(1, 2).reshape(-1, 4)
    assert follows(rows, stats.randint(0, span)) and equally_likely(rows * min(span, 8) // span, min(span, 8) ** 4)
    assert equally_likely(rows[:, :2] % min(span, 10), min(span, 10) ** 2)


@pytest.mark.parametrize("count", [0, 1, 3, 6, 10, 11, 16, 17, 32, 63, 65, 1023, 1024, 1025, 2047, 2049, 4100])
def test_a_bulk_fill_writes_its_values_and_no_more(count):
    uniforms, normals, integers = np.full(count + 9, 99.0), np.full(count + 9, 99.0), np.full(count + 9, 99)
    bulk.fill_uniforms(stream(), uniforms, count)
    bulk.fill_normals(stream(), normals, count)
    bulk.fill_integers(stream(), 100, 2**31 + 5, integers, count)
    for out in (uniforms, normals, integers):
        assert np.all(out[count:] == 99)
        assert len(set(out[:count]) - {99}) == count


def test_sizes_defaults_and_array_parameters_follow_numpy():
    def draw(rng, first, second):
        column = first.reshape(-1, 1)
        return (
            (rng.normal(column, second), rng.gamma(second, 2.0, (len(first), 2)), rng.random((3, 4, 5))),
            (rng.binomial(np.array([5, 500]), 0.3, size=(len(first), 2)), rng.integers(4, size=(len(first), 2))),
            (rng.integers(1, 6, len(first), endpoint=True), rng.poisson(size=len(first)), rng.normal(size=0)),
            (rng.standard_exponential(len(first)), rng.standard_gamma(2, len(first))),
        )

    compiled, means, scales = njit(draw), np.arange(50_000.0), np.array([0.5, 4.0])
    ours = sum(njit(lambda state, a, b: compiled(as_rng(state), a, b))(stream(), means, scales), ())
    theirs = sum(draw(np.random.default_rng(0), means, scales), ())
    assert [(x.shape, x.dtype) for x in ours] == [(x.shape, x.dtype) for x in theirs]
    normals, gammas, _, binomials, integers, dice, poissons, _, exponentials, standard_gammas = ours
    assert follows((normals - means[:, None]) / scales, stats.norm())
    for column, n in enumerate([5, 500]):
        assert follows(gammas[:, column], stats.gamma(scales[column], scale=2))
        assert follows(binomials[:, column], stats.binom(n, 0.3))
    assert follows(integers, stats.randint(0, 4)) and follows(dice, stats.randint(1, 7))
    assert follows(poissons, stats.poisson(1)) and follows(exponentials, stats.expon())
    assert follows(standard_gammas, stats.gamma(2))


@njit
def vectors(state, count):
    rng, cov = as_rng(state), np.array([[4.0, -1.0, 4.0], [-1.0, 1.0, -1.0], [4.0, -1.0, 4.0]])
    return (
        rng.multivariate_normal(np.array([1.0, 2.0, 0.0]), cov, count),
        rng.dirichlet(np.array([0.2, 1.0, 3.0]), count),
        rng.multinomial(12, np.array([0.2, 0.5, 0.3]), count),
        rng.choice(5, (count, 2)),
    )


def test_vectors_follow_their_laws():
    normals, shares, counts, chosen = vectors(stream(), 50_000)
    assert follows(normals[:, 0], stats.norm(1, 2)) and follows(normals[:, :2].sum(1), stats.norm(3, 3**0.5))
    assert normals[:, 2] == pytest.approx(normals[:, 0] - 1, abs=1e-9)
    assert follows(shares[:, 0], stats.beta(0.2, 4)) and follows(shares[:, 2], stats.beta(3, 1.2))
    assert follows(counts[:, 1], stats.binom(12, 0.5)) and follows(counts[:, 2], stats.binom(12, 0.3))
    assert follows(5 * chosen[:, 0] + chosen[:, 1], stats.randint(0, 25))


@njit
def choices(state, items, size, replace, count):
    rng = as_rng(state)
    return [rng.choice(items, size, replace) for _ in range(count)]


@njit
def weighted_choices(state, size, replace, p, count):
    rng = as_rng(state)
    return [rng.choice(4, size, replace, p) for _ in range(count)]


def test_choices_and_permutations_are_uniform():
    @njit
    def orders(state, rows):
        rng, shuffled = as_rng(state), np.arange(4)
        rng.shuffle(shuffled)
        return rng.permutation(4), rng.permutation(rows), shuffled, rng.choice(rows), rng.choice(5, (2, 1))

    items, rows, state = np.array([0.5, 1.5, 2.5, 3.5]), np.arange(6).reshape(3, 2), stream()
    assert equally_likely(choices(state, items, 2, True, 10_000), 16)
    assert equally_likely(choices(state, items, 2, False, 10_000), 12)
    outcomes = zip(*(orders(state, rows) for _ in range(5000)), strict=True)
    assert all(map(equally_likely, outcomes, [24, 6, 24, 3, 25]))
    assert rows.ravel().tolist() == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize("replace", [True, False])
def test_weighted_choices_follow_their_weights(replace):
    p = np.array([0.1, 0.0, 0.6, 0.3])
    mass = np.outer(p, p) if replace else np.outer(p / (1 - p), p) * (1 - np.eye(4))
    pairs = np.array(weighted_choices(stream(), 2, replace, p, 30_000)) @ [4, 1]
    assert follows(pairs, stats.rv_discrete(values=(np.arange(16), mass.ravel())))
    assert mass.ravel()[pairs].min() > 0


@pytest.mark.parametrize(
    ("size", "replace", "p"),
    [
        (1, True, [0.5, 0.5]),
        (1, True, []),
        (1, True, [0.5] * 4),
        (1, True, [1.5, -0.5, 0, 0]),
        (1, True, [math.nan] * 4),
        (3, False, [0.5, 0.5, 0, 0]),
    ],
)
def test_impossible_weighted_choices_are_refused(size, replace, p):
    with pytest.raises(ValueError, match="choice"):
        weighted_choices(stream(), size, replace, np.array(p, float), 1)


@pytest.mark.parametrize(("items", "size", "replace"), [(3, 4, False), (3, -1, False), (3, -1, True), (0, 1, True)])
def test_impossible_choices_are_refused(items, size, replace):
    with pytest.raises(ValueError):
        choices(stream(), np.zeros(items), size, replace, 1)


def test_the_ziggurat_covers_the_curve_with_equal_areas():
    widths, floors = normal.WIDTHS, normal.FLOORS
    limits = (widths.view(np.uint64) << np.uint64(64 - normal.SPARE_BITS)).view(np.float64)
    assert floors[0] == 0 and floors[-1] >= 1
    assert floors[1] == pytest.approx(math.exp(-(normal.TAIL**2) / 2), rel=1e-15)
    np.testing.assert_allclose(widths * np.diff(floors), widths[0] * floors[1], rtol=1e-12)
    assert np.all(np.exp(-((widths[1:] / 2) ** 2) / 2) <= floors[1:-1])  # no part of the curve is beside a layer
    assert np.all((np.exp(-((limits * widths) ** 2) / 2) >= floors[1:]) | (limits == 0))  # a sure point is under it
    assert normal.TAIL_SCALE >= 1 / normal.TAIL  # the exponential tail is above it


@njit
def far_normals(state, form, blocks, beyond):
    rng, block, kept = as_rng(state), np.empty(512), []
    for _ in range(blocks):
        if form == 0:
            for i in range(len(block)):
                block[i] = rng.standard_normal()
        else:
            block = rng.standard_normal(len(block))
        for x in block:
            if abs(x) > beyond:
                kept.append(x)
    return np.array(kept)


@pytest.mark.parametrize("form", [0, 1], ids=["singly", "in bulk"])
def test_normals_are_right_far_into_the_tails(form):
    """Of 200 million normals, those beyond 3.5: about 10,000 come from the ziggurat's tail, and 100 are beyond 5."""
    state, blocks = stream(), 400_000
    far = far_normals(state, form, blocks, 3.5)
    for side in (far[far > 0], -far[far < 0]):
        assert stats.binomtest(len(side), blocks * 512, stats.norm.sf(3.5)).pvalue > 1e-4
        assert follows(side, stats.truncnorm(3.5, np.inf))
    assert follows(far_normals(state, form, 10_000, 0.0), stats.norm())


def test_normals_are_right_where_the_ziggurat_is_in_doubt():
    """Only 0.4% of points get the exact test, so a fault in it would hide among the rest."""
    state, random = stream(), np.random.default_rng(3)
    for layer in (1, 500, normal.LAYERS - 2):
        half, floor, ceiling = normal.WIDTHS[layer] / 2, *normal.FLOORS[layer : layer + 2]
        x = math.sqrt(-2 * math.log(floor + 0.3 * (min(ceiling, 1) - floor)))
        places = int((0.5 + x / half / 2) * 2**52) + random.integers(0, 1000, 4000)
        first_words = ((places.astype(np.uint64) << np.uint64(12)) | np.uint64(layer)).view(np.int64).tolist()
        accepted = sum(abs(normal.settle(state, word) - x) < 1e-9 for word in first_words)
        assert stats.binomtest(accepted, 4000, (math.exp(-x * x / 2) - floor) / (ceiling - floor)).pvalue > 1e-4


@pytest.mark.parametrize("shape", [1, 1.5, 5, 300])
def test_a_gamma_is_accepted_exactly_when_its_exact_test_passes(shape):
    """The bounds that spare the logarithms decide nearly every proposal, so each is tried at its very edge."""
    d = shape - 1 / 3
    for x in (x for x in np.arange(-4.95, 5, 0.1) if x > -math.sqrt(9 * d)):
        t = 1 + mpmath.mpf(x) / mpmath.sqrt(9 * mpmath.mpf(d))
        with mpmath.workprec(200):
            rejection = float(-mpmath.expm1(3 * d * (mpmath.log(t) - (t - 1) + (t - 1) ** 2 / 2 - (t - 1) ** 3 / 3)))
        for u in (u for u in (rejection * 0.9999 - 1e-12, rejection * 1.0001 + 1e-12) if 0 < u < 1):
            value = gamma.settle_gamma(stream(), d, 1 / math.sqrt(9 * d), x, u)
            assert (value == pytest.approx(float(d * t**3), rel=1e-9)) == (u > rejection)


@njit
def exp_and_log(x):
    return mcsweep.exp(x), mcsweep.log(x)


def test_exp_and_log_are_within_two_ulp():
    random = np.random.default_rng(4)
    wide, narrow = random.uniform(-745, 709.78, 4000), random.uniform(-1, 1, 4000)
    for side, exact, x in [
        (0, mpmath.exp, np.r_[wide, narrow, 1e-9 * narrow[:99], 709.782712893384]),
        (1, mpmath.log, np.r_[np.exp(wide), 2**narrow, 1 + 1e-9 * narrow[:99], 5e-324, np.finfo(float).max]),
    ]:
        with mpmath.workprec(100):
            ours = exp_and_log(x)[side]
            assert max(abs(exact(a) - b) / np.spacing(abs(b)) for a, b in zip(x, ours, strict=True)) <= 2


def test_exp_and_log_have_the_usual_edge_cases():
    x = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, -1e308, -746.0, 709.79, 1e308, 1.0, -5e-324])
    exps, logs = exp_and_log(x)
    np.testing.assert_array_equal(exps[:9], [1, 1, np.inf, 0, np.nan, 0, 0, np.inf, np.inf])
    np.testing.assert_array_equal(logs[:7], [-np.inf, -np.inf, np.inf, *[np.nan] * 4])
    np.testing.assert_array_equal(logs[9:], [0, np.nan])
    assert exp_and_log(1) == pytest.approx((mcsweep.exp(1), mcsweep.log(1)), rel=1e-15)


def test_numba_may_be_the_first_to_use_these_functions():
    code = "import mcsweep, numba; assert numba.njit(lambda: mcsweep.exp(0.0) + mcsweep.normal_tail(0.0))() == 1.5"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_quantiles_and_tails_match_scipy_in_compiled_code_and_python():
    def evaluate(p, x, df):
        quantiles = mcsweep.normal_quantile(p), mcsweep.t_quantile(p, df), mcsweep.chi2_quantile(p, df)
        return quantiles, (mcsweep.normal_tail(x), mcsweep.t_tail(x, df), mcsweep.chi2_tail(x, df))

    compiled = njit(evaluate)
    for df in (0.5, 4.0, 1e6):
        laws = stats.norm(), stats.t(df), stats.chi2(df)
        for p, x in [(1e-12, 30.0), (0.025, 1.96), (0.5, 0.0), (0.975, -2.0), (1.0, np.inf), (0.0, -np.inf)]:
            expected = [law.ppf(p) for law in laws], [law.sf(x) for law in laws]
            np.testing.assert_allclose(compiled(p, x, df), expected, rtol=1e-9, atol=1e-300)
            np.testing.assert_allclose(evaluate(p, x, df), expected, rtol=1e-9, atol=1e-300)
