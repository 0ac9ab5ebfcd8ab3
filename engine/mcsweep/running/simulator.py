"""Replicates of a study into rows, whichever mix of compiled and plain Python code it has."""

import importlib
import itertools
import math
import sys
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from mcsweep.columns import FIELDS
from mcsweep.declare.declarations import arguments_of
from mcsweep.declare.source import is_builtin
from mcsweep.running.batch import Batch
from mcsweep.running.constants import Constants
from mcsweep.running.pipeline import Pipeline, Range
from mcsweep.running.stepping import step_through
from mcsweep.running.wiring import compiled_type
from mcsweep.storage.plan import Segment
from mcsweep.study.cells import Cell
from mcsweep.study.study import Study
from mcsweep.study.variants import Variant


class Simulator:
    def __init__(self, study: Study) -> None:
        self.study, self.constants = study, Constants(study)
        self._pipelines: dict[Any, Pipeline] = {}
        self._room = np.empty(0)
        self._built_in = all(is_builtin(declared.function) for declared in study.declarations)
        self._blas: tuple[int, Any] = 0, None

    def run(self, segments: list[Segment], labels: tuple[str, ...], threads: int = 1, details: bool = False) -> Batch:
        """The batch's rows last until the next call."""
        with self._serial_blas():
            return self._run(segments, labels, threads, details)

    def _serial_blas(self) -> AbstractContextManager[Any]:
        """Users' linear algebra gets one thread: more would fight ours for the cores, and could change its bits."""
        if self._built_in:
            return nullcontext()
        if self._blas[0] != len(sys.modules):  # an import may have loaded another BLAS
            importlib.import_module("scipy.linalg")  # Numba's, which it would load only when first used
            self._blas = len(sys.modules), ThreadpoolController()
        return self._blas[1].limit(limits=1)

    def _run(self, segments: list[Segment], labels: tuple[str, ...], threads: int, details: bool) -> Batch:
        variants = [self.study.variants[label] for label in labels]
        ranges = [(self.study.grid.cells[cell], start, stop) for cell, start, stop in segments]
        shape = _length(ranges), sum(len(variant.parameters) for variant in variants) * len(self.study.levels), FIELDS
        if len(self._room) < math.prod(shape):
            self._room = np.empty(math.prod(shape))
        batch, slot = Batch(self._room[: math.prod(shape)].reshape(shape), details=[] if details else None), 0
        hooked = self._hooks_for_compiled_code(variants)
        for kinds, group in itertools.groupby(ranges, lambda item: self._kinds(item[0], hooked)):
            alike = list(group)
            pipeline, end = partial(self._pipeline, variants, kinds, alike[0][0]), slot + _length(alike)
            if details or not self.study.is_compiled(labels):
                step_through(alike, variants, self.constants, pipeline, batch, slot)
            elif pipeline().run(alike, batch.rows[slot:end], threads):
                batch.explain_failures(slot, end)
            slot = end
        return batch

    def _hooks_for_compiled_code(self, variants: list[Variant]) -> list[Variant | None]:
        """The variants, and None for the model, through which compiled code reads something prepared."""
        model = self.study.grid.model
        if not model.prepare and not any(variant.method.prepare for variant in variants):
            return []
        readers = [(None, model.function)] if model.compiled else []
        readers += [(None, v.method.statistics) for v in variants if v.method.statistics]
        owners: list[Any] = [*readers, *((v, v.method.function) for v in variants if v.method.compiled)]
        return [owner for owner, function in owners if "shared" in arguments_of(function)]

    def _kinds(self, cell: Cell, hooked: list[Variant | None]) -> Any:
        """What cells must have in common to share compiled code."""
        return cell.model, *(compiled_type(self.constants.shared(cell, owner), "shared") for owner in hooked)

    def _pipeline(
        self, variants: list[Variant], kinds: Any, cell: Cell, given: Any = None, inspect: bool = False
    ) -> Pipeline:
        key = tuple(variants), kinds, given, inspect
        if key not in self._pipelines:
            self._pipelines[key] = Pipeline(
                self.constants, variants, cell, None if given is None else dict(given), inspect
            )
        return self._pipelines[key]


def _length(ranges: list[Range]) -> int:
    return sum(stop - start for _, start, stop in ranges)
