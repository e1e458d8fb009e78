"""``kneekit lab plan``: the cells whose annotation would best settle a comparison."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from kneekit.files.atomic import PathLike
from kneekit.files.outputs import check_output
from kneekit.notices import Notice
from kneekit.scoring.auc import Z_95
from kneekit.tables.coding import Blank, Coding, EmptyRows
from kneekit.workflows.evaluate import BLANK_SCORE
from lab.comparison.contest import line_up
from lab.comparison.delong import PairedDeLong
from lab.comparison.planning import Planner
from lab.comparison.powered import share_of_earlier
from lab.comparison.worklist import write_worklist
from lab.errors import LabError
from lab.tables import as_paths, input_files


@dataclass(frozen=True)
class Outlook:
    """The 95% half-width of a pair's macro difference."""

    first: str
    second: str
    half_width_now: float
    half_width_expected: float


@dataclass(frozen=True)
class Plan:
    cells: int
    studies: int
    """How many must be opened."""
    by_finding: dict[str, int]
    pairs: list[Outlook]
    notices: list[Notice]


def plan(
    tables: Sequence[PathLike],
    truth: PathLike,
    out: PathLike,
    *,
    budget: int,
    blank_score: float = BLANK_SCORE,
    seed: int = 0,
    encoding: str | None = None,
    blank: Blank = None,
    grades: Iterable[str] = (),
    empty_rows: EmptyRows | None = None,
) -> Plan:
    """Draw ``budget`` (study, finding) cells, and write them as a list to fill in and give to :func:`lab.compare`.

    ``blank_score``, ``blank``, ``grades`` and ``empty_rows`` are as there.
    """
    inputs = [*input_files(as_paths(tables)), *as_paths(truth)]
    check_output(out, inputs)
    coding = Coding.parse(blank, grades, empty_rows, [*as_paths(tables), truth])
    contest = line_up(tables, truth, blank_score, encoding, coding)
    reason = next(iter(contest.circular.values()), contest.derived)
    if reason:
        raise LabError(f"No plan can be made: {reason}. Give tables and annotations that were made apart.")
    planner = Planner(budget, seed).fit(contest.scores, contest.truth)
    notices = contest.notices + write_worklist(out, contest, planner, inputs)
    pairs = combinations(zip(contest.names, contest.scores, strict=True), 2)
    outlooks, annotated = [], int((~np.isnan(contest.truth)).sum())
    for ((first, a), (second, b)), planned_se in zip(pairs, planner.errors_, strict=True):
        se = PairedDeLong().fit(a, b, contest.truth).macro_.se
        weight = share_of_earlier(se, planned_se, annotated, budget)
        outlooks.append(Outlook(first, second, Z_95 * se, Z_95 * math.hypot(weight * se, (1 - weight) * planned_se)))
    by_finding = dict(zip(contest.findings, planner.chosen_.sum(0).tolist(), strict=True))
    return Plan(budget, int(planner.chosen_.any(1).sum()), by_finding, outlooks, notices)
