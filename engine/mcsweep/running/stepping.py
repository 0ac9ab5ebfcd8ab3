"""A tile at a time, with plain Python drawing the data before the driver's call, or analysing them after it."""

import itertools
import math
import operator
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from mcsweep.columns import STATUS, TRUTH
from mcsweep.declare.declarations import TRUE, Method, arguments_of
from mcsweep.random.lanes import LANES
from mcsweep.running.batch import Batch
from mcsweep.running.constants import Constants
from mcsweep.running.pipeline import Pipeline, Range
from mcsweep.running.plain import Attempt, Recorder, attempting, draw_dataset, each_result, private
from mcsweep.running.python_random import PythonRandom
from mcsweep.running.wiring import compiled_type
from mcsweep.study.cells import Cell
from mcsweep.study.variants import Variant

TILE_BYTES = 2**26  # of datasets held at once
Dataset = dict[Any, Any]


class Replicate(NamedTuple):
    cell: Cell
    number: int
    drawn: Attempt  # empty if the model is compiled


class _Call(NamedTuple):
    """How a plain function is called throughout one cell."""

    arguments: dict[str, Any]
    from_data: list[tuple[str, Any]]  # the other arguments, and their keys in a dataset
    key: np.ndarray  # of its stream
    key_address: int
    copies_shared: bool  # a list, dict or DataFrame, unlike an array, cannot be made read-only

    def fixed(self) -> dict[str, Any]:
        return (
            self.arguments | {"shared": _unshared(self.arguments["shared"])} if self.copies_shared else self.arguments
        )


def _unshared(value: Any) -> Any:
    """A hook's result with its containers copied. If it has none, the result itself."""
    if isinstance(value, tuple):
        items = list(map(_unshared, value))
        return value if all(map(operator.is_, items, value)) else getattr(value, "_make", tuple)(items)
    if type(value) is dict:
        return {key: _unshared(item) for key, item in value.items()}
    return value.copy() if hasattr(value, "copy") and not isinstance(value, np.ndarray) else value


def step_through(
    ranges: list[Range],
    variants: list[Variant],
    constants: Constants,
    pipeline: Callable[..., Pipeline],
    batch: Batch,
    slot: int,
) -> None:
    with PythonRandom() as random, attempting() as attempt:
        _Stepper(variants, constants, pipeline, batch, random, attempt, ranges[0][0]).run(ranges, slot)


class _Stepper:
    def __init__(
        self,
        variants: list[Variant],
        constants: Constants,
        pipeline: Callable[..., Pipeline],
        batch: Batch,
        random: PythonRandom,
        attempt: Callable[..., Attempt],
        example: Cell,
    ) -> None:
        self.variants, self.constants, self.pipeline, self.batch = variants, constants, pipeline, batch
        self.random, self.attempt, self.model = random, attempt, example.model
        self.recorder, self.every_row = Recorder(constants.levels, batch.rows), range(batch.rows.shape[1])
        self.plain = [variant for variant in variants if not variant.method.compiled]
        self.calls = lru_cache(len(variants) + 1)(self._call_for)
        self.tile_size = 1
        truths = [TRUE + name for name in self.model.truth]
        compiled = [v.method.function for v in variants if v.method.compiled and not v.method.sweep]
        compiled += [v.method.statistics for v in variants if v.method.statistics]
        self.given = [name for name in self.model.data if any(name in arguments_of(f) for f in compiled)] + truths
        self.to_read: list[Any] = [v.method.statistics for v in self.plain if v.method.statistics]
        if self.model.compiled:
            self.to_read += [*self.model.data, *truths, *(TRUE + alias for alias in self.model.aliases)]
        if batch.details is not None:
            self.to_read += [v for v in variants if v.method.compiled and not v.method.sweep]

    def _call_for(self, cell: Cell, variant: Variant | None) -> _Call:
        names = arguments_of(variant.method.function if variant else self.model.function)
        values = self.constants.values(cell, variant) | {"rng": self.random.rng, "level": None}
        sources = {"stats": variant and variant.method.statistics}
        from_data = [(name, sources.get(name, name)) for name in names if name not in values]
        key = np.array(self.constants.key(cell, variant))
        arguments = {name: values[name] for name in names if name in values}
        shared = arguments.get("shared")
        return _Call(arguments, from_data, key, key.ctypes.data, _unshared(shared) is not shared)

    def _tiles(self, ranges: list[Range]) -> Iterator[list[tuple[Cell, int]]]:
        """A cell's first tile is one replicate, which shows how many fit in memory. A fit's chains share their data."""
        chains = self.batch.details is not None
        for group in [ranges] if chains else ([item] for item in ranges):
            self.tile_size = 1
            replicates = ((cell, number) for cell, start, stop in group for number in range(start, stop))
            while tile := list(itertools.islice(replicates, LANES if chains else self.tile_size)):
                yield tile

    def run(self, ranges: list[Range], slot: int) -> None:
        for tile in self._tiles(ranges):
            replicates = [Replicate(cell, number, self._draw(cell, number)) for cell, number in tile]
            for kinds, group in itertools.groupby(replicates, self._kinds):
                alike = list(group)
                datasets = self._fail(alike, slot) if alike[0].drawn.error else self._analyse(alike, kinds, slot)
                if self.batch.details is not None:
                    self.batch.details += datasets
                slot += len(alike)
            held = sum(getattr(value, "nbytes", 8 * getattr(value, "size", 1)) for value in datasets[0].values())
            self.tile_size = max(1, min(LANES, TILE_BYTES // int(1 + held)))

    def _draw(self, cell: Cell, number: int) -> Attempt:
        if self.model.compiled:
            return Attempt()
        call = self.calls(cell, None)
        return self.random.repeatably(
            call.key_address, number, partial(self.attempt, draw_dataset, self.model, call.fixed)
        )

    def _kinds(self, replicate: Replicate) -> Any:
        if replicate.drawn.value is None:
            return None if self.model.compiled else "failed"
        return tuple((name, compiled_type(replicate.drawn.value[name], name)) for name in self.given)

    def _fail(self, replicates: list[Replicate], first: int) -> list[Dataset]:
        for slot, replicate in enumerate(replicates, first):
            self.batch.rows[slot, :, TRUTH] = np.nan
            self.batch.fail(slot, self.every_row, replicate.drawn.error)  # type: ignore[arg-type]
        return [{} for _ in replicates]

    def _analyse(self, replicates: list[Replicate], kinds: Any, first: int) -> list[Dataset]:
        pipeline, last = self.pipeline(kinds, inspect=True), first + len(replicates)
        given = kinds and [[replicate.drawn.value[name] for name, _ in kinds] for replicate in replicates]
        ranges = []
        for cell, group in itertools.groupby(replicates, lambda replicate: replicate.cell):
            numbers = [replicate.number for replicate in group]
            ranges.append((cell, numbers[0], numbers[-1] + 1))
        if pipeline.run(ranges, self.batch.rows[first:last], given=given):
            self.batch.explain_failures(first, last)
        datasets = pipeline.read(self.to_read)
        for slot, replicate, dataset in zip(range(first, last), replicates, datasets, strict=True):
            dataset.update(replicate.drawn.value or {})
            if replicate.drawn.warning:
                self.batch.warn(slot, self.every_row, replicate.drawn.warning)
            for variant in self.plain:
                self._apply(variant, replicate, dataset, slot, pipeline.rows_of[variant])
        for variant in pipeline.draws_at if self.batch.details is not None else ():
            for dataset, draws in zip(datasets, pipeline.draws(variant), strict=True):
                dataset[variant] = draws
        return datasets

    def _apply(self, variant: Variant, replicate: Replicate, dataset: Dataset, slot: int, rows: range) -> None:
        if self.batch.rows.item(slot, rows.start, STATUS) < 0:
            return  # the model or the statistics failed
        levels, call, warning = self.constants.study.levels, self.calls(replicate.cell, variant), None
        calls, levels_each = (len(levels), 1) if "level" in call.arguments else (1, len(levels))
        for level in range(calls):  # every level sees the same random numbers
            estimating = partial(self.attempt, _estimate, variant.method, call, dataset, levels[level])
            outcome = self.random.repeatably(call.key_address, replicate.number, estimating)
            warning = warning or outcome.warning
            if not outcome.error:
                dataset.setdefault(variant, outcome.value)
                place = slot, rows.start + level, level, levels_each
                outcome = self.attempt(self._record, variant, outcome.value, dataset, *place)
            if outcome.error:
                return self.batch.fail(slot, rows, outcome.error)
        if warning:
            self.batch.warn(slot, rows, warning)

    def _record(self, variant: Variant, results: Any, dataset: Dataset, slot: int, row: int, *levels: int) -> None:
        for name, place in variant.parameters.items():
            if math.isfinite(dataset.get(TRUE + name, 0.0)):
                self.recorder.write(variant.method, results[place], slot, row, *levels)
            row += len(self.constants.levels)


def _estimate(method: Method, call: _Call, dataset: Dataset, level: float) -> tuple[Any, ...]:
    arguments = call.fixed() | {name: private(dataset[source]) for name, source in call.from_data}
    if "level" in arguments:
        arguments["level"] = level
    return each_result(method, method.function(**arguments))
