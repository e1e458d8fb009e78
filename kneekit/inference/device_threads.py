"""One thread for each device, for the whole run: cuDNN keeps its plans by thread, and no device needs a lock."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from queue import Empty, SimpleQueue
from threading import Event, Thread
from typing import NamedTuple

from kneekit.inference.budget import TimeBudget
from kneekit.inference.feed import Decoded
from kneekit.inference.replica import LaunchedBatch, Predicted, Replica


class _BatchOrder(NamedTuple):
    batch: Sequence[Decoded]
    future: Future[list[Predicted]]


class DeviceThreads:
    """Whichever device is free takes the next batch. Call :meth:`close` at the end."""

    def __init__(
        self, replicas: Sequence[Replica], budget: TimeBudget, studies_left: Callable[[], int], average: str | None
    ) -> None:
        self._budget, self._studies_left, self._average = budget, studies_left, average
        self._orders: SimpleQueue[_BatchOrder | None] = SimpleQueue()
        self._closed = Event()
        self._threads = [Thread(target=self._drive, args=[each], name=each.device, daemon=True) for each in replicas]
        for thread in self._threads:
            thread.start()

    def submit(self, batch: Sequence[Decoded]) -> Future[list[Predicted]]:
        order = _BatchOrder(batch, Future())
        self._orders.put(order)
        return order.future

    def close(self) -> None:
        """Batches that a device has begun are finished, and the others dropped."""
        self._closed.set()
        self._orders.put(None)
        for thread in self._threads:
            thread.join()

    def _drive(self, replica: Replica) -> None:
        taken: deque[_BatchOrder] = deque()
        try:
            self._work_through_orders(replica, taken)
        except BaseException as error:  # whoever waits for these batches gets it
            for order in taken:
                order.future.set_exception(error)

    def _work_through_orders(self, replica: Replica, taken: deque[_BatchOrder]) -> None:
        """A batch is launched before the one ahead of it is waited for, so a GPU works while the host packs."""
        launched: deque[LaunchedBatch] = deque()
        busy_since, is_warm = 0.0, False
        while launched or not self._closed.is_set():
            has_room = not launched or (len(launched) == 1 and not launched[0].is_ready())
            order = self._next_order(wait=not launched) if has_room else None
            if order is not None:
                if not launched:
                    busy_since = time.perf_counter()
                taken.append(order)
                workload = self._budget.choose(self._studies_left(), time.monotonic())
                launched.append(LaunchedBatch(replica, order.batch, workload, self._average))
            elif launched:
                workload = launched[0].workload
                predicted = launched.popleft().result()
                now = time.perf_counter()
                if is_warm:  # the first batch pays for warming up, and is no guide
                    self._budget.record_scoring(workload, len(predicted), now - busy_since)
                busy_since, is_warm = now, True
                taken.popleft().future.set_result(predicted)

    def _next_order(self, *, wait: bool) -> _BatchOrder | None:
        try:
            order = self._orders.get(block=wait)
        except Empty:
            return None
        if self._closed.is_set():
            self._orders.put(None)  # wakes the next thread
            return None
        return order
