"""``kneekit lab compare``: whether one label table, or one training run, is better than another."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kneekit.files.atomic import PathLike
from kneekit.findings import FINDINGS
from kneekit.notices import Notice
from kneekit.scoring.auc import scorecard
from kneekit.scoring.coding import Coding
from lab.comparison.bootstrap import PairedBootstrap
from lab.comparison.contest import SOUND_CLASS, Contest, line_up
from lab.comparison.delong import PairedDeLong, has_both_classes
from lab.comparison.difference import holm
from lab.comparison.powered import PredictionPowered
from lab.comparison.results import Comparison, Gap, Pair
from lab.comparison.worklist import Answers, read_worklist
from lab.errors import Caution, LabError


def compare(
    tables: Sequence[PathLike],
    truth: PathLike,
    *,
    worklist: PathLike | None = None,
    blank_score: float | None = None,
    resamples: int = 2000,
    seed: int = 0,
    encoding: str | None = None,
    blank: float | None = None,
    grades: Iterable[str] = (),
) -> Comparison:
    """Compare every pair of label tables, or of packages by their out-of-fold predictions, on the annotated studies.

    ``worklist`` is a list from :func:`lab.plan`, filled in; the verdicts then rest on the prediction-powered interval.
    ``blank_score`` is the score of a table's blank cell; without it, such a cell is left out for all tables.
    ``blank`` and ``grades`` say what the truth's blanks and grades mean.
    """
    contest = line_up(tables, truth, blank_score, encoding, Coding.parse(blank, grades))
    answers = None if worklist is None else read_worklist(worklist, contest, encoding)
    if answers is not None:
        contest = _without(answers, contest)
    annotated = np.asarray(~np.isnan(contest.truth).all(1))
    indices = list(combinations(range(len(contest.names)), 2))
    gaps = [_gaps(contest, pair, annotated, answers, PairedBootstrap(resamples, seed)) for pair in indices]
    macros, by_finding = _adjusted([own[0] for own in gaps]), iter(_adjusted([gap for own in gaps for gap in own[1:]]))
    too_few = f"no finding has {SOUND_CLASS} annotated positives and {SOUND_CLASS} negatives, which an interval needs"
    obstacle = too_few if answers is None and not has_both_classes(contest.truth, SOUND_CLASS).any() else None
    pairs = []
    for (a, b), macro in zip(indices, macros, strict=True):
        first, second = contest.names[a], contest.names[b]
        unfair = contest.unfair.get(first) or contest.unfair.get(second)
        pairs.append(
            Pair(first, second, macro, dict(zip(contest.findings, by_finding, strict=False)), unfair or obstacle)
        )

    def frame(values: NDArray[np.float64]) -> pd.DataFrame:
        return pd.DataFrame(values[annotated], columns=contest.findings).reindex(columns=list(FINDINGS))

    cards = [scorecard(frame(scores), frame(contest.truth)) for scores in contest.scores]
    cells = 0 if answers is None else int((~np.isnan(answers.labels)).sum())
    named = dict(zip(contest.names, cards, strict=True))
    return Comparison(int(annotated.sum()), named, pairs, contest.dropped, cells, contest.notices)


def _without(answers: Answers, contest: Contest) -> Contest:
    """Planned cells were picked for being disputed, so they must not pass for ordinary annotations."""
    planned, notices = ~np.isnan(answers.labels), contest.notices + answers.notices
    if twice := int((planned & ~np.isnan(contest.truth)).sum()):
        detail = f"{twice} cells of the worklist are in the truth as well, and count only as part of the worklist"
        notices.append(Notice(Caution.ALREADY_ANNOTATED, detail))
    truth = np.where(planned, np.nan, contest.truth)
    if not has_both_classes(truth).all():
        raise LabError("Without the worklist's cells, a finding has one class. Give the truth that `plan` was given.")
    return replace(contest, truth=truth, notices=notices)


def _gaps(
    contest: Contest,
    pair: tuple[int, int],
    rows: NDArray[np.bool_],
    answers: Answers | None,
    bootstrap: PairedBootstrap,
) -> list[Gap]:
    """The macro gap, then each finding's, with p-values that are not yet adjusted."""
    first, second = contest.scores[list(pair)]
    annotated = first[rows], second[rows], contest.truth[rows]
    delong, powered = PairedDeLong().fit(*annotated), None
    bootstrap.fit(*annotated)
    if answers is not None:
        fitted = PredictionPowered().fit(first, second, contest.truth, answers.labels, answers.chance)
        powered = [fitted.macro_, *fitted.findings_]
    parts = zip([delong.macro_, *delong.findings_], [bootstrap.macro_, *bootstrap.findings_], strict=True)
    return [Gap(own, interval, powered[place] if powered else None, 1.0) for place, (own, interval) in enumerate(parts)]


def _adjusted(gaps: list[Gap]) -> list[Gap]:
    return [replace(gap, p_adjusted=p) for gap, p in zip(gaps, holm([gap.deciding.p for gap in gaps]), strict=True)]
