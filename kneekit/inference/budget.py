"""Doing less for each study as time runs short, so that every study gets something."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from threading import Lock

from kneekit.models.sampling import Groups, WindowSampler

RESERVE_SHARE = 0.05  # of the budget, kept for the studies under way, for writing and for the unforeseen
RECENT_BATCHES = 8  # the paces are measured over these, so that a change is noticed


@dataclass(frozen=True)
class Workload:
    """The groups that each member looks at, for the first so many members."""

    groups: tuple[Groups, ...]
    cost: float
    """Encoded pixels, as a measure of time."""


def workloads(samplers: Sequence[WindowSampler], groups: Groups | None = None) -> list[Workload]:
    """From all that was asked for down to one look by one member. Overlap goes first, then members, then coverage."""
    asked = tuple(groups or sampler.recipe.predict.groups for sampler in samplers)
    apart: tuple[Groups, ...] = tuple("disjoint" if own == "sliding" else own for own in asked)
    levels: list[tuple[Groups, ...]] = [asked, *(apart[:count] for count in range(len(samplers), 0, -1)), ("middle",)]
    return [Workload(step, sum(map(_cost, samplers, step))) for step in dict.fromkeys(levels)]


def _cost(sampler: WindowSampler, groups: Groups) -> float:
    return sampler.cost(groups)


class TimeBudget:
    """Chooses the greatest workload at which the remaining studies would still be done in time.

    The models work while the next studies are read, so the slower of the two sets the pace. Work that fits into the
    time that is spent waiting for the disk anyway is never dropped. Any thread may call any method.
    """

    def __init__(self, levels: Sequence[Workload], deadline: float, devices: int = 1) -> None:
        self.levels, self.deadline, self._devices = levels, deadline, devices
        self._scored: deque[tuple[float, float]] = deque(maxlen=RECENT_BATCHES)
        self._waits: deque[float] = deque(maxlen=RECENT_BATCHES)
        self._lock = Lock()

    def record_scoring(self, workload: Workload, studies: int, seconds: float) -> None:
        """``seconds`` is how long one device was busy with these studies."""
        with self._lock:
            self._scored.append((workload.cost * studies, seconds / self._devices))

    def record_reading(self, studies: int, seconds: float) -> None:
        """``seconds`` is how long these studies' pixels were waited for."""
        with self._lock:
            self._waits.append(seconds / studies)

    def choose(self, studies_left: int, now: float) -> Workload:
        with self._lock:
            work, seconds = sum(work for work, _ in self._scored), sum(seconds for _, seconds in self._scored)
            reading_s = fmean(self._waits or [0])
        if not work:
            return self.levels[0]
        allowed_s = max((self.deadline - now) / max(studies_left, 1), reading_s)
        return next((level for level in self.levels if level.cost * seconds / work <= allowed_s), self.levels[-1])
