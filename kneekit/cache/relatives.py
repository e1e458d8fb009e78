"""What relates a cache's studies to each other, so that they must stay on one side of every split."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from kneekit.cache.store import Cache
from kneekit.errors import TableError, some_ids
from kneekit.notices import Code, Notice
from kneekit.reports.reader import read_report
from kneekit.scoring.groups import Links, StudyGroups, group_studies, text_keys
from kneekit.tables.folds_file import FoldsFile
from kneekit.tables.labels import LabelTable
from kneekit.tables.sidecar import inherited_marks
from kneekit.tables.studies import StudyTable

SCANNER = "scanner"
LONGEST_PLACEHOLDER = 200  # characters; a longer report is not read to find out


def patient_links(cache: Cache, uids: Iterable[str]) -> Links:
    """By the patient's pseudonyms, and by the pixels, which show a scan that was exported under another ID."""
    cached = [uid for uid in uids if uid in cache]
    return {
        "patient": {uid: cache.patient_keys(uid) for uid in cached},
        "scan": {uid: cache.content_keys(uid) for uid in cached},
    }


def related_studies(
    cache: Cache, uids: Sequence[str], labels: Sequence[LabelTable], table: StudyTable, group_by: str = ""
) -> StudyGroups:
    """Group ``uids`` by patient, scan and report, and by the scanner or the column that ``group_by`` names."""
    same_report = inherited_marks(source.sidecar for source in labels)["report_groups"]
    links = [patient_links(cache, uids), {"report": _report_keys(table.reports)}, {"report": text_keys(same_report)}]
    if group_by:
        values = study_values(group_by, cache, table, [uid for uid in uids if uid in cache])
        links.append({group_by: text_keys(values, any_case=True)})
    return group_studies(uids, links, group_by)


def _report_keys(reports: Mapping[str, str]) -> dict[str, tuple[str]]:
    """A placeholder such as "n/a" relates no studies, just as in the sidecar of ``labels``."""
    keys = text_keys(reports)
    repeated = (text for (text,), count in Counter(keys.values()).items() if count > 1)
    short = [text for text in repeated if len(text) <= LONGEST_PLACEHOLDER]
    placeholders = {text for text in short if read_report(text).has({Code.EMPTY_REPORT})}
    return {uid: key for uid, key in keys.items() if key[0] not in placeholders}


def study_values(name: str, cache: Cache, table: StudyTable, uids: Sequence[str]) -> dict[str, str]:
    """Each study's scanner, or its value in a column. Scanners that are not named could all be one."""
    if name == SCANNER:
        return {uid: cache.facts(uid).scanner or "unknown" for uid in uids}
    if table.cells is None:
        raise TableError(f"Studies are to be grouped by the column '{name}'. Pass the table that has it as --studies.")
    values = table.column(name)
    lacking = [uid for uid in uids if not values.get(uid, "").strip()]
    if lacking:
        raise TableError(
            f"Studies are grouped by '{name}', and {len(lacking)} of the studies have none in --studies "
            f"({some_ids(lacking)}), so they could fall in another fold than their group. Fill it in, with a value of "
            "its own for a study that belongs to no group."
        )
    return {uid: values[uid] for uid in uids}


def missing_reports(labels: Sequence[LabelTable], table: StudyTable) -> list[Notice]:
    """A notice if nothing tells which studies share a report."""
    marks = inherited_marks(source.sidecar for source in labels)
    if any(map(str.strip, table.reports.values())) or marks["report_sides"] or marks["report_groups"]:
        return []
    return [
        Notice(
            Code.NO_REPORTS,
            "no reports were given, so if the labels came from reports, studies that share one can fall in different "
            "folds",
        )
    ]


def refuse_straddling(groups: StudyGroups, folds: FoldsFile, remedy: str) -> None:
    parts = folds.parts
    straddling = groups.straddling(parts)
    if straddling:
        name, first, second = straddling[0]
        others = len({frozenset(pair) for _, *pair in straddling}) - 1
        raise TableError(
            f"{folds.name}: {some_ids([first])} is in fold {parts[first]} and {some_ids([second])} in fold "
            f"{parts[second]}, but they have the same {name}, so a model would be scored on what it has learned. "
            + (f"{others} more groups straddle folds in this way. " if others else "")
            + remedy
        )
