"""`mcsweep run`."""

import itertools
import re
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from tqdm.auto import tqdm

from mcsweep import machine
from mcsweep.analysis.summary import summarise_run
from mcsweep.declare.settings import Bounds, Setting
from mcsweep.errors import InputError, RunError, located
from mcsweep.execute.executor import Executor
from mcsweep.execute.shapes import settle
from mcsweep.kernels.parallel import usable_threads
from mcsweep.messages import count, say
from mcsweep.presentation.wording import printable
from mcsweep.program.program import Program
from mcsweep.results import RunResult
from mcsweep.schedule import cluster
from mcsweep.schedule.local import Done, run_locally
from mcsweep.schedule.pilot import check_memory, check_summary_fits
from mcsweep.schedule.planning import Workforce, plan_in_folder, plan_in_memory
from mcsweep.schedule.shipping import packed
from mcsweep.schedule.worker import Worker
from mcsweep.storage import files
from mcsweep.storage.plan import Part, Plan
from mcsweep.storage.reasons import Reasons
from mcsweep.storage.runs import MemoryFolder, RunFolder, all_parts, reasons_in, shard_of
from mcsweep.study.lookup import restoring_imports
from mcsweep.study.spec import Source, read_spec
from mcsweep.study.study import REPLICATES, read_study

THREADS = Setting("threads", int, bounds=Bounds(at_least=1))
MOST_SHARDS = 100_000


@restoring_imports()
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
        program = Program(read_study(spec, bool(summary_only)))
        check_memory(program.study, threads)
    if folder:
        files.check_destination(folder.path, "run", overwrite)

    with ExitStack() as stack:
        client = scheduler is not None and stack.enter_context(
            cluster.connected(scheduler, folder.path if folder else None)
        )
        with located(spec.name):
            stored = folder.plans() if folder and not overwrite else []
            settle(executor := Executor(program), stored=stored[-1].design if stored else None)
            check_summary_fits(program.design)
            workforce = _workforce(program, threads, shards, client)
            if client:
                packed(program)  # so that code which cannot be sent is refused before anything is written
            plans = (
                plan_in_folder(executor, workforce, folder, overwrite)
                if folder
                else [plan_in_memory(executor, workforce)]
            )
        store = folder or MemoryFolder()
        parts = list(all_parts(plans))
        mine = [
            part for place, part in enumerate(parts) if shard_of(place, shards) == share and not store.receipt(part)
        ]
        if folder and (mine or (shard and not all(map(folder.receipt, reversed(parts))))):
            _reopen(folder, plans, mine, shards if shard else None)
        with _progress(mine) as done:
            if client:
                cluster.run_on_cluster(client, packed(program, plans), mine, store, done, most_threads)
            else:
                run_locally(Worker(executor, threads), mine, store, done)

    result = (
        _finish(folder, plans, started)
        if folder
        else RunResult(plans, store, summarise_run(program.design, parts, store))
    )
    if reasons := list((result.reasons if result.complete else reasons_in(store, mine)).lines()):
        say("\n  ".join(["The commonest failures and warnings:", *map(printable, reasons)]))
    return result


def _workforce(program: Program, threads: int, shards: int, client: Any) -> Workforce:
    if client:
        cores = list(client.nthreads().values())
        return Workforce(min(cores, default=1) if program.is_compiled() else 1, max(2, len(cores)), shards)
    return Workforce(threads, 1, shards) if program.is_compiled() else Workforce(1, threads, shards)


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
    """The summary of an earlier, complete study stays, unless one of its own parts is damaged."""
    if not (covered := folder.summarised()) or any(part.plan < covered for part in mine):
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
    """The result of these plans. Its summary is stored if every part is done, unless a larger study's is."""
    if [plan.token for plan in folder.plans()[:1]] != [plans[0].token]:
        raise RunError(f"{folder.path} has been overwritten or removed during this run.")
    parts = list(all_parts(plans))
    receipts: list[Any] = list(itertools.takewhile(bool, map(folder.receipt, reversed(parts))))
    if len(receipts) < len(parts):
        say("Other parts are still to do: see `mcsweep status`. The last run to finish writes the summary.")
        return RunResult(plans, folder, None)
    folder.tidy()
    if (summary := folder.summary(plans[-1].design)) is not None:
        return RunResult(plans, folder, summary)
    result = RunResult(plans, folder, summarise_run(plans[-1].design, parts, folder))
    if folder.summarised() > len(plans):
        say(f"{folder.path} has since been extended, and its summary.parquet and report are of the larger study.")
        return result
    timings = {
        "last_run_seconds": round(time.perf_counter() - started, 3),
        "thread_seconds": round(sum(receipt.seconds * receipt.threads for receipt in receipts), 3),
        "parts": len(parts),
    }
    reasons = Reasons(reason for receipt in reversed(receipts) for reason in receipt.reasons)
    folder.close(plans, result.summary, {"timings": timings, "reasons": reasons.commonest()})
    latest = folder.plans()  # an extension may have been finished, and its summary replaced, meanwhile
    if len(latest) > len(plans) and all(map(folder.receipt, reversed(list(all_parts(latest))))):
        _finish(folder, latest, started)
    return result
