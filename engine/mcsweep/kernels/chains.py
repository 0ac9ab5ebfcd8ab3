"""Gibbs chains in lockstep, one replicate to a SIMD lane.

A sweep's noise does not depend on the state, so it is drawn a block at a time. The user's step then runs over the
block as a loop across lanes, which LLVM vectorises.
"""

import math
from typing import NamedTuple

from mcsweep.columns import FIELDS
from mcsweep.kernels.draws import write_draws
from mcsweep.kernels.driver import OUTPUT_SIZE, Call, load_call, load_output
from mcsweep.kernels.parallel import STOP
from mcsweep.kernels.writers import ROWS
from mcsweep.native.intrinsics import Floats, Words, address_of, at, words
from mcsweep.native.packing import loader, struct_type
from mcsweep.native.routines import inline, routine, try_address
from mcsweep.random import lanes
from mcsweep.random.gamma import gamma_constants
from mcsweep.random.lanes import BLOCK, BLOCK_SIZE, LANES, SHAPE_SIZE, STREAMS_SIZE

TRACE_SIZE = BLOCK_SIZE + LANES  # one variable before a block, and after each of its sweeps
LANE_ERRORS, SHAPES = STREAMS_SIZE, STREAMS_SIZE + LANES


class ChainBuffer(NamedTuple):
    """What a sampler's buffer holds: its streams, each lane's error code, its gammas' shapes, then these."""

    variables: int
    normals: int
    uniforms: int
    gammas: int
    stats_at: int
    noise_at: int
    trace_at: int
    size: int

    @classmethod
    def of(cls, variables: int, statistics: int, normals: int, uniforms: int, gammas: int) -> "ChainBuffer":
        stats_at = SHAPES + gammas * SHAPE_SIZE
        noise_at = stats_at + statistics * LANES
        trace_at = noise_at + (normals + uniforms + gammas) * BLOCK_SIZE
        return cls(
            variables, normals, uniforms, gammas, stats_at, noise_at, trace_at, trace_at + variables * TRACE_SIZE
        )


class Chains(NamedTuple):
    sweep: int  # the address of sweep(buffer, prior), which advances every lane by one block
    prior: Words
    offsets: Words
    burn_in: int
    thin: int
    kept: int
    draws_at: int  # in the thread's scratch: for each wanted variable, `kept` rows of one draw for each replicate


CHAIN_BUFFER, CHAINS = struct_type(ChainBuffer), struct_type(Chains)
_load_offsets, _load_chains = loader(CHAIN_BUFFER), loader(CHAINS)


@routine
def set_shape(buffer: Floats, gamma: int, lane: int, shape: float) -> None:
    if not 0 < shape < math.inf:
        raise ValueError("a gamma's shape must be finite and above 0")
    shapes = at(buffer, SHAPES + gamma * SHAPE_SIZE + lane)
    shapes[lanes.SHAPE] = shape
    shapes[lanes.D], shapes[lanes.C] = gamma_constants(shape)


@routine
def _draw_noise(buffer: Floats, offsets_words: Words) -> None:
    offsets, streams = _load_offsets(offsets_words), words(buffer)
    noise = at(buffer, offsets.noise_at)
    for i in range(offsets.normals):
        lanes.normal_block(streams, at(noise, i * BLOCK_SIZE))
    for i in range(offsets.uniforms):
        lanes.uniform_block(streams, at(noise, (offsets.normals + i) * BLOCK_SIZE))
    for i in range(offsets.gammas):
        out = at(noise, (offsets.normals + offsets.uniforms + i) * BLOCK_SIZE)
        lanes.gamma_block(streams, at(buffer, SHAPES + i * SHAPE_SIZE), out)


@inline
def _first_row(call: Call, variable: int) -> int:
    target = load_output(at(call.outputs, variable * OUTPUT_SIZE)).target
    return target[ROWS] if address_of(target) else -1


@routine
def run_chains(call_words: Words, scratch: Floats, rows: Floats, count: int, control: Words) -> None:
    """Run the chains that a tile's replicates have started, and summarise them."""
    call = load_call(call_words)
    chains, buffer = _load_chains(call.chains), at(scratch, call.buffer_at)
    errors = words(at(scratch, call.error_at))
    offsets = _load_offsets(chains.offsets)
    for lane in range(LANES):
        words(buffer)[LANE_ERRORS + lane] = 0
        if lane >= count or errors[lane * call.record_size]:  # an idle lane still draws, so it needs valid shapes
            words(buffer)[LANE_ERRORS + lane] = -1
            for gamma in range(offsets.gammas):
                set_shape(buffer, gamma, lane, 1e9)
    kept, row = 0, chains.burn_in + chains.thin  # `row` is the next sweep to keep, counted from this block's start
    while kept < chains.kept:
        if control[STOP]:
            return
        _draw_noise(buffer, chains.offsets)
        try_address(chains.sweep, (buffer, chains.prior))
        while row <= BLOCK and kept < chains.kept:
            out = at(scratch, chains.draws_at + kept * count)
            for variable in range(offsets.variables):
                if _first_row(call, variable) >= 0:
                    trace = at(buffer, offsets.trace_at + variable * TRACE_SIZE + row * LANES)
                    for lane in range(count):
                        out[lane] = trace[lane]
                    out = at(out, chains.kept * count)
            kept, row = kept + 1, row + chains.thin
        row -= BLOCK
        for variable in range(offsets.variables):
            trace = at(buffer, offsets.trace_at + variable * TRACE_SIZE)
            for lane in range(LANES):
                trace[lane] = trace[BLOCK_SIZE + lane]
    draws = at(scratch, chains.draws_at)
    for variable in range(offsets.variables):
        if _first_row(call, variable) >= 0:
            first = at(rows, _first_row(call, variable) * FIELDS)
            write_draws(draws, chains.kept, count, call.levels, call.level_count, first, call.row_count * FIELDS)
            draws = at(draws, chains.kept * count)
    for lane in range(count):
        if words(buffer)[LANE_ERRORS + lane] > 0:
            errors[lane * call.record_size] = words(buffer)[LANE_ERRORS + lane]
