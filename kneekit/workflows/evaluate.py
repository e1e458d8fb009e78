"""``kneekit evaluate``: how a table's scores perform on the studies whose truth is known."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd

from kneekit.errors import RecipeError, TableError
from kneekit.files.atomic import PathLike
from kneekit.findings import BLANK_SCORE
from kneekit.notices import Code, Notice
from kneekit.packages.runs import out_of_fold_table, table_or_out_of_fold
from kneekit.scoring.auc import Scorecard
from kneekit.scoring.cohort import GroundTruth, unseen_cohort
from kneekit.scoring.evaluation import Evaluation
from kneekit.scoring.methods import methods_paragraph
from kneekit.scoring.paired import FEWEST_FOR_A_VERDICT, PairedComparison, compare_aucs
from kneekit.scoring.performance import ScoredStudies, measure_performance, with_blanks_filled
from kneekit.scoring.ranks import holds_ranks
from kneekit.scoring.thresholds import ThresholdChoice, ThresholdLike
from kneekit.tables.folds_file import read_folds
from kneekit.tables.labels import LabelsLike, LabelTable, name_of
from kneekit.tables.parsing import TableLike
from kneekit.tables.reader import LabelOptions, TableReader
from kneekit.workflows.evaluation_files import EvaluationFiles
from kneekit.workflows.operating_points import OutOfFold, operating_points
from kneekit.workflows.truth import read_truth, truth_cells

MAX_SUBGROUPS = 50
NO_SUBGROUP = "(blank)"


def evaluate(
    table: LabelsLike,
    truth: LabelsLike,
    *,
    threshold: ThresholdLike = None,
    threshold_from: PathLike | None = None,
    by: str | None = None,
    against: LabelsLike | None = None,
    folds: TableLike | None = None,
    patient_column: str | None = None,
    report: PathLike | None = None,
    figures: PathLike | None = None,
    **options: Unpack[LabelOptions],
) -> Evaluation:
    """Measure how well predictions or labels agree with the truth.

    Each finding gets its AUC, average precision and Brier score, and its sensitivity, specificity and predictive values
    at a threshold. The 95% intervals allow for patients with several studies.

    Patients whom the model was trained on are left out, and so are cells in which the truth is blank or silent. A blank
    score counts as 0.5, unless its whole column is blank, and is never called positive.

    Args:
        table: The scores, as a file, a DataFrame or a package. A package stands for its out-of-fold predictions: those
            that each of its models made for the studies that it was not trained on.
        truth: The true labels, such as the competition's ``train.csv``, as a file or a DataFrame.
        threshold: A score above it is positive. Give a number or a dict of numbers by finding. Or have it chosen on
            out-of-fold predictions: ``"youden"`` makes sensitivity plus specificity largest, and ``"sensitivity=0.9"``
            finds that share of the positives. The default is the one that ``calibrate`` stored, or else 0.5.
        threshold_from: To have the threshold chosen for a table, the package that made it. If ``table`` is itself a
            package, each fold's threshold is chosen on its other folds.
        by: A column of the truth. Each of its values, such as each site, is also scored as a subgroup.
        against: A second table or package, whose AUCs are compared with those of ``table`` on the same studies.
        folds: A table from ``split``. Only its test set is scored.
        patient_column: The truth's column of patients, if it has no usual name such as ``PatientID``.
        report: The HTML page to write, if any.
        figures: A folder for the report's figures as SVG and its tables as CSV.
        **options: How to read the tables.

            - ``findings``: the columns to score. The default is those that kneekit wrote the table with, or else the
              competition's twelve.
            - ``id_column``: the column that identifies each study, if it is not ``StudyInstanceUID``.
            - ``encoding``: the text encoding of a file that is not UTF-8, such as ``"cp1253"``.
            - ``blank``: what a blank in the truth means: a score such as 0, or ``"unknown"`` to leave the cell out.
            - ``empty_rows``: with ``blank``, whether a row that has no label at all gets that score too (``"fill"``) or
              is left out (``"skip"``).
            - ``grades``: for truth that is graded, the score of each grade, as in ``["0=0,1=0,2=1,3=1"]``.

    Returns:
        The ``macro_auc``, each finding's ``auc``, all the figures as a DataFrame in ``table``, the subgroups in ``by``,
        the ``comparison``, a ``methods`` paragraph and the ``notices``. ``as_json()`` gives what ``--json`` prints.

    Example:
        >>> kneekit.evaluate("predictions.csv", "truth.csv", threshold=0.3).table.loc["ACL", "sensitivity"]
    """
    files = EvaluationFiles.checked(report, figures, [table, truth, against, folds, threshold_from])
    sources = [table_or_out_of_fold(given) for given in (table, against) if given is not None]
    reader = TableReader.for_tables([*sources, truth], **options)
    choice = ThresholdChoice.parse(threshold, reader.findings)
    scored, *others = map(reader.coding_only_named().labels, sources)
    out_of_fold = _out_of_fold(table, scored, choice, threshold_from, reader)
    reference = read_truth(
        truth, reader, [scored, *others, *([out_of_fold.table] if out_of_fold else [])], patient_column
    )
    own_folds = None if folds is None else read_folds(folds, options)

    cohort = unseen_cohort(scored, name_of(table, "the table"), reference, own_folds)
    subgroups = {} if by is None else _subgroups(truth, reader, by, list(cohort.scores.index))
    points = operating_points(scored, cohort.scores, reference, choice, out_of_fold)
    studies, about_probabilities = _scored_studies(scored, cohort.scores, points.called, reference)
    overall = measure_performance(studies)
    notices = [*cohort.notices, *reference.notices, *_finding_notices(cohort.scores, reference.positive, overall.card)]
    failed = f"got no scores, and counts as {BLANK_SCORE}"
    notices += [Notice(Code.FILLED_ROW, failed, uid) for uid in cohort.scores.index.intersection(scored.failed)]
    notices += [*points.notices, *about_probabilities, *(own_folds.notices if own_folds else ())]
    comparison = None
    if against is not None:
        comparison, about_comparison = _compared(studies, others[0], name_of(against, "the other table"), reference)
        notices += about_comparison

    methods = methods_paragraph(scored.sidecar, reference.table.sidecar, studies, points, compared=bool(others))
    by_value = {value: measure_performance(studies.only(uids)) for value, uids in subgroups.items()}
    evaluation = Evaluation(
        overall, by_value, comparison, points, studies, cohort.scores.isna(), cohort.left_out, methods, notices
    )
    return replace(evaluation, notices=notices + files.write(evaluation, by or "", [*sources, truth]))


def _out_of_fold(
    table: LabelsLike, scored: LabelTable, choice: ThresholdChoice, package: PathLike | None, reader: TableReader
) -> OutOfFold | None:
    if not choice.rule:
        if package is not None:
            raise RecipeError("--threshold-from needs a rule: add --threshold youden, or --threshold sensitivity=0.9.")
        return None
    if not isinstance(table, LabelTable | pd.DataFrame) and Path(table).is_dir():
        if package is not None and Path(package).resolve() != Path(table).resolve():
            raise RecipeError(
                f"{table}: is a package, whose own folds give its thresholds. Leave --threshold-from out."
            )
        return OutOfFold(table, scored, is_scored=True)
    if package is None:
        raise RecipeError(
            "A threshold that was chosen on the scored studies would flatter them. Name the package whose out-of-fold "
            "predictions it is chosen on with --threshold-from, or give --threshold a number."
        )
    return OutOfFold(package, reader.coding_only_named().labels(out_of_fold_table(package)), is_scored=False)


def _subgroups(truth: LabelsLike, reader: TableReader, column: str, uids: list[str]) -> dict[str, list[str]]:
    """Values that differ only in case or spacing are one, under the spelling that comes first."""
    cells, key = truth_cells(truth, reader)
    values, wanted = cells.text(column, if_missing="Give --by a column of the truth."), set(uids)
    spellings: dict[str, str] = {}
    groups: dict[str, list[str]] = {}
    for uid, value in zip(cells.keys(key), values, strict=True):
        if uid in wanted:
            text = " ".join(value.split()) or NO_SUBGROUP
            groups.setdefault(spellings.setdefault(text.casefold(), text), []).append(uid)
    if len(groups) > MAX_SUBGROUPS:
        raise TableError(
            f"{cells.path}: '{column}' has {len(groups)} values, which is over the limit of {MAX_SUBGROUPS} subgroups. "
            "Add a column of ranges or kinds, and name that."
        )
    return dict(sorted(groups.items(), key=lambda group: (group[0] == NO_SUBGROUP, group[0].casefold())))


def _scored_studies(
    table: LabelTable, scores: pd.DataFrame, called: pd.DataFrame, truth: GroundTruth
) -> tuple[ScoredStudies, list[Notice]]:
    """With notices on the scores that cannot be judged as probabilities."""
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


def _compared(
    studies: ScoredStudies, other: LabelTable, name: str, truth: GroundTruth
) -> tuple[PairedComparison, list[Notice]]:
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
    if truth.min() == 1 and truth.isna().any():
        return "has no negatives (if blank truth means absent, pass --blank 0)"
    return "lacks positives or negatives"
