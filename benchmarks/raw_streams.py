"""The engine's raw random words, interleaved across replicates, for a test battery to read from standard output.

python -m benchmarks.raw_streams | dieharder -g 200 -a

Consecutive words come from consecutive replicates, and each replicate gives only its first 64, so that weak seeding
would show.
"""

import itertools
import sys
from contextlib import suppress

import numpy as np
from numba import njit

from mcsweep.execute.constants import Constants
from mcsweep.native.intrinsics import words
from mcsweep.program.program import Program
from mcsweep.random.streams import STREAM_WORDS, next_word, seed_stream
from mcsweep.study.spec import read_spec
from mcsweep.study.study import read_study

REPLICATES, WORDS_EACH = 1000, 64
STUDY = {"seed": 2026, "replicates": 1, "data": {"model": "genotype", "n": 5, "sigma2": 15, "beta": 1.5}}


@njit
def fill(out: np.ndarray, key: np.ndarray, first: int) -> None:
    stream = np.empty(STREAM_WORDS, np.int64)
    for replicate in range(REPLICATES):
        seed_stream(words(stream), words(key), first + replicate)
        for position in range(WORDS_EACH):
            out[position, replicate] = next_word(words(stream))


def main() -> None:
    study = read_study(read_spec(STUDY | {"methods": ["mle"]}, "study"))
    (cell,) = study.grid.cells.values()
    (model,) = Program(study).stages(cell, ())
    key, out = np.array(Constants(study).key(cell, model)), np.empty((WORDS_EACH, REPLICATES), np.uint64)
    with suppress(BrokenPipeError), open(sys.stdout.fileno(), "wb", buffering=0, closefd=False) as pipe:
        for first in itertools.count(0, REPLICATES):
            fill(out, key, first)
            pipe.write(out)


if __name__ == "__main__":
    main()
