"""The size of Numba's pool of threads."""

import numba


def most_threads() -> int:
    return int(numba.config.NUMBA_NUM_THREADS)


def use_threads(count: int) -> None:
    numba.set_num_threads(count)
