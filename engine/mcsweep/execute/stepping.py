"""A tile at a time, with Python holding each replicate's values between compiled stages and plain ones."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

import numpy as np

from mcsweep.execute.batch import Batch, Spent, Values
from mcsweep.execute.compiling import compiled_type
from mcsweep.execute.pipeline import Pipeline, Range
from mcsweep.execute.plain import PlainCaller
from mcsweep.program.stages import Source, Stage
from mcsweep.study.cells import Cell

TILE_BYTES = 2**26  # of datasets held at once
Phase = tuple[Stage, ...]  # stages of one kind, compiled or plain, that can run without the other


@dataclass(slots=True)
class _Replicate:
    cell: Cell
    number: int
    slot: int
    values: Values = field(default_factory=dict)
    failed: tuple[Stage, ...] = ()

    def runnable(self, phase: Phase) -> Phase:
        return tuple(s for s in phase if not any(map(s.depends_on, self.failed))) if self.failed else phase


def _phases(stages: tuple[Stage, ...]) -> list[Phase]:
    depth: dict[Stage, int] = {}
    for stage in stages:
        depth[stage] = depth[stage.needs] + (stage.compiled != stage.needs.compiled) if stage.needs else 0
    return [tuple(stage for stage in stages if depth[stage] == number) for number in range(max(depth.values()) + 1)]


def _inputs(phase: Phase) -> dict[str, str]:
    """The keys of the values that come from earlier phases, and the names that they are asked for by."""
    own = {key for stage in phase for key in stage.gives}
    return {p.link: p.name for stage in phase for p in stage.ports if p.source is Source.VALUE and p.link not in own}


class Stepper:
    def __init__(
        self,
        stages: tuple[Stage, ...],
        pipeline: Callable[..., Pipeline],
        caller: PlainCaller,
        batch: Batch,
        width: int,
    ) -> None:
        self._pipeline, self._caller, self._batch = pipeline, caller, batch
        self._phases, self._tile_size, self._width = _phases(stages), 1, width
        self._inputs = {phase: _inputs(phase) for phase in self._phases}
        everything = {key for stage in stages for key in stage.gives}
        self._to_read = everything if batch.values is not None else {k for keys in self._inputs.values() for k in keys}

    def _tiles(self, ranges: list[Range], slot: int) -> Iterator[list[_Replicate]]:
        """A cell's first tile is one replicate, which shows how many fit in memory. A fit's chains share their data."""
        slots, chains = itertools.count(slot), ranges[0][0].model.is_real
        for group in [ranges] if chains else ([item] for item in ranges):
            self._tile_size = 1
            replicates = (
                _Replicate(c, number, next(slots)) for c, start, stop in group for number in range(start, stop)
            )
            while tile := list(itertools.islice(replicates, self._width if chains else self._tile_size)):
                yield tile

    def run(self, ranges: list[Range], slot: int) -> None:
        for tile in self._tiles(ranges, slot):
            for phase in self._phases:
                (self._run_compiled if phase[0].compiled else self._run_plain)(phase, tile)
            if self._batch.values is not None:
                self._batch.values += [replicate.values for replicate in tile]
            held = sum(getattr(value, "nbytes", 8 * getattr(value, "size", 1)) for value in tile[0].values.values())
            self._tile_size = max(1, min(self._width, TILE_BYTES // int(1 + held)))

    def _run_plain(self, phase: Phase, tile: list[_Replicate]) -> None:
        seconds = [0.0] * len(phase)
        for one in tile:
            for index, stage in enumerate(phase):
                blocked, started = one.failed and any(map(stage.depends_on, one.failed)), perf_counter()
                if not blocked and not self._caller.run(stage, one.cell, one.number, one.slot, one.values):
                    one.failed += (stage,)
                seconds[index] += perf_counter() - started
        self._batch.spent.append(Spent(phase, np.array([tile[0].slot]), np.array([seconds])))

    def _kinds(self, phase: Phase, replicate: _Replicate) -> tuple[Phase, tuple[tuple[str, Any], ...]]:
        stages = replicate.runnable(phase)
        inputs = self._inputs[phase] if stages is phase else _inputs(stages)
        return stages, tuple((key, compiled_type(replicate.values[key], name)) for key, name in inputs.items())

    def _run_compiled(self, phase: Phase, tile: list[_Replicate]) -> None:
        for (stages, kinds), group in itertools.groupby(tile, lambda replicate: self._kinds(phase, replicate)):
            if not stages:
                continue
            alike, ranges, pipeline = list(group), [], self._pipeline(stages, kinds)
            for cell, run in itertools.groupby(alike, lambda replicate: replicate.cell):
                numbers = [replicate.number for replicate in run]
                ranges.append((cell, numbers[0], numbers[-1] + 1))
            given = [[replicate.values[key] for key, _ in kinds] for replicate in alike]
            failed = pipeline.run(ranges, self._batch, alike[0].slot, given=given)
            for lane, (one, values) in enumerate(zip(alike, pipeline.read(self._to_read, failed), strict=True)):
                one.values |= values
                one.failed += tuple(stage for stage in failed or () if lane in failed[stage])
