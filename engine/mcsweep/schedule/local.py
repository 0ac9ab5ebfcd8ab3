"""Doing parts on this machine: on threads if the study is compiled, and on processes if it has plain Python."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from queue import SimpleQueue

from mcsweep.errors import InputError
from mcsweep.messages import say
from mcsweep.schedule.processes import WorkerProcess
from mcsweep.schedule.shipping import packed
from mcsweep.schedule.worker import Worker, do_remotely, worker_for
from mcsweep.storage.plan import Part
from mcsweep.storage.runs import Outcome, RunFolder, Store

WORTH_A_POOL = 0.5  # seconds of work
Done = Callable[[Part], object]


def folder_of(store: Store) -> Path | None:
    return store.path.absolute() if isinstance(store, RunFolder) else None


def run_locally(worker: Worker, parts: list[Part], store: Store, done: Done) -> None:
    is_compiled = cache(worker.program.is_compiled)
    plain = [part for part in parts if not is_compiled(part.methods)]
    if worker.threads > 1 and len(plain) > 1 and sum(part.seconds for part in plain) > WORTH_A_POOL:
        try:
            parcel = packed(worker.program)
        except InputError as error:
            say(f"Using one process, since {error}")
        else:
            _on_processes(worker, parcel, plain, store, done)
            parts = [part for part in parts if is_compiled(part.methods)]
    _on_threads(worker, parts, store, done)


def _on_threads(worker: Worker, parts: list[Part], store: Store, done: Done) -> None:
    """One part is stored while the next is computed. With a single thread, only the wait for the disk overlaps."""
    with ThreadPoolExecutor(1) as writer:
        storing = writer.submit(lambda: None)
        for part in parts:
            if not store.receipt(part):  # another run may have done it by now
                outcome = worker.do(part)
                storing.result()
                publish = store.draft(part, outcome) if worker.threads == 1 else partial(store.save, part, outcome)
                storing = writer.submit(publish)
            done(part)
        storing.result()


def _on_processes(worker: Worker, parcel: bytes, parts: list[Part], store: Store, done: Done) -> None:
    """This process works too, from the start, and a thread here feeds each of the others once it is up."""
    waiting, others = iter(parts), min(worker.threads, len(parts)) - 1
    finished: SimpleQueue[tuple[Part, Outcome | None] | Exception] = SimpleQueue()

    def feed(process: WorkerProcess) -> None:
        try:
            process.call(_warm_up, parcel)
            for part in waiting:
                finished.put((part, process.call(do_remotely, parcel, part, folder_of(store), 1)))
        except Exception as error:
            finished.put(error)

    with ThreadPoolExecutor(others) as feeders, ExitStack() as stack:
        for _ in range(others):
            stack.callback((process := WorkerProcess()).stop)
            feeders.submit(feed, process)
        for _ in parts:
            if finished.empty() and (part := next(waiting, None)):
                finished.put((part, None if store.receipt(part) else worker.do(part)))
            if isinstance(result := finished.get(), Exception):
                raise result
            part, outcome = result
            if outcome:
                store.save(part, outcome)
            done(part)


def _warm_up(parcel: bytes) -> None:
    worker_for(parcel, 1)
