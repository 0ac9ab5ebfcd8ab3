"""Compiled stages as the driver's tables, and the call of the driver."""

import math
from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from typing import Any

import numpy as np
from numba import types

from mcsweep.columns import LENGTH, ROWS
from mcsweep.declare.answers import ABSENT, Draws
from mcsweep.execute.batch import Batch, Spent, Values
from mcsweep.execute.compiling import Compiler, Kernel
from mcsweep.kernels import chains, timing
from mcsweep.kernels.draws import DESCRIBERS
from mcsweep.kernels.driver import (
    CALL,
    ERROR_CODES,
    JOB,
    NO_ERROR,
    OUTPUT,
    TILE,
    Call,
    Job,
    Output,
    release_record,
    run_tile,
)
from mcsweep.kernels.intervals import JITTER, MEMO_SIZE
from mcsweep.kernels.parallel import run_tasks
from mcsweep.kernels.writers import form_of, require_state, write_truth, writer_for
from mcsweep.lanes.context import FIRST_FAILURE
from mcsweep.native.packing import owner_offsets, reader, size_of, to_words, writer
from mcsweep.native.returns import RESULT_CLASSES
from mcsweep.native.routines import exception_of
from mcsweep.program.rows import RowLayout
from mcsweep.program.stages import Role, Source, Stage
from mcsweep.random.streams import KEY_WORDS
from mcsweep.study.cells import Cell

Range = tuple[Cell, int, int]
ALIGNMENT = 16  # words: threads must not share a cache line, or the line beside it


def _aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def _draws_apart(stage: Stage, lanes: int) -> int:
    """An odd number of rows, or the elements that a sweep stores would crowd one set of the cache."""
    assert stage.entry
    return (len(stage.starts) * stage.entry.kept_draws | 1) * lanes


class Pipeline:
    """`example` is a cell whose prepared values have the types that all the cells' have.

    If it is a whole program's stages it takes any number of replicates. Otherwise Python gives it values, of the types
    in `given`, and a call does at most one tile, whose values last for `read`.
    """

    def __init__(
        self,
        compiler: Compiler,
        stages: Sequence[Stage],
        example: Cell,
        layout: RowLayout,
        given: dict[str, Any] | None,
        keeps_draws: bool,
    ) -> None:
        study, self._whole = compiler.constants.study, given is None
        self._constants, self._layout, self._levels = compiler.constants, layout, np.array(study.levels)
        self._keeps_draws, self._made = keeps_draws, timing.reading()
        self._width = min(TILE, study.size)
        self._write_given = writer(types.Tuple(list((given or {}).values())))
        self._kept: list[Any] = []  # what the tables point at
        self._kinds: dict[str, Any] = {}  # of the values in a record
        self._offsets: dict[str, int] = {}
        self._record_size = ERROR_CODES + len(stages)
        for key, kind in (given or {}).items():
            self._reserve(key, kind)
        self._kernels = {stage: self._add(compiler, stage, example) for stage in stages}
        made = {
            key: list(owner_offsets(self._kinds[key], at))
            for key, at in self._offsets.items()
            if key not in (given or ())
        }
        sampled = {key for stage in stages if stage.is_sampler for key in stage.links(Source.VALUE)}
        self._owners = np.array([at for key in sorted(made, key=sampled.__contains__) for at in made[key]], np.int64)
        self._early_owner_count = sum(len(made[key]) for key in made.keys() - sampled)

        with_arrays = [s for s in stages if not s.is_sampler and any(map(made.get, [*s.gives, *s.links(Source.VALUE)]))]
        early = [
            s for s in stages if any(other.depends_on(s) for other in with_arrays) or (with_arrays and not s.entry)
        ]
        self._stages, self._early_count = early + [stage for stage in stages if stage not in early], len(early)
        self._unchanging: dict[Stage, list[int]] = {}  # the constants of stages that take nothing from the cell
        self._setting_words: dict[tuple[str, Any], list[int]] = {}
        self._table = self._lay_out()
        self._scratch, self._last_count = np.empty((0, 0)), 0

    def _reserve(self, key: str, kind: Any) -> None:
        self._kinds[key], self._offsets[key] = kind, self._record_size
        self._record_size += size_of(kind)

    def _add(self, compiler: Compiler, stage: Stage, example: Cell) -> Kernel:
        kernel = compiler.kernel(stage, example, self._kinds)
        if stage.role is not Role.METHOD:
            for key, kind in zip(stage.gives, kernel.members, strict=False):
                self._reserve(key, kind)
        elif not (self._whole or stage.is_sampler):
            self._reserve(stage.gives[0], types.Tuple(kernel.members))
        return kernel

    def _lay_out(self) -> np.ndarray:
        """The table of calls. A thread's scratch is a tile's records, the rows' memos, and samplers' draws."""
        error_at = {stage: ERROR_CODES + index for index, stage in enumerate(self._stages)}
        memos_at = _aligned(TILE * self._record_size - JITTER)
        draws_at = _aligned(memos_at + MEMO_SIZE * len(self._layout.series))
        samplers = {stage: kernel.sampler for stage, kernel in self._kernels.items() if kernel.sampler}
        sizes = [self._elements(stage) * _draws_apart(stage, own.width) for stage, own in samplers.items()]
        end, self._copies_at = _aligned(draws_at + max(sizes, default=0)), dict[Stage, int]()
        for stage in samplers if self._keeps_draws else ():
            self._copies_at[stage], end = end, _aligned(end + math.prod(self._copies_shape(stage)))
        table, constants_at = [], 0
        for stage in self._stages:
            kernel = self._kernels[stage]
            outputs = [self._packed(OUTPUT, output) for output in self._outputs(stage, kernel)]
            call = Call(
                address=kernel.address,
                error_at=error_at[stage],
                needs_at=error_at.get(stage.needs, NO_ERROR) if stage.needs else NO_ERROR,
                value_at=self._offsets.get(stage.gives[0], 0) if stage.gives else 0,
                constants_at=constants_at,
                memos_at=memos_at,
                record_size=self._record_size,
                row_count=len(self._layout.series),
                outputs=np.array(outputs),
                output_count=len(outputs),
                levels=self._levels,
                level_count=len(self._levels),
                salt=self._constants.salt,
                chains=self._chains(stage, kernel, draws_at) if kernel.sampler else None,
            )
            table.append(self._packed(CALL, call))
            constants_at += KEY_WORDS + sum(argument.size for argument in kernel.arguments)
        self._scratch_size = end
        return np.array(table)

    def _outputs(self, stage: Stage, kernel: Kernel) -> list[Output]:
        """A sampler has one for each variable, whose writer only checks the start's shape."""
        targets, outputs = self._layout.targets.get(stage, []), []
        members = list(zip(kernel.members, accumulate(map(size_of, kernel.members), initial=0), strict=False))
        for (kind, offset), target in zip(members[len(members) - len(targets) :], targets, strict=True):
            if target is None:
                outputs.append(Output(0, 0, 0, None, None))
            elif stage.role is Role.MODEL or kernel.sampler:
                write = require_state if kernel.sampler else write_truth
                outputs.append(Output(write.address, offset, -1, form_of(kind), target))
            else:
                write, form = writer_for(kind.type)
                outputs.append(Output(write.address, offset, offset + size_of(kind.type), form, target))
        return outputs

    def _elements(self, stage: Stage) -> int:
        return len(self._layout.of[stage]) // len(self._levels)

    def _copies_shape(self, stage: Stage) -> tuple[int, int, int]:
        assert stage.entry
        return self._width, self._elements(stage), len(stage.starts) * stage.entry.kept_draws

    def _chains(self, stage: Stage, kernel: Kernel, draws_at: int) -> np.ndarray:
        assert stage.entry and kernel.sampler
        places = accumulate((argument.size for argument in kernel.arguments), initial=KEY_WORDS)
        inputs = [
            (1, self._offsets[port.link]) if port.source is Source.VALUE else (0, place)
            for port, place in zip(stage.ports[: -len(stage.starts)], places, strict=False)
            if port.source is not Source.RNG
        ]
        described = chains.Chains(
            kernel=kernel.sampler.address,
            summarise=chains.summarise_chains.address,
            describe=DESCRIBERS[kernel.sampler.width].address,
            width=kernel.sampler.width,
            inputs=np.array(inputs, np.int64),
            input_count=len(inputs),
            starts=np.array([self._offsets[port.link] for port in stage.starts]),
            chain_count=len(stage.starts),
            burn_in=stage.entry.settings["burn_in"],
            thin=stage.entry.settings["thin"],
            kept=stage.entry.kept_draws,
            by_median=stage.entry.summarised[0],
            shortest=stage.entry.summarised[1],
            draws_at=draws_at,
            draws_apart=_draws_apart(stage, kernel.sampler.width),
            copies_at=self._copies_at.get(stage, 0),
            element_count=self._elements(stage),
        )
        return self._packed(chains.CHAINS, described)

    def _packed(self, kind: Any, value: Any) -> np.ndarray:
        return np.array(to_words(kind, value, self._kept), np.int64)

    def _constants_of(self, stage: Stage, cell: Cell, kept: list[Any]) -> list[int]:
        if stage in self._unchanging:
            return self._unchanging[stage]
        random = stage.is_random
        words = list(self._constants.key(cell, stage)) if random else [0] * KEY_WORDS
        for port, (_, kind) in zip(stage.ports, self._kernels[stage].arguments, strict=True):
            if port.source is Source.SETTING:
                if (key := (port.name, cell.settings[port.name])) not in self._setting_words:
                    self._setting_words[key] = to_words(kind, port.argument(key[1]), self._kept)
                words += self._setting_words[key]
            elif port.source is Source.VALUE:
                words.append(self._offsets[port.link])
            elif port.source not in (Source.RNG, Source.LEVEL):
                words += to_words(kind, self._constants.value(cell, port), kept)
        if not random and all(port.source in (Source.FIXED, Source.VALUE, Source.LEVEL) for port in stage.ports):
            self._unchanging[stage] = words
            self._kept.append(kept[1:])
        return words

    def _scratch_for(self, threads: int) -> np.ndarray:
        if len(self._scratch) < threads:
            memory = np.zeros(threads * self._scratch_size + ALIGNMENT)
            start = -memory.ctypes.data // memory.itemsize % ALIGNMENT
            self._scratch = memory[start : start + threads * self._scratch_size].reshape(threads, -1)
        return self._scratch

    def run(
        self, ranges: list[Range], batch: Batch, slot: int, threads: int = 1, given: list[Any] | None = None
    ) -> Any:
        """Fill the batch's rows from `slot` on. If any stage failed, returns the slots in which each did."""
        first_slots = np.cumsum([0, *(stop - start for _, start, stop in ranges)])
        count, flawed = int(first_slots[-1]), np.empty(1 + first_slots[-1], np.int64)
        tiles_each = (
            1 if threads == 1 or any(s.is_sampler for s in self._stages) else 8
        )  # a tile of chains costs the same, full or not
        tile_size, kept = min(self._width, math.ceil(count / (threads * tiles_each))), list[Any]([self])
        constants = [
            [word for s in self._stages for word in self._constants_of(s, cell, kept)] for cell, _, _ in ranges
        ]
        drawn = np.array([self._write_given(values, kept) for values in given or [()]], np.int64)
        scratch, codes, flawed[0] = self._scratch_for(threads), np.empty((count, len(self._stages)), np.int64), 0
        scratch[:, : 0 if self._whole else count * self._record_size] = 0  # so that no result is left from before
        accounts = np.zeros((threads, len(ranges) + ALIGNMENT, timing.STAGES + len(self._stages)), np.int64)
        job = Job(
            calls=self._table,
            call_count=len(self._table),
            early_count=self._early_count,
            first_slots=first_slots,
            first_replicates=np.array([start for _, start, _ in ranges]),
            segment_count=len(ranges),
            constants=np.array(constants, np.int64),
            constants_size=len(constants[0]),
            given=drawn,
            given_size=drawn.shape[1],
            record_size=self._record_size,
            owners=self._owners,
            early_owner_count=self._early_owner_count if self._whole else 0,
            owner_count=len(self._owners) if self._whole else 0,
            rows=batch.rows[slot:],
            row_count=batch.rows.shape[1],
            owns_rows=self._whole,
            has_truth=self._layout.has_truth,
            posteriors=self._layout.posteriors,
            posterior_count=len(self._layout.posteriors),
            scratch=scratch,
            scratch_size=self._scratch_size,
            tile_size=tile_size,
            error_codes=codes,
            flawed=flawed,
            accounts=accounts,
            account_size=accounts.shape[2],
            accounts_apart=accounts[0].size,
        )
        run_tasks(run_tile, to_words(JOB, job, kept), kept, math.ceil(count / tile_size), threads)
        seconds = timing.seconds_in(accounts[:, : len(ranges)], np.diff(first_slots), self._made)
        batch.spent.append(Spent(self._stages, slot + first_slots[:-1], seconds))
        self._last_count, self._last_kept = count, kept[1:]  # the records still point at it
        order = np.argsort(slots := flawed[1 : 1 + flawed[0]])
        if self._whole:
            batch.doubtful.append(slot + slots[order])
        return self._report(codes[order], slots[order], batch, slot) if codes[order].any() else None

    def _report(self, codes: np.ndarray, flawed: np.ndarray, batch: Batch, first: int) -> dict[Stage, set[int]]:
        by_stage, explain = dict(zip(self._stages, codes.T, strict=True)), cache(exception_of)
        for stage, own in by_stage.items():
            is_cause = (own != 0) & (by_stage[stage.needs] == 0 if stage.needs in by_stage else True)
            by_code: dict[int, list[int]] = {}
            for slot, code in zip((first + flawed[is_cause]).tolist(), own[is_cause].tolist(), strict=True):
                by_code.setdefault(code, []).append(slot)
            for code, alike in by_code.items():
                sampler = self._kernels[stage].sampler
                is_its_own = sampler and code <= FIRST_FAILURE
                batch.report(
                    stage,
                    alike,
                    sampler.failures[FIRST_FAILURE - code].exception() if sampler and is_its_own else explain(code),
                )
        return {stage: set(flawed[own != 0].tolist()) for stage, own in by_stage.items()}

    def read(self, keys: set[str], failed: dict[Stage, set[int]] | None) -> list[Values]:
        """Copy these values out of the last tile's records, where they were made, and release the records."""
        records = self._scratch[0, : self._last_count * self._record_size].view(np.int64).reshape(self._last_count, -1)
        found: list[Values] = [{} for _ in records]
        lists = records.tolist()
        for stage in self._stages:
            for key in keys.intersection(stage.gives):
                is_result, read = stage.role is Role.METHOD, key in self._kinds and reader(self._kinds[key])
                for lane, (values, record) in enumerate(zip(found, lists, strict=True)):
                    if not read:
                        values[key] = self._draws(stage, lane)
                    elif is_result or not (failed and lane in failed[stage]):
                        value = read(record, self._offsets[key])
                        values[key] = list(map(_as_declared, value)) if is_result else value
        owners = (np.arange(0, records.size, self._record_size)[:, None] + self._owners).ravel()
        release_record(records, owners, len(owners))
        return found

    def _draws(self, stage: Stage, slot: int) -> list[Draws | None]:
        """Of each variable. An element that is not wanted has NaN."""
        assert stage.entry
        shape, results = self._copies_shape(stage), list[Draws | None]()
        kept = iter(self._scratch[0, self._copies_at[stage] :][: math.prod(shape)].reshape(shape)[slot])
        for target in self._layout.targets[stage]:
            if target is None:
                results.append(None)
                continue
            values = np.array([next(kept) if row >= 0 else np.full(shape[2], np.nan) for row in target[ROWS:]]).T
            own = values if target[LENGTH] >= 0 else values[:, 0]
            results.append(Draws(own, ABSENT, *stage.entry.summarised, len(stage.starts)))
        return results


def _as_declared(result: Any) -> Any:
    return RESULT_CLASSES[result._fields](*result) if isinstance(result, tuple) else result  # type: ignore[attr-defined]
