"""One part of a study, from its replicates to its tally and its table."""

import threading
import time
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa

from mcsweep.analysis.roster import Rosters
from mcsweep.analysis.tallies import Span, Tree, tally_rows, whole_leaves
from mcsweep.columns import FIELDS
from mcsweep.errors import RunError
from mcsweep.execute.executor import Executor
from mcsweep.execute.own_measures import with_own_measures
from mcsweep.kernels.moments import LEAF
from mcsweep.kernels.parallel import usable_threads
from mcsweep.numerics.vectors import transpose
from mcsweep.schedule.shipping import unpacked
from mcsweep.schedule.witnesses import first_difference
from mcsweep.storage.estimates import estimates_table
from mcsweep.storage.plan import Part, Segment, chunks
from mcsweep.storage.reasons import Reasons
from mcsweep.storage.runs import Outcome, Receipt, RunFolder, Tally

CHUNK_ROWS = 2**16  # for each thread, in memory at once: few enough to stay in the processor's cache


class Worker:
    """Does parts of a settled program."""

    def __init__(self, executor: Executor, threads: int) -> None:
        self.executor, self.program, self.threads = executor, executor.program, usable_threads(threads)
        self._rosters = Rosters(self.program.design)

    def do(self, part: Part) -> Outcome:
        started, design, labels = time.perf_counter(), self.program.design, self._rosters.computed(part.methods)
        tree, reasons, ragged, tables = Tree(self._rosters.sums), Reasons(), [np.empty(0)], []
        seconds = np.zeros((len(part.segments), 1 + len(part.methods)))
        for segments, places, first_series in self._chunks(part, labels):
            cell = segments[0].cell
            roster, series = self._rosters.of(cell, part.methods), design.series(cell, part.methods)
            batch = self.executor.run(segments, labels, self.threads)
            batch.raise_if_fatal()
            batch.count_reasons(reasons, len(series))
            np.add.at(seconds, places, batch.seconds([stop - start for _, start, stop in segments], part.methods))
            rows = with_own_measures(batch, segments, self.program.study)
            spans, ends = _leaves_and_ends(rows, segments, first_series)
            tree.add(tally_rows(rows, spans, roster, self._rosters.sums, self.threads))
            ragged += ends
            if not design.summary_only:
                fields = _by_field(batch.rows[:, : len(series)])
                notes = None if batch.notes is None else batch.notes[:, : len(series)]
                tables.append(estimates_table(design, segments, series, fields, batch.messages, notes))
        threads = self.threads if self.program.is_compiled(labels) else 1
        receipt = Receipt(time.perf_counter() - started, threads, reasons=reasons.commonest())
        table = pa.concat_tables(tables) if tables else None
        return Outcome(Tally(*tree.merged(), np.concatenate(ragged), seconds), table, receipt)

    def _chunks(self, part: Part, labels: tuple[str, ...]) -> Iterator[tuple[list[Segment], list[int], list[int]]]:
        """Pieces to compute at once, their segments' places in the part, and their first series' in its tally."""
        first = place = 0
        for alike in self.executor.alike(part.segments):
            size, width = (
                self._rosters.of(alike[0].cell, part.methods).size,
                len(self.program.design.series(alike[0].cell, labels)),
            )
            for chunk in chunks(
                alike, max(LEAF, 1 << (CHUNK_ROWS * self.threads // max(1, width) or 1).bit_length() - 1)
            ):
                indices, pieces = zip(*chunk, strict=True)
                yield list(pieces), [place + index for index in indices], [first + index * size for index in indices]
            first, place = first + len(alike) * size, place + len(alike)


def _by_field(rows: np.ndarray) -> np.ndarray:
    """In Arrow's memory, which is reused and so costs no page faults."""
    count = rows.size // FIELDS
    fields = np.frombuffer(pa.allocate_buffer(8 * FIELDS * (count + 7 & -8))).reshape(FIELDS, -1)
    transpose(np.ascontiguousarray(rows), FIELDS, count, FIELDS, fields, fields.shape[1])
    return fields[:, :count]


def _leaves_and_ends(
    rows: np.ndarray, segments: list[Segment], first_series: list[int]
) -> tuple[list[Span], list[np.ndarray]]:
    """The segments' whole leaves, and copies of the rows that are left at their ends."""
    spans, ends, slot = [], [], 0
    for (_, start, stop), series in zip(segments, first_series, strict=True):
        first, last = whole_leaves(start, stop)
        own = rows[slot : slot + stop - start]
        spans.append(Span(series, first, last, slot + first - start))
        ends += [end.flatten() for end in (own[: first - start], own[last - start :]) if len(end)]
        slot += stop - start
    return spans, ends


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
