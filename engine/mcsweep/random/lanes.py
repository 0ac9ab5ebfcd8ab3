"""Blocks of variates for 32 chains at once. A block is BLOCK rows of LANES values.

Each lane has two streams. The main one moves in step with the other lanes and is stored across them, so that it
vectorises. The spare one serves the rare retries, so that no lane's values depend on its neighbours.
"""

from numba import uint64

from mcsweep.native.intrinsics import Floats, Words, at, prefer_512, stack, trailing_zeros, words
from mcsweep.native.routines import inline, routine
from mcsweep.random.gamma import propose_gamma, settle_gamma, small_shape_factor
from mcsweep.random.normal import propose, settle
from mcsweep.random.streams import STREAM_WORDS, next_word, sfc64, unit

LANES = 32
BLOCK = 16  # part of the stream's definition, unlike LANES
BLOCK_SIZE = BLOCK * LANES
STREAMS_SIZE = 2 * STREAM_WORDS * LANES
SHAPE, D, C, SHAPE_SIZE = 0, LANES, 2 * LANES, 3 * LANES  # the rows that describe one gamma
RUN = 4  # words drawn between loading a lane's state and saving it
GROUP = 64  # doubtful proposals are marked in a word, one bit each


@inline
def spare_stream(streams: Words, lane: int) -> Words:
    return at(streams, STREAM_WORDS * (LANES + lane))


@inline
def start_main_stream(streams: Words, lane: int) -> None:
    """Seed a lane's main stream from its spare one."""
    for i in range(3):
        streams[i * LANES + lane] = next_word(spare_stream(streams, lane))
    streams[3 * LANES + lane] = 1


@routine
def fill_words(streams: Words, out: Words) -> None:
    prefer_512()
    for row in range(0, BLOCK, RUN):
        rows = at(out, row * LANES)
        for lane in range(LANES):
            a, b, c, counter = at(streams, 0), at(streams, LANES), at(streams, 2 * LANES), at(streams, 3 * LANES)
            state = uint64(a[lane]), uint64(b[lane]), uint64(c[lane]), uint64(counter[lane])
            for step in range(RUN):
                rows[step * LANES + lane], state = sfc64(state)
            a[lane], b[lane], c[lane], counter[lane] = state


@routine
def uniform_block(streams: Words, out: Floats) -> None:
    prefer_512()
    bits = words(out)
    fill_words(streams, bits)
    for i in range(BLOCK_SIZE):
        out[i] = unit(uint64(bits[i]))


@routine
def normal_block(streams: Words, out: Floats) -> None:
    prefer_512()
    bits = words(stack(BLOCK_SIZE))
    fill_words(streams, bits)
    for group in range(0, BLOCK_SIZE, GROUP):
        doubtful = 0
        for i in range(GROUP):
            out[group + i], sure = propose(uint64(bits[group + i]))
            doubtful |= 0 if sure else 1 << i
        while doubtful:
            i = group + trailing_zeros(doubtful)
            doubtful &= doubtful - 1
            out[i] = settle(spare_stream(streams, i % LANES), bits[i])


@routine
def gamma_block(streams: Words, shapes: Floats, out: Floats) -> None:
    prefer_512()
    normals, bits = stack(BLOCK_SIZE), words(stack(BLOCK_SIZE))
    normal_block(streams, normals)
    fill_words(streams, bits)
    for row in range(0, BLOCK_SIZE, LANES):
        doubtful = 0
        for lane in range(LANES):
            i = row + lane
            out[i], sure = propose_gamma(shapes[D + lane], shapes[C + lane], normals[i], unit(uint64(bits[i])))
            doubtful |= 0 if sure else 1 << lane
        while doubtful:
            lane = trailing_zeros(doubtful)
            doubtful &= doubtful - 1
            i, spare = row + lane, spare_stream(streams, lane)
            out[i] = settle_gamma(spare, shapes[D + lane], shapes[C + lane], normals[i], unit(uint64(bits[i])))
    for lane in range(LANES):
        if shapes[SHAPE + lane] < 1.0:
            for i in range(lane, BLOCK_SIZE, LANES):
                out[i] *= small_shape_factor(spare_stream(streams, lane), shapes[SHAPE + lane])
