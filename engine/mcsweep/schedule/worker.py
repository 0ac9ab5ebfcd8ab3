"""One part of a study, from its replicates to its tally and its table."""

import threading
import time
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa

from mcsweep.analysis.roster import Rosters
from mcsweep.analysis.tallies import Span, Tree, tally_rows, whole_leaves
from mcsweep.errors import RunError
from mcsweep.execute.executor import Executor
from mcsweep.execute.own_measures import with_own_measures
from mcsweep.schedule.shipping import unpacked
from mcsweep.schedule.witnesses import first_difference
from mcsweep.storage.estimates import estimates_table
from mcsweep.storage.plan import Part, chunks
from mcsweep.storage.reasons import Reasons
from mcsweep.storage.runs import Outcome, Receipt, RunFolder, Tally

CHUNK_ROWS = 2**18  # in memory at once: few enough to stay in the processor's cache


class Worker:
    """Does parts of a settled program."""

    def __init__(self, executor: Executor, threads: int) -> None:
        self.executor, self.program, self.threads = executor, executor.program, threads
        self._rosters = Rosters(self.program.design)

    def do(self, part: Part) -> Outcome:
        started, design, sums = time.perf_counter(), self.program.design, self._rosters.sums
        labels, reasons = self._rosters.computed(part.methods), Reasons()
        tree, ragged, tables, first_series = Tree(sums), [np.empty(0)], [], 0
        for alike in self.executor.alike(part.segments):
            roster, width = self._rosters.of(alike[0].cell, part.methods), len(design.series(alike[0].cell, labels))
            series = design.series(alike[0].cell, part.methods)
            for chunk in chunks(alike, 1 << max(5, (CHUNK_ROWS // max(1, width)).bit_length() - 1)):
                segments = [segment for _, segment in chunk]
                batch = self.executor.run(segments, labels, self.threads)
                batch.raise_if_fatal()
                batch.count_reasons(reasons, len(series))
                rows, spans, slot = with_own_measures(batch, segments, self.program.study), [], 0
                for place, (_, start, stop) in chunk:
                    first, last = whole_leaves(start, stop)
                    spans.append(Span(first_series + place * roster.size, first, last, slot + first - start))
                    ends = rows[slot : slot + first - start], rows[slot + last - start : (slot := slot + stop - start)]
                    ragged += [own.flatten() for own in ends if len(own)]
                tree.add(tally_rows(rows, spans, roster, sums, self.threads))
                if not design.summary_only:
                    notes = None if batch.notes is None else batch.notes[:, : len(series)]
                    tables.append(
                        estimates_table(design, segments, series, batch.rows[:, : len(series)], batch.messages, notes)
                    )
            first_series += len(alike) * roster.size
        threads = self.threads if self.program.is_compiled(labels) else 1
        receipt = Receipt(time.perf_counter() - started, threads, reasons=reasons.commonest())
        return Outcome(
            Tally(*tree.merged(), np.concatenate(ragged)), pa.concat_tables(tables) if tables else None, receipt
        )


@lru_cache(1)
def worker_for(parcel: bytes, threads: int) -> Worker:
    program, witnesses = unpacked(parcel)
    if difference := first_difference(executor := Executor(program), witnesses):
        raise RunError(
            f"a worker does not repeat this run's results: {difference.words}. Give every worker the same "
            "files, environment variables and packages, and draw random numbers only from the argument `rng`."
        )
    return Worker(executor, threads)


_ONE_AT_A_TIME = threading.Lock()


def do_remotely(parcel: bytes, part: Part, folder: Path | None, threads: int) -> Outcome | None:
    """Do a part in another process, which stores it if there is a folder and otherwise sends it back."""
    if folder and RunFolder(folder).receipt(part):
        return None
    with _ONE_AT_A_TIME:
        outcome = worker_for(parcel, threads).do(part)
    if folder:
        RunFolder(folder).save(part, outcome)
    return None if folder else outcome
