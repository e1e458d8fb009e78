"""From readings to a label table, with each report's status, side and duplicates in the sidecar."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from pydantic import JsonValue

from kneekit.findings import FINDINGS
from kneekit.notices import Code, Notice, Status
from kneekit.reports.readings import ReportReading
from kneekit.tables.labels import LabelTable, findings_frame
from kneekit.tables.sidecar import Sidecar
from kneekit.vocabulary import Side


@dataclass(frozen=True)
class ReaderResult:
    """What one of the three readers made of all the reports."""

    readings: Mapping[str, ReportReading]
    sides: Mapping[str, Side]
    """The knee scanned, where the reader was told it."""
    findings: Sequence[str] = FINDINGS
    record: dict[str, JsonValue] = field(default_factory=dict)
    """What decided the answers, for the sidecar."""
    notices: Sequence[Notice] = ()
    """Those that concern the run and no one study."""


def tabulate(reports: Mapping[str, str], result: ReaderResult) -> LabelTable:
    """A finding that a reading lacks is blank in all three of its columns, and so is each of an unread report's."""
    readings, findings = result.readings, result.findings
    uids = list(readings)
    given = [{} if reading.unread else reading.findings for reading in readings.values()]
    cells = [row.get(name) for row in given for name in findings]
    sidecar = Sidecar(
        made_by="labels",
        values="probabilities",
        findings=list(findings),
        settings=result.record,
        status={uid: _status(readings[uid], result.sides.get(uid, Side.UNKNOWN), findings) for uid in uids},
        report_sides={uid: _in_a_word(reading.sides) for uid, reading in readings.items() if reading.sides},
        report_groups=_report_groups(reports, readings),
        notices=[*result.notices, *(notice for reading in readings.values() for notice in reading.notices)],
    )
    return LabelTable(
        findings_frame(uids, np.array([cell.score if cell else np.nan for cell in cells], dtype=float), findings),
        findings_frame(uids, np.array([cell.confidence if cell else np.nan for cell in cells], dtype=float), findings),
        findings_frame(uids, np.array([cell.state.value if cell else "" for cell in cells], dtype=object), findings),
        sidecar,
    )


def _status(reading: ReportReading, scanned: Side, findings: Sequence[str]) -> Status:
    if reading.has({Code.REPORT_TOO_LONG, Code.ANSWER_FAILED, Code.EXTRACTOR_FAILED}):
        return Status.FAILED
    if reading.unread or reading.has({Code.CUT_REPORT}) or any(name not in reading for name in findings):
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
        if not readings[uid].has({Code.EMPTY_REPORT}):
            sharing[" ".join(text.split())].append(uid)
    groups: dict[str, str] = {}
    for uids in sharing.values():
        if len(uids) > 1:
            groups |= dict.fromkeys(uids, min(uids))
    return groups
