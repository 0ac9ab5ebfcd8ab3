"""Doing parts on this machine: on threads if the study is compiled, and on processes if it has plain Python."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from mcsweep.errors import RunError
from mcsweep.running.worker import Worker, do_remotely, pickled, worker_for
from mcsweep.storage.plan import Part
from mcsweep.storage.runs import Outcome, RunFolder, Store

WORTH_A_POOL = 0.5  # seconds of work
SERIAL_LIBRARIES = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
Done = Callable[[Part], None]


def folder_of(store: Store) -> Path | None:
    return store.path.absolute() if isinstance(store, RunFolder) else None


def run_locally(worker: Worker, parts: list[Part], store: Store, done: Done) -> None:
    plain = [part for part in parts if not worker.study.is_compiled(part.methods)]
    if worker.threads > 1 and len(plain) > 1 and sum(part.seconds for part in plain) > WORTH_A_POOL:
        _on_processes(worker, plain, store, done)
        parts = [part for part in parts if worker.study.is_compiled(part.methods)]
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


def _on_processes(worker: Worker, parts: list[Part], store: Store, done: Done) -> None:
    """This process works too, from the start, and a thread here feeds each of the others once it is up."""
    from loky import BrokenProcessPool, ProcessPoolExecutor

    waiting, study, count = deque(parts), pickled(worker.study), min(worker.threads, len(parts)) - 1
    pool = ProcessPoolExecutor(count, initializer=_follow, initargs=(os.getpid(),), env=SERIAL_LIBRARIES)
    taken: deque[Future[None]] = deque()

    def work(do: Callable[[Part], Outcome | None]) -> None:
        while True:
            finished: Future[None] = Future()
            taken.append(finished)
            try:
                if not (part := _next(waiting)):
                    return finished.set_result(None)
                if outcome := do(part):
                    store.save(part, outcome)
                done(part)
                finished.set_result(None)
            except Exception as error:
                waiting.clear()
                return finished.set_exception(error)

    def feed() -> None:
        pool.submit(_warm_up, study).exception()  # a failure shows again with the first part
        work(lambda part: pool.submit(do_remotely, study, part, folder_of(store), 1).result())

    try:
        for _ in range(count):
            threading.Thread(target=feed, daemon=True).start()
        work(lambda part: None if store.receipt(part) else worker.do(part))
        while taken:
            taken.popleft().result()
    except BrokenProcessPool as error:
        raise RunError(f"a worker process died. Finished parts are kept. {error}") from None
    finally:
        waiting.clear()
        pool.shutdown(wait=True, kill_workers=True)


def _next(waiting: deque[Part]) -> Part | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None


def _warm_up(study: bytes) -> None:
    worker_for(study, 1)


def _follow(parent: int) -> None:
    """Leave Ctrl-C to the parent, and do not outlive it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> Any:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
