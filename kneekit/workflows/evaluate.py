"""``kneekit evaluate``: how well a table's scores order the studies whose truth is known."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pandas as pd

from kneekit.errors import TableError
from kneekit.findings import FINDINGS, STUDY_UID
from kneekit.notices import Code, Notice
from kneekit.scoring.auc import Scorecard, scorecard
from kneekit.scoring.coding import Coding
from kneekit.scoring.label_files import as_labels
from kneekit.scoring.labels import LabelsLike, LabelTable, name_of

BLANK_SCORE = 0.5  # a table must not gain by having no opinion on the hard studies


@dataclass(frozen=True)
class Evaluation:
    card: Scorecard
    notices: list[Notice]

    @property
    def macro_auc(self) -> float | None:
        return self.card.macro_auc

    @property
    def auc(self) -> dict[str, float | None]:
        return self.card.auc


def evaluate(
    table: LabelsLike,
    truth: LabelsLike,
    *,
    id_column: str = STUDY_UID,
    encoding: str | None = None,
    blank: float | None = None,
    grades: Iterable[str] = (),
) -> Evaluation:
    """Score a submission or a label table against ``train.csv`` or another label table.

    Blank truth is left out. A blank score counts as 0.5, unless its whole column is blank. ``blank`` and
    ``grades`` say what the truth's blanks and grades mean.
    """
    scored = as_labels(table, encoding, id_column=id_column)
    reference = as_labels(truth, encoding, Coding.parse(blank, grades), id_column)
    known = reference.scores.dropna(how="all")
    names = name_of(table, "the table"), name_of(truth, "the truth")
    if known.empty:
        raise TableError(f"{names[1]}: has no labelled study. Give a table whose findings are filled in.")
    scores = scored.scores[scored.scores.index.isin(known.index)]
    if scores.empty:
        raise TableError(
            f"{names[0]}: has none of the {len(known)} studies that {names[1]} labels, such as {known.index[0]}. "
            "Check that both are of the same split."
        )
    filled = scores.fillna({finding: BLANK_SCORE for finding in FINDINGS if scores[finding].notna().any()})
    card = scorecard(filled, known)
    notices = [*scored.notices, *reference.notices, *_notices(scored, scores, known, card)]
    for uid in scored.scores.index.difference(reference.scores.index):
        notices.append(Notice(Code.UNKNOWN_STUDY, f"is in the table{scored.line_of(uid)} but not in the truth", uid))
    if reference.sidecar is not None and reference.sidecar.values:
        detail = f"the truth was made by `kneekit {reference.sidecar.made_by}`, so this is agreement, not accuracy"
        notices.append(Notice(Code.DERIVED_TRUTH, detail))
    return Evaluation(card, notices)


def _notices(table: LabelTable, scores: pd.DataFrame, truth: pd.DataFrame, card: Scorecard) -> Iterator[Notice]:
    for uid in truth.index.difference(scores.index):
        yield Notice(Code.UNSCORED_STUDY, "has truth but no row in the table", uid)
    for finding in FINDINGS:
        blank = int((scores[finding].isna() & truth[finding].reindex(scores.index).notna()).sum())
        if card.auc[finding] is None:
            why = (
                "has no scores"
                if scores[finding].isna().all()
                else "lacks positives or negatives (if blank truth means absent, pass --blank 0)"
            )
            yield Notice(Code.UNSCORED_FINDING, f"{why}, and is left out of the macro AUC", finding)
        elif blank:
            yield Notice(Code.BLANK_SCORE, f"has {blank} blank scores, which count as {BLANK_SCORE}", finding)
    if table.sidecar is not None:
        for uid in scores.index.intersection(table.sidecar.in_sample):
            yield Notice(Code.IN_SAMPLE, "warning: its model was trained on it, so this AUC measures memory", uid)
    for uid in scores.index.intersection(table.failed):
        yield Notice(Code.FILLED_ROW, "failed, so its row is only filled in", uid)
