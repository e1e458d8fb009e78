"""Turning a table of reports into a label table."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import JsonValue

from kneekit.arguments import as_list
from kneekit.errors import TableError, some_ids
from kneekit.files.atomic import PathLike
from kneekit.files.checksums import sha256_of
from kneekit.files.outputs import check_output, widest_mode
from kneekit.findings import FINDINGS, REPORT, STUDY_UID
from kneekit.notices import Code, Notice, Status
from kneekit.progress import Progress, no_progress
from kneekit.reports import ReportError, ReportReading, load_lexicon, load_scores, read_reports
from kneekit.reports.lexicons.lexicon import LexiconPaths
from kneekit.reports.llm import ask_about_reports
from kneekit.tables.cells import column_key
from kneekit.tables.label_files import save_labels
from kneekit.tables.labels import LabelTable, findings_frame
from kneekit.tables.parsing import read_table
from kneekit.tables.sidecar import Sidecar
from kneekit.vocabulary import Side
from kneekit.workflows.llm_labels import Reader, journal_path, llm_record, llm_settings

__all__ = ["label_table", "labels"]

SIDE_COLUMN = "side"
_SIDE_SPELLINGS = {**{side.value: side for side in Side}, **{side.name: side for side in (Side.LEFT, Side.RIGHT)}}


def labels(
    studies: PathLike,
    out: PathLike,
    *,
    sides: PathLike | None = None,
    lexicons: LexiconPaths = (),
    scores: PathLike | None = None,
    encoding: str | None = None,
    id_column: str = STUDY_UID,
    report_column: str = REPORT,
    reader: Reader = "lexicon",
    endpoint: str | None = None,
    model: str | None = None,
    key_env: str | None = None,
    concurrency: int | None = None,
    timeout: float | None = None,
    retries: int | None = None,
    proxy: str | None = None,
    request: Mapping[str, JsonValue] | None = None,
    journal: PathLike | None = None,
    progress: Progress = no_progress,
) -> LabelTable:
    """Read each report in the table ``studies``, and write the label table and its sidecar to ``out``.

    Only the two named columns are read, so annotations never reach the output. ``sides`` is a table with the id column
    and ``side``, such as the one that ``scan`` writes. A report that is empty, garbled, in an unknown language, on the
    other knee or on none of the findings has a blank row and the status ``degraded``. If no report can be read,
    :class:`~kneekit.reports.ReportError` is raised and nothing is written.

    With ``reader="llm"``, the reports are sent to ``model`` on the OpenAI-compatible server at ``endpoint``, and the
    answers are kept in ``journal``, beside ``out`` by default. The arguments between those are the fields of
    :class:`~kneekit.reports.llm.LlmSettings`, where None is the default. A failed answer is blank, and its study's
    status in the sidecar says so.
    """
    llm = llm_settings(
        reader,
        journal,
        endpoint=endpoint,
        model=model,
        key_env=key_env,
        concurrency=concurrency,
        timeout=timeout,
        retries=retries,
        proxy=proxy,
        request=request,
    )
    inputs = [studies, sides, scores, *as_list(lexicons)]
    check_output(out, inputs)
    kept = None if llm is None else journal_path(journal, out, inputs)
    reports = read_report_table(studies, encoding, id_column, report_column)
    scanned = None if sides is None else read_sides(sides, reports, id_column)
    lexicon, score_table = load_lexicon(lexicons), load_scores(scores)
    settings = _settings(reader, lexicons, scores, scanned)
    notices = [] if scanned is None else _lacking_sides(reports, scanned)
    if llm is None or kept is None:
        readings = read_reports(reports, scanned, lexicon=lexicon, scores=score_table, progress=progress)
    else:
        mode = widest_mode([studies])
        result = ask_about_reports(
            reports, scanned, llm, kept, lexicon=lexicon, scores=score_table, journal_mode=mode, progress=progress
        )
        readings, settings, notices = result.readings, settings | llm_record(llm, result), notices + result.notices
    _refuse_if_none_was_read(studies, readings)
    table = _tabulate(reports, scanned or {}, readings, settings, notices)
    return replace(table, notices=tuple(save_labels(out, table, id_column=id_column, sources=[studies])))


def _lacking_sides(reports: Mapping[str, str], scanned: Mapping[str, Side]) -> list[Notice]:
    lacking = [uid for uid in reports if scanned.get(uid, Side.UNKNOWN) is Side.UNKNOWN]
    detail = f"--sides gives no side for {some_ids(lacking)}, so a report on the other knee would not be found there"
    return [Notice(Code.SIDE_UNKNOWN, detail)] if lacking else []


def _refuse_if_none_was_read(studies: PathLike, readings: Mapping[str, ReportReading]) -> None:
    if all(reading.unread or not reading for reading in readings.values()):
        counts = Counter(str(notice.code) for reading in readings.values() for notice in reading.notices)
        raise ReportError(
            f"{studies}: no report could be read ({', '.join(f'{count:,} {code}' for code, count in counts.items())}), "
            "so no table was written. Check --report-column, --encoding and any --sides; `kneekit explain` shows why."
        )


def label_table(
    reports: Mapping[str, str],
    sides: Mapping[str, Side] | None = None,
    *,
    lexicons: LexiconPaths = (),
    scores: PathLike | None = None,
    progress: Progress = no_progress,
) -> LabelTable:
    """Scores, confidences and states for reports by study, with the notices in the sidecar.

    An unread report has a blank row, and the status ``degraded`` or, if it is over the length limit, ``failed``.
    """
    readings = read_reports(
        reports, sides, lexicon=load_lexicon(lexicons), scores=load_scores(scores), progress=progress
    )
    return _tabulate(reports, sides or {}, readings, _settings("lexicon", lexicons, scores, sides))


def _settings(
    reader: Reader, lexicons: LexiconPaths, scores: PathLike | None, sides: Mapping[str, Side] | None
) -> dict[str, JsonValue]:
    return {
        "reader": reader,
        "lexicons_sha256": [sha256_of(path) for path in as_list(lexicons)],
        "scores_sha256": None if scores is None else sha256_of(scores),
        "sides_given": sides is not None,
    }


def _tabulate(
    reports: Mapping[str, str],
    scanned: Mapping[str, Side],
    readings: Mapping[str, ReportReading],
    settings: dict[str, JsonValue],
    run_notices: Sequence[Notice] = (),
) -> LabelTable:
    """A finding that a reading lacks is blank in all three of its columns, and so is each of an unread report's."""
    uids = list(readings)
    given = [{} if reading.unread else reading.findings for reading in readings.values()]
    cells = [findings.get(name) for findings in given for name in FINDINGS]
    sidecar = Sidecar(
        made_by="labels",
        values="probabilities",
        settings=settings,
        status={uid: _status(reading, scanned.get(uid, Side.UNKNOWN)) for uid, reading in readings.items()},
        report_sides={uid: _in_a_word(reading.sides) for uid, reading in readings.items() if reading.sides},
        report_groups=_report_groups(reports, readings),
        notices=[*run_notices, *(notice for reading in readings.values() for notice in reading.notices)],
    )
    return LabelTable(
        findings_frame(uids, np.array([cell.score if cell else np.nan for cell in cells], dtype=float)),
        findings_frame(uids, np.array([cell.confidence if cell else np.nan for cell in cells], dtype=float)),
        findings_frame(uids, np.array([cell.state.value if cell else "" for cell in cells], dtype=object)),
        sidecar,
    )


def _status(reading: ReportReading, scanned: Side) -> Status:
    if not reading or any(notice.code == Code.REPORT_TOO_LONG for notice in reading.notices):
        return Status.FAILED
    if reading.unread or len(reading) < len(FINDINGS):
        return Status.DEGRADED
    return Status.SIDE_UNKNOWN if len(reading.sides) > 1 and scanned == Side.UNKNOWN else Status.OK


def _in_a_word(sides: frozenset[Side]) -> Literal["L", "R", "both"]:
    if len(sides) > 1:
        return "both"
    return "L" if Side.LEFT in sides else "R"


def _report_groups(reports: Mapping[str, str], readings: Mapping[str, ReportReading]) -> dict[str, str]:
    """For each study that shares its report, whatever the spacing, the least id among those that have it."""
    sharing: defaultdict[str, list[str]] = defaultdict(list)
    for uid, text in reports.items():
        if not any(notice.code == Code.EMPTY_REPORT for notice in readings[uid].notices):
            sharing[" ".join(text.split())].append(uid)
    groups: dict[str, str] = {}
    for uids in sharing.values():
        if len(uids) > 1:
            groups |= dict.fromkeys(uids, min(uids))
    return groups


def read_report_table(
    path: PathLike, encoding: str | None = None, id_column: str = STUDY_UID, report_column: str = REPORT
) -> dict[str, str]:
    """Report text by identifier, in the table's order."""
    if column_key(id_column) == column_key(report_column):
        raise TableError(f"{path}: '{id_column}' is given as both the id and the report. Name two columns.")
    table = read_table(path, id_column, encoding)
    texts = table.text(report_column, if_missing="Name the one that holds the reports with --report-column.")
    reports = dict(zip(table.keys(id_column), texts, strict=True))
    if not reports:
        raise TableError(f"{path}: has a header but no reports. Check that it is the right file.")
    return reports


def read_sides(path: PathLike, reports: Mapping[str, str], id_column: str = STUDY_UID) -> dict[str, Side]:
    """The side scanned in each study. It is unknown where a study's rows disagree."""
    table = read_table(path, SIDE_COLUMN)
    uids = table.keys(id_column if id_column in table else STUDY_UID, unique=False)
    if reports.keys().isdisjoint(uids):
        raise TableError(f"{path}: shares no study with the reports, which have {some_ids(reports)}. Check the file.")
    found: dict[str, set[Side]] = {}
    for uid, word in zip(uids, table.choices(SIDE_COLUMN, _SIDE_SPELLINGS), strict=True):
        found.setdefault(uid, set()).update({_SIDE_SPELLINGS.get(word, Side.UNKNOWN)} - {Side.UNKNOWN})
    return {uid: sides.pop() if len(sides) == 1 else Side.UNKNOWN for uid, sides in found.items()}
