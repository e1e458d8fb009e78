"""``kneekit evaluate``: how well a table's scores order the studies whose truth is known."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Unpack

import pandas as pd

from kneekit.errors import TableError, some_ids
from kneekit.findings import BLANK_SCORE, POSITIVE_ABOVE
from kneekit.notices import Code, Notice, by_code
from kneekit.packages.runs import table_or_out_of_fold
from kneekit.scoring.auc import Scorecard, scorecard
from kneekit.tables.labels import LabelsLike, name_of
from kneekit.tables.reader import LabelOptions, TableReader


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

    def as_json(self) -> dict[str, object]:
        """The scorecard, the number of studies left out as ``in_sample``, and the count of each notice."""
        counts = {code: len(group) for code, group in by_code(self.notices).items()}
        return self.card.as_json() | {"in_sample": counts.get(Code.IN_SAMPLE, 0), "notices": counts}


def evaluate(table: LabelsLike, truth: LabelsLike, **options: Unpack[LabelOptions]) -> Evaluation:
    """Score predictions or labels against the truth, by AUC with 95% intervals.

    Studies that the model was trained on are left out, as is truth that is blank or silent. A blank score counts as
    0.5, unless its whole column is blank, and so does a failed study in a submission.

    Args:
        table: The scores: a file, a DataFrame, or a package, which stands for its out-of-fold predictions.
        truth: The annotations, such as ``train.csv``, as a file or a DataFrame.
        **options: ``findings``, ``id_column`` and ``encoding`` say how to read both tables, and ``blank``, ``grades``
            and ``empty_rows`` what the truth's blanks and grades mean.

    Returns:
        The ``macro_auc``, each finding's ``auc``, the whole ``card`` with intervals and counts, and the ``notices``.

    Example:
        >>> kneekit.evaluate("predictions.csv", "truth.csv", findings=["PCL"]).auc["PCL"]
    """
    source = table_or_out_of_fold(table)
    reader = TableReader.for_tables([source, truth], **options)
    scored, reference = reader.coding_only_named().labels(source), reader.coding_applies_to(1).labels(truth)
    reader.check_named_findings([scored.scores, reference.scores])
    known = reference.opinions().dropna(how="all")
    names = name_of(table, "the table"), name_of(truth, "the truth")
    if known.empty:
        raise TableError(f"{names[1]}: has no labelled study. Give a table whose findings are filled in.")
    opinions = scored.without_fillers()
    shared = opinions[opinions.index.isin(known.index)]
    if shared.empty:
        raise TableError(
            f"{names[0]}: has none of the {len(known)} studies that {names[1]} labels, such as "
            f"{some_ids(known.index[:1])}. Check that both are of the same split."
        )
    in_sample = list(shared.index.intersection(scored.in_sample))
    scores = shared.drop(in_sample)
    if scores.empty:
        raise TableError(
            f"{names[0]}: its model was trained on all {len(shared)} studies that {names[1]} labels, or on labels that "
            "came from them, so an AUC would measure memory. Evaluate studies that it has not seen, or a package's "
            "out-of-fold predictions."
        )
    if scores.isna().all(axis=None):
        raise TableError(f"{names[0]}: has no score for any of the {len(scores)} studies that {names[1]} labels.")
    filled = scores.fillna({finding: BLANK_SCORE for finding in scores.columns if scores[finding].notna().any()})
    card = scorecard(filled, known)
    notices = [*scored.notices, *reference.notices, *_finding_notices(scores, known, card)]
    by_study = (
        (Code.IN_SAMPLE, "its model was trained on it, so it is left out", in_sample),
        (Code.FILLED_ROW, f"got no scores, and counts as {BLANK_SCORE}", scores.index.intersection(scored.failed)),
        (Code.UNSCORED_STUDY, "has truth but no row in the table", known.index.difference(shared.index)),
    )
    notices += [Notice(code, detail, uid) for code, detail, uids in by_study for uid in uids]
    for uid in scored.scores.index.difference(reference.scores.index):
        notices.append(Notice(Code.UNKNOWN_STUDY, f"is in the table{scored.line_of(uid)} but not in the truth", uid))
    if reference.sidecar is not None and reference.sidecar.values:
        detail = f"the truth was made by `kneekit {reference.sidecar.made_by}`, so this is agreement, not accuracy"
        notices.append(Notice(Code.DERIVED_TRUTH, detail))
    return Evaluation(card, notices)


def _finding_notices(scores: pd.DataFrame, truth: pd.DataFrame, card: Scorecard) -> Iterator[Notice]:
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
    if truth.min() > POSITIVE_ABOVE and truth.isna().any():
        return "has no negatives (if blank truth means absent, pass --blank 0)"
    return "lacks positives or negatives"
