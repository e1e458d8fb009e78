"""A plan of cells to annotate, and how far it is expected to narrow each comparison."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from kneekit.notices import Notice
from kneekit.scoring.gaps import Gap
from lab.comparison.aligned import AlignedTables
from lab.comparison.annotated import annotated_gaps
from lab.comparison.difference import Difference
from lab.comparison.planning import Planner
from lab.comparison.powered import pooled, share_of_earlier
from lab.errors import LabError


@dataclass(frozen=True)
class ExpectedInterval:
    """The 95% half-width of a pair's macro difference: the like-for-like one, if the tables are graded unlike."""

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


def draw_cells(aligned: AlignedTables, budget: int, seed: int) -> tuple[Planner, list[ExpectedInterval]]:
    reason = next(iter(aligned.circular.values()), aligned.biased_truth)
    if reason:
        raise LabError(f"No plan can be made: {reason}. Give tables and annotations that were made apart.")
    pairs = list(combinations(range(len(aligned.names)), 2))
    cuts = {pair: cut.scores for pair in pairs if (cut := aligned.like_for_like(pair))}
    planner = Planner(budget, seed).fit(aligned.scores, aligned.truth, list(cuts.values()))
    variances = dict(zip([*pairs, *cuts], planner.variances_, strict=True))  # a cut pair's takes the uncut one's place
    intervals, annotated = [], int((~np.isnan(aligned.truth)).sum())
    for pair in pairs:
        first, second = cuts.get(pair, aligned.scores[list(pair)])
        now = annotated_gaps(first, second, aligned.truth, aligned.patients).macro
        planned = Gap.foreseen(float(now.value), variances[pair])
        then = pooled(now, planned, share_of_earlier(now, planned, annotated, budget))
        widths = Difference.of(now).half_width, Difference.of(then).half_width
        intervals.append(ExpectedInterval(aligned.names[pair[0]], aligned.names[pair[1]], *widths))
    return planner, intervals


def summarise_plan(
    aligned: AlignedTables, planner: Planner, intervals: list[ExpectedInterval], notices: list[Notice]
) -> AnnotationPlan:
    by_finding = dict(zip(aligned.findings, planner.chosen_.sum(0).tolist(), strict=True))
    return AnnotationPlan(planner.budget, int(planner.chosen_.any(1).sum()), by_finding, intervals, notices)
