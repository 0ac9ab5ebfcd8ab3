"""Macs, Windows and clusters, imitated where they differ from the machine that runs the tests."""

import ast
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numba import from_dtype

import mcsweep
from conftest import ROOT, on_posix
from mcsweep import InputError, RunError, machine
from mcsweep.declare import source
from mcsweep.native.packing import reader
from mcsweep.schedule import local
from mcsweep.storage import files, sharing
from mcsweep.storage.runs import RunFolder
from sweeps import assert_finished, assert_same, run_in_parts, saved, study_of

DATA = {"model": "normal_mean", "n": 5, "sigma2": 1, "theta": 0}
STUDY = {"seed": 1, "replicates": 200, "data": DATA, "methods": {"mle": {}}}


@pytest.fixture
def python_in(tmp_path, monkeypatch):
    """Makes Python say that some of its folders are these, among which `link` leads to `real`."""
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "real")

    def claim(**folders):
        stated = sysconfig.get_paths() | {name: str(tmp_path / folder) for name, folder in folders.items()}
        monkeypatch.setattr(sysconfig, "get_path", stated.get)
        source.is_installed.cache_clear(), source._library_folders.cache_clear()

    yield claim
    claim()


@on_posix
@pytest.mark.parametrize("library", ["stdlib", "purelib"])
@pytest.mark.parametrize(("stated", "imported"), [("link", "real"), ("real", "link")])
def test_a_library_behind_a_link_is_not_the_users(library, stated, imported, python_in, tmp_path):
    python_in(**{library: stated})
    assert source.is_installed(str(tmp_path / imported / "package" / "module.py"))
    assert not source.is_installed(str(tmp_path / "mine.py"))


@on_posix
def test_the_standard_library_is_wherever_it_was_imported_from(python_in):
    python_in(stdlib="link", platstdlib="link")
    assert not any(map(source.is_users, (shutil, shutil.copy, ast.NodeVisitor)))
    assert source.is_installed(str(Path(sys.base_exec_prefix, "DLLs", "_sqlite3.pyd")))


def test_redirected_output_is_utf8(command, tmp_path):
    study = saved(STUDY, tmp_path)
    study.write_text(study.read_text().replace("mle = {}", '"β̂ é" = {use = "mle"}'), "utf-8")
    ran = command("run", study, "--out", "θ", env=os.environ | {"PYTHONIOENCODING": "cp1252"}, text=False)
    assert "β̂ é" in ran.stdout.decode() and "Stored in θ" in ran.stderr.decode()


def test_no_text_file_has_the_locales_encoding():
    def lacks_one(call):
        name, given = getattr(call.func, "attr", ""), [*map(ast.unparse, (*call.args, *call.keywords))]
        is_file = name == "open" and (not given or re.fullmatch(r"'[rwax+]+'", given[0]))
        is_text = is_file or name in ("read_text", "write_text")
        return is_text and not any("utf-8" in argument for argument in given)

    trees = (ast.parse(path.read_bytes()) for path in source.ENGINE.rglob("*.py"))
    calls = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Call))
    assert [ast.unparse(call) for call in calls if lacks_one(call)] == []


@pytest.mark.parametrize("windows", [True, False])
def test_a_changed_part_is_found_where_ctime_is_the_time_of_creation(windows, tmp_path, monkeypatch):
    """On Windows, even if the change keeps the file's other time too."""
    change_time = sharing.change_time

    def times(status):
        return SimpleNamespace(st_ctime_ns=1, st_mtime_ns=1 if windows else status.st_mtime_ns)

    monkeypatch.setattr(sharing, "IS_WINDOWS", windows)
    monkeypatch.setattr(sharing, "change_time", lambda status: change_time(times(status)))
    expected = mcsweep.run(STUDY)
    run_in_parts(STUDY, tmp_path)
    part = min(tmp_path.glob("estimates/*"))
    part.write_bytes(part.read_bytes()[::-1])
    assert not mcsweep.status(tmp_path).complete
    run_in_parts(STUDY, tmp_path)
    assert_finished(tmp_path, expected)


def test_a_file_that_is_open_on_windows_is_waited_for(tmp_path, monkeypatch):
    refused = set()

    def held_at_first(change):
        def attempt(path, *target, **options):
            if (change, path) in refused:
                return change(path, *target, **options)
            refused.add((change, path))
            raise PermissionError(13, "The process cannot access the file")

        return attempt

    monkeypatch.setattr(sharing, "IS_WINDOWS", True)
    monkeypatch.setattr(Path, "replace", held_at_first(Path.replace))
    monkeypatch.setattr(Path, "unlink", held_at_first(Path.unlink))
    for overwrite in (False, True):
        result = mcsweep.run(STUDY, out=tmp_path, overwrite=overwrite)
    assert_finished(tmp_path, result)


@pytest.mark.parametrize("code", "bBhHiIlLqQ")
def test_integers_keep_their_width(code):
    limits, read = np.iinfo(code), reader(from_dtype(np.dtype(code)))
    for value in (limits.min, limits.max):
        word = np.array(value, code).view(f"u{limits.bits // 8}").astype(np.uint64).view(np.int64)
        assert read([int(word)], 0) == value


@pytest.mark.parametrize("path", [r"C:\Users\me\a", r"data\a", r"data\new", r"..\trial", r"a\units", "a\\"])
@pytest.mark.parametrize(
    ("call", "text"),
    [
        ("fit", 'seed = 1\n[data]\nfile = "{}.csv"\ny = "y"\n[methods.mle]\n'),
        ("run", 'seed = 1\nreplicates = 1\n[data]\nmodel = "{}.py:model"\n[methods.mle]\n'),
    ],
    ids=["data", "code"],
)
def test_a_path_with_backslashes_gets_advice(call, text, path, tmp_path):
    """Some are errors in TOML, and others quietly become a tab or a new line."""
    (tmp_path / "study.toml").write_text(text.format(path))
    with pytest.raises(InputError, match="Write a path with /"):
        getattr(mcsweep, call)(tmp_path / "study.toml")


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    options = {"processes": False, "n_workers": 1, "threads_per_worker": 1, "set_as_default": False}
    with distributed.Client(protocol="tcp://", host="127.0.0.1", dashboard_address="127.0.0.1:0", **options) as client:
        yield client


@pytest.fixture
def hide_parts(monkeypatch):
    """As NFS does, this machine goes on missing a part that it has missed, until it has looked so many more times."""

    def hide(looks):
        read, hidden = RunFolder._read, {}

        def stale(folder, part):
            if hidden.get(key := (folder.path, part.name)):
                hidden[key] -= 1
                raise FileNotFoundError
            if not folder.path.is_absolute() and not folder._receipt_path(part).exists():  # a worker's is absolute
                hidden[key] = looks
            return read(folder, part)

        monkeypatch.setattr(RunFolder, "_read", stale)

    return hide


@pytest.mark.parametrize("rounds", [{}, {"replicates": 5000, "target_mcse": {"bias": 0.01}}], ids=["one", "several"])
def test_a_dask_run_waits_to_see_its_parts(rounds, client, hide_parts, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hide_parts(looks=3)
    result = mcsweep.run(STUDY | rounds, out="out", scheduler=client)
    assert_finished(tmp_path / "out", mcsweep.run(STUDY | rounds))
    assert result.complete and (tmp_path / "out/parts/2").exists() == bool(rounds)


def test_a_dask_run_that_never_sees_its_parts_fails(client, hide_parts, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sharing, "HIDDEN_SECONDS", 0)
    monkeypatch.setattr("mcsweep.storage.runs.QUIET_SECONDS", 0)
    hide_parts(looks=100)
    with pytest.raises(RunError, match="this machine cannot read it"):
        mcsweep.run(STUDY, out="out", scheduler=client)


def test_a_plan_that_nfs_hides_is_not_replaced(tmp_path, monkeypatch):
    files.write_json({"first": 1}, plan := tmp_path / "plan.json", replace=False)
    monkeypatch.setattr(Path, "exists", lambda _: False)
    files.write_json({"second": 2}, plan, replace=False)
    assert "first" in plan.read_text()


@pytest.mark.parametrize(
    ("groups", "folder", "name", "unlimited"),
    [
        ("0::/slurm/job_7/step_0/task_0\n", "", "memory.max", "max"),
        ("5:cpu,cpuacct:/\n4:memory:/slurm/job_7/step_0\n0::/\n", "memory", "memory.limit_in_bytes", 2**63 - 4096),
    ],
    ids=["version 2", "version 1"],
)
@pytest.mark.parametrize("limited", ["", "slurm/job_7", "slurm/job_7/step_0"])
def test_the_memory_limit_of_a_job(groups, folder, name, unlimited, limited, tmp_path, monkeypatch):
    limits = dict.fromkeys(["slurm", "slurm/job_7", "slurm/job_7/step_0"], unlimited)
    for group, limit in (limits | {"slurm/job_8": 1000, limited: 10**8}).items():
        (tmp_path / folder / group).mkdir(parents=True, exist_ok=True)
        (tmp_path / folder / group / name).write_text(f"{limit}\n")
    (tmp_path / "own").write_text(groups)
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "OWN_CGROUPS", tmp_path / "own")
    assert machine.memory() == 10**8


@pytest.mark.parametrize("library", ["mcsweep", "pandas", "Polars", "DuckDB"])
def test_the_recipes_ignore_what_a_file_manager_leaves(library, tmp_path, monkeypatch):
    (recipe,) = re.findall(
        rf"^\| {library} \| `(.*)` \|", (ROOT / "docs/reference/files.md").read_text("utf-8"), re.MULTILINE
    )
    monkeypatch.chdir(tmp_path)
    expected = run_in_parts(STUDY, "results/genotype").estimates
    for part in list(tmp_path.rglob("part-*")):
        for name in (".DS_Store", f"._{part.name}", "desktop.ini", "Thumbs.db"):
            part.with_name(name).write_bytes(b"\0\0\0\1Bud1")
    modules = {name: pytest.importorskip(name) for name in (library.lower(), "glob")}
    assert eval(recipe, modules).shape == expected.shape


def test_a_disabled_compiler_is_explained(command, tmp_path):
    ran = command("run", saved(STUDY, tmp_path), env=os.environ | {"NUMBA_DISABLE_JIT": "1"})
    assert ran.returncode == 2 and re.fullmatch(r"mcsweep: NUMBA_DISABLE_JIT = 1 .*compiled=False\.\n", ran.stderr)


def test_numbas_limit_is_on_threads_and_not_processes(tmp_path, monkeypatch, capsys):
    pools = []

    monkeypatch.setattr("mcsweep.native.threads.numba", SimpleNamespace(config=SimpleNamespace()))
    vars(mcsweep.native.threads.numba.config).update(NUMBA_NUM_THREADS=1, NUMBA_DEFAULT_NUM_THREADS=3)
    monkeypatch.setattr(local.Pool, "grow", lambda pool, others, parcel: pools.append(1 + others))
    run_in_parts(study_of("plain", tmp_path), threads=3)
    assert pools == [3] and "NUMBA_NUM_THREADS" not in capsys.readouterr().err
    assert_same(mcsweep.run(STUDY, threads=3), mcsweep.run(STUDY, threads=1))
    assert "Using 1 thread and not 3, which is all that NUMBA_NUM_THREADS allows" in capsys.readouterr().err


FORK_AFTER_PRANGE = f"""
import os, numba, numpy

@numba.njit(parallel=True)
def own(values):
    for i in numba.prange(len(values)):
        values[i] = 1

own(numpy.zeros(100))
if not os.fork():
    import mcsweep  # too late to hear of the fork

    one, two = (mcsweep.run({STUDY | {"replicates": 5000}}, threads=threads) for threads in (1, 2))
    print(two.estimates.equals(one.estimates), flush=True)
    os._exit(0)
os.wait()
"""


@on_posix
def test_a_fork_after_the_users_own_prange():
    environment = os.environ | {"NUMBA_NUM_THREADS": "2"}
    assert subprocess.check_output([sys.executable, "-c", FORK_AFTER_PRANGE], env=environment, text=True) == "True\n"
