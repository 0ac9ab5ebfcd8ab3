"""Replicates of a program into rows, whichever mix of compiled and plain Python code it has."""

import importlib
import itertools
import math
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache, partial
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from mcsweep.columns import FIELDS, STATUS, UNDEFINED
from mcsweep.declare.source import Digest, is_builtin
from mcsweep.execute.batch import Batch
from mcsweep.execute.compiling import Compiler, compiled_type
from mcsweep.execute.constants import Constants
from mcsweep.execute.pipeline import Pipeline, Range
from mcsweep.execute.plain import PlainCaller
from mcsweep.execute.python_random import StreamUse, reseed
from mcsweep.execute.stepping import Stepper
from mcsweep.kernels.driver import TILE
from mcsweep.kernels.intervals import finish_ranks
from mcsweep.program.program import Program
from mcsweep.program.rows import RowLayout
from mcsweep.program.stages import Source, Stage
from mcsweep.storage.design import CellKey
from mcsweep.storage.plan import Segment
from mcsweep.study.cells import Cell

MOST_PIPELINES = 64


class Executor:
    def __init__(self, program: Program) -> None:
        self.program, self.study = program, program.study
        self.constants = Constants(self.study)
        self.compiler = Compiler(self.constants)
        self.is_built_in = all(is_builtin(declared.function) for declared in self.study.declarations)
        self._layout = lru_cache(MOST_PIPELINES)(lambda stages, lengths: RowLayout(stages, lengths, self.study.levels))
        self._pipelines = lru_cache(MOST_PIPELINES)(lambda *key: [])
        self._buffer = np.empty(0)
        for declared in self.study.declarations:
            if not declared.repeatable:  # or each process and each run would start its copy from the same state
                reseed(Digest(declared).generators)

    def run(
        self,
        segments: list[Segment],
        labels: tuple[str, ...],
        threads: int = 1,
        keep_values: bool = False,
        uses: dict[Stage, dict[Any, StreamUse]] | None = None,
        only: Stage | None = None,
    ) -> Batch:
        """The segments must be `alike`. The batch's rows last until the next call.

        `uses` gets what each call of plain Python did with its random stream. `only` is a stage to stop at.
        """
        ranges = [(self.study.grid.cells[cell], start, stop) for cell, start, stop in segments]
        stages = self.program.stages(ranges[0][0], labels)
        stages = tuple(filter(only.depends_on, stages)) if only else stages
        layout = self._layout(stages, ranges[0][0].lengths)
        shape = _length(ranges), len(layout.series), FIELDS
        if len(self._buffer) < math.prod(shape):
            self._buffer = np.empty(math.prod(shape))
        batch = Batch(layout, self._buffer[: math.prod(shape)].reshape(shape), [] if keep_values else None)
        whole, slot = all(stage.compiled for stage in stages) and not keep_values, 0
        if not whole:
            batch.rows[:] = [np.nan] * STATUS + [UNDEFINED]
            batch.doubtful.append(np.arange(len(batch.rows)))
        hooked = [port for stage in stages if stage.compiled for port in stage.ports if port.source is Source.SHARED]

        def shared_kinds(item: Range) -> tuple[Any, ...]:
            return tuple(compiled_type(self.constants.value(item[0], port), port.name) for port in hooked)

        with self._serial_blas():
            for kinds, group in itertools.groupby(ranges, shared_kinds) if hooked else [((), iter(ranges))]:
                alike = list(group)
                pipeline = partial(self._pipeline, layout, alike[0][0], kinds, keep_values)
                if whole:
                    pipeline(stages).run(alike, batch, slot, threads)
                else:
                    with PlainCaller(self.constants, batch, uses) as caller:
                        Stepper(stages, pipeline, caller, batch, min(TILE, self.study.size)).run(alike, slot)
                slot += _length(alike)
        for series in () if whole else layout.posteriors:
            finish_ranks(batch.rows[:, series], batch.rows[0].size, len(batch.rows))
        batch.finish()
        return batch

    def run_hooks(self, keys: Iterable[CellKey]) -> None:
        """So that a hook that refuses one of these cells does so before any of its replicates."""
        for cell in map(self.study.grid.cells.__getitem__, keys):
            for port in self.program.bindings[cell.model].hooks:
                self.constants.value(cell, port)

    def alike(self, segments: list[Segment]) -> Iterator[list[Segment]]:
        """The segments in runs that `run` can take."""
        cells = self.study.grid.cells
        for _, group in itertools.groupby(segments, lambda one: (cells[one.cell].model, cells[one.cell].lengths)):
            yield list(group)

    def _pipeline(
        self, layout: RowLayout, cell: Cell, kinds: Any, keeps: bool, stages: tuple[Stage, ...], given: Any = None
    ) -> Pipeline:
        if not (held := self._pipelines(layout, kinds, keeps, stages, given)):
            held.append(Pipeline(self.compiler, stages, cell, layout, None if given is None else dict(given), keeps))
        return held[0]

    def _serial_blas(self) -> AbstractContextManager[Any]:
        """Users' linear algebra gets one thread: more would fight ours for the cores, and could change its bits."""
        if self.is_built_in:
            return nullcontext()
        importlib.import_module("scipy.linalg")  # Numba's, which it would load only when first used
        return _libraries(len(sys.modules)).limit(limits=1)


@lru_cache(1)
def _libraries(_modules: int) -> ThreadpoolController:
    """Found again after any import, which may have loaded another BLAS."""
    return ThreadpoolController()


def _length(ranges: list[Range]) -> int:
    return sum(stop - start for _, start, stop in ranges)
