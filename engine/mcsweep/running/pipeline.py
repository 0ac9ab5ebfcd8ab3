"""Wired stages as the driver's tables, and the call of the driver."""

import math
from functools import cache
from typing import Any

import numpy as np
from numba import types

from mcsweep.declare.declarations import TRUE
from mcsweep.kernels import chains
from mcsweep.kernels.driver import JOB, STAGE, Job, Stage, release_record, run_tile
from mcsweep.kernels.intervals import MEMO_SIZE
from mcsweep.kernels.parallel import run_tasks
from mcsweep.kernels.stages import CONSTANT, RECORD, RNG_ARGUMENT
from mcsweep.native.packing import reader, to_words, writer
from mcsweep.random.lanes import LANES
from mcsweep.random.streams import KEY_WORDS
from mcsweep.running.constants import Constants
from mcsweep.running.wiring import Wire, Wiring
from mcsweep.study.cells import Cell
from mcsweep.study.variants import Variant

Range = tuple[Cell, int, int]
ALIGNMENT = 16  # words: threads must not share a cache line, or the line beside it


def _aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


class Pipeline:
    """With `inspect`, a call does at most one tile, whose values then last for `read` and `draws`."""

    def __init__(
        self, constants: Constants, variants: list[Variant], example: Cell, given: dict[str, Any] | None, inspect: bool
    ) -> None:
        self._constants, self._inspect = constants, inspect
        self._write_given = writer(types.Tuple(list((given or {}).values())))
        self._wiring = wiring = Wiring(constants, variants, example, given, inspect)
        self._width = min(LANES, constants.study.replicates * len(constants.study.grid.cells))
        self._kept: list[Any] = []  # what the tables point at
        self.rows_of: dict[Variant, range] = {}
        truths: list[int] = []
        for variant in variants:
            places = [getattr(wiring.values.get(TRUE + name), "place", 0) for name in variant.parameters]
            self.rows_of[variant] = range(len(truths), len(truths) + len(places) * len(constants.levels))
            truths += np.repeat(places, len(constants.levels)).tolist()
        self._truths, self._owners = np.array(truths), np.array(wiring.owners, np.int64)

        any_arrays = any(wire.holds_arrays for wire in wiring.wires)
        early = [w for w in wiring.wires if w.address and (w.holds_arrays or (any_arrays and not w.variant))]
        self._wires, self._early_count = early + [wire for wire in wiring.wires if wire not in early], len(early)
        self._unchanging: dict[int, list[int]] = {}  # the constants of stages that take nothing from the cell
        self._setting_words = cache(lambda kind, value, kept=self._kept: to_words(kind, value, kept))
        self._table = self._lay_out()
        self._scratch, self._last_count = np.empty((0, 0)), 0

    def _lay_out(self) -> np.ndarray:
        """The table of stages. A thread's scratch is a tile's records, the rows' memos, samplers' rooms and draws."""
        levels, record_size = self._constants.levels, self._wiring.record_size
        memos_at = _aligned(LANES * record_size)
        rooms_at = _aligned(memos_at + MEMO_SIZE * len(self._truths))
        shared_draws_at = end = rooms_at + sum(_aligned(wire.layout.size) for wire in self._wires if wire.layout)
        self.draws_at: dict[Variant, int] = {}
        table, constants_at = [], 0
        for wire in self._wires:
            rows, targets, room_at, finish, described = range(0), None, memos_at, 0, None
            if variant := wire.variant:
                rows, targets = self.rows_of[variant], np.full(len(variant.method.parameters), -1)
                targets[list(variant.parameters.values())] = rows[:: len(levels)]
            if variant and wire.layout:
                self.draws_at[variant] = end if self._inspect else shared_draws_at
                draws_size = len(variant.parameters) * variant.kept_draws * self._width
                end = max(end, _aligned(self.draws_at[variant] + draws_size))
                room_at, rooms_at = rooms_at, rooms_at + _aligned(wire.layout.size)
                finish, described = chains.run_chains.address, self._chains(wire, variant)
            stage = Stage(
                address=wire.address,
                finish=finish,
                failure_at=wire.failure_at,
                needs=wire.needs,
                result_at=wire.result_at,
                constants_at=constants_at,
                room_at=room_at,
                record_size=record_size,
                row_count=len(self._truths),
                first_row=rows.start,
                last_row=rows.stop,
                targets=targets,
                levels=levels,
                level_count=len(levels),
                chains=described,
            )
            table.append(self._packed(STAGE, stage))
            constants_at += KEY_WORDS + sum(argument.size for argument in wire.arguments) if wire.address else 0
        self._scratch_size = end
        return np.array(table)

    def _chains(self, wire: Wire, variant: Variant) -> np.ndarray:
        name, _, kind = wire.arguments[1]
        described = chains.Chains(
            sweep=wire.sweep,
            prior=self._packed(kind, wire.defaults[name]),
            layout=np.array(wire.layout),
            burn_in=variant.settings["burn_in"],
            thin=variant.settings["thin"],
            kept=variant.kept_draws,
            draws_at=self.draws_at[variant],
        )
        return self._packed(chains.CHAINS, described)

    def _packed(self, kind: Any, value: Any) -> np.ndarray:
        return np.array(to_words(kind, value, self._kept), np.int64)

    def _constants_of(self, wire: Wire, cell: Cell, kept: list[Any]) -> list[int]:
        if not wire.address or wire.failure_at in self._unchanging:
            return self._unchanging.get(wire.failure_at, [])
        random = wire.layout or RNG_ARGUMENT in wire.arguments
        words = list(self._constants.key(cell, wire.variant)) if random else [0] * KEY_WORDS
        values = wire.defaults | self._constants.values(cell, wire.variant)
        for name, origin, kind in wire.arguments:
            if origin == CONSTANT and name in cell.settings:
                words += self._setting_words(kind, values[name])
            elif origin == CONSTANT:
                words += to_words(kind, values[name], kept)
            elif origin == RECORD:
                words.append(wire.places[name])
        if not random and not any(a.name in cell.settings or a.name in ("shared", "spread") for a in wire.arguments):
            self._unchanging[wire.failure_at] = words
            self._kept.append(kept.copy())
        return words

    def _room_for(self, threads: int) -> np.ndarray:
        if len(self._scratch) < threads:
            room = np.zeros(threads * self._scratch_size + ALIGNMENT)
            start = -room.ctypes.data // room.itemsize % ALIGNMENT
            self._scratch = room[start : start + threads * self._scratch_size].reshape(threads, -1)
        return self._scratch

    def run(self, ranges: list[Range], rows: np.ndarray, threads: int = 1, given: list[Any] | None = None) -> bool:
        """Fill the rows of these replicates, and return whether any failed. `given` has a Python model's values."""
        tiles_each = 1 if self.draws_at or threads == 1 else 8  # a tile of chains costs the same, full or not
        tile_size, failed = min(self._width, math.ceil(len(rows) / (threads * tiles_each))), np.zeros(1, np.int64)
        kept: list[Any] = [self]
        constants = [[word for w in self._wires for word in self._constants_of(w, cell, kept)] for cell, _, _ in ranges]
        drawn = np.array([self._write_given(values, kept) for values in given or [()]], np.int64)
        job = Job(
            stages=self._table,
            stage_count=len(self._table),
            early_count=self._early_count,
            first_slots=np.cumsum([0, *(stop - start for _, start, stop in ranges)]),
            first_replicates=np.array([start for _, start, _ in ranges]),
            segment_count=len(ranges),
            constants=np.array(constants, np.int64),
            constants_size=len(constants[0]),
            given=drawn,
            given_size=drawn.shape[1],
            record_size=self._wiring.record_size,
            owners=self._owners,
            owner_count=0 if self._inspect else len(self._owners),
            truths=self._truths,
            rows=rows,
            row_count=rows.shape[1],
            scratch=self._room_for(threads),
            scratch_size=self._scratch_size,
            tile_size=tile_size,
            any_failure=failed,
        )
        run_tasks(run_tile, to_words(JOB, job, kept), kept, math.ceil(len(rows) / tile_size), threads)
        self._last_count, self._last_kept = len(rows), kept[1:]  # the records still point at it
        return bool(failed[0])

    def read(self, names: list[Any]) -> list[dict[Any, Any]]:
        """Copy values out of the last tile's records, except those whose stage failed, and release the records."""
        size, values = self._wiring.record_size, [self._wiring.values[name] for name in names]
        wanted = [(name, reader(v.kind), v.place, v.failure_at) for name, v in zip(names, values, strict=True)]
        records = self._scratch[0, : self._last_count * size].view(np.int64).reshape(-1, size)
        found = [
            {name: read(record, place) for name, read, place, failure_at in wanted if not record[failure_at]}
            for record in records.tolist()
        ]
        owners = (np.arange(0, records.size, size)[:, None] + self._owners).ravel()
        release_record(records, owners, len(owners))
        return found

    def draws(self, variant: Variant) -> list[tuple[Any, ...]]:
        """For each replicate of the last tile, a sampler's draws of each variable, or None where they are not kept."""
        shape = len(variant.parameters), variant.kept_draws, self._last_count
        kept = self._scratch[0, self.draws_at[variant] :][: math.prod(shape)].reshape(shape).transpose(2, 0, 1).copy()
        by_place = [dict(zip(variant.parameters.values(), chain, strict=True)) for chain in kept]
        return [tuple(map(chain.get, range(len(variant.method.parameters)))) for chain in by_place]
