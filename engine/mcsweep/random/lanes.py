"""Blocks of variates for 32 chains at once. A block is BLOCK rows of LANES values.

Each lane has two streams. The main one moves in step with the other lanes and is stored across them, so that it
vectorises. The spare one serves the rare retries, so that no lane's values depend on its neighbours.
"""

from numba import uint64

from mcsweep.native.intrinsics import Floats, Words, as_float, at, stack, trailing_zeros, words
from mcsweep.native.routines import inline, routine
from mcsweep.random.elementary import ONE
from mcsweep.random.gamma import propose_gamma, settle_gamma, small_shape_factor
from mcsweep.random.normal import propose, settle
from mcsweep.random.streams import STREAM_WORDS, next_word, run_eight_streams, unit

LANES = 32
BLOCK = 16  # part of the stream's definition, unlike LANES
BLOCK_SIZE = BLOCK * LANES
STREAMS_SIZE = 2 * STREAM_WORDS * LANES
SHAPE, D, C, SHAPE_SIZE = 0, LANES, 2 * LANES, 3 * LANES  # the rows that describe one gamma
COARSE = 2.0**-13


@inline
def spare_stream(streams: Words, lane: int) -> Words:
    return at(streams, STREAM_WORDS * (LANES + lane))


@inline
def start_main_stream(streams: Words, lane: int) -> None:
    """Seed a lane's main stream from its spare one."""
    for i in range(3):
        streams[i * LANES + lane] = next_word(spare_stream(streams, lane))
    streams[3 * LANES + lane] = 1


@inline
def _fill_words(streams: Words, out: Words, rows: int) -> None:
    for lane in range(0, LANES, 8):
        run_eight_streams(at(streams, lane), at(out, lane), LANES, rows)


@routine
def uniform_block(streams: Words, out: Floats) -> None:
    bits = words(out)
    _fill_words(streams, bits, BLOCK)
    for i in range(BLOCK_SIZE):
        out[i] = unit(uint64(bits[i]))


@inline
def _take_doubtful(marks: Words, lanes: int) -> tuple[int, int, int]:
    """The next (row, lane) that is marked, and the lanes that are left. Each lane's marks have a bit for each row."""
    lane = trailing_zeros(lanes)
    row = trailing_zeros(marks[lane])
    marks[lane] &= marks[lane] - 1
    return row, lane, lanes ^ ((marks[lane] == 0) << lane)


@inline
def _marked_lanes(marks: Words) -> int:
    lanes = 0
    for lane in range(LANES):
        lanes |= 1 << lane if marks[lane] else 0
    return lanes


@routine
def normal_block(streams: Words, out: Floats) -> None:
    bits, marks = words(stack(BLOCK_SIZE)), words(stack(LANES))
    _fill_words(streams, bits, BLOCK)
    for lane in range(LANES):
        marks[lane] = 0
    for row in range(BLOCK):
        for lane in range(LANES):
            out[row * LANES + lane], sure = propose(uint64(bits[row * LANES + lane]))
            marks[lane] |= 0 if sure else 1 << row
    lanes = _marked_lanes(marks)
    while lanes:
        row, lane, lanes = _take_doubtful(marks, lanes)
        out[row * LANES + lane] = settle(spare_stream(streams, lane), bits[row * LANES + lane])


@inline
def _coarse_uniform(bits: Words, row: int, lane: int) -> float:
    """The first 13 bits of a uniform. One word serves four rows, since the rest seldom matter."""
    quarter = (uint64(bits[(row >> 2) * LANES + lane]) << uint64(13 * (row & 3))) & uint64(0x1FFF << 39)
    return as_float(quarter | uint64(ONE)) - 1.0


@routine
def gamma_block(streams: Words, shapes: Floats, out: Floats) -> None:
    normals, bits, marks = stack(BLOCK_SIZE), words(stack(BLOCK_SIZE)), words(stack(LANES))
    normal_block(streams, normals)
    _fill_words(streams, bits, BLOCK // 4)
    small = 0
    for lane in range(LANES):
        marks[lane] = 0
        small |= shapes[SHAPE + lane] < 1.0
    for row in range(BLOCK):
        for lane in range(LANES):
            i, at_least = row * LANES + lane, _coarse_uniform(bits, row, lane)
            out[i], sure = propose_gamma(shapes[D + lane], shapes[C + lane], normals[i], at_least)
            marks[lane] |= 0 if sure else 1 << row
    lanes = _marked_lanes(marks)
    while lanes:
        row, lane, lanes = _take_doubtful(marks, lanes)
        i, spare = row * LANES + lane, spare_stream(streams, lane)
        u = _coarse_uniform(bits, row, lane) + COARSE * unit(next_word(spare))
        out[i] = settle_gamma(spare, shapes[D + lane], shapes[C + lane], normals[i], u)
    for lane in range(LANES if small else 0):
        if shapes[SHAPE + lane] < 1.0:
            for i in range(lane, BLOCK_SIZE, LANES):
                out[i] *= small_shape_factor(spare_stream(streams, lane), shapes[SHAPE + lane])
