"""Small studies cut into many parts, ways to run them in other processes, and what must hold of their folders."""

import json
import os
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import psutil
import pyarrow as pa
import pyarrow.parquet as pq

import mcsweep

KINDS = ("built_in", "compiled", "plain")
CODE = {
    "mine.py": """
import numpy as np
import mcsweep
from beside import centre
import gate

@mcsweep.model(data="y", truth="mu")
def sample(rng, n: int, mu: float = 1.0):
    return rng.normal(mu, 1.0, n), mu

@mcsweep.method("mu")
def mean(y):
    if y[0] > 2.5:
        raise ValueError("too large")
    return mcsweep.estimate(centre(y), 1 / np.sqrt(len(y)))

@mcsweep.method("mu", compiled=False)
def jittered(y, rng):
    from late.sizes import jitter
    gate.pass_through()
    if y[0] > 2.5:
        raise ValueError("too large")
    return mcsweep.estimate(centre(y) + jitter() * rng.normal(), 0.5) if y[0] > 0 else np.inf
""",
    "beside.py": "def centre(y):\n    return y.sum() / len(y)\n",
    "late/__init__.py": "",
    "late/sizes.py": "def jitter():\n    import later\n    return later.JITTER\n",
    "late/unused.py": "print 'not Python 3'",
    "later.py": "JITTER = 0.1\n",
    "gate.py": '''
import os, pathlib, time

def pass_through():
    """A process that has a GATE leaves its number there, and waits while the gate is shut."""
    if (gate := os.getenv("GATE")) and os.getenv("EXEMPT") != str(os.getpid()):
        pathlib.Path(gate, str(os.getpid())).touch()
        while pathlib.Path(gate, "shut").exists():
            time.sleep(0.01)
''',
}


def study_of(kind, folder, **changes):
    """The study as a dict. The user's files that it names are put in the folder."""
    for name, text in CODE.items():
        if not (path := folder / "code" / name).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
            sys.modules.pop(
                name.removesuffix(".py").removesuffix("/__init__").replace("/", "."), None
            )  # another test's
    mine = folder / "code" / "mine.py"
    if kind == "built_in":
        data = {"model": "genotype", "n": [3, 8], "sigma2": 2.0, "beta": 1.5}
        rest = {"methods": {"mle": {}, "gibbs": {"iterations": 120, "burn_in": 20}}, "reference": "mle"}
    else:
        data = {"model": f"{mine}:sample", "n": [3, 8]}
        rest = {"methods": {"ours": {"use": f"{mine}:{'mean' if kind == 'compiled' else 'jittered'}"}}}
    return {"seed": 5, "replicates": 500, "data": data} | rest | changes


def saved(study, folder):
    def toml(value):
        if isinstance(value, dict):
            return "{" + ", ".join(f"{key} = {toml(item)}" for key, item in value.items()) + "}"
        return json.dumps(value)

    (path := folder / "study.toml").write_text("".join(f"{key} = {toml(value)}\n" for key, value in study.items()))
    return path


@contextmanager
def small_parts(replicates=64):
    """Whatever the pilot measures, this many replicates fill a part on one thread."""
    from mcsweep.schedule import planning

    def costs(pilot, measured=planning.Pilot.costs):
        return [planning.PART_SECONDS / replicates for _ in measured(pilot)]

    with mock.patch.object(planning.Pilot, "costs", costs):
        yield


def run_in_parts(study, out=None, **options):
    with small_parts():
        return mcsweep.run(study, out=out, **{"threads": 1} | options)


def main(pause):
    """The command, with small parts and a pause before each one that this process does."""
    from mcsweep import cli
    from mcsweep.schedule.worker import Worker

    do, os.environ["EXEMPT"] = Worker.do, str(os.getpid())
    Worker.do = lambda *arguments: time.sleep(pause) or do(*arguments)
    with small_parts():
        sys.exit(cli.main())


@contextmanager
def started(study, out, *flags, pause=0.0, before="", env=None):
    """`mcsweep run` as a terminal would start it, in a process group of its own."""
    script = (
        f"import sys; sys.path.append({str(Path(__file__).parent)!r}); import sweeps\n{before}\nsweeps.main({pause})"
    )
    arguments = [sys.executable, "-c", script, "run", *map(str, (study, "--out", out, *flags))]
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen(arguments, env=os.environ | (env or {}), **options) as process:
        try:
            yield process
        finally:
            process.kill()


def ended(process):
    """The exit status and the messages. Their pipe closes only when the process's children have ended too."""
    messages = process.communicate(timeout=300)[1]
    assert "Traceback" not in messages and "Warning" not in messages, messages
    return process.returncode, messages


def wait_for(condition, process=None):
    deadline = time.monotonic() + 300
    while not (found := condition()):
        assert time.monotonic() < deadline and (process is None or process.poll() is None), process and ended(process)
        time.sleep(0.002)
    return found


def visitors(gate):
    return [int(path.name) for path in gate.glob("[0-9]*")]


def is_gone(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


def receipts(out):
    return sorted(out.glob("parts/*/part-*.npz"))


def drafts(out):
    return list(out.rglob("*.mcsweep-draft"))


def fingerprints(paths):
    """These change if a file is written again, even with the same bytes."""
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in paths if path.is_file()}


def finished_parts(out):
    return fingerprints([*receipts(out), *(out / "estimates" / f"{path.stem}.parquet" for path in receipts(out))])


def bits(table):
    """The columns' names and types, and the rows with each float as the integer that has its bits."""
    if table is None:
        return None
    columns = [column.combine_chunks() for column in table.columns]
    values = [(column.view(pa.int64()) if column.type == pa.float64() else column).to_pylist() for column in columns]
    return table.schema.names, table.schema.types, list(zip(*values, strict=True))


def assert_same(result, expected):
    assert bits(result.summary) == bits(expected.summary)
    assert bits(result.estimates) == bits(expected.estimates)


def assert_finished(out, expected):
    """Also as another tool would read the folder, which would show a stray or doubled part."""
    assert_same(mcsweep.load(out), expected)
    assert mcsweep.status(out).complete and json.loads((out / "manifest.json").read_text())["complete"]
    assert not drafts(out)
    if expected.estimates is None:
        assert not (out / "estimates").exists()
    else:
        assert Counter(bits(stored_rows(out))[2]) == Counter(bits(expected.estimates)[2])


def stored_rows(out):
    tables = [pq.ParquetFile(path).read() for path in out.glob("estimates/*")]
    return pa.concat_tables(tables) if tables else None


def assert_unfinished(out, expected):
    """Nothing says that the study is done, and whatever is in estimates/ is right."""
    assert not (out / "summary.parquet").exists()
    assert not (out / "manifest.json").exists() or not json.loads((out / "manifest.json").read_text())["complete"]
    assert not mcsweep.status(out).complete
    if table := stored_rows(out):
        rows = bits(table)[2]
        assert len(set(rows)) == len(rows) and set(rows) <= set(bits(expected.estimates)[2])
