"""A tile's Gibbs chains, a group of replicates at a time, one to a SIMD lane.

A kernel stops as soon as any lane cannot go on. The group is then run again without that replicate, which has failed
or waits for a later group. Idle lanes repeat the first, so they never stop it on their own account.
"""

from typing import NamedTuple

import numpy as np

from mcsweep.columns import FIELDS, LENGTH, ROWS
from mcsweep.declare.answers import ABSENT
from mcsweep.kernels.draws import MOST_LANES, jitter_of, write_draws
from mcsweep.kernels.driver import CONSTANTS, OUTPUT_SIZE, REPLICATE, Call, load_call, load_output
from mcsweep.kernels.parallel import STOP
from mcsweep.kernels.samples import refine
from mcsweep.lanes.chain import Sweeps
from mcsweep.lanes.context import INTERRUPTED, LANES_DIFFER, SHORT_OF_MEMORY
from mcsweep.native.intrinsics import (
    Floats,
    Words,
    address_of,
    at,
    floats,
    floats_at,
    keep_alive,
    stack,
    trailing_zeros,
    words,
    words_at,
)
from mcsweep.native.packing import loader, storer, struct_type
from mcsweep.native.routines import inline, routine, try_address
from mcsweep.random.streams import STREAM_WORDS, seed_stream

FIRST_MEMORY = 2**15  # words for a kernel's arrays. It gets more whenever it asks
CHAIN_SHIFT = 53  # a chain's number goes in these upper bits of its replicate's
SWEEPS_SIZE, STREAMS_SIZE, SLOTS_SIZE = len(Sweeps._fields) + 1, STREAM_WORDS * MOST_LANES, MOST_LANES + 1


class Chains(NamedTuple):
    kernel: int  # the address of kernel(sweeps, outcome)
    summarise: int  # and of summarise_chains
    describe: int  # and of the describer for its width
    width: int
    inputs: Words  # for each argument but the state: whether it is in the record or the constants, and its offset
    input_count: int
    starts: Words  # for each chain: the offset of its first state in the record
    chain_count: int
    burn_in: int
    thin: int
    kept: int  # of each chain
    by_median: int
    shortest: int
    draws_at: int  # in the thread's scratch: for each wanted element, a row of lanes for each draw
    draws_apart: int
    copies_at: int  # there too, or 0: for each replicate and wanted element, its draws
    element_count: int


CHAINS, SWEEPS = struct_type(Chains), struct_type(Sweeps)
_load_chains, load_sweeps, _store_sweeps = loader(CHAINS), loader(SWEEPS), storer(SWEEPS)


@inline
def _record(call: Call, scratch: Floats, slot: int) -> Words:
    return words(at(scratch, slot * call.record_size))


@inline
def _start_error(call: Call, chains: Chains, record: Words) -> int:
    """The error code of the stages before, or of a first state that has not the shape of its truth."""
    error = record[call.needs_at]
    for chain in range(chains.chain_count):
        for variable in range(call.output_count):
            output = load_output(at(call.outputs, variable * OUTPUT_SIZE))
            if address_of(output.target) and not error:
                value = at(record, chains.starts[chain] + output.value_at)
                error = try_address(output.writer, (value, output.form, output.target))
    return error


@routine
def _sweep(call_words: Words, scratch: Floats, slots: Words, memory: Floats, size: int, control: Words) -> int:
    """Run the chains of the replicates in these slots. Returns the kernel's code, with its lanes in slots[-1]."""
    call = load_call(call_words)
    chains, job, streams = _load_chains(call.chains), words(stack(SWEEPS_SIZE)), words(stack(STREAMS_SIZE))
    width, stream, outcome = chains.width, words(stack(STREAM_WORDS)), at(job, SWEEPS_SIZE - 1)
    tables = np.empty(width * (chains.input_count + 1) + call.output_count, np.int64)
    sources, targets = words(tables), at(words(tables), width * (chains.input_count + 1))
    for variable in range(call.output_count):
        targets[variable] = address_of(load_output(at(call.outputs, variable * OUTPUT_SIZE)).target)
    outcome[0] = chain = 0
    while chain < chains.chain_count and not outcome[0]:
        for lane in range(width):
            record = _record(call, scratch, slots[lane])
            constants = at(words_at(record[CONSTANTS]), call.constants_at)
            for i in range(chains.input_count + 1):
                is_state = i == chains.input_count
                holder = record if is_state or chains.inputs[2 * i] else constants
                source = at(holder, chains.starts[chain] if is_state else chains.inputs[2 * i + 1])
                sources[i * width + lane] = (address_of(source) - address_of(sources)) >> 3
            seed_stream(stream, constants, record[REPLICATE] + (chain << CHAIN_SHIFT))
            for i in range(STREAM_WORDS):
                streams[i * width + lane] = stream[i]
        first, draws = (address_of(memory) + 63) & -64, at(scratch, chains.draws_at + chain * chains.kept * width)
        room, lengths = (first, address_of(at(memory, size))), (chains.burn_in, chains.thin, chains.kept)
        _store_sweeps(
            job, (1, sources, streams, *room, targets, draws, chains.draws_apart, *lengths, at(control, STOP))
        )
        outcome[0] = try_address(chains.kernel, (job, outcome)) or outcome[0]
        chain += 1
    keep_alive(tables)
    slots[-1] = job[0]
    return outcome[0]


@routine
def summarise_chains(call_words: Words, scratch: Floats, rows: Floats, slots: Words, used: int) -> None:
    call = load_call(call_words)
    chains, places, jitters = _load_chains(call.chains), words(stack(MOST_LANES)), stack(MOST_LANES)
    width, count, element = chains.width, chains.chain_count * chains.kept, 0
    column = np.empty(count)
    for lane in range(used):
        record = _record(call, scratch, slots[lane])
        jitters[lane] = jitter_of(call.salt + words_at(record[CONSTANTS])[call.constants_at] + record[REPLICATE])
    for variable in range(call.output_count):
        target = load_output(at(call.outputs, variable * OUTPUT_SIZE)).target
        for j in range(abs(target[LENGTH]) if address_of(target) else 0):
            if target[ROWS + j] < 0:
                continue
            draws = at(scratch, chains.draws_at + element * chains.draws_apart)
            for lane in range(width):
                places[lane] = address_of(at(rows, (slots[lane] * call.row_count + target[ROWS + j]) * FIELDS))
            unfinished = write_draws(
                chains.describe,
                draws,
                count,
                width,
                used,
                chains.chain_count,
                call.levels,
                call.level_count,
                places,
                jitters,
            )
            for lane in range(used):
                copy = at(scratch, chains.copies_at + (slots[lane] * chains.element_count + element) * count)
                for i in range(count if chains.copies_at else 0):
                    copy[i] = draws[i * width + lane]
                if chains.by_median or chains.shortest or unfinished >> lane & 1:
                    for i in range(count):
                        column[i] = draws[i * width + lane]
                    how, own = (ABSENT, ABSENT, chains.by_median, chains.shortest), floats_at(places[lane])
                    refine(floats(column), count, *how, call.levels, call.level_count, own)
            element += 1
    keep_alive(column)


@routine
def run_chains(call_words: Words, scratch: Floats, rows: Floats, first: int, last: int, control: Words) -> None:
    call = load_call(call_words)
    chains, slots, waiting = _load_chains(call.chains), at(words(stack(SLOTS_SIZE)), 1), 0
    for slot in range(first, last):
        record = _record(call, scratch, slot)
        record[call.error_at] = _start_error(call, chains, record)
        waiting |= (record[call.error_at] == 0) << slot
    memory, candidates = np.empty(FIRST_MEMORY), waiting
    while waiting:
        left, used = candidates, 0
        for lane in range(chains.width):
            slots[lane], used = trailing_zeros(left) if left else slots[0], used + (left != 0)
            left &= left - 1
        code = _sweep(call_words, scratch, slots, floats(memory), len(memory), control)
        if code == INTERRUPTED:
            return
        if code == SHORT_OF_MEMORY:
            memory = np.empty(4 * len(memory))
            continue
        if not code:
            code = try_address(chains.summarise, (call_words, scratch, rows, slots, used))
            slots[-1] = -1
        for lane in range(used):
            if slots[-1] >> lane & 1:
                candidates &= ~(1 << slots[lane])
                if code != LANES_DIFFER:
                    waiting &= ~(1 << slots[lane])
                    _record(call, scratch, slots[lane])[call.error_at] = code
        candidates = candidates if candidates and code else waiting
    keep_alive(memory)
