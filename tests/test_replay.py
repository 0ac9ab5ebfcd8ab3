"""One replicate of a stored run, computed again."""

import numpy as np
import pandas as pd
import pytest

import mcsweep
from mcsweep import InputError
from test_user_code import assorted, declared, reads_assorted

STUDY = {
    "seed": 3,
    "replicates": 50,
    "level": [0.8, 0.95],
    "data": {"model": "genotype", "n": [5, 20], "sigma2": 2, "beta": 1.5, "errors": ["normal", "t"], "df": 5},
    "methods": {"mle": {}, "gibbs": {"iterations": 300, "burn_in": 100, "prior_sd": [1, 3]}},
}
FRAGILE = """
import warnings, mcsweep

@mcsweep.model(data="u", truth="mu", compiled=False)
def uniform(rng, flag: bool = False):
    if (u := rng.random()) < 0.2:
        raise KeyError("in the model")
    return u, 0.5

@mcsweep.method("mu", compiled=False)
def fragile(rng, u):
    if u < 0.4:
        raise ValueError("in the method")
    if u < 0.6:
        warnings.warn("careful")
    return rng.normal(u, 1, 99)
"""


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return mcsweep.run(STUDY, out=tmp_path_factory.mktemp("run"))


def assert_same_rows(replayed, result, query):
    places = result.estimates.to_pandas().query(query).index.to_numpy()
    assert replayed.estimates.to_pylist() == result.estimates.take(places).to_pylist()


@pytest.mark.parametrize("errors", ["normal", "t"])
def test_a_replay_gives_the_stored_rows_and_what_lay_behind_them(stored, tmp_path, errors):
    mcsweep.replay(stored.folder, cell=f"n=20, errors={errors}", replicate=37, out=tmp_path)
    replayed = mcsweep.load(tmp_path)
    assert_same_rows(replayed, stored, f"n == 20 and errors == '{errors}' and replicate == 37")
    data = pd.read_parquet(tmp_path / "data.parquet")
    rows = replayed.estimates.to_pandas().query("parameter == 'beta' and level == 0.8").set_index("method")
    assert rows.estimate["mle"] == pytest.approx(data.x @ data.y / (data.x @ data.x))
    draws = replayed.chains("gibbs(prior_sd=3)")["beta"]
    assert draws.shape == (1, 200)
    assert rows.lower["gibbs(prior_sd=3)"] == pytest.approx(np.quantile(draws, 0.1, method="weibull"))


def test_a_summary_only_run_replays_too(stored, tmp_path):
    mcsweep.run(STUDY, out=tmp_path, summary_only=True)
    replayed = mcsweep.replay(tmp_path, cell={"n": 5, "errors": "t"}, replicate=0)
    assert_same_rows(replayed, stored, "n == 5 and errors == 't' and replicate == 0")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cell": "n=5"}, "2 cells match"),
        ({"cell": "n=6"}, "no cell has n = 6. Choose from: 5, 20"),
        ({"cell": "sigma=2"}, "Did you mean 'sigma2'"),
        ({"cell": 5}, "cell = 5"),
        ({"replicate": 50}, "below 50"),
        ({"study": STUDY | {"seed": 4}}, "seed 4"),
        ({"study": STUDY | {"data": STUDY["data"] | {"beta": 1}}}, "no cell"),
    ],
)
def test_a_bad_request_is_refused(stored, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        mcsweep.replay(stored.folder, **{"cell": "n=5,errors=t", "replicate": 0} | options, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_failures_replay_with_their_tracebacks_and_edited_code_needs_the_study(tmp_path, command):
    (tmp_path / "fragile.py").write_text(FRAGILE)
    (study := tmp_path / "study.toml").write_text(
        'seed = 1\nreplicates = 30\ndata = {model = "fragile.py:uniform", flag = [true, false]}\n'
        'methods = {fragile = "fragile.py:fragile"}'
    )
    result = mcsweep.run(study, out=tmp_path / "run", threads=1)
    firsts = result.estimates.to_pandas().query("flag").fillna({"message": ""}).groupby("message").replicate.min()
    assert len(firsts) == 4
    for message, replicate in firsts.items():
        replayed = mcsweep.replay(result.folder, cell="flag=true", replicate=replicate)
        assert_same_rows(replayed, result, f"flag and replicate == {replicate}")
        assert replayed.draws.num_rows == (0 if "Error" in message else 99)
        assert (f'raise {message.partition(":")[0]}("in the' in replayed.traceback) == ("Error" in message)

    failed = firsts["ValueError: in the method"]
    done = command("replay", "run", "--cell", "flag=true", "--replicate", failed, "--out", "one")
    assert done.returncode == 0
    assert 'fragile.py", line 13' in done.stderr
    assert mcsweep.load(tmp_path / "one").traceback.strip() in done.stderr

    (tmp_path / "fragile.py").write_text(FRAGILE.replace("u < 0.4", "u < 0"))
    with pytest.raises(InputError, match=r"code of fragile has changed.*--study"):
        mcsweep.replay(result.folder, cell="flag=true", replicate=failed)
    mended = mcsweep.replay(result.folder, cell="flag=true", replicate=failed, study=study)
    assert mended.estimates["status"].to_pylist() == ["ok"]


def test_python_objects_need_the_study_and_any_data_make_a_table(tmp_path):
    names = ["turned", "strided", "ragged", "mask", "flag", "text", "pair"]
    model = mcsweep.model(data=names, truth="mu")(assorted)
    study = {"seed": 1, "replicates": 2, "data": {"model": model, "n": 4}, "methods": declared(reads_assorted)}
    result = mcsweep.run(study, out=tmp_path)
    with pytest.raises(InputError, match="Python objects"):
        mcsweep.replay(tmp_path, replicate=1)
    replayed = mcsweep.replay(tmp_path, replicate=1, study=study)
    assert_same_rows(replayed, result, "replicate == 1")
    data = replayed.data.to_pydict()
    assert data["turned_2"] == [8, 9, 10, 11]
    assert data["strided"] == [1, 5, 9, None]
    assert data["text"] == ["αβ"] * 4
    assert data["pair_values"] == [0, 1, 2, None]
