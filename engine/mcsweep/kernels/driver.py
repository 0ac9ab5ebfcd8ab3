"""A tile of replicates through every stage of a study.

A stage is a separately compiled routine: the model, a reduction to statistics, or a method. Stages pass values through
each replicate's record, and a method writes its results into rows. The stages that make or read arrays run one
replicate at a time, so that a thread holds one dataset; the others then run across the whole tile.
"""

import math
from typing import NamedTuple

from mcsweep.columns import ERROR, FIELDS, STATUS, TRUTH, UNDEFINED
from mcsweep.native.intrinsics import Floats, Words, address_of, at, floats, release, words
from mcsweep.native.packing import loader, struct_type
from mcsweep.native.routines import inline, routine, try_address

# A record begins with the address of its cell's constants, its number, a zero, and each stage's failure or 0.
CONSTANTS, REPLICATE, NO_FAILURE, MODEL_FAILURE = range(4)


class Stage(NamedTuple):
    address: int  # of kernel(stage, scratch, rows, first lane, last lane, control)
    finish: int  # the address of finish(stage, scratch, rows, count), which follows it once a tile, or 0
    failure_at: int  # in the record
    needs: int  # the place of the failure that would also be this stage's
    result_at: int  # in the record, or 0 if the result is not wanted there
    constants_at: int  # in a cell's constants
    room_at: int  # in the thread's scratch
    record_size: int
    row_count: int  # of a replicate
    first_row: int  # of this stage's
    last_row: int
    targets: Words  # for each parameter its first row, or -1 if it is not wanted
    levels: Floats
    level_count: int
    chains: Words


class Job(NamedTuple):
    stages: Words
    stage_count: int
    early_count: int  # the first stages, which run one replicate at a time
    first_slots: Words  # of each segment, and one more. A segment is a run of one cell's replicates
    first_replicates: Words
    segment_count: int
    constants: Words  # of each segment
    constants_size: int
    given: Words  # each slot's data and truths, if Python drew them
    given_size: int
    record_size: int
    owners: Words  # the words of a record that hold references, to be released after each replicate
    owner_count: int
    truths: Words  # for each row, where its true value is in the record, or 0
    rows: Floats
    row_count: int
    scratch: Floats  # for each thread: a tile's records, then the stages' own room
    scratch_size: int
    tile_size: int
    any_failure: Words


STAGE, JOB, STAGE_SIZE = struct_type(Stage), struct_type(Job), len(Stage._fields)
load_stage, _load_job = loader(STAGE), loader(JOB)


@inline
def _clear(rows: Floats, first: int, last: int, status: float) -> None:
    for k in range(first, last):
        for field in range(TRUTH + 1, STATUS):
            rows[k * FIELDS + field] = math.nan
        rows[k * FIELDS + STATUS] = status


@routine
def release_record(record: Words, owners: Words, count: int) -> None:
    for i in range(count):
        record[owners[i]] = release(record[owners[i]])


@routine
def _note_failures(job_words: Words, record: Words, rows: Floats) -> None:
    """A failed method's rows get minus its failure as their status. Without a true value, a row is undefined."""
    job = _load_job(job_words)
    for k in range(job.row_count):
        if job.truths[k] and (record[MODEL_FAILURE] or not abs(rows[k * FIELDS + TRUTH]) < math.inf):
            rows[k * FIELDS + TRUTH] = math.nan
            _clear(rows, k, k + 1, UNDEFINED)
    for index in range(job.stage_count):
        stage = load_stage(at(job.stages, index * STAGE_SIZE))
        if record[stage.failure_at]:
            _clear(rows, stage.first_row, stage.last_row, ERROR * record[stage.failure_at])
            job.any_failure[0] = 1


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
    _clear(rows, 0, count * job.row_count, UNDEFINED)

    for lane in range(count):
        slot, record = first + lane, words(at(scratch, lane * job.record_size))
        segment += slot == job.first_slots[segment + 1]
        record[CONSTANTS] = address_of(at(job.constants, segment * job.constants_size))
        record[REPLICATE] = job.first_replicates[segment] + slot - job.first_slots[segment]
        for i in range(job.given_size):
            record[MODEL_FAILURE + job.stage_count + i] = job.given[slot * job.given_size + i]
        for index in range(job.early_count):
            stage_words = at(job.stages, index * STAGE_SIZE)
            try_address(load_stage(stage_words).address, (stage_words, scratch, rows, lane, lane + 1, control))
        if job.owner_count:
            release_record(record, job.owners, job.owner_count)

    trouble = 0
    for index in range(job.stage_count):
        stage_words = at(job.stages, index * STAGE_SIZE)
        stage = load_stage(stage_words)
        if index >= job.early_count and stage.address:
            try_address(stage.address, (stage_words, scratch, rows, 0, count, control))
        failure = try_address(stage.finish, (stage_words, scratch, rows, count, control)) if stage.finish else 0
        for lane in range(count):
            record = words(at(scratch, lane * job.record_size))
            if failure or not stage.address:  # a stage with no address is plain Python's
                record[stage.failure_at] = failure or record[stage.needs]
            trouble |= record[stage.failure_at]

    for k in range(job.row_count):
        for lane in range(count):
            truth = floats(scratch)[lane * job.record_size + job.truths[k]] if job.truths[k] else math.nan
            rows[(lane * job.row_count + k) * FIELDS + TRUTH] = truth
            trouble |= not abs(truth) < math.inf
    for lane in range(count if trouble else 0):
        _note_failures(job_words, words(at(scratch, lane * job.record_size)), at(rows, lane * job.row_count * FIELDS))
