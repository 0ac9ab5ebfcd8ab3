"""`mcsweep run`."""

import itertools
import re
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from tqdm.auto import tqdm

from mcsweep import machine
from mcsweep.analysis.summary import summarise_run
from mcsweep.declare.settings import Bounds, Setting
from mcsweep.errors import InputError, RunError, located
from mcsweep.kernels.parallel import usable_threads
from mcsweep.messages import count, say
from mcsweep.results import RunResult
from mcsweep.running import cluster
from mcsweep.running.local import Done, run_locally
from mcsweep.running.pilot import check_memory
from mcsweep.running.planning import Workforce, plan_in_folder, plan_in_memory
from mcsweep.running.shipping import packed
from mcsweep.running.worker import Worker
from mcsweep.storage import files
from mcsweep.storage.plan import Part, Plan
from mcsweep.storage.runs import MemoryFolder, RunFolder, all_parts, shard_of
from mcsweep.study.spec import Source, read_spec
from mcsweep.study.study import REPLICATES, read_study

THREADS = Setting("threads", int, bounds=Bounds(at_least=1))
MOST_SHARDS = 100_000


def run(
    study: Source,
    *,
    out: files.Folder | None = None,
    replicates: int | None = None,
    threads: int | None = None,
    summary_only: bool = False,
    overwrite: bool = False,
    shard: str | tuple[int, int] | None = None,
    scheduler: Any = None,
) -> RunResult:
    """Run a study, given as a TOML file or a dict. With no `out`, nothing is written.

    Into a folder that holds the same study or a smaller one, only what is missing is computed. `shard` is "I/N" or
    (I, N). `scheduler` is a Dask scheduler's address, or a Client.
    """
    started, spec = time.perf_counter(), read_spec(study, "study")
    folder = None if out is None else RunFolder(files.as_path(out, "out"))
    share, shards = _read_shard(shard, overwrite, folder)
    most_threads = None if threads is None else THREADS.checked(threads)
    threads = usable_threads(most_threads or machine.default_threads())
    if replicates is not None:
        spec.table["replicates"] = REPLICATES.checked(replicates)
    with located(spec.name):
        worker = Worker(checked := read_study(spec, bool(summary_only)), threads)
        check_memory(checked, threads)
    if folder:
        files.check_destination(folder.path, "run", overwrite)

    with ExitStack() as stack:
        compiled = checked.is_compiled(checked.variants)
        workforce = Workforce(threads, 1, shards) if compiled else Workforce(1, threads, shards)
        do = partial(run_locally, worker)
        if scheduler is not None:
            client = stack.enter_context(cluster.connected(scheduler, folder.path if folder else None))
            cores = list(client.nthreads().values())
            workforce = Workforce(min(cores, default=1) if compiled else 1, max(2, len(cores)), shards)
            do = partial(cluster.run_on_cluster, client, packed(checked), threads=most_threads)
        with located(spec.name):
            simulator = worker.simulator
            plans = (
                plan_in_folder(simulator, workforce, folder, overwrite)
                if folder
                else [plan_in_memory(simulator, workforce)]
            )
        store = folder or MemoryFolder()
        parts = list(all_parts(plans))
        mine = [
            part for place, part in enumerate(parts) if shard_of(place, shards) == share and not store.receipt(part)
        ]
        if folder and (mine or (shard and not all(map(folder.receipt, reversed(parts))))):
            _reopen(folder, plans, mine, shards if shard else None)
        with _progress(mine) as done:
            do(mine, store, done)

    if not folder:
        return RunResult(plans, store, summarise_run(checked.design, parts, store))
    return _finish(folder, plans, started)


def _read_shard(shard: Any, overwrite: bool, folder: RunFolder | None) -> tuple[int, int]:
    if shard is None:
        return 1, 1
    text = "/".join(map(str, shard)) if isinstance(shard, tuple | list) else str(shard)
    found = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]) <= MOST_SHARDS:
        raise InputError(f"--shard {text} is not allowed. Write I/N, with I from 1 to N and N at most {MOST_SHARDS:,}.")
    if overwrite:
        raise InputError(
            "--shard refuses --overwrite, since one shard would remove another's work. Choose another --out."
        )
    if not folder:
        raise InputError(f"shard = {text!r} needs a folder that the shards share. Give it as `out`.")
    return int(found[1]), int(found[2])


def _reopen(folder: RunFolder, plans: list[Plan], mine: list[Part], shards: int | None) -> None:
    folder.reopen(plans[-1].design)
    for part in mine:
        folder.discard_damaged(part)
    if shards:
        folder.note_shards(shards)


@contextmanager
def _progress(parts: list[Part]) -> Iterator[Done]:
    """The bar moves by estimated time, since cells differ in cost. In a log it is redrawn only twice a minute."""

    def weight(part: Part) -> int:
        return 1 + int(part.seconds * 1e6)

    with tqdm(
        total=sum(map(weight, parts)),
        desc=count(sum(part.replicates for part in parts), "replicate"),
        bar_format="{desc} {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left",
        delay=0.5,
        mininterval=0.1 if sys.stderr.isatty() or "ipykernel" in sys.modules else 30,
        miniters=0,
        disable=not parts,
    ) as bar:
        yield lambda part: bar.update(weight(part))


def _finish(folder: RunFolder, plans: list[Plan], started: float) -> RunResult:
    """Write the summary if every part is done. Another run may have extended the study meanwhile."""
    ours, plans = plans[0].token, folder.plans()
    if not plans or plans[0].token != ours:
        raise RunError(f"{folder.path} has been overwritten or removed during this run.")
    parts = list(all_parts(plans))
    receipts: list[Any] = list(itertools.takewhile(bool, map(folder.receipt, reversed(parts))))
    if len(receipts) < len(parts):
        say("Other parts are still to do: see `mcsweep status`. The last run to finish writes the summary.")
        return RunResult(plans, folder, None)
    folder.tidy()
    if (summary := folder.summary(plans[-1].design)) is not None:
        return RunResult(plans, folder, summary)
    summary = summarise_run(plans[-1].design, parts, folder)
    timings = {
        "last_run_seconds": round(time.perf_counter() - started, 3),
        "thread_seconds": round(sum(receipt.seconds * receipt.threads for receipt in receipts), 3),
        "parts": len(parts),
    }
    folder.close(plans[-1].design, summary, timings)
    if len(latest := folder.plans()) > len(plans):
        folder.reopen(latest[-1].design)
        return _finish(folder, latest, started)
    return RunResult(plans, folder, summary)
