"""Setting a table's scores beside the truth or another table's, with a notice for whatever a figure leaves out."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from kneekit.errors import TableError
from kneekit.findings import BLANK_SCORE
from kneekit.notices import Code, Notice
from kneekit.scoring.auc import Scorecard
from kneekit.scoring.cohort import PREDICT_FIRST, GroundTruth, is_out_of_fold, unseen_cohort
from kneekit.scoring.paired import FEWEST_FOR_A_VERDICT, PairedComparison, compare_aucs
from kneekit.scoring.performance import ScoredStudies, with_blanks_filled
from kneekit.scoring.ranks import holds_ranks
from kneekit.tables.labels import LabelTable


def scored_studies(
    table: LabelTable, scores: pd.DataFrame, called: pd.DataFrame, truth: GroundTruth
) -> tuple[ScoredStudies, list[Notice]]:
    """The ``scores`` of ``table`` beside their truth, with notices on those that are no fair probabilities."""
    filled = with_blanks_filled(scores)
    fitted_on = filled.index.intersection(
        list(truth.with_relatives(table.sidecar.calibrated_on if table.sidecar else ()))
    )
    detail = "the calibration was fitted on it, so it is left out of the Brier score and at the stored thresholds"
    probabilities, notices = filled.copy(), [Notice(Code.CALIBRATED_ON, detail, uid) for uid in fitted_on]
    probabilities.loc[fitted_on] = np.nan
    if holds_ranks(table):
        probabilities[:] = np.nan
        detail = "the scores are ranks, not probabilities, so they get no Brier score, calibration or default threshold"
        notices.append(Notice(Code.RANKS, detail))
    positive, patient = truth.positive.loc[filled.index], truth.patient.loc[filled.index]
    return ScoredStudies(filled, probabilities, called, positive, patient), notices


def compared_with(
    studies: ScoredStudies, other: LabelTable, name: str, truth: GroundTruth
) -> tuple[PairedComparison, list[Notice]]:
    """The AUCs against those of ``other``, on the studies that neither model has seen."""
    if is_out_of_fold(other) and not studies.scores.index.isin(other.uids).any():
        raise TableError(
            f"{name}: has no score for any of the {len(studies.scores)} evaluated studies. {PREDICT_FIRST}"
        )
    scores = unseen_cohort(other, name, truth).scores
    shared = studies.only(scores.index)
    comparison = compare_aucs(shared, with_blanks_filled(scores).loc[shared.scores.index])
    if comparison.macro is None:
        raise TableError(
            f"{name}: shares {comparison.studies} unseen studies with the first table, and no finding that both score "
            "has both classes among them. Compare tables of the same studies and findings."
        )
    too_few = (
        f"has under {FEWEST_FOR_A_VERDICT} patients of a class (positive or negative), so the comparison gives no "
        "verdict on it"
    )
    notices = [
        Notice(Code.RARE_CLASS, too_few, finding) for finding, gap in comparison.findings.items() if gap.p is None
    ]
    if comparison.studies < len(studies.scores):
        detail = f"the other table has no unseen row for {len(studies.scores) - comparison.studies} of the studies"
        notices.append(Notice(Code.PARTIAL_INPUT, f"{detail}, so the two are compared on {comparison.studies}"))
    blanks = int(scores.loc[shared.scores.index, list(comparison.findings)].isna().to_numpy().sum())
    if blanks:
        notices.append(Notice(Code.BLANK_SCORE, f"the other table has {blanks}, which count as {BLANK_SCORE}"))
    return comparison, [*other.notices, *notices]


def finding_notices(scores: pd.DataFrame, truth: pd.DataFrame, card: Scorecard) -> Iterator[Notice]:
    """About each finding that has no AUC, or whose AUC rests on blank scores."""
    for finding in scores.columns:
        blank = int((scores[finding].isna() & truth[finding].reindex(scores.index).notna()).sum())
        if card.auc[finding] is None:
            why = _why_unscored(scores[finding], truth[finding])
            yield Notice(Code.UNSCORED_FINDING, f"{why}, and is left out of the macro AUC", finding)
        elif blank:
            yield Notice(Code.BLANK_SCORE, f"has {blank} blank scores, which count as {BLANK_SCORE}", finding)


def _why_unscored(scores: pd.Series, truth: pd.Series) -> str:
    if scores.isna().all():
        return "has no scores"
    if truth.isna().all():
        return "has no labels in the truth, which may lack its column"
    if truth.min() == 1 and truth.isna().any():
        return "has no negatives (if blank truth means absent, pass --blank 0)"
    return "lacks positives or negatives"
