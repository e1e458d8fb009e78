"""``kneekit calibrate``: make a package's probabilities mean what they say, and choose its thresholds."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

import pandas as pd

from kneekit.errors import TableError, some_of
from kneekit.files.atomic import PathLike
from kneekit.files.checksums import short_hash
from kneekit.files.outputs import check_output
from kneekit.notices import Code, Notice
from kneekit.packages.calibration import Calibration, store_calibration, weights_of
from kneekit.packages.held_out import locked_among, was_predicted_by
from kneekit.packages.manifest import Member, findings_of, read_members
from kneekit.packages.runs import out_of_fold_table, runs_folder
from kneekit.scoring.calibration import FEWEST_TO_CALIBRATE, calibrated, fit_lines, uncalibrated
from kneekit.scoring.cohort import GroundTruth, unseen_cohort
from kneekit.scoring.ranks import holds_ranks
from kneekit.scoring.thresholds import YOUDEN, ThresholdChoice, ThresholdLike
from kneekit.tables.folds_file import read_folds
from kneekit.tables.labels import LabelsLike, LabelTable, name_of
from kneekit.tables.parsing import TableLike
from kneekit.tables.reader import LabelOptions, TableReader
from kneekit.workflows.truth import read_truth

CHECKING_FOLDS = 5


@dataclass(frozen=True)
class CalibrateResult:
    table: pd.DataFrame
    """A row for each finding: ``positives``, ``negatives``, the line's ``slope`` and ``intercept``, the ``threshold``,
    and ``brier_before`` and ``brier_after``. The last is cross-validated. What was not fitted is NaN."""
    studies: int
    notices: list[Notice]


def calibrate(
    package: PathLike,
    truth: LabelsLike,
    *,
    threshold: ThresholdLike = None,
    predictions: LabelsLike | None = None,
    folds: TableLike | None = None,
    patient_column: str | None = None,
    **options: Unpack[LabelOptions],
) -> CalibrateResult:
    """Calibrate a package's probabilities, choose its thresholds, and store both in it for ``predict``.

    Calibration adjusts the scores so that, of the studies that score 0.3, about 30% have the finding. It is fitted on
    studies that the models were not trained on, leaving out the package's test set, and it replaces any earlier
    calibration.

    Args:
        package: The folder that ``train`` wrote.
        truth: The true labels, as a file or a DataFrame.
        threshold: How to choose the score above which a finding is positive. ``"youden"``, the default, makes
            sensitivity plus specificity largest, and ``"sensitivity=0.9"`` finds that share of the positives. You can
            also give a number, or a dict of numbers by finding.
        predictions: A table that ``predict`` made with this package. The default is the package's out-of-fold
            predictions, which each of its models made for the studies that it was not trained on.
        folds: A table from ``split``. Its test set is left out, even if the package was not trained with it.
        patient_column: The truth's column of patients, if it has no usual name such as ``PatientID``.
        **options: ``findings``, ``id_column``, ``encoding``, ``blank``, ``grades`` and ``empty_rows``, as for
            :func:`kneekit.evaluate`.

    Returns:
        Each finding's slope, intercept, threshold and Brier scores in ``.table``, the number of ``.studies``, and the
        ``.notices``.

    Example:
        >>> kneekit.calibrate("package", "truth.csv", threshold="sensitivity=0.9").table["threshold"]
    """
    members = read_members(package)
    for folder in (package, runs_folder(package)):
        check_output(folder, (), folder=True)
    source = _out_of_fold(package, members) if predictions is None else predictions
    reader = TableReader.for_tables([source, truth], findings_of(members), **options)
    choice = ThresholdChoice.parse(threshold, reader.findings)
    choice = ThresholdChoice(choice.given, choice.rule or YOUDEN, choice.sensitivity)
    table = reader.coding_only_named().labels(source)
    name = name_of(package if predictions is None else predictions, "the predictions")
    if predictions is not None:
        _check_predictions(table, name, package, members)
    reference = read_truth(truth, reader, [table], patient_column)
    test_set = locked_among(list(reference.patient.index), members)
    test_set += [] if folds is None else read_folds(folds, options).test
    raw, notices = _held_out_scores(table, name, reference, test_set)
    positive = reference.positive.loc[raw.index].where(raw.notna())

    lines = fit_lines(raw, positive)
    if not lines:
        raise TableError(
            f"{name}: has {len(raw)} held-out studies that {reference.name} labels, and no finding has "
            f"{FEWEST_TO_CALIBRATE} positives and {FEWEST_TO_CALIBRATE} negatives among them. Train with --fold all, "
            "or label more studies."
        )
    chosen = choice.choose(calibrated(raw, lines), positive)
    origins = dict.fromkeys(chosen, f"chosen {choice.rule_in_words} on held-out predictions")
    origins |= dict.fromkeys(choice.given, "given at calibration")
    recorded = table.sidecar.settings if table.sidecar else {}
    calibration = Calibration(
        members=weights_of(members),
        lines=lines,
        thresholds=chosen | choice.given,
        threshold_origins=origins,
        studies=len(raw),
        reading={key: str(recorded[key]) for key in ("groups", "average") if recorded.get(key)},
    )
    for finding in raw.dropna(axis=1, how="all").columns:
        if finding not in lines:
            detail = f"has under {FEWEST_TO_CALIBRATE} held-out positives or negatives, so it is left as it is"
            notices.append(Notice(Code.UNCALIBRATED, detail, finding))
        if finding not in calibration.thresholds:
            detail = "has too few held-out positives or negatives to choose a threshold on, so it gets none"
            notices.append(Notice(Code.NO_THRESHOLD, detail, finding))
    notices += store_calibration(Path(package), calibration, list(raw.index))
    return CalibrateResult(_summary(raw, positive, reference, calibration), len(raw), notices)


def _out_of_fold(package: PathLike, members: Sequence[Member]) -> Path:
    """They must stand for the whole package: a member that was fitted on everything may be far surer than the rest."""
    lacking = [member.name for member in members if member.oof_file not in member.attachments]
    if lacking:
        raise TableError(
            f"{package}: {some_of(lacking)} has no out-of-fold predictions to calibrate on. Train a package with "
            "--fold all, or predict studies that this one has not seen and give that table as --predictions."
        )
    return out_of_fold_table(package)


def _check_predictions(table: LabelTable, name: str, package: PathLike, members: Sequence[Member]) -> None:
    if not was_predicted_by(table.sidecar, members):
        raise TableError(
            f"{name}: is not known to come from the models that {package} has now. Give the table that `kneekit "
            "predict` writes with this package alone, and keep its sidecar (the .json file) beside it."
        )
    if holds_ranks(table):
        raise TableError(f"{name}: holds ranks, which cannot be calibrated. Predict with --combine probability.")


def _held_out_scores(
    table: LabelTable, name: str, truth: GroundTruth, test_set: Sequence[str]
) -> tuple[pd.DataFrame, list[Notice]]:
    """As the members gave them: any calibration that the table has had is undone, so that none is applied twice."""
    cohort = unseen_cohort(table, name, truth)
    locked = cohort.scores.index.intersection(list(truth.with_relatives(test_set)))
    scores = cohort.scores.drop(locked).dropna(how="all")
    if scores.empty:
        raise TableError(
            f"{name}: its {len(locked)} unseen studies are all of the locked test set, which must have no part in the "
            "model. Calibrate on out-of-fold predictions, or on other studies."
        )
    without_rows = set(truth.table.uids) - set(table.uids)
    notices = [notice for notice in cohort.notices if notice.where not in without_rows] + truth.notices
    notices += [Notice(Code.TEST_SET, "is of the test set, and is left out", uid) for uid in locked]
    failed = cohort.scores.index.intersection(table.failed)
    notices += [Notice(Code.FILLED_ROW, "got no scores, and is left out", uid) for uid in failed]
    return uncalibrated(scores, table.sidecar.calibration if table.sidecar else {}), notices


def _summary(raw: pd.DataFrame, positive: pd.DataFrame, truth: GroundTruth, calibration: Calibration) -> pd.DataFrame:
    fold = truth.patient.loc[raw.index].map(lambda patient: int(short_hash(patient), 16) % CHECKING_FOLDS)
    checked = pd.concat(
        calibrated(raw[fold == number], fit_lines(raw[fold != number], positive)) for number in fold.unique()
    )
    lines = pd.DataFrame(calibration.lines, index=["slope", "intercept"]).T
    columns = {
        "positives": (positive == 1).sum(),
        "negatives": (positive == 0).sum(),
        **lines,
        "threshold": pd.Series(calibration.thresholds, dtype=float),
        "brier_before": ((raw - positive) ** 2).mean(),
        "brier_after": ((checked - positive) ** 2).mean()[lines.index],
    }
    return pd.DataFrame(columns, index=raw.columns)
