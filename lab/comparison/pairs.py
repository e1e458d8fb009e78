"""Every pair of tables compared: the gaps, their intervals, and what stands in the way of a verdict."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kneekit.notices import Code, Notice
from kneekit.scoring.auc import scorecard
from kneekit.scoring.paired import holm
from lab.comparison.aligned import SOUND_CLASS, AlignedTables
from lab.comparison.bootstrap import PairedBootstrap
from lab.comparison.delong import PairedDeLong, has_both_classes
from lab.comparison.powered import PredictionPowered
from lab.comparison.results import Comparison, Gap, Pair
from lab.comparison.worklist import FilledWorklist
from lab.errors import LabError


def compare_tables(aligned: AlignedTables, worklist: FilledWorklist | None, bootstrap: PairedBootstrap) -> Comparison:
    if worklist is not None:
        # A finding that the plan did not draw from has nothing to correct its prediction.
        aligned = _without_planned_cells(worklist, aligned.with_findings(worklist.findings))
    annotated = np.asarray(~np.isnan(aligned.truth).all(1))
    pairs = _pairs(aligned, annotated, worklist, bootstrap)

    def frame(values: NDArray[np.float64]) -> pd.DataFrame:
        return pd.DataFrame(values[annotated], columns=aligned.findings).reindex(columns=aligned.all_findings)

    cards = {
        name: scorecard(
            frame(np.full_like(scores, np.nan) if name in aligned.circular else scores), frame(aligned.truth)
        )
        for name, scores in zip(aligned.names, aligned.scores, strict=True)
    }
    return Comparison(
        studies=int(annotated.sum()),
        tables=cards,
        pairs=pairs,
        dropped=aligned.dropped,
        worklist_cells=0 if worklist is None else int((~np.isnan(worklist.labels)).sum()),
        measures="agreement" if aligned.biased_truth else "accuracy",
        notices=aligned.notices,
    )


def _pairs(
    aligned: AlignedTables, rows: NDArray[np.bool_], worklist: FilledWorklist | None, bootstrap: PairedBootstrap
) -> list[Pair]:
    too_few = f"no finding has {SOUND_CLASS} annotated positives and {SOUND_CLASS} negatives, which an interval needs"
    obstacle = too_few if worklist is None and not has_both_classes(aligned.truth, SOUND_CLASS).any() else None
    judged = [place for place, name in enumerate(aligned.names) if name not in aligned.circular]
    gaps = {pair: _gaps(aligned, pair, rows, worklist, bootstrap) for pair in combinations(judged, 2)}
    macros = iter(_adjusted([own[0] for own in gaps.values()]))
    by_finding = iter(_adjusted([gap for own in gaps.values() for gap in own[1:]]))
    pairs = []
    for first, second in combinations(aligned.names, 2):
        reason = aligned.circular.get(first) or aligned.circular.get(second)
        if reason:
            pairs.append(Pair(first, second, None, {}, reason))
            continue
        findings = {finding: next(by_finding) for finding in aligned.findings}
        pair = Pair(first, second, next(macros), findings, aligned.biased_truth or obstacle)
        if pair.better in aligned.partial_tables:
            reason = f"{pair.better} leads, but has under half of the annotated studies, which may be the easy ones"
            pair = replace(pair, obstacle=reason)
        pairs.append(pair)
    return pairs


def _without_planned_cells(worklist: FilledWorklist, aligned: AlignedTables) -> AlignedTables:
    """Planned cells were picked for being disputed, so they must not pass for ordinary annotations."""
    planned, notices = ~np.isnan(worklist.labels), aligned.notices + worklist.notices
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
    rows: NDArray[np.bool_],
    worklist: FilledWorklist | None,
    bootstrap: PairedBootstrap,
) -> list[Gap]:
    """The macro gap, then each finding's, with p-values that are not yet adjusted."""
    first, second = aligned.scores[list(pair)]
    annotated = first[rows], second[rows], aligned.truth[rows]
    delong, powered = PairedDeLong().fit(*annotated), None
    bootstrap.fit(*annotated)
    if worklist is not None:
        fitted = PredictionPowered().fit(
            first, second, aligned.truth, worklist.labels, worklist.chance, worklist.unreached
        )
        powered = [fitted.macro_, *fitted.findings_]
    parts = zip([delong.macro_, *delong.findings_], [bootstrap.macro_, *bootstrap.findings_], strict=True)
    return [Gap(own, interval, powered[place] if powered else None, 1.0) for place, (own, interval) in enumerate(parts)]


def _adjusted(gaps: list[Gap]) -> list[Gap]:
    return [replace(gap, p_adjusted=p) for gap, p in zip(gaps, holm([gap.deciding.p for gap in gaps]), strict=True)]
