"""One SFC64 stream for each replicate and purpose. A stream is four words: a, b, c and a counter."""

from typing import Any

from numba import uint64

from mcsweep.native.intrinsics import Words, as_float
from mcsweep.native.routines import inline, routine
from mcsweep.numerics.elementary import ONE

STREAM_WORDS = KEY_WORDS = 4


@inline
def sfc64(state: Any) -> Any:
    """The next word and the next state."""
    a, b, c, counter = state
    word = a + b + counter
    rotated = (c << uint64(24)) | (c >> uint64(40))
    return word, (b ^ (b >> uint64(11)), c + (c << uint64(3)), rotated + word, counter + uint64(1))


@inline
def load_state(stream: Words) -> Any:
    return uint64(stream[0]), uint64(stream[1]), uint64(stream[2]), uint64(stream[3])


@inline
def save_state(stream: Words, state: Any) -> None:
    stream[0], stream[1], stream[2], stream[3] = state


@inline
def next_word(stream: Words) -> Any:
    word, state = sfc64(load_state(stream))
    save_state(stream, state)
    return word


@inline
def unit(word: Any) -> float:
    """The word's upper 52 bits as a number strictly between 0 and 1."""
    return as_float((word >> uint64(12)) | uint64(ONE)) - (1.0 - 2.0**-53)


@inline
def mix(z: Any) -> Any:
    """SplitMix64's finaliser: a bijection in which every bit affects every other."""
    z = (z ^ (z >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> uint64(27))) * uint64(0x94D049BB133111EB)
    return z ^ (z >> uint64(31))


@routine
def seed_stream(stream: Words, key: Words, replicate: int) -> None:
    """Start a replicate's stream from a 256-bit key. Distinct replicates, all 2^64 of them, get distinct states."""
    scrambled = mix(uint64(replicate) + uint64(key[0]))
    for i in range(3):
        stream[i] = mix(scrambled ^ uint64(key[i + 1]))
    stream[3] = 1
