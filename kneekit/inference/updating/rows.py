"""A table of predictions as separate rows, each with its marks, and the table that rows of many runs come to."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from pydantic import JsonValue

from kneekit.inference.patients import patient_groups
from kneekit.inference.records import model_digest
from kneekit.notices import Code, Notice, Status
from kneekit.scoring.ranks import filled_in
from kneekit.tables.labels import LabelTable, findings_frame
from kneekit.tables.sidecar import Sidecar, StudyRecord
from kneekit.tally import Tally
from kneekit.vocabulary import Side

OUTDATED = "its scores are those of an earlier package, calibration or setting, so they count as blank"


@dataclass(frozen=True)
class Row:
    """One study's scores, and all that the sidecar says of it."""

    scores: list[float]
    """NaN where there is none, even if the table is filled in."""
    record: StudyRecord
    side: Side | None
    windows_read: JsonValue
    in_sample: bool
    in_test_set: bool
    calibrated_on: bool

    @property
    def has_scores(self) -> bool:
        return not all(map(math.isnan, self.scores))

    @property
    def status(self) -> Status:
        return Status.of(self.record.notices)


def rows_of(table: LabelTable, sidecar: Sidecar, uids: Collection[str]) -> dict[str, Row]:
    """These studies' rows, in the table's order."""
    scores = table.scores.copy()
    scores.loc[list(set(sidecar.unscored) - set(sidecar.outdated))] = math.nan
    unlearned = [name for name in sidecar.unscored_findings if name in scores]
    scores.loc[~scores.index.isin(sidecar.outdated), unlearned] = math.nan
    records = sidecar.records | _records_from_marks(sidecar, [uid for uid in uids if uid not in sidecar.records])
    in_sample, test_set, calibrated_on = set(sidecar.in_sample), set(sidecar.test_set), set(sidecar.calibrated_on)
    return {
        uid: Row(
            own,
            records[uid],
            sidecar.sides.get(uid),
            sidecar.windows_read.get(uid),
            uid in in_sample,
            uid in test_set,
            uid in calibrated_on,
        )
        for uid, own in zip(table.uids, scores.to_numpy(float).tolist(), strict=True)
        if uid in uids
    }


def _records_from_marks(sidecar: Sidecar, uids: Sequence[str]) -> dict[str, StudyRecord]:
    """For studies that a run never reached, and for a table of format 1. Nothing is known of their files."""
    notices: dict[str, list[Notice]] = {uid: [] for uid in uids}
    for notice in sidecar.notices:
        if notice.where in notices and notice.code != Code.IN_SAMPLE:
            notices[notice.where].append(notice)
    codes = {Status.SIDE_UNKNOWN: Code.SIDE_UNKNOWN, Status.DEGRADED: Code.INCOMPLETE, Status.FAILED: Code.STUDY_FAILED}
    for uid, own in notices.items():  # format 1 does not say whose the notices of files and stacks are
        status = sidecar.status.get(uid, Status.OK)
        if status.is_worse_than(Status.of(own)):
            own.append(Notice(codes[status], f"had the status '{status}' in an earlier run", uid))
    model = model_digest(sidecar)
    return {uid: StudyRecord(model=model, notices=own) for uid, own in notices.items()}


def table_of(rows: Mapping[str, Row], findings: Sequence[str], about: Sidecar, *, is_submission: bool) -> LabelTable:
    """``about`` has all that concerns no single study. Rows that another model scored are marked as outdated."""
    model = model_digest(about)
    outdated = [uid for uid, row in rows.items() if row.has_scores and row.record.model != model]
    marks = {uid: [Notice(Code.OUTDATED, OUTDATED, uid)] for uid in outdated}
    tally = Tally(notices=list(about.notices))
    for uid, row in rows.items():
        tally.add(uid, [*row.record.notices, *marks.get(uid, ())])
    per_study = {
        "in_sample": [uid for uid, row in rows.items() if row.in_sample],
        "test_set": [uid for uid, row in rows.items() if row.in_test_set],
        "calibrated_on": [uid for uid, row in rows.items() if row.calibrated_on],
        "patient_groups": patient_groups({uid: (*row.record.patients, *row.record.scans) for uid, row in rows.items()}),
        "unscored": [uid for uid, row in rows.items() if uid in marks or not row.has_scores],
        "outdated": outdated,
        "status": tally.status,
        "reasons": tally.reasons,
        "notices": tally.notices,
        "sides": {uid: row.side for uid, row in rows.items() if row.side is not None},
        "windows_read": {uid: row.windows_read for uid, row in rows.items() if row.windows_read is not None},
        "records": {uid: row.record for uid, row in rows.items()},
    }
    scores = findings_frame(list(rows), [row.scores for row in rows.values()], findings).astype(float)
    if is_submission:
        current = ~scores.index.isin(outdated)
        scores.loc[current] = filled_in(scores.loc[current])
    return LabelTable(scores, sidecar=about.model_copy(update=per_study))
