"""An ordered map over worker processes that holds few results at a time and outlives a crashed worker."""

import logging
import math
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Future, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from itertools import islice, takewhile
from typing import TYPE_CHECKING, Generic, TypeVar, cast

import psutil

from kneekit.errors import KneekitError

if TYPE_CHECKING:
    from distributed import Client

Item = TypeVar("Item")
Result = TypeVar("Result")

CONNECT_TIMEOUT_S = 15
TAKE_UP_S = 0.5  # a submitted item is queued for the workers within milliseconds
AHEAD_PER_WORKER = 2  # one item in work and one waiting keeps a worker busy; more only costs memory

# The workers already fill the cores, and a thread pool inside each would only contend with the others.
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"
)
# glibc gives each I/O thread a heap of its own, and a worker's memory would creep up as each came to hold a study.
_ONE_HEAP = {"MALLOC_ARENA_MAX": "1"}


def usable_cores() -> int:
    """The cores that this process may use, which in a container can be fewer than the machine has."""
    from joblib import cpu_count

    return int(cpu_count())


def ordered_map(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    workers: int | None = None,
    on_crash: Callable[[Item], Result] | None = None,
    deadline: float = math.inf,
) -> Generator[Result, None, None]:
    """Yield ``function(item)`` for each item, in order.

    At most ``AHEAD_PER_WORKER * workers`` items are taken ahead of the consumer, so memory stays flat however slow it
    is. When a worker dies, as native decoders can make it, the items in flight are redone one by one, and the item
    that kills its worker again yields ``on_crash(item)``. With one worker everything runs in this process.
    The results end early when ``time.monotonic()`` passes ``deadline``, even if a worker hangs.
    """
    yield from started_map(function, items, workers, on_crash, deadline)


def started_map(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    workers: int | None = None,
    on_crash: Callable[[Item], Result] | None = None,
    deadline: float = math.inf,
    head_start: int = 0,
) -> Generator[Result, None, None]:
    """Like :func:`ordered_map`, but the workers begin now, and do up to ``head_start`` items before any is asked for.

    Close the result, so that they end.
    """
    workers = max(2, usable_cores()) if workers is None else workers  # at least two, so that a crash stays in a worker
    if workers <= 1:
        return (function(item) for item in takewhile(lambda _: time.monotonic() < deadline, items))
    results = _mapped_in_pool(function, iter(items), workers, on_crash, deadline, head_start)
    next(results)
    return cast("Generator[Result, None, None]", results)


def _mapped_in_pool(
    function: Callable[[Item], Result],
    waiting: Iterator[Item],
    workers: int,
    on_crash: Callable[[Item], Result] | None,
    deadline: float,
    head_start: int,
) -> Generator[Result | None, None, None]:
    """Yields None as soon as the first items are handed out, and then the results."""
    ahead = AHEAD_PER_WORKER * workers
    first = list(islice(waiting, max(ahead, head_start)))
    pool = _Pool(function, max(1, min(workers, len(first))))  # each worker costs half a second of CPU to start
    try:
        flying = deque((item, pool.submit(item)) for item in first)
        del first
        yield None
        while flying:
            left = None if deadline == math.inf else deadline - time.monotonic()
            if left is not None and (left <= 0 or not wait([flying[0][1]], left).done):
                return
            if isinstance(flying[0][1].exception(), BrokenProcessPool):
                settled = [(item, pool.settle(item, future, on_crash)) for item, future in islice(flying, ahead)]
                later = [(item, pool.retry(item, future)) for item, future in islice(flying, ahead, None)]
                flying = deque(settled + later)
            result = flying.popleft()[1].result()
            flying.extend((item, pool.submit(item)) for item in islice(waiting, max(0, ahead - len(flying))))
            yield result
    finally:
        pool.close()


def _die_with(parent: int) -> None:
    """A killed command cannot tell its workers to stop, and they would wait for work for ever."""

    def watch() -> None:
        while psutil.pid_exists(parent):
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


class _Pool(Generic[Item, Result]):
    """loky's workers, which unlike multiprocessing's need no ``__main__`` guard in the caller's script."""

    def __init__(self, function: Callable[[Item], Result], workers: int) -> None:
        self._function = function
        self._workers = workers
        self._start()

    def _start(self) -> None:
        from joblib.externals.loky import ProcessPoolExecutor

        self._last: Future[Result] | None = None
        self._executor = ProcessPoolExecutor(
            self._workers, initializer=_die_with, initargs=(os.getpid(),), env=_ONE_THREAD | _ONE_HEAP
        )

    def submit(self, item: Item) -> Future[Result]:
        future: Future[Result]
        try:
            future = self._last = self._executor.submit(self._function, item)
        except BrokenProcessPool as error:
            future = Future()
            future.set_exception(error)
        return future

    def settle(self, item: Item, future: Future[Result], on_crash: Callable[[Item], Result] | None) -> Future[Result]:
        """Redo, alone, an item that was in flight when a worker died, so that only the culprit is blamed."""
        if not isinstance(future.exception(), BrokenProcessPool):
            return future
        self._restart()
        future = self.submit(item)
        if on_crash is not None and isinstance(future.exception(), BrokenProcessPool):
            self._restart()
            future = Future()
            future.set_result(on_crash(item))
        elif isinstance(crash := future.exception(), BrokenProcessPool):
            raise crash
        return future

    def retry(self, item: Item, future: Future[Result]) -> Future[Result]:
        """Hand out again an item that was still waiting when a worker died."""
        return self.submit(item) if isinstance(future.exception(), BrokenProcessPool) else future

    def _restart(self) -> None:
        self.close()
        self._start()

    def close(self) -> None:
        # loky's manager thread dies with a traceback if it is shut down before it has taken up the last item.
        patience = time.monotonic() + TAKE_UP_S
        while self._last and not (self._last.running() or self._last.done()) and time.monotonic() < patience:
            time.sleep(0.001)
        self._executor.shutdown(wait=True, kill_workers=True)


def cluster_map(
    function: Callable[[Item], Result], items: Iterable[Item], scheduler: str, on_crash: Callable[[Item], Result]
) -> Iterator[Result]:
    """Like :func:`ordered_map`, on an existing Dask cluster, which itself redoes the work of a worker that dies."""
    try:
        from distributed import Client
        from distributed.client import ClosedClientError
        from distributed.comm.core import CommClosedError
    except ImportError as error:
        raise KneekitError("--scheduler needs Dask. Install kneekit with its `cluster` extra.") from error
    try:
        client = Client(scheduler, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise KneekitError(f"{scheduler}: no Dask scheduler answers ({error}). Check the address.") from error
    try:
        with _silenced("distributed.client"), client:
            yield from _results_from(client, function, list(items), on_crash)
    except (CancelledError, ClosedClientError, CommClosedError) as error:
        raise KneekitError(
            f"{scheduler}: the Dask scheduler was lost, or has cancelled the work. What is finished is kept; "
            "run the command again to resume."
        ) from error


def _results_from(
    client: "Client", function: Callable[[Item], Result], items: list[Item], on_crash: Callable[[Item], Result]
) -> Iterator[Result]:
    from distributed import KilledWorker

    for item, future in zip(items, client.map(function, items, pure=False), strict=True):
        try:
            yield future.result()
        except KilledWorker:
            # Dask also gives up on items that merely shared a worker with the culprit, so this one goes again.
            try:
                yield client.submit(function, item, pure=False).result()
            except KilledWorker:
                yield on_crash(item)


@contextmanager
def _silenced(logger_name: str) -> Iterator[None]:
    """Dask logs a traceback for each attempt to reach a lost scheduler, and one message says all there is to say."""
    logger = logging.getLogger(logger_name)
    was_disabled, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = was_disabled
