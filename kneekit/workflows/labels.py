"""Turning a table of reports into a label table."""

from collections.abc import Mapping, Sequence

import numpy as np
from pydantic import JsonValue

from kneekit.errors import TableError, some_of
from kneekit.files.atomic import PathLike, check_output
from kneekit.files.checksums import sha256_of
from kneekit.files.sidecar import Sidecar, sidecar_path
from kneekit.files.tables import column_key, read_table
from kneekit.findings import FINDINGS, REPORT, STUDY_UID
from kneekit.notices import Status
from kneekit.progress import Progress, no_progress
from kneekit.reports import ReportCode, label_reports, load_lexicon, load_scores
from kneekit.scoring.labels import LabelTable, findings_frame, write_labels
from kneekit.vocabulary import Side

__all__ = ["label_table", "labels"]

SIDE_COLUMN = "side"
_SIDE_SPELLINGS = {**{side.value: side for side in Side}, **{side.name: side for side in (Side.LEFT, Side.RIGHT)}}


def labels(
    studies: PathLike,
    out: PathLike,
    *,
    sides: PathLike | None = None,
    lexicons: Sequence[PathLike] = (),
    scores: PathLike | None = None,
    encoding: str | None = None,
    id_column: str = STUDY_UID,
    report_column: str = REPORT,
    progress: Progress = no_progress,
) -> LabelTable:
    """Read each report in the table ``studies``, and write the label table and its sidecar to ``out``.

    Only the two named columns are read, so annotations never reach the output. ``sides`` is a table with the id column
    and ``side``, such as the one that ``scan`` writes.
    """
    for path in (out, sidecar_path(out)):
        check_output(path, [studies, sides, scores, *lexicons])
    reports = read_reports(studies, encoding, id_column, report_column)
    scanned = None if sides is None else read_sides(sides, reports, id_column)
    table = label_table(reports, scanned, lexicons=lexicons, scores=scores, progress=progress)
    write_labels(out, table, id_column)
    return table


def label_table(
    reports: Mapping[str, str],
    sides: Mapping[str, Side] | None = None,
    *,
    lexicons: Sequence[PathLike] = (),
    scores: PathLike | None = None,
    progress: Progress = no_progress,
) -> LabelTable:
    """Scores, confidences and states for reports by study, with the notices in the sidecar.

    A report over the length limit has blank scores and the status ``failed``.
    """
    readings = label_reports(
        reports, sides, lexicon=load_lexicon(lexicons), scores=load_scores(scores), progress=progress
    )
    uids = list(readings)
    cells = [reading[finding] for reading in readings.values() for finding in FINDINGS]
    notices = [notice for reading in readings.values() for notice in reading.notices]
    refused = {notice.where for notice in notices if notice.code == ReportCode.TOO_LONG}
    values = findings_frame(uids, np.array([cell.score for cell in cells], dtype=float))
    values.loc[list(refused)] = np.nan
    settings: dict[str, JsonValue] = {
        "lexicons_sha256": [sha256_of(path) for path in lexicons],
        "scores_sha256": None if scores is None else sha256_of(scores),
        "sides_given": sides is not None,
    }
    return LabelTable(
        values,
        findings_frame(uids, np.array([cell.confidence for cell in cells], dtype=float)),
        findings_frame(uids, np.array([cell.state.value for cell in cells], dtype=object)),
        Sidecar(
            made_by="labels",
            values="probabilities",
            settings=settings,
            status={uid: Status.FAILED if uid in refused else Status.OK for uid in uids},
            notices=notices,
        ),
    )


def read_reports(
    path: PathLike, encoding: str | None = None, id_column: str = STUDY_UID, report_column: str = REPORT
) -> dict[str, str]:
    """Report text by identifier, in the table's order."""
    if column_key(id_column) == column_key(report_column):
        raise TableError(f"{path}: '{id_column}' is given as both the id and the report. Name two columns.")
    table = read_table(path, id_column, encoding)
    reports = dict(zip(table.keys(id_column), table.text(report_column), strict=True))
    if not reports:
        raise TableError(f"{path}: has a header but no reports. Check that it is the right file.")
    return reports


def read_sides(path: PathLike, reports: Mapping[str, str], id_column: str = STUDY_UID) -> dict[str, Side]:
    """The side scanned in each study. It is unknown where a study's rows disagree."""
    table = read_table(path, SIDE_COLUMN)
    uids = table.keys(id_column if id_column in table else STUDY_UID, unique=False)
    if reports.keys().isdisjoint(uids):
        raise TableError(f"{path}: shares no study with the reports, which have {some_of(reports)}. Check the file.")
    found: dict[str, set[Side]] = {}
    for uid, word in zip(uids, table.choices(SIDE_COLUMN, _SIDE_SPELLINGS), strict=True):
        found.setdefault(uid, set()).update({_SIDE_SPELLINGS.get(word, Side.UNKNOWN)} - {Side.UNKNOWN})
    return {uid: sides.pop() if len(sides) == 1 else Side.UNKNOWN for uid, sides in found.items()}
