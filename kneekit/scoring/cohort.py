"""Which studies a table may be judged on, whose they are, and why each of the others is left out."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

import pandas as pd

from kneekit.errors import TableError, some_ids
from kneekit.files.checksums import short_hash
from kneekit.findings import POSITIVE_ABOVE
from kneekit.notices import Code, Notice, Status
from kneekit.scoring.groups import group_studies, text_keys
from kneekit.tables.folds_file import FoldsFile
from kneekit.tables.labels import LabelTable, why_no_study_is_shared
from kneekit.tables.leading_zeros import refuse_lost_zeros

MOST_STUDIES_OF_A_PATIENT = 20  # an ID that more studies have, and most of all of them, was given by an anonymiser
PREDICT_FIRST = (
    "A package stands for its out-of-fold predictions, which cover only the studies in its folds. Run `kneekit "
    "predict` with that package first, and give the table that it writes in place of the package."
)


def is_out_of_fold(table: LabelTable) -> bool:
    """Whether it is the table that a package stands for."""
    return table.sidecar is not None and table.sidecar.made_by == "train"


def classes(scores: pd.DataFrame) -> pd.DataFrame:
    """1 for a positive, 0 for a negative, and NaN where there is no score."""
    return (scores > POSITIVE_ABOVE).astype(float).where(scores.notna())


@dataclass(frozen=True)
class GroundTruth:
    name: str
    """What messages call it."""
    table: LabelTable
    positive: pd.DataFrame
    """As :func:`classes` gives it, for the studies that have any label."""
    patient: pd.Series
    """For every study of the truth and of the scored tables: the least id among its patient's studies."""
    notices: list[Notice]

    def with_relatives(self, uids: Iterable[str]) -> set[str]:
        """These studies, and all the others of their patients."""
        given = set(uids)
        return given | set(self.patient.index[self.patient.isin(self.patient[self.patient.index.isin(given)])])


def ground_truth(table: LabelTable, name: str, patient_ids: Mapping[str, str], scored: list[LabelTable]) -> GroundTruth:
    """Patients are told by ``patient_ids``, and by what the sidecars of the ``scored`` tables know from the images."""
    positive = classes(table.opinions().dropna(how="all"))
    if positive.empty:
        raise TableError(f"{name}: has no labelled study. Give a table whose findings are filled in.")
    patient, about_patients = patients_of(table, patient_ids, scored)
    notices = [*table.notices, *about_patients]
    if table.sidecar is not None and table.sidecar.values:
        detail = f"the truth was made by `kneekit {table.sidecar.made_by}`, so this is agreement, not accuracy"
        notices.append(Notice(Code.DERIVED_TRUTH, detail))
    return GroundTruth(name, table, positive, patient, notices)


def patients_of(
    truth: LabelTable, patient_ids: Mapping[str, str], scored: list[LabelTable]
) -> tuple[pd.Series, list[Notice]]:
    """For every study of these tables, the least id among its patient's studies."""
    refuse_lost_zeros(("the truth", truth.uids), *(("a table of scores", each.uids) for each in scored))
    by_id = group_studies(truth.uids, [{"patient": text_keys(patient_ids, any_case=True)}])
    leaders = [by_id.leaders, *(each.sidecar.patient_groups for each in scored if each.sidecar)]
    uids = sorted({uid for each in (truth, *scored) for uid in each.uids})
    joined = group_studies(uids, [{"patient": text_keys(own)} for own in leaders], required="patient").leaders
    notices = by_id.notices
    for leader, count in Counter(joined.values()).most_common(1):
        if count > max(MOST_STUDIES_OF_A_PATIENT, len(uids) / 2):
            joined = {uid: own for uid, own in joined.items() if own != leader}
            notices.append(Notice(Code.GROUP_IGNORED, f"{count} studies have the same patient, a placeholder"))
    return pd.Series([joined.get(uid, uid) for uid in uids], uids), notices


@dataclass(frozen=True)
class Cohort:
    scores: pd.DataFrame
    """Of the studies that remain. A cell that was not scored is blank."""
    left_out: dict[str, int]
    """By reason, in the order in which they are applied: how many studies of the table or the truth it removed."""
    notices: list[Notice]


def unseen_cohort(table: LabelTable, name: str, truth: GroundTruth, folds: FoldsFile | None = None) -> Cohort:
    """The labelled studies whose patients the table's model has not learned from. With ``folds``, only the test set."""
    rows, labelled = set(table.uids), set(truth.positive.index)
    if rows.isdisjoint(labelled):
        advice = why_no_study_is_shared((truth.name, truth.table), (name, table))
        if is_out_of_fold(table) and truth.table.id_column == table.id_column:
            advice = PREDICT_FIRST
        raise TableError(
            f"{name}: has none of the {len(labelled)} studies that {truth.name} labels, such as "
            f"{some_ids(truth.positive.index[:1])}. {advice}"
        )
    remaining, notices = rows | set(truth.table.uids), list(table.notices)
    left_out: dict[str, int] = {}

    def leave_out(uids: Collection[str], reason: str, code: Code | None = None, detail: str = "") -> None:
        leaving = sorted(remaining.intersection(uids))
        remaining.difference_update(leaving)
        if leaving:
            left_out[reason] = left_out.get(reason, 0) + len(leaving)
        notices.extend(Notice(code, detail.format(table.line_of(uid)), uid) for uid in leaving if code)

    if folds is not None:
        for reason, uids in _outside_the_test_set(remaining - folds.test, table, folds).items():
            leave_out(uids, reason)
        if remaining.isdisjoint(rows & labelled):
            raise TableError(
                f"{name}: has no labelled study among the {len(folds.test)} in the test set of {folds.name}. Give "
                "the table that `kneekit predict` writes for those, or leave --folds out."
            )
    unlisted = rows - set(truth.table.uids)
    leave_out(unlisted, "Not listed in the truth", Code.UNKNOWN_STUDY, "is in the table{} but not in the truth")
    leave_out(remaining - labelled, "No label in the truth")
    # Two kinds of study have no row by design, so nobody is told to score them.
    locked = set(table.sidecar.test_set if table.sidecar else ()) - rows
    hashes = set(table.sidecar.trained_on if table.sidecar else ())
    learned = {uid for uid in remaining - rows if short_hash(uid) in hashes}
    leave_out(locked, "In the locked test set", Code.TEST_SET, "is in the locked test set, and is left out")
    leave_out(learned, "Trained on, and not scored", Code.IN_SAMPLE, "its model was trained on it, so it is left out")
    leave_out(remaining - rows, "No row of scores", Code.UNSCORED_STUDY, "has truth but no row in the table")
    outdated = table.sidecar.outdated if table.sidecar else []
    if outdated and remaining <= set(outdated):
        raise TableError(
            f"{name}: has only an earlier package's scores for the studies that {truth.name} labels. Predict them "
            "again."
        )
    leave_out(
        outdated, "Scored by an earlier package", Code.OUTDATED, "an earlier package scored it, so it is left out"
    )
    shared = len(remaining)
    leave_out(table.in_sample, "Trained on", Code.IN_SAMPLE, "its model was trained on it, so it is left out")
    related = "its model was trained on another study of its patient, so it is left out"
    leave_out(truth.with_relatives(table.in_sample), "Patient trained on", Code.RELATED_STUDY, related)
    if not remaining:
        raise TableError(
            f"{name}: its model was trained on all {shared} studies that {truth.name} labels, or on labels that "
            "came from them, so an AUC would measure memory. Evaluate studies that it has not seen, or a package's "
            "out-of-fold predictions."
        )
    scores = table.without_fillers().loc[sorted(remaining)]
    if scores.isna().all(axis=None):
        raise TableError(
            f"{name}: has no score for any of the {len(scores)} studies that {truth.name} labels. The notices of the "
            "command that made it say why."
        )
    return Cohort(scores, left_out, notices)


def _outside_the_test_set(uids: set[str], table: LabelTable, folds: FoldsFile) -> dict[str, set[str]]:
    """These studies, by reason. The first reason that has a study is its own."""
    hashes = set(table.sidecar.trained_on if table.sidecar else ())
    status = table.sidecar.status if table.sidecar else {}
    return {
        "Trained on": uids.intersection(table.in_sample) | {uid for uid in uids if short_hash(uid) in hashes},
        "In a fold, not in the test set": uids.intersection(folds.fold),
        "Could not be scored, and in no fold": {uid for uid in uids if status.get(uid) is Status.FAILED},
        "In no fold, and not in the test set": uids,
    }
