"""Doing less for each study as time runs short, so that every study gets something."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from kneekit.models.parts import sampler_for
from kneekit.models.sampling import Groups, WindowSampler
from kneekit.recipe import Recipe

RESERVE_SHARE = 0.05  # of the budget, kept for combining, writing and the unforeseen
RECENT_BATCHES = 8  # the pace is measured over these, so that a disk that slows down is noticed


@dataclass(frozen=True)
class Workload:
    """The groups that each member looks at, for the first so many members."""

    groups: tuple[Groups, ...]
    cost: float
    """Encoded pixels, as a measure of time."""


def workloads(recipes: Sequence[Recipe], groups: Groups | None = None) -> list[Workload]:
    """From all that was asked for down to one look by one member. Overlap goes first, then members, then coverage."""
    asked = tuple(groups or recipe.predict.groups for recipe in recipes)
    apart: tuple[Groups, ...] = tuple("disjoint" if own == "sliding" else own for own in asked)
    levels: list[tuple[Groups, ...]] = [asked, *(apart[:count] for count in range(len(recipes), 0, -1)), ("middle",)]
    samplers = [sampler_for(recipe) for recipe in recipes]
    return [Workload(step, sum(map(_cost, samplers, step))) for step in dict.fromkeys(levels)]


def _cost(sampler: WindowSampler, groups: Groups) -> float:
    return sampler.cost(groups)


class TimeBudget:
    """Chooses the greatest workload at which the remaining studies would still be done in time."""

    def __init__(self, levels: Sequence[Workload], deadline: float) -> None:
        self._levels, self._deadline = levels, deadline
        self._recent: deque[tuple[float, float]] = deque(maxlen=RECENT_BATCHES)

    def record(self, workload: Workload, studies: int, seconds: float) -> None:
        self._recent.append((workload.cost * studies, seconds))

    def choose(self, studies_left: int, now: float) -> Workload:
        work, seconds = sum(work for work, _ in self._recent), sum(seconds for _, seconds in self._recent)
        if not work:
            return self._levels[0]
        affordable = (self._deadline - now) / (seconds / work) / max(studies_left, 1) if seconds else float("inf")
        return next((workload for workload in self._levels if workload.cost <= affordable), self._levels[-1])
