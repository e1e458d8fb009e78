"""``kneekit evaluate``: how a table's scores perform on the studies whose truth is known."""

from dataclasses import replace
from pathlib import Path
from typing import Unpack

from kneekit.files.atomic import PathLike
from kneekit.findings import BLANK_SCORE
from kneekit.notices import Code, Notice
from kneekit.packages.runs import table_or_out_of_fold
from kneekit.scoring.assessment import compared_with, finding_notices, scored_studies
from kneekit.scoring.cohort import unseen_cohort
from kneekit.scoring.evaluation import Evaluation
from kneekit.scoring.methods import methods_paragraph, with_its_model
from kneekit.scoring.performance import measure_performance
from kneekit.scoring.thresholds import ThresholdChoice, ThresholdLike
from kneekit.tables.folds_file import read_folds
from kneekit.tables.labels import LabelsLike, name_of
from kneekit.tables.leading_zeros import refuse_lost_zeros
from kneekit.tables.parsing import TableLike
from kneekit.tables.reader import LabelOptions, TableReader
from kneekit.workflows.evaluation_files import EvaluationFiles
from kneekit.workflows.operating_points import operating_points, threshold_source
from kneekit.workflows.truth import read_subgroups, read_truth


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
    out_of_fold = threshold_source(table, scored, choice, threshold_from, reader)
    reference = read_truth(
        truth, reader, [scored, *others, *([out_of_fold.table] if out_of_fold else [])], patient_column
    )
    own_folds = None if folds is None else read_folds(folds, options)
    if own_folds is not None:
        refuse_lost_zeros((own_folds.name, own_folds.parts), (name_of(table, "the table"), scored.uids))

    cohort = unseen_cohort(scored, name_of(table, "the table"), reference, own_folds)
    subgroups = {} if by is None else read_subgroups(truth, reader, by, list(cohort.scores.index))
    points = operating_points(scored, cohort.scores, reference, choice, out_of_fold)
    studies, about_probabilities = scored_studies(scored, cohort.scores, points.called, reference)
    overall = measure_performance(studies)
    notices = [*cohort.notices, *reference.notices, *finding_notices(cohort.scores, reference.positive, overall.card)]
    failed = f"got no scores, and counts as {BLANK_SCORE}"
    notices += [Notice(Code.FILLED_ROW, failed, uid) for uid in cohort.scores.index.intersection(scored.failed)]
    notices += [*points.notices, *about_probabilities, *(own_folds.notices if own_folds else ())]
    comparison = None
    compared: tuple[str, ...] = ()
    if against is not None:
        comparison, about_comparison = compared_with(studies, others[0], name_of(against, "the other table"), reference)
        notices += about_comparison
        names = _short_names(name_of(table, "the first table"), name_of(against, "the other table"))
        compared = tuple(map(with_its_model, names, (scored.sidecar, others[0].sidecar)))

    other = compared[1] if compared else ""
    methods = methods_paragraph(scored.sidecar, reference.table.sidecar, studies, points, against=other)
    by_value = {value: measure_performance(studies.only(uids)) for value, uids in subgroups.items()}
    evaluation = Evaluation(
        overall,
        by_value,
        comparison,
        points,
        studies,
        cohort.scores.isna(),
        cohort.left_out,
        methods,
        notices,
        compared,
    )
    return replace(evaluation, notices=notices + files.write(evaluation, by or "", [*sources, truth]))


def _short_names(first: str, other: str) -> list[str]:
    """A report is passed on, so it gets only as much of two paths as tells them apart."""
    paths = [Path(name).absolute().parts for name in (first, other)]
    depth = next((n for n in range(1, min(map(len, paths))) if paths[0][-n:] != paths[1][-n:]), 1)
    return ["/".join(parts[-depth:]) for parts in paths]
