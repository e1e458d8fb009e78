"""Every pair of tables compared: the gaps, their intervals, and what stands in the way of a verdict."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kneekit.notices import Code, Notice
from kneekit.scoring.auc import scorecard
from kneekit.scoring.paired import FEWEST_FOR_A_VERDICT, holm
from lab.comparison.aligned import AlignedTables, has_enough_patients
from lab.comparison.annotated import Gaps, annotated_gaps, has_both_classes
from lab.comparison.bootstrap import PairedBootstrap
from lab.comparison.difference import Difference
from lab.comparison.grading import LikeForLike
from lab.comparison.powered import PredictionPowered
from lab.comparison.results import Comparison, MeasuredGap, Pair, Regrading
from lab.comparison.worklist import FilledWorklist
from lab.errors import LabError


def compare_tables(aligned: AlignedTables, worklist: FilledWorklist | None, bootstrap: PairedBootstrap) -> Comparison:
    if worklist is not None:
        # A finding that the plan did not draw from has nothing to correct its prediction.
        aligned = _without_planned_cells(worklist, aligned.with_findings(worklist.findings))
    annotated = np.asarray(~np.isnan(aligned.truth).all(1))
    uids, patient_numbers = np.array(aligned.uids)[annotated].tolist(), aligned.patients.number[annotated]
    patient_of = dict(zip(uids, map(str, patient_numbers), strict=True))

    def frame(values: NDArray[np.float64]) -> pd.DataFrame:
        return pd.DataFrame(values[annotated], uids, aligned.findings).reindex(columns=aligned.all_findings)

    cards = {
        name: scorecard(
            frame(scores * np.nan if name in aligned.circular else scores), frame(aligned.truth), patient_of
        )
        for name, scores in zip(aligned.names, aligned.scores, strict=True)
    }
    return Comparison(
        studies=int(annotated.sum()),
        patients=len(set(patient_numbers)),
        tables=cards,
        pairs=_pairs(aligned, worklist, bootstrap),
        dropped=aligned.dropped,
        worklist_cells=0 if worklist is None else int((~np.isnan(worklist.cells.labels)).sum()),
        measures="agreement" if aligned.biased_truth else "accuracy",
        notices=aligned.notices,
    )


def _pairs(aligned: AlignedTables, worklist: FilledWorklist | None, bootstrap: PairedBootstrap) -> list[Pair]:
    obstacle = aligned.biased_truth
    if not (obstacle or worklist or has_enough_patients(aligned.truth, aligned.patients).any()):
        fewest = FEWEST_FOR_A_VERDICT
        obstacle = f"no finding has the {fewest} positive and {fewest} negative patients that a verdict needs"
    judged = [place for place, name in enumerate(aligned.names) if name not in aligned.circular]
    cuts = {pair: aligned.like_for_like(pair) for pair in combinations(judged, 2)}
    gaps = {pair: _gaps(aligned, pair, cut, worklist, bootstrap) for pair, cut in cuts.items()}
    macros = iter(_adjusted([own[0] for own in gaps.values()]))
    by_finding = iter(_adjusted([gap for own in gaps.values() for gap in own[1:]]))
    pairs = []
    for (one, first), (other, second) in combinations(enumerate(aligned.names), 2):
        reason = aligned.circular.get(first) or aligned.circular.get(second)
        if reason:
            pairs.append(Pair(first, second, None, {}, reason))
            continue
        findings = {finding: next(by_finding) for finding in aligned.findings}
        pair = Pair(
            first, second, next(macros), findings, obstacle, _described(cuts[one, other], (first, second), aligned)
        )
        if pair.better in aligned.partial_tables:
            reason = f"{pair.better} leads, but has under half of the annotated studies, which may be the easy ones"
            pair = replace(pair, obstacle=reason)
        pairs.append(pair)
    return pairs


def _described(cut: LikeForLike | None, names: tuple[str, str], aligned: AlignedTables) -> Regrading | None:
    if cut is None:
        return None
    return Regrading({aligned.findings[column]: names[table] for column, table in cut.finer.items()}, cut.cut_by)


def _without_planned_cells(worklist: FilledWorklist, aligned: AlignedTables) -> AlignedTables:
    """Planned cells were picked for being disputed, so they must not pass for ordinary annotations."""
    planned, notices = ~np.isnan(worklist.cells.labels), aligned.notices + worklist.notices
    twice = int((planned & ~np.isnan(aligned.truth)).sum())
    if twice:
        detail = f"{twice} cells of the worklist are in the truth as well, and count only as part of the worklist"
        notices.append(Notice(Code.ALREADY_ANNOTATED, detail))
    truth = np.where(planned, np.nan, aligned.truth)
    if not has_both_classes(truth).all():
        raise LabError("Without the worklist's cells, a finding has one class. Give the truth that `plan` was given.")
    return replace(aligned, truth=truth, notices=notices)


def _gaps(
    aligned: AlignedTables,
    pair: tuple[int, int],
    cut: LikeForLike | None,
    worklist: FilledWorklist | None,
    bootstrap: PairedBootstrap,
) -> list[MeasuredGap]:
    """The macro gap, then each finding's, with p-values that are not yet adjusted."""
    first, second = aligned.scores[list(pair)]
    truth, patients = aligned.truth, aligned.patients
    delong = annotated_gaps(first, second, truth, patients)
    resampled = bootstrap.gaps(delong, first, second, truth, patients)
    model = None if worklist is None else PredictionPowered(first, second, truth, worklist.cells)
    powered = None if model is None else model.gaps(delong, first, second)
    alike = None
    if cut is not None:
        first, second = cut.scores
        alike = annotated_gaps(first, second, truth, patients)
        if model is not None:
            alike = model.gaps(alike, first, second)

    def listed(gaps: Gaps) -> list[Difference]:
        return [Difference.of(gap) for gap in (gaps.macro, *gaps.findings)]

    nothing = [None] * (1 + len(aligned.findings))
    kinds = (
        listed(delong),
        listed(resampled),
        listed(powered) if powered else nothing,
        listed(alike) if alike else nothing,
    )
    return [MeasuredGap(*own) for own in zip(*kinds, strict=True)]


def _adjusted(gaps: list[MeasuredGap]) -> list[MeasuredGap]:
    return [replace(gap, p_adjusted=p) for gap, p in zip(gaps, holm([gap.deciding.p for gap in gaps]), strict=True)]
