"""One part of a study, from its replicates to its tally and its table."""

import sys
import threading
import time
from functools import lru_cache
from pathlib import Path

import cloudpickle
import numpy as np
import pyarrow as pa

from mcsweep.analysis.summary import tests_of
from mcsweep.analysis.tallies import merged, tally_rows
from mcsweep.declare.source import Digest
from mcsweep.running.simulator import Simulator
from mcsweep.storage.estimates import estimates_table
from mcsweep.storage.plan import Part, chunks
from mcsweep.storage.runs import Outcome, Receipt, RunFolder
from mcsweep.study.study import Study

CHUNK_ROWS = 2**18  # in memory at once: few enough to stay in the processor's cache


class Worker:
    def __init__(self, study: Study, threads: int) -> None:
        self.study, self.threads, self.simulator = study, threads, Simulator(study)

    def do(self, part: Part) -> Outcome:
        started, design = time.perf_counter(), self.study.design
        series = design.series(part.methods)
        # A method that is added later is paired with the reference by computing that again.
        extra = (design.reference,) if design.reference and design.reference not in part.methods else ()
        places = {one: place for place, one in enumerate(design.series(part.methods + extra))}
        references = None
        if design.reference:
            references = np.array([places.get(one._replace(method=design.reference), -1) for one in series])
        tallies, tables, tests = [], [], tests_of(design, series)
        for chunk in chunks(part.segments, 1 << max(5, (CHUNK_ROWS // len(places)).bit_length() - 1)):
            segments = [segment for _, segment in chunk]
            batch = self.simulator.run(segments, part.methods + extra, self.threads)
            ranges = [(place, segment.start, segment.stop) for place, segment in chunk]
            tallies.append(tally_rows(batch.rows, ranges, references, tests, self.threads))
            if not design.summary_only:
                messages = {
                    place // len(places) * len(series) + place % len(places): text
                    for place, text in batch.messages.items()
                    if place % len(places) < len(series)
                }
                tables.append(estimates_table(design, segments, series, batch.rows[:, : len(series)], messages))
        table = pa.concat_tables(tables) if tables else None
        return Outcome(merged(tallies), table, Receipt(time.perf_counter() - started, self.threads))


def pickled(study: Study) -> bytes:
    """The study with the user's code inside it, for processes that may not have the files."""
    names = {name for declared in study.declarations for name in Digest(declared).modules} - {"__main__"}
    modules = [sys.modules[name] for name in names - cloudpickle.list_registry_pickle_by_value() if name in sys.modules]
    _ = study.design
    try:
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        return bytes(cloudpickle.dumps(study))
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


@lru_cache(2)
def worker_for(study: bytes, threads: int) -> Worker:
    return Worker(cloudpickle.loads(study), threads)


_ONE_AT_A_TIME = threading.Lock()


def do_remotely(study: bytes, part: Part, folder: Path | None, threads: int) -> Outcome | None:
    """Do a part in another process, which stores it if there is a folder and otherwise sends it back."""
    if folder and RunFolder(folder).receipt(part):
        return None
    with _ONE_AT_A_TIME:
        outcome = worker_for(study, threads).do(part)
    if folder:
        RunFolder(folder).save(part, outcome)
    return None if folder else outcome
