"""Before any work is stored: refuse what cannot fit, try the code on a few replicates, and see what they cost."""

import time

import numpy as np

from mcsweep import messages
from mcsweep.columns import STATUS
from mcsweep.declare.declarations import arguments_of
from mcsweep.errors import InputError, UserCodeError, WrongShape
from mcsweep.execute.batch import Batch
from mcsweep.execute.compiling import lanes_for
from mcsweep.execute.executor import Executor
from mcsweep.execute.kinds_of_code import REPLICATES_TRIED
from mcsweep.execute.own_measures import with_own_measures
from mcsweep.execute.shapes import CELLS_TRIED
from mcsweep.kernels.driver import TILE
from mcsweep.machine import ALWAYS_FITS, require_memory
from mcsweep.native.explanations import place_of
from mcsweep.program.stages import Role
from mcsweep.schedule.randomness import check_repeats, check_seeding
from mcsweep.schedule.witnesses import witnesses_in
from mcsweep.storage.design import CellKey, Design
from mcsweep.storage.plan import Segment, Witness, Work
from mcsweep.study.cells import describe
from mcsweep.study.study import Study

BYTES_FOR_A_SUMMARY_ROW = 6000
MEASURABLE, SLOW, BUDGET = 0.001, 0.02, 2.0  # seconds: a trial long enough to time; to go no further; all trials
WITNESSES_OF_A_CELL = 4  # but of the first, for users' code, all that were tried
WITNESS_SECONDS = 0.5  # after which no more cells are asked for any


def check_memory(study: Study, threads: int) -> None:
    shapes = {cell.lengths for cell in study.grid.cells.values()}
    for entry in (entry for entry in study.entries.values() if entry.method.sweep):
        draws, elements = (
            entry.kept_draws * entry.settings["chains"],
            max(len(entry.design.series(one, [0])) for one in shapes),
        )
        needed = 8 * draws * lanes_for(study.size, 8 * (elements - len(entry.results))) * (elements + 0.5) * threads
        fix = "Raise thin, lower iterations, or use fewer threads."
        require_memory(
            needed, f"[methods.{entry.label}]: {draws:,} kept draws of {messages.count(elements, 'parameter')}", fix
        )
    for key, cell in study.grid.cells.items():
        if memory := cell.model.memory:
            settings = {name: study.grid.settings[name].argument(cell.settings[name]) for name in arguments_of(memory)}
            if (needed := memory(**settings) * threads) > ALWAYS_FITS:  # spares writing a message for every cell
                fix = "Make it smaller, or use fewer threads" + (
                    ' or draw = "statistics".' if cell.model.shortcut else "."
                )
                require_memory(needed, f"[data]: the data of {describe(study.grid.columns, key)}", fix)


def check_summary_fits(design: Design) -> None:
    rows = sum(len(design.series(cell)) for cell in design.cells)
    require_memory(BYTES_FOR_A_SUMMARY_ROW * rows, f"a summary of {rows:,} rows", "Split the study.")


class Pilot:
    def __init__(self, executor: Executor, work: Work) -> None:
        self._executor, self._work, self._study = executor, work, executor.study
        self._counts = {cell: self._study.replicates - start for cell, start in work.starts.items()}
        self._never_worked = dict.fromkeys(work.methods if work.is_first else (), "")  # and each one's traceback
        self._tried: dict[CellKey, int] = {}
        self._witnesses: dict[CellKey, list[Witness]] = {}
        self.witnesses: list[Witness] = []

    def costs(self) -> list[float]:
        """Seconds for one replicate of each cell on one thread. Cells that are not tried get the highest cost seen."""
        cells = list(self._counts)
        # Steps of the golden ratio fall out of step with every axis of the grid.
        golden_steps = (np.arange(CELLS_TRIED * 2) * 0.6180339887 % 1 * len(cells)).astype(int)
        sample, costs = (
            [cells[i] for i in dict.fromkeys([0, len(cells) - 1, *golden_steps])][:CELLS_TRIED],
            dict[CellKey, float](),
        )
        self._trial(sample[0], 1)  # compiles, and imports what plain Python needs
        deadline = time.perf_counter() + BUDGET
        for cell in sample:
            are_quick = len(costs) > 1 and max(costs.values()) * REPLICATES_TRIED < MEASURABLE  # the first and last too
            costs[cell] = self._cost(cell, REPLICATES_TRIED if are_quick else 1)
            if time.perf_counter() > deadline:
                break
        for cell in sample:
            if self._never_worked and self._tried.get(cell, 0) < min(REPLICATES_TRIED, self._counts[cell]):
                self._trial(cell, REPLICATES_TRIED)
        for account in filter(None, self._never_worked.values()):
            raise UserCodeError(account)
        if self._work.is_first:
            self._examine(costs)
        highest = max(costs.values())
        return [costs.get(cell, highest) for cell in cells]

    def _examine(self, costs: dict[CellKey, float]) -> None:
        """Choose the witnesses, and check that the user's code is random only through its streams."""
        seconds = 0.0
        for cell, cost in costs.items():
            if seconds < WITNESS_SECONDS:
                count = WITNESSES_OF_A_CELL if self.witnesses or self._executor.is_built_in else REPLICATES_TRIED
                self.witnesses += [one._replace(rows=one.rows[:count]) for one in self._witnesses[cell]]
                seconds += cost * min(count, self._tried[cell])
        if not self._executor.is_built_in:
            first = next(iter(costs))
            count = int(np.clip(SLOW / costs[first], 2, REPLICATES_TRIED))
            check_repeats(self._executor, self.witnesses)
            if not self._executor.program.is_compiled(self._work.methods):
                check_seeding(self._executor, Segment(first, 0, count), self._work.methods)

    def _cost(self, cell: CellKey, count: int) -> float:
        chains = any(self._study.entries[label].method.sweep for label in self._work.methods)
        # A tile of chains costs the same, full or not.
        count = TILE if chains and self._executor.program.is_compiled(self._work.methods) else count
        while True:
            seconds = self._trial(cell, count)
            count = self._tried[cell]
            small_study = seconds / count * self._counts[cell] * len(self._counts) < 1
            if (
                count == self._counts[cell]
                or seconds > SLOW
                or (count >= REPLICATES_TRIED and (seconds > MEASURABLE or small_study))
            ):
                return seconds / count
            growth = 4 if seconds > MEASURABLE else 32
            count *= growth if count == 1 else int(np.clip(2 * MEASURABLE / seconds, 4, growth))

    def _trial(self, cell: CellKey, count: int) -> float:
        self._tried[cell] = count = min(count, self._counts[cell])
        started, segments = time.perf_counter(), [Segment(cell, start := self._work.starts[cell], start + count)]
        batch = self._executor.run(segments, self._work.methods)
        seconds = time.perf_counter() - started
        batch.raise_if_fatal()
        self._judge(batch, cell)
        with_own_measures(batch, segments, self._study)
        self._witnesses[cell] = witnesses_in(batch, cell, REPLICATES_TRIED, self._executor)
        return seconds

    def _judge(self, batch: Batch, cell: CellKey) -> None:
        for problem in batch.problems:
            stage, slot = problem.stage, problem.slot
            if problem.is_warning or slot >= REPLICATES_TRIED:
                continue
            where = self._study.grid.whereabouts(cell, self._work.starts[cell] + slot)
            if isinstance(problem.error, WrongShape):
                raise InputError(f"{place_of(stage.function)}: on {where}, {problem.error}")
            if stage.compiled and isinstance(problem.error, IndexError):
                raise InputError(
                    f"{place_of(stage.function)}: an index is out of bounds on {where}: {problem.text}. Indices run "
                    "from 0 to len - 1, and a mask has the shape of its array."
                )
            for other in batch.layout.of:
                if other.entry and other.depends_on(stage) and self._never_worked.get(other.entry.label) == "":
                    self._never_worked[other.entry.label] = problem.account(where)
        for stage, rows in batch.layout.of.items():
            if stage.role is Role.METHOD and (batch.rows[:, rows, STATUS] >= 0).any():
                self._never_worked.pop(stage.name, None)
