"""The one prange loop. Threads take tasks from a shared counter, so unequal tasks keep them all busy."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from numba import prange

from mcsweep.native.intrinsics import Words, take_next
from mcsweep.native.routines import exception_of, routine, try_address
from mcsweep.native.threads import claim_pool, most_threads, use_threads

STOP, FAILURE = 16, 17  # words of the control block. The counter is word 0, and has a cache line to itself


class _Caller:
    """The thread that enters compiled code. It admits one caller at a time, and frees the main one for Ctrl-C."""

    thread = ThreadPoolExecutor(1)
    helpers = ThreadPoolExecutor(most_threads())  # they stand in for Numba's pool where that is not safe

    @classmethod
    def restart_after_fork(cls) -> None:
        cls.thread, cls.helpers = ThreadPoolExecutor(1), ThreadPoolExecutor(most_threads())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_Caller.restart_after_fork)


@routine
def _work(task: int, job: Words, tasks: int, control: Words, thread: int) -> None:
    while not control[STOP]:
        index = take_next(control)
        if index >= tasks:
            break
        failure = try_address(task, (job, index, thread, control))
        if failure:
            control[FAILURE], control[STOP] = failure, 1


@partial(routine, parallel=True, has_pools=False)
def _work_in_parallel(task: int, job: Words, tasks: int, control: Words, threads: int) -> None:
    for thread in prange(threads):
        _work(task, job, tasks, control, thread)


def usable_threads(threads: int) -> int:
    return min(threads, most_threads())


def run_tasks(task: Any, job: list[int], kept: list[Any], tasks: int, threads: int) -> None:
    """Call the routine `task(job, index, thread, control)` for each index. `kept` is what the job's words point at."""
    threads = min(usable_threads(threads), tasks)
    control, on_pool = np.zeros(32, np.int64), threads > 1 and claim_pool()
    loop = _work_in_parallel if on_pool else _work
    work = partial(loop, task.address, np.array(job, np.int64), tasks, control)
    _ = loop.address  # compile here, where Ctrl-C is heard

    def enter(_kept: list[Any]) -> None:
        if on_pool:
            use_threads(threads)
            work(threads)
        elif threads > 1:
            list(_Caller.helpers.map(work, range(threads)))
        else:
            work(0)

    try:
        call = _Caller.thread.submit(enter, kept)
        while not call.done():
            with suppress(TimeoutError):  # a wait with no end would miss a signal that came just before it
                call.exception(0.1)
        call.result()
    finally:
        control[STOP] = 1
    if control[FAILURE]:
        raise exception_of(int(control[FAILURE]))
