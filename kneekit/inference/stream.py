"""Every member's prediction for every study, on all devices at once, while the next studies are being decoded."""

import math
import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import closing
from itertools import islice, takewhile

from kneekit.inference.budget import TimeBudget
from kneekit.inference.device_threads import DeviceThreads
from kneekit.inference.feed import Decoded
from kneekit.inference.replica import Predicted, Replica
from kneekit.models.sampling import Groups

# The pixels that one member encodes for a batch. A GPU gets four full passes, so padding the last costs little.
BATCH_PIXELS = {"cpu": 24 * 336**2, "gpu": 512 * 336**2}
MAX_BATCH = 16
# A device has one batch in work and one waiting. A GPU also has one launched behind the first.
BATCHES_A_DEVICE = {"cpu": 2, "gpu": 3}


def predict_stream(
    replicas: Sequence[Replica],
    feed: Iterable[Decoded],
    total: int,
    budget: TimeBudget,
    average: str | None = None,
    grace_s: float = 0.0,
) -> Generator[Predicted, None, None]:
    """Yield the studies in order. None is taken after the budget's deadline; those under way get ``grace_s`` more."""
    kind = "gpu" if replicas[0].is_gpu else "cpu"
    size = _batch_size(replicas[0], budget.levels[0].groups, BATCH_PIXELS[kind])
    most_running, done = BATCHES_A_DEVICE[kind] * len(replicas), 0
    running: deque[Future[list[Predicted]]] = deque()

    def finished(leave: int) -> Iterator[Predicted]:
        """Those that are done, waiting until only ``leave`` batches are running or the time is up."""
        nonlocal done
        while running and (running[0].done() or len(running) > leave):
            left_s = budget.deadline + grace_s - time.monotonic()
            if not wait([running[0]], max(0, left_s) if left_s < math.inf else None).done:
                return
            batch = running.popleft().result()
            done += len(batch)
            yield from batch

    with closing(DeviceThreads(replicas, budget, lambda: total - done, average)) as threads:
        for batch in _timed_batches(feed, size, budget):
            yield from finished(most_running - 1)
            running.append(threads.submit(batch))
        yield from finished(0)
    yield from finished(len(running))  # those that were in work when the time was up


def _batch_size(replica: Replica, groups: Sequence[Groups], pixels: int) -> int:
    costliest = max(running.scorer.sampler.cost(own) for running, own in zip(replica.members, groups, strict=True))
    return min(MAX_BATCH, max(1, int(pixels // costliest)))


def _timed_batches(feed: Iterable[Decoded], size: int, budget: TimeBudget) -> Iterator[list[Decoded]]:
    """Batches until the deadline. The budget learns how long each was waited for."""
    studies = takewhile(lambda _: time.monotonic() < budget.deadline, feed)
    is_first = True  # it pays for starting the workers, and is no guide
    while True:
        asked = time.perf_counter()
        batch = list(islice(studies, size))
        if not batch:
            return
        if not is_first:
            budget.record_reading(len(batch), time.perf_counter() - asked)
        is_first = False
        yield batch
