"""Reading many small files, on local disks and on mounts where every open waits."""

import os
import sys
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

SLOW_WAIT_S = 0.001  # a local disk answers in a tenth of this, and a network mount takes several times as long
THREADS = 64

_overlapping = ContextVar("overlapping", default=False)


def overlap_waits(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Map ``function`` over items, in threads if the first one spends its time waiting.

    Threads hide a mount's latency but cost CPU on a local disk, so the first item decides. A call from within such
    threads takes the answer as given.
    """
    if not items or _overlapping.get():
        return _in_threads(function, items)
    wall, cpu, blocked = time.perf_counter(), time.thread_time(), _times_blocked()
    first = function(items[0])
    waited = (time.perf_counter() - wall) - (time.thread_time() - cpu)
    if waited < SLOW_WAIT_S or (blocked is not None and _times_blocked() == blocked):
        return [first, *map(function, items[1:])]
    return [first, *_in_threads(function, items[1:])]


def _in_threads(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """The caller works too, and waits only for helpers that have started, so nested calls cannot deadlock the pool."""
    results: dict[int, Result] = {}
    waiting = deque(range(len(items)))

    def work() -> None:
        token = _overlapping.set(True)
        try:
            while (place := _take(waiting)) is not None:
                results[place] = function(items[place])
        finally:
            waiting.clear()  # after an error, the others stop too
            _overlapping.reset(token)

    helpers = [_pool(os.getpid()).submit(work) for _ in range(min(THREADS, len(items)) - 1)]
    work()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return [results[place] for place in range(len(items))]


def _take(waiting: deque[int]) -> int | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Kept, because starting a thread costs more than a read; and by process, because a fork has none of them."""
    return ThreadPoolExecutor(THREADS, "kneekit-io")


def _times_blocked() -> int | None:
    """How often this thread has given up its core, where the system tells. Waiting for a busy core is no latency."""
    if sys.platform != "linux":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
