"""Sharing blocks of work among threads. NumPy releases the GIL inside its loops."""

import ctypes
import os
import sys
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import pairwise
from typing import Any, TypeVar

# Below this many rows each, waking a thread costs more than it saves.
ROWS_PER_THREAD = 1 << 18
# A row of a group, or of one of many tasks, counts as so many: it takes longer, in longer blocks.
SEGMENT_COST = 2
# Beyond this, memory bandwidth and the GIL leave nothing to gain.
MOST_THREADS = 8

Item = TypeVar("Item")
Result = TypeVar("Result")


def threads_for(rows: int) -> int:
    """How many threads so many rows deserve, within CPU affinity and OMP_NUM_THREADS."""
    wanted = min(rows // ROWS_PER_THREAD, MOST_THREADS)
    return 1 if wanted < 2 else min(wanted, _allowed())


def _allowed() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return max(1, min(cores or 1, int(limit) if limit.isdecimal() else MOST_THREADS))


def shares(length: int, parts: int) -> list[tuple[int, int]]:
    """Cut `range(length)` into nearly equal parts."""
    return list(pairwise(length * part // parts for part in range(parts + 1)))


def parallel_map(
    function: Callable[[Item], Result], items: Sequence[Item], threads: int
) -> list[Result]:
    """`[function(item) for item in items]`, by the calling thread and up to `threads - 1` more."""
    if len(items) > 1:
        keep_freed_memory()
    if threads == 1 or len(items) < 2:
        return [function(item) for item in items]
    # The pool keeps `work` a moment after we return, so all that it can reach is emptied by then.
    waiting = [(index, partial(function, item)) for index, item in enumerate(items)][::-1]
    results: dict[int, Result] = {}

    def work() -> None:
        try:
            while True:
                try:
                    index, call = waiting.pop()
                except IndexError:
                    return
                results[index] = call()
        finally:
            waiting.clear()  # an error or an interrupt stops the other threads too

    helpers = [_pool().submit(work) for _ in range(min(threads, len(items)) - 1)]
    try:
        work()
    finally:  # even after an interrupt, no thread may go on writing
        started = [helper for helper in helpers if not helper.cancel()]
        for helper in started:
            helper.exception()
    for helper in started:
        helper.result()
    return [results.pop(index) for index in range(len(items))]


@cache
def keep_freed_memory() -> None:
    """Have glibc reuse the temporaries of one block for the next.

    It hands large arrays back to the system, and then each block pays a page fault for every 4 KB:
    as long again as its work takes. But it keeps twice the largest block of under 32 MiB that was
    ever freed. This one is never touched, so it costs nothing, and no profiler should count it.
    """
    if sys.platform == "linux":
        libc = ctypes.CDLL(None)
        libc.malloc.restype = ctypes.c_void_p
        libc.free(ctypes.c_void_p(libc.malloc(31_000_000)))


@cache
def _pool() -> Any:
    from concurrent.futures import ThreadPoolExecutor  # slow to import, and small inputs need none

    if hasattr(os, "register_at_fork"):
        # A child inherits the pool, but not its threads.
        os.register_at_fork(after_in_child=_pool.cache_clear)
    return ThreadPoolExecutor(MOST_THREADS - 1, thread_name_prefix="gpumetrics")
