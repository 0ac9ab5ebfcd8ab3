"""What a study may say, and how a bad one is refused."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mcsweep
from conftest import EXAMPLES
from mcsweep.program.program import Program
from mcsweep.study.spec import read_spec
from mcsweep.study.study import read_study

DATA = {"model": "genotype", "n": 5, "sigma2": 1, "beta": 1.5}
STUDY = {"seed": 1, "replicates": 10, "data": DATA, "methods": {"mle": {}}}


def data(**changes):
    return {"data": {key: value for key, value in (DATA | changes).items() if value is not None}}


def gibbs(**settings):
    return {"methods": {"gibbs": settings}}


def design(**changes):
    return Program(read_study(read_spec(STUDY | changes, "study"))).design


REFUSED = [
    ({"replicate": 5}, "'replicate' is not known. Did you mean 'replicates'"),
    ({"replicates": 0}, "replicates = 0 is not allowed. Give a whole number at least 1"),
    ({"replicates": 2.5}, "replicates = 2.5"),
    ({"replicates": "100"}, "without quotes"),
    ({"replicates": True}, "replicates = true"),
    ({"replicates": 10**13}, "at most 1,000,000,000,000"),
    ({"replicates": 10**12}, "the disk of"),
    ({"seed": -1}, "seed = -1"),
    ({"seed": 2**70}, "too large"),
    ({"level": 95}, "level = 95 is not allowed. Give a number above 0 and below 1"),
    ({"level": [0.9, 0.9]}, "lists 0.9 twice"),
    ({"level": []}, "level = [] is empty"),
    ({"level": float("nan")}, "level = nan"),
    ({"parameters": ["theta"]}, "Did you mean 'beta'"),
    ({"parameters": ["sigma2"], "methods": {"mle": {}, "bayes_known": {}}}, "would have no effect"),
    ({"reference": "mel"}, "Did you mean 'mle'"),
    ({"null": {"theta": 0}}, "null: the key 'theta'"),
    ({"null": 0}, "not a table"),
    ({"data": None}, "data is missing"),
    ({"data": []}, "data is missing"),
    ({"data": [DATA, {"model": "normal_mean"}]}, "two models"),
    (data(model=None), "model is missing"),
    (data(model=None, y="length"), "Use `mcsweep fit`"),
    ({"methods": [mcsweep.method("beta")(lambda y, effect_sd=2.0: 0.0)]}, "own default for effect_sd"),
    (data(model="Genotype"), "Did you mean 'genotype'"),
    (data(model="absent.py:model"), "there is no file"),
    (data(sigma=1), "Did you mean 'sigma2'"),
    (data(seed=1), "belongs at the top"),
    (data(beta=None), "beta is missing"),
    (data(beta=float("inf")), "beta = inf"),
    (data(sigma2=[1, -1]), "[data]: sigma2 = -1 is not allowed. Give a number above 0"),
    (data(n=[]), "n = [] is empty"),
    (data(n=[[5]]), "n = [5]"),
    (data(n=1), "at least 2"),
    (data(n=10**12), "at most 1,000,000,000"),
    (data(maf=1), "maf = 1"),
    (data(errors="cauchy"), "Choose from: normal, t, exponential"),
    (data(errors="t"), "needs df"),
    (data(errors="t", df=2), "above 2"),
    (data(df=5), "df = 5 has no effect without errors = 't'"),
    (data(draw="statistics", errors="exponential"), "no exact law"),
    (data(n=list(range(2, 1002)), sigma2=list(range(1, 1002))), "1,001,000 cells"),
    ({"methods": {}}, "[methods] is missing"),
    ({"methods": {"gibs": {}}}, "Did you mean 'gibbs'"),
    ({"methods": {"mle": {"prior_sd": 1}}}, "[methods.mle]: the key 'prior_sd'"),
    ({"methods": {"bayes_known": {"sigma2": 1}}}, "sigma2 = 1 has no effect"),
    ({"methods": {"gibbs_hierarchical": {"s0_sq": 1}}}, "'s0_sq' is not known"),
    ({"methods": {"gibbs": {"nu0": [1]}, "gibbs(nu0=1)": {"use": "mle"}}}, "two methods would be labelled"),
    (gibbs(prior_sd=0), "prior_sd = 0"),
    (gibbs(iterations=1000), "burn_in = 2000 must be below iterations = 1000"),
    (gibbs(iterations=38, burn_in=0), "keep 38 draws, and level = 0.95 needs at least 39"),
    (gibbs(thin=0), "thin = 0"),
    (gibbs(iterations=10**9) | {"replicates": 100}, "of memory"),
    (gibbs(nu0=list(range(1, 2000))), "1,999 methods"),
]


@pytest.mark.parametrize(("changes", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_a_bad_study_is_refused_and_writes_nothing(changes, message, tmp_path):
    with pytest.raises(mcsweep.InputError) as refusal:
        mcsweep.run(STUDY | changes, out=tmp_path / "out")
    assert message in str(refusal.value)
    assert list(tmp_path.iterdir()) == []


def test_data_too_large_for_memory_is_refused(monkeypatch):
    monkeypatch.setattr("mcsweep.machine.memory", lambda: 8 * 10**9)
    with pytest.raises(mcsweep.InputError, match=r'n=1000000000.*24 GB of memory.*draw = "statistics"'):
        mcsweep.run(STUDY | data(n=1e9), threads=1)


def test_the_fewest_draws_that_a_level_allows():
    result = mcsweep.run(STUDY | gibbs(iterations=19, burn_in=0) | {"level": 0.9})
    assert set(result.estimates["status"].to_pylist()) == {"ok"}


def test_lists_make_axes_and_labels():
    methods = {"mle": {}, "wide": {"use": "bayes_known", "prior_sd": [3, 10.5], "prior_mean": [0]}}
    found = design(**data(n=[50, 5], sigma2=np.array([0.5, 15])), methods=methods, replicates=1e6)
    assert found.cells == [(50, 0.5, 1.5), (50, 15.0, 1.5), (5, 0.5, 1.5), (5, 15.0, 1.5)]
    assert list(found.by_label) == ["mle", "wide(prior_sd=3, prior_mean=0)", "wide(prior_sd=10.5, prior_mean=0)"]
    assert found.replicates == 1_000_000


def test_tables_unite_and_a_setting_is_null_where_it_does_not_apply():
    found = design(data=[DATA | {"errors": ["normal", "t"], "df": [3, 5]}, DATA | {"n": [5, 6]}])
    assert list(found.columns) == ["n", "sigma2", "beta", "errors", "df"]
    assert [(n, errors, df) for n, _, _, errors, df in found.cells] == [
        (5, "normal", None),
        (5, "t", 3),
        (5, "t", 5),
        (6, "normal", None),
    ]


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", "  # é\n"),
    ],
)
def test_a_file_as_people_save_it(resave, tmp_path):
    clean = EXAMPLES / "genotype.toml"
    (tmp_path / "saved.toml").write_bytes(resave(clean.read_text()).encode())
    assert read_spec(tmp_path / "saved.toml", "study").table == read_spec(clean, "study").table


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"seed = 1\nmodel = genotype\n", r"line 2.*'model = genotype'.*text in quotes"),
        ("seed = 1".encode("utf-16"), "not UTF-8"),
        (b"", "data is missing"),
    ],
)
def test_a_broken_file_names_itself_and_the_cause(contents, message, tmp_path):
    (tmp_path / "study.toml").write_bytes(contents)
    with pytest.raises(mcsweep.InputError, match=f"study.toml: .*{message}"):
        mcsweep.run(tmp_path / "study.toml")


JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("ab1 ", max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["beta", "use", "n"]), inner),
    max_leaves=4,
)


@given(
    st.sampled_from(["seed", "level", "parameters", "reference", "null", "data", "methods", "n", "df", "thin"]), JUNK
)
def test_any_value_is_accepted_or_refused_cleanly(key, value):
    changes = data(**{key: value}) if key in ("n", "df") else gibbs(thin=value) if key == "thin" else {key: value}
    try:
        assert design(**changes).cells
    except mcsweep.InputError as refusal:
        assert str(refusal).endswith((".", "?", '"', "]", "}"))
