"""A model and some methods, compiled and wired into the driver's tables."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numba import from_dtype, types

from mcsweep.declare.declarations import TRUE, Function, Model, arguments_of
from mcsweep.declare.settings import Setting, settings_of
from mcsweep.errors import InputError
from mcsweep.kernels import chains, stages
from mcsweep.kernels.driver import JOB, STAGE, Job, Stage, release_record, run_tile
from mcsweep.kernels.intervals import MEMO_SIZE
from mcsweep.kernels.parallel import run_tasks, usable_threads
from mcsweep.kernels.stages import CONSTANT, RECORD, Argument
from mcsweep.native.packing import from_words, owner_offsets, size_of, to_words, tuple_type, type_of
from mcsweep.random.lanes import LANES
from mcsweep.random.streams import KEY_WORDS
from mcsweep.running.constants import Constants
from mcsweep.study.cells import Cell
from mcsweep.study.variants import Variant

Range = tuple[Cell, int, int]
ALIGNMENT = 16  # words: threads must not share a cache line, or the line beside it


def _aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def _type_of_setting(setting: Setting) -> Any:
    kind = types.unicode_type if setting.kind is str else from_dtype(np.dtype(setting.kind))
    return types.Optional(kind) if setting.optional else kind


@dataclass
class _Wiring:
    """A stage while its table is being filled in."""

    variant: Variant | None = None
    address: int = 0
    needs: int = 0
    arguments: tuple[Argument, ...] = ()
    places: dict[str, int] = field(default_factory=dict)  # of its arguments in the record
    defaults: dict[str, Any] = field(default_factory=dict)
    result_at: int = 0
    layout: chains.Layout | None = None
    sweep: int = 0


class Pipeline:
    """`example` is a cell whose prepared values have the types that all its cells' have.

    For a plain Python model, `given` has the types of the data that compiled stages read, and then of the truths. With
    `inspect`, a tile's values outlive the call, for `read` and `draws`.
    """

    def __init__(
        self, constants: Constants, variants: list[Variant], example: Cell, given: dict[str, Any] | None, inspect: bool
    ) -> None:
        self.constants, self.example, self.inspect = constants, example, inspect
        self.model: Model = example.model
        reductions = dict.fromkeys(v.method.statistics for v in variants if v.method.statistics)
        reductions.pop(self.model.statistics, None)  # type: ignore[arg-type]
        self.record_size = 1 + len(reductions) + len(variants)  # each stage's failure comes first
        self.values: dict[Any, tuple[int, Any]] = {}  # by name, reduction or variant: its place and type in the record
        self.owners: list[int] = []
        self.wirings = [self._wire_model(given)]
        self.given, self.given_size = (
            types.Tuple(list((given or {}).values())),
            0 if given is None else self.record_size,
        )
        self.stage_of: dict[Any, int] = {}
        for function in reductions:
            self.stage_of[function] = len(self.wirings)
            self.wirings.append(self._wire_reduction(function))
        for variant in variants:
            self.stage_of[variant] = len(self.wirings)
            self.wirings.append(self._wire_method(variant))
        self._lay_out(variants)

    def _reserve(self, name: Any, kind: Any, owned: bool = True) -> int:
        place, self.record_size = self.record_size, self.record_size + size_of(kind)
        self.values[name] = place, kind
        self.owners += owner_offsets(kind, place) if owned else ()
        return place

    def _wire_model(self, given: dict[str, Any] | None) -> _Wiring:
        model, wiring = self.model, _Wiring(result_at=self.record_size)
        if given is None:
            self._bind(wiring, model.function)
            code = stages.producer(model.function, wiring.arguments, model.data, model.truth)
            wiring.address = code.address
            given = dict(zip([*model.data, *(TRUE + name for name in model.truth)], code.facts, strict=True))
        for name, kind in given.items():
            self._reserve(name, kind, owned=model.compiled)
        for alias, name in model.aliases.items():
            if TRUE + name in self.values:
                self.values[TRUE + alias] = self.values[TRUE + name]
        if model.statistics:
            self.values[model.statistics] = self.values["stats"]
        return wiring

    def _wire_reduction(self, function: Function) -> _Wiring:
        wiring = _Wiring(defaults={name: setting.default for name, setting in settings_of(function).items()})
        self._bind(wiring, function)
        code = stages.producer(function, wiring.arguments)
        wiring.address, wiring.result_at = code.address, self._reserve(function, code.facts)
        return wiring

    def _wire_method(self, variant: Variant) -> _Wiring:
        method = variant.method
        wiring = _Wiring(variant, needs=self.stage_of.get(method.statistics, 0))
        if method.sweep:
            wiring.places["stats"], stats = self.values[method.statistics]
            prior = tuple_type(
                [_type_of_setting(variant.kinds[name]) for name in method.sweep.prior], method.sweep.prior
            )
            wiring.defaults["prior"] = tuple(variant.settings[name] for name in method.sweep.prior)
            spread = Argument("spread", CONSTANT, types.float64)
            wiring.arguments = Argument("stats", RECORD, stats), Argument("prior", CONSTANT, prior), spread
            start, sweep = stages.sampler(method, wiring.arguments)
            wiring.address, wiring.layout, wiring.sweep = start.address, start.facts, sweep.address
        elif method.compiled:
            self._bind(wiring, method.function)
            code = stages.estimator(method, wiring.arguments)
            wiring.address, wiring.result_at = code.address, self._reserve(variant, code.facts) if self.inspect else 0
        return wiring

    def _bind(self, wiring: _Wiring, function: Function) -> None:
        """Decide where each of a function's arguments comes from."""
        variant, values = wiring.variant, wiring.defaults | self.constants.values(self.example, wiring.variant)
        own = variant.kinds if variant else {}
        settings = self.constants.study.grid.settings | own
        for name in arguments_of(function):
            in_record = variant.method.statistics if variant and name == "stats" else name
            if name in ("rng", "level"):
                argument = stages.RNG_ARGUMENT if name == "rng" else stages.LEVEL_ARGUMENT
            elif in_record in self.values and name not in own:
                wiring.places[name], kind = self.values[in_record]
                argument = Argument(name, RECORD, kind)
            elif name in settings:
                argument = Argument(name, CONSTANT, _type_of_setting(settings[name]))
            else:
                argument = Argument(name, CONSTANT, compiled_type(values[name], name))
            wiring.arguments += (argument,)

    def _lay_out(self, variants: list[Variant]) -> None:
        """Place each stage's constants, rows and room, and build the driver's table of stages."""
        levels, self.kept = self.constants.levels, []  # type: ignore[var-annotated]
        truths = [self.values.get(TRUE + name, (0,))[0] for v in variants for name in v.parameters for _ in levels]
        memos_at = _aligned(LANES * self.record_size)
        scratch = _aligned(memos_at + MEMO_SIZE * len(truths))
        draws_at = draws_end = scratch + sum(_aligned(wiring.layout.size) for wiring in self.wirings if wiring.layout)
        self.width = min(LANES, self.constants.study.replicates * len(self.constants.study.grid.cells))
        self.draws_at: dict[Variant, int] = {}
        self.rows_of: dict[Variant, range] = {}
        table, self.constants_size, row = [], 0, 0
        for wiring in self.wirings:
            variant, first_row, targets, room, finish, described = wiring.variant, row, None, memos_at, 0, None
            if variant:
                targets = np.full(len(variant.method.parameters), -1)
                for place in variant.parameters.values():
                    targets[place], row = row, row + len(levels)
                self.rows_of[variant] = range(first_row, row)
            if variant and wiring.layout:
                self.draws_at[variant] = draws_end if self.inspect else draws_at  # otherwise samplers take turns
                draws_end = max(
                    draws_end, self.draws_at[variant] + len(variant.parameters) * variant.kept_draws * self.width
                )
                prior, layout = (
                    self._packed(wiring.arguments[1].kind, wiring.defaults["prior"]),
                    np.array(wiring.layout),
                )
                counts = (
                    variant.settings["burn_in"],
                    variant.settings["thin"],
                    variant.kept_draws,
                    self.draws_at[variant],
                )
                described = self._packed(chains.CHAINS, chains.Chains(wiring.sweep, prior, layout, *counts))
                room, scratch, finish = scratch, scratch + _aligned(wiring.layout.size), chains.run_chains.address
            places = wiring.needs, self.constants_size, wiring.result_at, first_row, row
            table.append(
                self._packed(
                    STAGE, Stage(wiring.address, *places, targets, levels, len(levels), room, finish, described)
                )
            )
            self.constants_size += (
                KEY_WORDS + sum(argument.size for argument in wiring.arguments) if wiring.address else 0
            )
        self.table, self.truths, self.scratch_size = np.array(table), np.array(truths, np.int64), _aligned(draws_end)
        self.owner_places, self.scratch = np.array(self.owners, np.int64), np.empty((0, 0))

    def _packed(self, kind: Any, value: Any) -> np.ndarray:
        return np.array(to_words(kind, value, self.kept), np.int64)

    def _constants_of(self, cell: Cell, kept: list[Any]) -> list[int]:
        words: list[int] = []
        for wiring in self.wirings:
            if wiring.address:
                random = wiring.layout or stages.RNG_ARGUMENT in wiring.arguments
                words += self.constants.key(cell, wiring.variant) if random else (0,) * KEY_WORDS
                values = wiring.defaults | self.constants.values(cell, wiring.variant)
                for name, origin, kind in wiring.arguments:
                    if origin == CONSTANT:
                        words += to_words(
                            kind, wiring.defaults[name] if name == "prior" and wiring.layout else values[name], kept
                        )
                    elif origin == RECORD:
                        words.append(wiring.places[name])
        return words

    def records(self, datasets: list[list[Any]], kept: list[Any]) -> np.ndarray:
        """The start of each replicate's record, from the values that a plain Python model gave."""
        failures = [0] * len(self.wirings)
        return np.array([failures + to_words(self.given, dataset, kept) for dataset in datasets], np.int64)

    def run(
        self, ranges: list[Range], rows: np.ndarray, threads: int, given: np.ndarray | None = None, held: Any = None
    ) -> bool:
        """Fill the rows of these replicates, and return whether any failed. With `inspect`, at most one tile of them."""
        threads = 1 if self.inspect else usable_threads(threads)
        if len(self.scratch) < threads:
            room = np.zeros(threads * self.scratch_size + ALIGNMENT)
            self.scratch = room[-room.ctypes.data // room.itemsize % ALIGNMENT :][
                : threads * self.scratch_size
            ].reshape(threads, -1)
        tiles_each = 1 if self.draws_at or threads == 1 else 8  # a tile of chains costs the same, full or not
        tile_size, failed = min(self.width, -(-len(rows) // (threads * tiles_each))), np.zeros(1, np.int64)
        kept: list[Any] = [self, held]
        job = Job(
            stages=self.table,
            stage_count=len(self.table),
            first_slots=np.cumsum([0, *(stop - start for _, start, stop in ranges)]),
            first_replicates=np.array([start for _, start, _ in ranges]),
            segment_count=len(ranges),
            constants=np.array([self._constants_of(cell, kept) for cell, _, _ in ranges], np.int64),
            constants_size=self.constants_size,
            given=given,
            given_size=self.given_size,
            record_size=self.record_size,
            owners=self.owner_places,
            owner_count=0 if self.inspect else len(self.owners),
            truths=self.truths,
            rows=rows,
            row_count=rows.shape[1],
            scratch=self.scratch,
            scratch_size=self.scratch_size,
            tile_size=tile_size,
            any_failure=failed,
        )
        run_tasks(run_tile, to_words(JOB, job, kept), kept, -(-len(rows) // tile_size), threads)
        self._last = kept, len(rows)
        return bool(failed[0])

    def read(self, names: list[Any]) -> list[dict[Any, Any]]:
        """Copy values out of the last tile's records, where the stage that makes them did not fail, and release them."""
        records = self.scratch[0, : self._last[1] * self.record_size].view(np.int64).reshape(-1, self.record_size)
        places = [(name, self.stage_of.get(name, 0), *self.values[name]) for name in names]
        found = [
            {name: from_words(kind, iter(record[place:])) for name, stage, place, kind in places if not record[stage]}
            for record in records.tolist()
        ]
        for record in records if self.owners else ():
            release_record(record, self.owner_places, len(self.owners))
        return found

    def draws(self, variant: Variant) -> list[tuple[Any, ...]]:
        """For each replicate of the last tile, a sampler's draws of each variable, or None where they are not kept."""
        shape = len(variant.parameters), variant.kept_draws, self._last[1]
        kept = self.scratch[0, self.draws_at[variant] :][: np.prod(shape)].reshape(shape).transpose(2, 0, 1).copy()
        by_place = [dict(zip(variant.parameters.values(), chain, strict=True)) for chain in kept]
        return [tuple(map(chain.get, range(len(variant.method.parameters)))) for chain in by_place]


def compiled_type(value: Any, name: str) -> Any:
    try:
        return type_of(value)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name}: {error}. Use numbers, strings, arrays and tuples of them, or declare what reads it with compiled=False."
        ) from None
