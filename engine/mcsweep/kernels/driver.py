"""A tile of replicates through every compiled stage of a program.

Stages pass values through each replicate's record, which is a run of 64-bit words:

    | its cell's constants | its number | 0 | each stage's error code | values given by Python | stages' values |

An error code is 0, or the address of an exception. The stages that make or read arrays run one replicate at a time, so
that a thread holds one dataset unless a sampler needs them; the others then run across the whole tile.
"""

import math
from functools import partial
from typing import NamedTuple

from mcsweep.columns import FIELDS, OK, STATUS, TRUTH, UNDEFINED
from mcsweep.kernels.intervals import finish_ranks
from mcsweep.kernels.timing import TIMED, charge, is_timed
from mcsweep.native.intrinsics import Floats, Words, address_of, at, clock, prefetch, release, take_next, words
from mcsweep.native.loops import filling
from mcsweep.native.packing import loader, struct_type
from mcsweep.native.routines import inline, routine, try_address

TILE = 32  # replicates
CONSTANTS, REPLICATE, NO_ERROR, ERROR_CODES = range(4)  # offsets in a record


class Output(NamedTuple):
    """One of a stage's values that goes into rows: a method's result, or a model's truth."""

    writer: int  # the address of one of kernels.writers
    value_at: int  # among the stage's values
    defined_at: int  # of a flag there, or -1 if it always is
    form: Words
    target: Words  # or 0 if it is not wanted


class Call(NamedTuple):
    """How the driver calls a stage."""

    address: int  # of kernel(call, scratch, rows, first lane, last lane, control)
    error_at: int  # in the record
    needs_at: int  # the error code that would also be this stage's
    value_at: int  # in the record, or 0 if its value is not wanted there
    constants_at: int  # in a cell's constants
    memos_at: int  # in the thread's scratch
    record_size: int
    row_count: int  # of a replicate
    outputs: Words
    output_count: int
    levels: Floats
    level_count: int
    salt: int  # with a stage's key and a replicate's number, this breaks ties in its ranks
    chains: Words


class Job(NamedTuple):
    calls: Words
    call_count: int
    early_count: int  # the first stages, which run one replicate at a time
    first_slots: Words  # of each segment, and one more. A segment is a run of one cell's replicates
    first_replicates: Words
    segment_count: int
    constants: Words  # of each segment
    constants_size: int
    given: Words  # for each slot
    given_size: int
    record_size: int
    owners: Words  # the words of a record that hold references, to be released after each replicate
    early_owner_count: int  # the rest are of arrays that a sampler reads, and are released after the tile
    owner_count: int
    rows: Floats
    row_count: int
    owns_rows: int  # whether no other stage writes them, so that they are to be blanked first and checked after
    has_truth: Words  # for each of a replicate's rows
    posteriors: Words  # those of them that are a posterior's
    posterior_count: int
    scratch: Floats  # for each thread: a tile's records, the rows' memos, and samplers' draws
    scratch_size: int
    tile_size: int
    flawed: Words  # gets a count, from 0, and so many slots
    error_codes: Words  # those slots by stages
    accounts: Words  # of time, by thread and segment, all 0 to begin with
    account_size: int
    accounts_apart: int  # between threads


OUTPUT, CALL, JOB = struct_type(Output), struct_type(Call), struct_type(Job)
OUTPUT_SIZE, CALL_SIZE = len(Output._fields), len(Call._fields)
load_output, load_call, _load_job = loader(OUTPUT), loader(CALL), loader(JOB)


@partial(routine, has_pools=False)  # Python calls it, from another thread than made the arrays
def release_record(record: Words, owners: Words, count: int) -> None:
    for i in range(count):
        record[owners[i]] = release(record[owners[i]])


_release_own = inline(release_record.function)


_blank = filling([math.nan] * STATUS + [UNDEFINED])


@inline
def _is_flawed(job: Job, record: Words, rows: Floats) -> bool:
    """Whether it has an error code, or a row that is not ok or lacks its truth."""
    for index in range(job.call_count):
        if record[ERROR_CODES + index]:
            return True
    for k in range(job.row_count if job.owns_rows else 0):
        if rows[k * FIELDS + STATUS] != OK or (job.has_truth[k] and not abs(rows[k * FIELDS + TRUTH]) < math.inf):
            return True
    return False


@routine
def run_tile(job_words: Words, tile: int, thread: int, control: Words) -> None:
    job = _load_job(job_words)
    first = tile * job.tile_size
    count = min(job.tile_size, job.first_slots[job.segment_count] - first)
    scratch, rows = at(job.scratch, thread * job.scratch_size), at(job.rows, first * job.row_count * FIELDS)
    segment, beyond = 0, job.segment_count
    while beyond - segment > 1:
        middle = (segment + beyond) >> 1
        segment, beyond = (middle, beyond) if job.first_slots[middle] <= first else (segment, middle)
    for k in range(count * job.row_count if job.owns_rows else 0):
        _blank(at(rows, k * FIELDS))
        for field in (0, FIELDS // 2):  # the next tile's
            prefetch(at(rows, (count * job.row_count + k) * FIELDS + field))

    accounts, first_segment = at(job.accounts, thread * job.accounts_apart), segment
    timed = first + count > job.first_slots[segment + 1] or is_timed(at(accounts, segment * job.account_size), tile)
    last = clock() if timed else 0
    for lane in range(count):
        slot, record = first + lane, words(at(scratch, lane * job.record_size))
        segment += slot == job.first_slots[segment + 1]
        record[CONSTANTS] = address_of(at(job.constants, segment * job.constants_size))
        record[REPLICATE] = job.first_replicates[segment] + slot - job.first_slots[segment]
        for i in range(job.given_size):
            record[ERROR_CODES + job.call_count + i] = job.given[slot * job.given_size + i]
        account = at(accounts, segment * job.account_size)
        account[TIMED] += timed
        for index in range(job.early_count):
            call_words = at(job.calls, index * CALL_SIZE)
            try_address(load_call(call_words).address, (call_words, scratch, rows, lane, lane + 1, control))
            if timed:
                before, last = last, clock()
                charge(account, index, last - before)
        if job.early_owner_count:
            _release_own(record, job.owners, job.early_owner_count)

    for index in range(job.early_count, job.call_count):
        call_words = at(job.calls, index * CALL_SIZE)
        error = try_address(load_call(call_words).address, (call_words, scratch, rows, 0, count, control))
        for lane in range(count if error else 0):
            codes = words(at(scratch, lane * job.record_size + ERROR_CODES))
            codes[index] = codes[index] or error
        if timed:
            before, last = last, clock()
            for own in range(first_segment, segment + 1):
                lanes = min(first + count, job.first_slots[own + 1]) - max(first, job.first_slots[own])
                charge(at(accounts, own * job.account_size), index, (last - before) * lanes // count)

    for i in range(job.posterior_count if job.owns_rows else 0):
        finish_ranks(at(rows, job.posteriors[i] * FIELDS), job.row_count * FIELDS, count)
    for lane in range(count):
        record, own_rows = words(at(scratch, lane * job.record_size)), at(rows, lane * job.row_count * FIELDS)
        if job.owner_count > job.early_owner_count:
            _release_own(record, job.owners, job.owner_count)
        if _is_flawed(job, record, own_rows):
            place = take_next(job.flawed)
            job.flawed[1 + place] = first + lane
            for index in range(job.call_count):
                job.error_codes[place * job.call_count + index] = record[ERROR_CODES + index]
