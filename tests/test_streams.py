"""The generator, and the independence of the streams that a study deals out."""

import numpy as np
import pytest
from numba import njit
from scipy import stats

import mcsweep
from mcsweep.native.intrinsics import words
from mcsweep.random.streams import next_word, seed_stream
from truth.laws import follows, independent

KEY = np.random.default_rng(5).integers(-(2**63), 2**63, 4)


def numpy_words(state, count):
    generator = np.random.SFC64()
    generator.state = generator.state | {"state": {"state": state.astype(np.uint64)}}
    return generator.random_raw(count)


@njit
def first_words(key, replicates, count):
    out, stream = np.empty((len(replicates), count), np.uint64), np.empty(4, np.int64)
    for row, replicate in enumerate(replicates):
        seed_stream(words(stream), words(key), replicate)
        for i in range(count):
            out[row, i] = next_word(words(stream))
    return out


def test_the_generator_is_numpys_sfc64():
    seed_stream(state := np.empty(4, np.int64), KEY, 7)
    assert np.array_equal(first_words(KEY, np.array([7]), 1000)[0], numpy_words(state, 1000))


def test_replicates_far_apart_have_streams_of_their_own():
    replicates = np.array([0, *(2**power for power in range(63))])
    assert len(np.unique(first_words(KEY, replicates, 4))) == 4 * len(replicates)


@pytest.mark.parametrize("step", [1, 32, 2**32])
@pytest.mark.parametrize("key", [KEY, np.arange(4)], ids=["a hashed key", "a feeble key"])
def test_every_bit_is_independent_of_the_neighbouring_replicates(key, step):
    count = 50_000
    own, other = (first_words(key, 2 * np.arange(count) * step + shift, 4) for shift in (0, step))
    for bits in (own, own ^ other, own[:, 1:] ^ own[:, :-1]):
        ones = np.unpackbits(bits.view(np.uint8), axis=1).sum(axis=0)
        assert abs(ones - count / 2).max() < 5 * np.sqrt(count) / 2
    assert follows(own[:, 0] / 2.0**64, stats.uniform()) and independent(own / 2.0**64, other / 2.0**64)


def test_neighbouring_replicates_cells_and_seeds_are_independent():
    def errors(seed):
        data = {"model": "normal_mean", "n": 2, "sigma2": 1, "theta": [0, 1]}
        study = {"seed": seed, "replicates": 100_000, "parameters": ["theta"], "data": data, "methods": {"mle": {}}}
        return mcsweep.run(study).estimates["estimate"].to_numpy().reshape(2, -1) - [[0], [1]]

    (first, next_cell), (next_seed, both) = errors(1), errors(2)
    for other in (next_cell, next_seed, both):
        assert independent(first, other)
    for other in (first, next_cell, next_seed):
        assert independent(first[1:], other[:-1]) and independent(first[:-1], other[1:])
    assert independent(next_cell, next_seed)
