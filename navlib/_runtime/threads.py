"""Run `nogil` kernels across cores.

numba's own thread layers will not do: workqueue aborts when two Python threads enter at once, and OpenMP is not
fork safe. These functions may be called from several threads, from inside each other, and after a fork.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

from numba import config

Item = TypeVar("Item")
Result = TypeVar("Result")

# The cores that this process may use, unless NUMBA_NUM_THREADS says otherwise.
THREADS: int = config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool a process, since a forked child inherits none of its parent's threads."""
    return ThreadPoolExecutor(THREADS, thread_name_prefix="navlib")


def thread_map(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`[work(item) for item in items]` on every core. Only work that releases the GIL gains from it."""
    results: list[Any] = [None] * len(items)
    waiting = iter(range(len(items)))

    def drain() -> None:
        try:
            for index in waiting:
                results[index] = work(items[index])
        finally:
            list(waiting)  # After an error or Ctrl-C, leave nothing for the other threads to start.

    helpers = []
    with suppress(RuntimeError):  # Pools refuse work once the main thread has ended. This thread then does it all.
        for _ in range(min(THREADS, len(items)) - 1):
            helpers.append(_pool(os.getpid()).submit(drain))
    try:
        drain()
    finally:
        # Never wait for a helper that has not started: the pool may be busy with our own caller.
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return results


def split_range(kernel: Callable[..., None], count: int, *arguments: Any, grain: int = 1) -> None:
    """Call `kernel(first, last, *arguments)` on slices that together cover `range(count)`, on every core.

    No slice is shorter than `grain`. Choose it to last 0.1 ms or more, which is about what waking a thread costs.
    """
    slices = min(count // max(grain, 1), 4 * THREADS)
    if slices < 2:
        kernel(0, count, *arguments)
    else:
        thread_map(lambda i: kernel(count * i // slices, count * (i + 1) // slices, *arguments), range(slices))
