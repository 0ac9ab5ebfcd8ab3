"""Doing parts on a Dask cluster. Each worker does one part at a time, on as many threads as it was given."""

import itertools
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from mcsweep.errors import InputError, RunError, SurroundingsError
from mcsweep.messages import say
from mcsweep.schedule.local import Done, folder_of
from mcsweep.schedule.worker import do_remotely
from mcsweep.storage import files
from mcsweep.storage.plan import Part
from mcsweep.storage.runs import Outcome, Store
from mcsweep.versions import library_versions

CONNECT_SECONDS, SEE_SECONDS, PARTS_QUEUED = 10, 5, 10_000


@contextmanager
def connected(scheduler: Any, folder: Path | None) -> Iterator[Any]:
    """A client whose workers have our versions and see the output folder. `scheduler` is an address or a client."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask. Install mcsweep with its `dask` extra.") from None
    with ExitStack() as stack:
        client = scheduler
        if not isinstance(scheduler, Client):
            try:
                client = stack.enter_context(Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False))
            except (OSError, ValueError, TypeError) as error:
                raise InputError(
                    f"cannot reach a Dask scheduler at {scheduler} ({error}). Start one with `dask scheduler`, and "
                    "give the address that it prints."
                ) from None
        if not client.nthreads():
            say("Waiting for a Dask worker.")
            client.wait_for_workers(1)
        _check_workers(client, folder)
        yield client


def _check_workers(client: Any, folder: Path | None) -> None:
    def look(marker: str | None, patience: float) -> tuple[dict[str, str], bool]:
        """Sent whole, since the worker's mcsweep may be another, or absent."""
        deadline = time.monotonic() + patience  # a shared file system may be slow to show a new file
        while marker and not Path(marker).exists() and time.monotonic() < deadline:
            time.sleep(0.1)
        try:
            from mcsweep.versions import library_versions
        except ImportError:
            return {}, False
        return library_versions(), not marker or Path(marker).exists()

    marker = folder and files.draft_in(files.existing_ancestor(folder).absolute())
    with ExitStack() as stack:
        if marker:
            marker.touch()
            stack.callback(marker.unlink, missing_ok=True)
        answers = client.run(look, marker and str(marker), SEE_SECONDS)
    for address, (versions, sees) in answers.items():
        _check_versions(address, versions, library_versions())
        if not sees:
            raise InputError(f"the Dask worker {address} cannot see {folder}. Choose an --out on a shared file system.")


def _check_versions(address: str, theirs: dict[str, str], ours: dict[str, str]) -> None:
    for name, version in ours.items():
        found = theirs.get(name, "none")
        if found.rpartition(".")[0] != version.rpartition(".")[0] if name == "python" else found != version:
            raise InputError(
                f"the Dask worker {address} has {name} version {found}, and this machine has {version}. Install the "
                "same versions on both, so that they give the same bits."
            )


def _do(
    parcel: bytes, part: Part, folder: Path | None, most_threads: int | None, versions: dict[str, str]
) -> Outcome | None:
    from distributed import get_worker

    worker = get_worker()
    _check_versions(worker.address, library_versions(), versions)  # it may have joined since the start
    threads = min(worker.state.nthreads, most_threads or worker.state.nthreads)
    try:
        return do_remotely(parcel, part, folder, threads)
    except (SurroundingsError, ImportError) as error:
        raise RunError(
            f"the Dask worker {worker.address} lacks something that the study needs. Give every worker the same "
            f"packages and files. There, {error}"
        ) from None


def run_on_cluster(
    client: Any, parcel: bytes, parts: list[Part], store: Store, done: Done, threads: int | None
) -> None:
    from distributed import KilledWorker, as_completed
    from distributed.client import ClosedClientError
    from distributed.comm import CommClosedError

    sent = client.submit(bytes, parcel, pure=False)  # a task, so that it survives the loss of a worker
    waiting, running, queue = iter(parts), {}, as_completed(loop=client.loop)

    def submit(count: int) -> None:
        for part in itertools.islice(waiting, count):
            future = client.submit(_do, sent, part, folder_of(store), threads, library_versions(), pure=False)
            running[future] = part
            queue.add(future)

    try:
        submit(PARTS_QUEUED)
        for future in queue:
            part, outcome = running.pop(future), future.result()
            if outcome:
                store.save(part, outcome)
            done(part)
            submit(1)
    except KilledWorker as error:
        raise RunError(
            "one part has killed several Dask workers, whose logs name the replicate if a library crashed. Finished "
            f"parts are kept. {error}"
        ) from None
    except (CancelledError, ClosedClientError, CommClosedError):
        raise RunError("the Dask scheduler was lost. Finished parts are kept: run the same command again.") from None
    finally:
        for future in running:
            future.release()
