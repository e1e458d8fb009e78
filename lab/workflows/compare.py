"""``kneekit lab compare``: whether one label table, or one training run, is better than another."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kneekit.files.atomic import PathLike
from kneekit.findings import FINDINGS
from kneekit.notices import Code, Notice
from kneekit.scoring.auc import scorecard
from kneekit.tables.coding import Blank, Coding, EmptyRows
from kneekit.workflows.evaluate import BLANK_SCORE
from lab.comparison.bootstrap import PairedBootstrap
from lab.comparison.contest import SOUND_CLASS, Contest, line_up
from lab.comparison.delong import PairedDeLong, has_both_classes
from lab.comparison.difference import holm
from lab.comparison.powered import PredictionPowered
from lab.comparison.results import Comparison, Gap, Pair
from lab.comparison.worklist import Answers, read_worklist
from lab.errors import LabError
from lab.tables import as_paths


def compare(
    tables: Sequence[PathLike],
    truth: PathLike,
    *,
    worklist: PathLike | None = None,
    blank_score: float = BLANK_SCORE,
    resamples: int = 2000,
    seed: int = 0,
    encoding: str | None = None,
    blank: Blank = None,
    grades: Iterable[str] = (),
    empty_rows: EmptyRows | None = None,
) -> Comparison:
    """Compare every pair of label tables, or of packages by their out-of-fold predictions, on the annotated studies.

    ``worklist`` is a list from :func:`lab.plan`, filled in; the verdicts then rest on the prediction-powered interval.
    ``blank_score`` is the score of a table's blank cell, of a failed study's row, and of a row that it lacks.
    ``blank``, ``grades`` and ``empty_rows`` say what blanks and grades mean in the truth, or in a table that they name.
    """
    coding = Coding.parse(blank, grades, empty_rows, [*as_paths(tables), truth])
    contest = line_up(tables, truth, blank_score, encoding, coding)
    answers = None if worklist is None else read_worklist(worklist, contest, encoding)
    if answers is not None:
        answers, contest = _planned_findings(answers, contest)
        contest = _without(answers, contest)
    annotated = np.asarray(~np.isnan(contest.truth).all(1))
    pairs = _pairs(contest, annotated, answers, PairedBootstrap(resamples, seed))

    def frame(values: NDArray[np.float64]) -> pd.DataFrame:
        return pd.DataFrame(values[annotated], columns=contest.findings).reindex(columns=list(FINDINGS))

    cards = {
        name: scorecard(
            frame(np.full_like(scores, np.nan) if name in contest.circular else scores), frame(contest.truth)
        )
        for name, scores in zip(contest.names, contest.scores, strict=True)
    }
    return Comparison(
        studies=int(annotated.sum()),
        tables=cards,
        pairs=pairs,
        dropped=contest.dropped,
        worklist_cells=0 if answers is None else int((~np.isnan(answers.labels)).sum()),
        measures="agreement" if contest.derived else "accuracy",
        notices=contest.notices,
    )


def _pairs(
    contest: Contest, rows: NDArray[np.bool_], answers: Answers | None, bootstrap: PairedBootstrap
) -> list[Pair]:
    too_few = f"no finding has {SOUND_CLASS} annotated positives and {SOUND_CLASS} negatives, which an interval needs"
    obstacle = too_few if answers is None and not has_both_classes(contest.truth, SOUND_CLASS).any() else None
    judged = [place for place, name in enumerate(contest.names) if name not in contest.circular]
    gaps = {pair: _gaps(contest, pair, rows, answers, bootstrap) for pair in combinations(judged, 2)}
    macros = iter(_adjusted([own[0] for own in gaps.values()]))
    by_finding = iter(_adjusted([gap for own in gaps.values() for gap in own[1:]]))
    pairs = []
    for first, second in combinations(contest.names, 2):
        if reason := contest.circular.get(first) or contest.circular.get(second):
            pairs.append(Pair(first, second, None, {}, reason))
            continue
        findings = {finding: next(by_finding) for finding in contest.findings}
        pair = Pair(first, second, next(macros), findings, contest.derived or obstacle)
        if pair.better in contest.self_chosen:
            reason = f"{pair.better} leads, but has under half of the annotated studies, which may be the easy ones"
            pair = replace(pair, obstacle=reason)
        pairs.append(pair)
    return pairs


def _planned_findings(answers: Answers, contest: Contest) -> tuple[Answers, Contest]:
    """A finding that the plan did not draw from has nothing to correct its prediction."""
    kept = np.isin(contest.findings, answers.findings)
    dropped = [finding for finding in FINDINGS if finding not in answers.findings]
    scores, truth = contest.scores[..., kept], contest.truth[:, kept]
    return (
        replace(
            answers,
            labels=answers.labels[:, kept],
            chance=answers.chance[:, kept],
            unreached=answers.unreached[:, kept],
        ),
        replace(contest, findings=answers.findings, dropped=dropped, scores=scores, truth=truth),
    )


def _without(answers: Answers, contest: Contest) -> Contest:
    """Planned cells were picked for being disputed, so they must not pass for ordinary annotations."""
    planned, notices = ~np.isnan(answers.labels), contest.notices + answers.notices
    if twice := int((planned & ~np.isnan(contest.truth)).sum()):
        detail = f"{twice} cells of the worklist are in the truth as well, and count only as part of the worklist"
        notices.append(Notice(Code.ALREADY_ANNOTATED, detail))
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
        fitted = PredictionPowered().fit(
            first, second, contest.truth, answers.labels, answers.chance, answers.unreached
        )
        powered = [fitted.macro_, *fitted.findings_]
    parts = zip([delong.macro_, *delong.findings_], [bootstrap.macro_, *bootstrap.findings_], strict=True)
    return [Gap(own, interval, powered[place] if powered else None, 1.0) for place, (own, interval) in enumerate(parts)]


def _adjusted(gaps: list[Gap]) -> list[Gap]:
    return [replace(gap, p_adjusted=p) for gap, p in zip(gaps, holm([gap.deciding.p for gap in gaps]), strict=True)]
