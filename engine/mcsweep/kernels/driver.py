"""A tile of replicates through every stage of a study.

A stage is a separately compiled routine: the model, a reduction to statistics, or a method. Stages pass values through
the replicate's record, whose first words hold each stage's failure, or 0. A method writes its results into rows.
"""

import math
from typing import NamedTuple

from mcsweep.columns import ERROR, FIELDS, STATUS, TRUTH, UNDEFINED
from mcsweep.kernels.parallel import STOP
from mcsweep.native.intrinsics import Floats, Words, at, floats, release, words
from mcsweep.native.packing import loader, struct_type
from mcsweep.native.routines import inline, routine, try_address


class Stage(NamedTuple):
    address: int  # of kernel(stage, constants, record, replicate, rows, scratch, lane)
    needs: int  # the stage whose failure is also this one's
    constants_at: int  # in a cell's constants
    result_at: int  # in the record, or 0 if the result is not wanted there
    first_row: int
    last_row: int
    targets: Words  # for each parameter its first row, or -1 if it is not wanted
    levels: Floats
    level_count: int
    scratch_at: int
    finish: int  # the address of finish(stage, job, scratch, rows, count), which runs once a tile, or 0
    chains: Words


class Job(NamedTuple):
    stages: Words
    stage_count: int
    first_slots: Words  # of each segment, and one more. A segment is a run of one cell's replicates
    first_replicates: Words
    segment_count: int
    constants: Words  # of each segment
    constants_size: int
    given: Words  # the start of each slot's record, if Python drew the data
    given_size: int
    record_size: int
    owners: Words  # the words of a record that hold references, to be released after each replicate
    owner_count: int
    truths: Words  # for each row, where its true value is in the record, or 0
    rows: Floats
    row_count: int  # for each replicate
    scratch: Floats  # for each thread: a tile's records, then the stages' own room
    scratch_size: int
    tile_size: int
    any_failure: Words


STAGE, JOB, STAGE_SIZE = struct_type(Stage), struct_type(Job), len(Stage._fields)
load_stage, load_job = loader(STAGE), loader(JOB)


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


@inline
def _segment_of(job: Job, slot: int) -> int:
    low, high = 0, job.segment_count
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if job.first_slots[middle] <= slot else (low, middle)
    return low


@routine
def _note_failures(job_words: Words, record: Words, rows: Floats) -> None:
    """A failed method's rows get minus its failure as their status. Without a true value, a row is undefined."""
    job = load_job(job_words)
    for k in range(job.row_count):
        if job.truths[k] and not abs(rows[k * FIELDS + TRUTH]) < math.inf:
            rows[k * FIELDS + TRUTH] = math.nan
            _clear(rows, k, k + 1, UNDEFINED)
    for index in range(job.stage_count):
        if record[index]:
            stage = load_stage(at(job.stages, index * STAGE_SIZE))
            _clear(rows, stage.first_row, stage.last_row, ERROR * record[index])
            job.any_failure[0] = 1


@routine
def run_tile(job_words: Words, tile: int, thread: int, control: Words) -> None:
    job = load_job(job_words)
    first = tile * job.tile_size
    count = min(job.tile_size, job.first_slots[job.segment_count] - first)
    scratch, tile_rows = at(job.scratch, thread * job.scratch_size), at(job.rows, first * job.row_count * FIELDS)
    segment = _segment_of(job, first)
    for lane in range(count):
        if control[STOP]:
            return
        slot = first + lane
        segment += slot == job.first_slots[segment + 1]
        replicate = job.first_replicates[segment] + slot - job.first_slots[segment]
        constants = at(job.constants, segment * job.constants_size)
        record, rows = words(at(scratch, lane * job.record_size)), at(tile_rows, lane * job.row_count * FIELDS)
        _clear(rows, 0, job.row_count, UNDEFINED)
        record[0] = 0
        for i in range(job.given_size):
            record[i] = job.given[slot * job.given_size + i]
        for index in range(job.stage_count):
            stage_words = at(job.stages, index * STAGE_SIZE)
            stage = load_stage(stage_words)
            record[index] = record[stage.needs]
            if stage.address and not record[index]:
                own = at(constants, stage.constants_at), record, replicate, rows, at(scratch, stage.scratch_at)
                record[index] = try_address(stage.address, (stage_words, own[0], own[1], own[2], own[3], own[4], lane))
        release_record(record, job.owners, job.owner_count)
    for index in range(job.stage_count):
        stage_words = at(job.stages, index * STAGE_SIZE)
        stage = load_stage(stage_words)
        if stage.finish:
            failure = try_address(stage.finish, (job_words, index, scratch, tile_rows, count))
            for lane in range(count if failure else 0):
                words(scratch)[lane * job.record_size + index] = failure
    for lane in range(count):
        record, rows = words(at(scratch, lane * job.record_size)), at(tile_rows, lane * job.row_count * FIELDS)
        trouble = 0
        for index in range(job.stage_count):
            trouble |= record[index]
        for k in range(job.row_count):
            truth = floats(record)[job.truths[k]] if job.truths[k] and not record[0] else math.nan
            rows[k * FIELDS + TRUTH] = truth
            trouble |= not abs(truth) < math.inf
        if trouble:
            _note_failures(job_words, record, rows)
