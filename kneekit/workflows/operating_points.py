"""The thresholds of ``evaluate``. No study is ever judged by a threshold that it helped to choose."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from kneekit.errors import RecipeError, TableError
from kneekit.files.atomic import PathLike
from kneekit.notices import Code, Notice
from kneekit.packages.held_out import folds_held_out, locked_among, was_predicted_by
from kneekit.packages.manifest import read_members
from kneekit.packages.runs import out_of_fold_table
from kneekit.scoring.calibration import calibrated
from kneekit.scoring.cohort import GroundTruth
from kneekit.scoring.evaluation import OperatingPoints
from kneekit.scoring.ranks import holds_ranks
from kneekit.scoring.thresholds import ThresholdChoice, standing_thresholds
from kneekit.tables.labels import LabelsLike, LabelTable
from kneekit.tables.reader import TableReader


@dataclass(frozen=True)
class OutOfFold:
    """The predictions on which a rule chooses the thresholds."""

    package: PathLike
    table: LabelTable
    is_scored: bool
    """Whether they are also the scores that are evaluated."""


def threshold_source(
    table: LabelsLike, scored: LabelTable, choice: ThresholdChoice, package: PathLike | None, reader: TableReader
) -> OutOfFold | None:
    """Where a rule finds its predictions, or None without a rule. ``scored`` is what was read from ``table``."""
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


def operating_points(
    table: LabelTable, scores: pd.DataFrame, truth: GroundTruth, choice: ThresholdChoice, source: OutOfFold | None
) -> OperatingPoints:
    """For ``scores``, which are the rows of ``table`` that are evaluated. A blank is never called positive."""
    cuts, notices = pd.DataFrame(np.nan, scores.index, scores.columns), []
    thresholds: dict[str, float] = {}
    if source is None:
        thresholds, origins = standing_thresholds(table)
    elif source.is_scored:
        cuts = _from_other_folds(scores, truth, choice, source.package)
        origin = f"chosen {choice.rule_in_words}, for each fold on the out-of-fold predictions of the others"
        origins = dict.fromkeys(cuts.columns[cuts.notna().all()], origin)
    else:
        thresholds = choice.choose(_other_studies(table, scores, truth, source), truth.positive)
        origin = f"chosen {choice.rule_in_words} on the out-of-fold predictions of other patients"
        origins = dict.fromkeys(thresholds, origin)
    thresholds, origins = thresholds | choice.given, origins | dict.fromkeys(choice.given, "given")
    scored = [finding for finding in scores.columns if scores[finding].notna().any()]
    origins = {finding: origins[finding] for finding in scored if finding in origins}
    for finding, threshold in thresholds.items():
        cuts[finding] = threshold
    called = (scores > cuts).astype(float)[list(origins)].reindex(columns=scores.columns)
    if source is None:
        fitted_on = scores.index.isin(truth.with_relatives(table.sidecar.calibrated_on if table.sidecar else ()))
        called.loc[fitted_on, [finding for finding in scores.columns if finding not in choice.given]] = np.nan
    else:
        too_few = "has too few positives or negatives among the out-of-fold predictions to choose a threshold on"
        notices = [Notice(Code.NO_THRESHOLD, too_few, finding) for finding in scored if finding not in origins]
    by_finding = {finding: thresholds.get(finding) if finding in origins else None for finding in scores.columns}
    return OperatingPoints(called, by_finding, origins, notices)


def _from_other_folds(
    scores: pd.DataFrame, truth: GroundTruth, choice: ThresholdChoice, package: PathLike
) -> pd.DataFrame:
    """Each cell's threshold. A patient whose studies lie in several folds is taken to be in the first."""
    fold = pd.Series(folds_held_out(package)).reindex(scores.index)
    fold = fold.groupby(truth.patient.reindex(scores.index)).transform("min")
    if fold.nunique() < 2 or fold.isna().any():
        raise TableError(
            f"{package}: has the out-of-fold predictions of only one fold, and a threshold that was chosen on those "
            "would flatter them. Train it with --fold all, or give --threshold a number."
        )
    cuts = pd.DataFrame(np.nan, scores.index, scores.columns)
    for number in fold.unique():
        for finding, threshold in choice.choose(scores[fold != number], truth.positive).items():
            cuts.loc[fold == number, finding] = threshold
    return cuts


def _other_studies(table: LabelTable, scores: pd.DataFrame, truth: GroundTruth, source: OutOfFold) -> pd.DataFrame:
    """The out-of-fold predictions without the scored patients and the test set, on the scale of ``table``."""
    members = read_members(source.package)
    if table.sidecar is None or not was_predicted_by(table.sidecar, members):
        raise TableError(
            f"{source.package}: is not known to have made the scores, and one model's threshold means nothing for "
            "another. Evaluate the table that `kneekit predict` writes with it, and keep its sidecar (the .json "
            "file) beside it."
        )
    if holds_ranks(table):
        raise TableError(
            "The scores are ranks, which a threshold on probabilities does not fit. Predict with --combine probability."
        )
    barred = [*scores.index, *source.table.in_sample, *locked_among(list(truth.patient.index), members)]
    others = source.table.without_fillers().drop(list(truth.with_relatives(barred)), errors="ignore")
    if not others.index.isin(truth.positive.index).any():
        raise TableError(
            f"{source.package}: has no out-of-fold study that {truth.name} labels and that is not itself evaluated, so "
            "there is nothing to choose a threshold on. Add those studies to the truth, or run `kneekit calibrate`."
        )
    return calibrated(others, table.sidecar.calibration)
