"""A plan of cells to annotate, and how far it is expected to narrow each comparison."""

import math
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from kneekit.notices import Notice
from kneekit.scoring.auc import Z_95
from lab.comparison.aligned import AlignedTables
from lab.comparison.delong import PairedDeLong
from lab.comparison.planning import Planner
from lab.comparison.powered import share_of_earlier
from lab.errors import LabError


@dataclass(frozen=True)
class ExpectedInterval:
    """The 95% half-width of a pair's macro difference."""

    first: str
    second: str
    half_width_now: float
    half_width_expected: float


@dataclass(frozen=True)
class AnnotationPlan:
    cells: int
    studies: int
    """How many must be opened."""
    by_finding: dict[str, int]
    pairs: list[ExpectedInterval]
    notices: list[Notice]


def draw_cells(aligned: AlignedTables, budget: int, seed: int) -> Planner:
    reason = next(iter(aligned.circular.values()), aligned.biased_truth)
    if reason:
        raise LabError(f"No plan can be made: {reason}. Give tables and annotations that were made apart.")
    return Planner(budget, seed).fit(aligned.scores, aligned.truth)


def summarise_plan(aligned: AlignedTables, planner: Planner, notices: list[Notice]) -> AnnotationPlan:
    pairs = combinations(zip(aligned.names, aligned.scores, strict=True), 2)
    intervals, annotated = [], int((~np.isnan(aligned.truth)).sum())
    for ((first, a), (second, b)), planned_se in zip(pairs, planner.errors_, strict=True):
        se = PairedDeLong().fit(a, b, aligned.truth).macro_.se
        weight = share_of_earlier(se, planned_se, annotated, planner.budget)
        intervals.append(
            ExpectedInterval(first, second, Z_95 * se, Z_95 * math.hypot(weight * se, (1 - weight) * planned_se))
        )
    by_finding = dict(zip(aligned.findings, planner.chosen_.sum(0).tolist(), strict=True))
    return AnnotationPlan(planner.budget, int(planner.chosen_.any(1).sum()), by_finding, intervals, notices)
