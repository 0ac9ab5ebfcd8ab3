"""One part of a study, from its replicates to its tally and its table."""

import threading
import time
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa

from mcsweep.analysis.summary import tests_of
from mcsweep.analysis.tallies import merged, tally_rows
from mcsweep.running.shipping import unpacked
from mcsweep.running.simulator import Simulator
from mcsweep.storage.estimates import estimates_table
from mcsweep.storage.plan import Part, chunks
from mcsweep.storage.runs import Outcome, Receipt, RunFolder
from mcsweep.study.study import Study

CHUNK_ROWS = 2**18  # in memory at once: few enough to stay in the processor's cache
Fatal = tuple[type[Exception], ...]  # errors in users' code that stop a part, and are not stored as failures


class Worker:
    def __init__(self, study: Study, threads: int) -> None:
        self.study, self.threads, self.simulator = study, threads, Simulator(study)

    def do(self, part: Part, fatal: Fatal = ()) -> Outcome:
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
            for error in batch.errors.values():
                if isinstance(error, fatal):
                    raise error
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
        threads = self.threads if self.study.is_compiled(part.methods + extra) else 1
        return Outcome(merged(tallies), table, Receipt(time.perf_counter() - started, threads))


@lru_cache(1)
def worker_for(study: bytes, threads: int) -> Worker:
    return Worker(unpacked(study), threads)


_ONE_AT_A_TIME = threading.Lock()


def do_remotely(study: bytes, part: Part, folder: Path | None, threads: int, fatal: Fatal = ()) -> Outcome | None:
    """Do a part in another process, which stores it if there is a folder and otherwise sends it back."""
    if folder and RunFolder(folder).receipt(part):
        return None
    with _ONE_AT_A_TIME:
        outcome = worker_for(study, threads).do(part, fatal)
    if folder:
        RunFolder(folder).save(part, outcome)
    return None if folder else outcome
