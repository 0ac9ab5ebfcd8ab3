"""`mcsweep status`. It reads the folder and does not import Numba."""

import itertools
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from mcsweep.errors import InputError
from mcsweep.messages import count, duration
from mcsweep.storage import arrays, files
from mcsweep.storage.estimates import setting_columns
from mcsweep.storage.runs import RunFolder, all_parts, shard_of

ROWS_SHOWN = 12


@dataclass(repr=False)
class Status:
    folder: Path
    complete: bool
    parts: int
    parts_done: int
    summary: pa.Table  # for each cell and method, the replicates that are `done` and `missing`
    shards: int | None  # how many the study was last cut into
    shards_to_resubmit: list[int]
    seconds_left: float  # on one thread

    def __repr__(self) -> str:
        rows = self.summary.to_pylist()
        done, missing = (sum(row[name] for row in rows) for name in ("done", "missing"))
        state = "complete" if self.complete else "incomplete"
        parts = f"{self.parts_done:,} of {count(self.parts, 'part')}"
        lines = [f"{self.folder}: {state}. {parts} done, {done / (done + missing):.1%} of the results."]
        by_cell: dict[tuple[str, int], list[str]] = {}
        for row in rows:
            method, lacking, _ = row.pop("method"), row.pop("missing"), row.pop("done")
            if lacking:
                by_cell.setdefault(
                    (", ".join(f"{k}={v}" for k, v in row.items() if v is not None), lacking), []
                ).append(method)
        for (cell, lacking), methods in itertools.islice(by_cell.items(), ROWS_SHOWN):
            lines.append(f"  missing: {cell}: {count(lacking, 'replicate')} of {', '.join(methods)}")
        if len(by_cell) > ROWS_SHOWN:
            lines.append(f"  and {len(by_cell) - ROWS_SHOWN:,} more")
        if missing:
            lines.append(f"Time left: about {duration(self.seconds_left)} on one thread.")
        if self.shards_to_resubmit:
            lines.append(f"Shards to resubmit, of {self.shards}: {_as_ranges(self.shards_to_resubmit)}")
        if not self.complete:
            lines.append("A plain `mcsweep run` into this folder finishes the study.")
        return "\n".join(lines)


def _as_ranges(numbers: list[int]) -> str:
    """As job arrays are written: 1-3,7."""
    runs = [[n for _, n in run] for _, run in itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 2 else ",".join(map(str, run)) for run in runs)


def status(folder: files.Folder) -> Status:
    """What a run has done, what is missing, which shards to resubmit, and the time left."""
    store = RunFolder(files.result_folder(folder))
    if not (plans := store.plans()):
        raise InputError(f"{store.path} is not a run. Give the folder that `run` wrote.")
    design, shards = plans[-1].design, store.shards
    done: Counter = Counter()
    parts = parts_done = 0
    expected = taken = left = 0.0
    unfinished = set()
    for parts, part in enumerate(all_parts(plans), 1):
        if receipt := store.receipt(part):
            parts_done, expected, taken = (
                parts_done + 1,
                expected + part.seconds,
                taken + receipt.seconds * receipt.threads,
            )
            done.update(
                {(cell, method): stop - start for cell, start, stop in part.segments for method in part.methods}
            )
        else:
            left += part.seconds
            unfinished |= {shard_of(parts - 1, shards)} if shards else set()
    counts = np.array([done[cell, label] for cell in design.cells for label in design.by_label], np.int64)
    columns = setting_columns(design, design.cells, len(design.methods))
    columns["method"] = arrays.repeated(list(design.by_label) * len(design.cells), "str")
    columns |= {"done": arrays.numbers(counts), "missing": arrays.numbers(design.replicates - counts)}
    complete = parts == parts_done and store.is_complete(plans)
    seconds = left * (taken / expected if expected else 1)
    return Status(store.path, complete, parts, parts_done, arrays.table(columns), shards, sorted(unfinished), seconds)
