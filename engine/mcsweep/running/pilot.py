"""Before any work is stored: refuse what cannot fit, try the code on a few replicates, and see what they cost."""

import linecache
import time
import traceback

import numpy as np

from mcsweep.columns import STATUS, TRUTH
from mcsweep.declare.declarations import Declaration, Method, Model, arguments_of
from mcsweep.declare.source import ENGINE
from mcsweep.errors import InputError, UserCodeError
from mcsweep.machine import ALWAYS_FITS, require_memory
from mcsweep.native.explanations import place_of
from mcsweep.random.lanes import LANES
from mcsweep.running.batch import Batch
from mcsweep.running.simulator import Simulator
from mcsweep.storage.design import CellKey
from mcsweep.storage.plan import Segment, Work
from mcsweep.study.cells import describe
from mcsweep.study.study import Study

BYTES_FOR_A_SUMMARY_ROW = 6000
CELLS_TRIED, REPLICATES_TRIED = 16, 32
MEASURABLE, SLOW, BUDGET = 0.001, 0.02, 2.0  # seconds: a trial long enough to time; to go no further; all trials


def check_memory(study: Study, threads: int) -> None:
    rows = len(study.grid.cells) * len(study.design.series())
    require_memory(BYTES_FOR_A_SUMMARY_ROW * rows, f"a summary of {rows:,} rows", "Split the study.")
    lanes = min(LANES, study.replicates * len(study.grid.cells))
    for variant in study.variants.values():
        needed = 8 * variant.kept_draws * lanes * (len(variant.parameters) + 0.5) * threads
        fix = "Raise thin, lower iterations, or use fewer threads."
        require_memory(needed, f"[methods.{variant.label}]: {variant.kept_draws:,} kept draws a chain", fix)
    for key, cell in study.grid.cells.items():
        if memory := cell.model.memory:
            needed = memory(**{name: cell.settings[name] for name in arguments_of(memory)}) * threads
            if needed > ALWAYS_FITS:  # spares writing a message for every cell
                fix = "Make it smaller, or use fewer threads" + (
                    ' or draw = "statistics".' if cell.model.shortcut else "."
                )
                require_memory(needed, f"[data]: the data of {describe(study.grid.columns, key)}", fix)


def run_hooks(simulator: Simulator) -> None:
    """Prepare every cell now, so that a hook that refuses one does so before the run."""
    study = simulator.study
    owners = [variant for variant in study.variants.values() if variant.method.prepare]
    for cell in study.grid.cells.values() if owners or study.grid.model.prepare else ():
        for owner in (None, *owners):
            simulator.constants.shared(cell, owner)


def estimate_costs(simulator: Simulator, work: Work) -> list[float]:
    """Seconds for one replicate of each cell on one thread. Cells that are not tried get the highest cost seen."""
    # Steps of the golden ratio fall out of step with every axis of the grid.
    golden_steps = (np.arange(CELLS_TRIED * 2) * 0.6180339887 % 1 * len(work.cells)).astype(int)
    sample = [work.cells[i] for i in dict.fromkeys([0, len(work.cells) - 1, *golden_steps])][:CELLS_TRIED]
    pilot, costs = _Pilot(simulator, work), {}
    pilot.trial(sample[0], 1)  # compiles, and imports what plain Python needs
    deadline = time.perf_counter() + BUDGET
    for cell in sample:
        costs[cell] = pilot.cost(cell)
        if time.perf_counter() > deadline:
            break
    for cell in sample:
        if pilot.never_worked and not pilot.tried.get(cell, 0) >= min(REPLICATES_TRIED, pilot.most):
            pilot.trial(cell, REPLICATES_TRIED)
    for account in pilot.never_worked.values():
        raise UserCodeError(account)
    highest = max(costs.values())
    return [costs.get(cell, highest) for cell in work.cells]


class _Pilot:
    def __init__(self, simulator: Simulator, work: Work) -> None:
        self.simulator, self.work, self.study = simulator, work, simulator.study
        self.most = self.study.replicates - work.start
        self.labels = [one.method for one in self.study.design.series(work.methods)]
        self.never_worked = dict.fromkeys(work.methods if not work.start else (), "")  # and each one's traceback
        self.tried: dict[CellKey, int] = {}

    def cost(self, cell: CellKey) -> float:
        chains = any(self.study.variants[label].method.sweep for label in self.work.methods)
        # A tile of chains costs the same, full or not.
        count = LANES if chains and self.study.is_compiled(self.work.methods) else 1
        while True:
            seconds = self.trial(cell, count)
            count = self.tried[cell]
            small_study = seconds / count * self.most * len(self.work.cells) < 1
            if (
                count == self.most
                or seconds > SLOW
                or (count >= REPLICATES_TRIED and (seconds > MEASURABLE or small_study))
            ):
                return seconds / count
            count *= 4 if seconds > MEASURABLE else 32

    def trial(self, cell: CellKey, count: int) -> float:
        self.tried[cell] = count = min(count, self.most)
        started = time.perf_counter()
        batch = self.simulator.run([Segment(cell, self.work.start, self.work.start + count)], self.work.methods)
        seconds = time.perf_counter() - started
        for place, text in batch.messages.items():
            slot, series = divmod(place, len(self.labels))
            if batch.rows[slot, series, STATUS] < 0 and slot < REPLICATES_TRIED:
                self._judge(batch, cell, slot, series, batch.errors[text])
        for series in np.flatnonzero((batch.rows[:, :, STATUS] >= 0).any(axis=0)).tolist():
            self.never_worked.pop(self.labels[series], None)
        return seconds

    def _judge(self, batch: Batch, cell: CellKey, slot: int, series: int, error: BaseException) -> None:
        label = self.labels[series]
        culprit = culprit_of(
            batch.rows[slot, series], self.study.grid.cells[cell].model, self.study.variants[label].method
        )
        where = f"replicate {self.work.start + slot}"
        if settings := describe(self.study.grid.columns, cell):
            where += f" of the cell {settings}"
        if culprit.compiled and isinstance(error, IndexError):
            raise InputError(
                f"{place_of(culprit.function)}: an index is out of bounds in {culprit.name}, or in what it calls, on "
                f"{where} (IndexError). Indices run from 0 to len - 1. compiled=False will show the line."
            )
        if self.never_worked.get(label) == "":
            who = label if isinstance(culprit, Method) else culprit.name
            self.never_worked[label] = (
                f"{who} failed on every one of the first replicates.\nOn {where}:\n{traceback_of(error, culprit)}"
            )


def culprit_of(row: np.ndarray, model: Model, method: Method) -> Declaration:
    """Who raised: a model that fails leaves no true value. Real data have none to leave."""
    return model if model.truth and np.isnan(row[TRUTH]) else method


def traceback_of(error: BaseException, culprit: Declaration) -> str:
    """The traceback without the engine's frames. Compiled code has at most the line that raised."""
    linecache.checkcache()  # the file may have been edited since it was last read
    report = traceback.TracebackException.from_exception(error)
    frames = [frame for frame in report.stack if not frame.filename.startswith(str(ENGINE))]
    code = culprit.function.__code__
    report.stack = traceback.StackSummary.from_list(
        frames or [(code.co_filename, code.co_firstlineno, code.co_name, None)]
    )
    return "".join(report.format()).rstrip()
