"""CPU time beside elapsed time. Their difference is time spent waiting, mostly for a disk."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from kneekit.imaging.threads import one_opencv_thread
from kneekit.models.yardstick import one_torch_thread


@dataclass(frozen=True)
class Cost:
    cpu_s: float
    wall_s: float


class Clock:
    def __init__(self) -> None:
        self._laps: dict[str, list[Cost]] = defaultdict(list)

    @contextmanager
    def lap(self, name: str, items: int = 1) -> Iterator[None]:
        cpu, wall = time.process_time(), time.perf_counter()
        yield
        self._laps[name].append(Cost((time.process_time() - cpu) / items, (time.perf_counter() - wall) / items))

    def means(self) -> dict[str, Cost]:
        return {
            name: Cost(sum(lap.cpu_s for lap in laps) / len(laps), sum(lap.wall_s for lap in laps) / len(laps))
            for name, laps in self._laps.items()
        }


@contextmanager
def one_thread() -> Iterator[None]:
    """Time one core's work, as in a worker. Idle threads that spin would count as CPU time."""
    with one_opencv_thread(), one_torch_thread():
        yield
