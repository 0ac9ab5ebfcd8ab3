"""Gibbs chains in lockstep, one replicate to a SIMD lane.

A sweep's noise does not depend on the state, so it is drawn a block at a time. The user's step then runs over the
block as a loop across lanes, which LLVM vectorises.
"""

import math
from typing import NamedTuple

from mcsweep.columns import FIELDS
from mcsweep.kernels.draws import write_draws
from mcsweep.kernels.driver import load_stage
from mcsweep.kernels.parallel import STOP
from mcsweep.native.intrinsics import Floats, Words, at, words
from mcsweep.native.packing import loader, struct_type
from mcsweep.native.routines import routine, try_address
from mcsweep.random import lanes
from mcsweep.random.gamma import gamma_constants
from mcsweep.random.lanes import BLOCK, BLOCK_SIZE, LANES, SHAPE_SIZE, STREAMS_SIZE

TRACE_SIZE = BLOCK_SIZE + LANES  # one variable before a block, and after each of its sweeps
FAILURES, SHAPES = STREAMS_SIZE, STREAMS_SIZE + LANES


class Layout(NamedTuple):
    """A sampler's room: its streams, each lane's failure, its gammas' shapes, then these."""

    variables: int
    normals: int
    uniforms: int
    gammas: int
    stats_at: int
    noise_at: int
    trace_at: int
    size: int

    @classmethod
    def of(cls, variables: int, statistics: int, normals: int, uniforms: int, gammas: int) -> "Layout":
        stats_at = SHAPES + gammas * SHAPE_SIZE
        noise_at = stats_at + statistics * LANES
        trace_at = noise_at + (normals + uniforms + gammas) * BLOCK_SIZE
        return cls(
            variables, normals, uniforms, gammas, stats_at, noise_at, trace_at, trace_at + variables * TRACE_SIZE
        )


class Chains(NamedTuple):
    sweep: int  # the address of sweep(room, prior), which advances every lane by one block
    prior: Words
    layout: Words
    burn_in: int
    thin: int
    kept: int
    draws_at: int  # in the thread's scratch: for each wanted variable, `kept` rows of one draw for each replicate


LAYOUT, CHAINS = struct_type(Layout), struct_type(Chains)
_load_layout, _load_chains = loader(LAYOUT), loader(CHAINS)


@routine
def set_shape(room: Floats, gamma: int, lane: int, shape: float) -> None:
    if not 0 < shape < math.inf:
        raise ValueError("a gamma's shape must be finite and above 0")
    shapes = at(room, SHAPES + gamma * SHAPE_SIZE + lane)
    shapes[lanes.SHAPE] = shape
    shapes[lanes.D], shapes[lanes.C] = gamma_constants(shape)


@routine
def _draw_noise(room: Floats, layout_words: Words) -> None:
    layout, streams = _load_layout(layout_words), words(room)
    noise = at(room, layout.noise_at)
    for i in range(layout.normals):
        lanes.normal_block(streams, at(noise, i * BLOCK_SIZE))
    for i in range(layout.uniforms):
        lanes.uniform_block(streams, at(noise, (layout.normals + i) * BLOCK_SIZE))
    for i in range(layout.gammas):
        out = at(noise, (layout.normals + layout.uniforms + i) * BLOCK_SIZE)
        lanes.gamma_block(streams, at(room, SHAPES + i * SHAPE_SIZE), out)


@routine
def run_chains(stage_words: Words, scratch: Floats, rows: Floats, count: int, control: Words) -> None:
    """Run the chains that a tile's replicates have started, and summarise them."""
    stage = load_stage(stage_words)
    chains, room = _load_chains(stage.chains), at(scratch, stage.room_at)
    failures = words(at(scratch, stage.failure_at))
    layout = _load_layout(chains.layout)
    for lane in range(LANES):
        words(room)[FAILURES + lane] = 0
        if lane >= count or failures[lane * stage.record_size]:  # an idle lane still draws, so it needs valid shapes
            words(room)[FAILURES + lane] = -1
            for gamma in range(layout.gammas):
                set_shape(room, gamma, lane, 1e9)
    kept, row = 0, chains.burn_in + chains.thin  # `row` is the next sweep to keep, counted from this block's start
    while kept < chains.kept:
        if control[STOP]:
            return
        _draw_noise(room, chains.layout)
        try_address(chains.sweep, (room, chains.prior))
        while row <= BLOCK and kept < chains.kept:
            out = at(scratch, chains.draws_at + kept * count)
            for variable in range(layout.variables):
                if stage.targets[variable] >= 0:
                    trace = at(room, layout.trace_at + variable * TRACE_SIZE + row * LANES)
                    for lane in range(count):
                        out[lane] = trace[lane]
                    out = at(out, chains.kept * count)
            kept, row = kept + 1, row + chains.thin
        row -= BLOCK
        for variable in range(layout.variables):
            trace = at(room, layout.trace_at + variable * TRACE_SIZE)
            for lane in range(LANES):
                trace[lane] = trace[BLOCK_SIZE + lane]
    draws = at(scratch, chains.draws_at)
    for variable in range(layout.variables):
        if stage.targets[variable] >= 0:
            first = at(rows, stage.targets[variable] * FIELDS)
            write_draws(draws, chains.kept, count, stage.levels, stage.level_count, first, stage.row_count * FIELDS)
            draws = at(draws, chains.kept * count)
    for lane in range(count):
        if words(room)[FAILURES + lane] > 0:
            failures[lane * stage.record_size] = words(room)[FAILURES + lane]
