"""Making a label table from reports, with the lexicon, a language model or the user's extractor."""

from collections import Counter
from collections.abc import Container, Mapping
from dataclasses import replace

from pydantic import JsonValue

from kneekit.errors import some_ids, some_of
from kneekit.files.checksums import sha256_of
from kneekit.notices import Code, Notice
from kneekit.progress import Progress, no_progress
from kneekit.reports.choice import ReaderChoice
from kneekit.reports.cut_reports import Cut, find_cuts, plain_reports, with_cuts_marked
from kneekit.reports.errors import UNUSABLE_CODES, ReportError
from kneekit.reports.extractors import CheckedExtractor, Extractor
from kneekit.reports.lexicons.lexicon import load_lexicon
from kneekit.reports.llm.evidence import EvidenceTable
from kneekit.reports.llm.outcome import QuestionPlan
from kneekit.reports.llm.reader import ask_about_reports, knees_to_ask_about, plan_questions, quotations, sidecar_record
from kneekit.reports.own_reader import read_with_extractor
from kneekit.reports.reader import read_reports
from kneekit.reports.scores import load_scores
from kneekit.reports.tabulation import ReaderResult, tabulate
from kneekit.tables.labels import LabelTable
from kneekit.vocabulary import Side


def label_table(
    reports: Mapping[str, str], sides: Mapping[str, Side] | None = None, choice: ReaderChoice | None = None
) -> LabelTable:
    """Scores, confidences and states for reports by study, with the notices in the sidecar.

    An unread report has a blank row, and the status ``degraded`` or, if it is over the length limit, ``failed``.
    """
    return label_from_reports(reports, sides, choice or ReaderChoice())[0]


def label_from_reports(
    reports: Mapping[str, str],
    sides: Mapping[str, Side] | None,
    choice: ReaderChoice,
    *,
    cuts: Mapping[str, Cut] | None = None,
    progress: Progress = no_progress,
) -> tuple[LabelTable, EvidenceTable | None]:
    """The table of :func:`label_table`, and the quotations behind it if a language model read the reports.

    ``cuts`` are the reports that the export has cut. By default they are looked for in ``reports``.
    """
    cuts = find_cuts(reports) if cuts is None else cuts
    result, evidence = _read(plain_reports(reports, cuts), reports, sides or {}, choice, progress)
    record: dict[str, JsonValue] = {
        "reader": "lexicon",
        "lexicons_sha256": [sha256_of(path) for path in choice.lexicons],
        "scores_sha256": None if choice.scores is None else sha256_of(choice.scores),
        "sides_given": sides is not None,
    }
    readings = with_cuts_marked(result.readings, cuts)
    return tabulate(reports, replace(result, readings=readings, record=record | result.record)), evidence


def plan_report_questions(
    reports: Mapping[str, str],
    sides: Mapping[str, Side],
    choice: ReaderChoice,
    cuts: Mapping[str, Cut],
    answered: Container[str],
    progress: Progress,
) -> tuple[QuestionPlan, list[Notice]]:
    """What the language model would be asked, and a notice for each report that would not be sent whole."""
    assert choice.llm is not None
    texts, lexicon, scores = plain_reports(reports, cuts), load_lexicon(choice.lexicons), load_scores(choice.scores)
    screened = read_reports(texts, sides, lexicon=lexicon, scores=scores, progress=progress)
    knees = knees_to_ask_about(screened, sides)
    notices = [notice for reading in with_cuts_marked(screened, cuts).values() for notice in reading.notices]
    unsent = [notice for notice in notices if notice.code in {*UNUSABLE_CODES, Code.CUT_REPORT}]
    return plan_questions(texts, reports, knees, choice.definitions, choice.llm, answered), unsent


def _read(
    reports: Mapping[str, str],
    exported: Mapping[str, str],
    sides: Mapping[str, Side],
    choice: ReaderChoice,
    progress: Progress,
) -> tuple[ReaderResult, EvidenceTable | None]:
    lexicon, scores = load_lexicon(choice.lexicons), load_scores(choice.scores)
    findings = choice.columns
    if choice.llm is not None and choice.journal is not None:
        asked = ask_about_reports(
            reports,
            sides,
            choice.llm,
            choice.journal,
            exported=exported,
            definitions=choice.definitions,
            lexicon=lexicon,
            scores=scores,
            journal_mode=choice.journal_mode,
            progress=progress,
        )
        record = sidecar_record(choice.llm, choice.definitions, asked)
        return ReaderResult(asked.readings, sides, findings, record, asked.notices), quotations(asked, findings)
    if choice.extractor is None:
        readings = read_reports(reports, sides, lexicon=lexicon, scores=scores, progress=progress)
        return ReaderResult(readings, sides, findings), None
    extractor = CheckedExtractor(choice.extractor, choice.findings)
    screened = read_reports(reports, sides, lexicon=lexicon, scores=scores, progress=progress)
    readings, findings = read_with_extractor(extractor, reports, sides, screened, choice.findings, scores, progress)
    notices = extractor.notices(findings)
    never = [name for name in choice.findings if name not in extractor.returned]
    if never:
        notices.append(Notice(Code.UNLABELLED_FINDING, f"the extractor never returned {some_of(never, 12)}"))
    record = {"reader": "extractor", "extractor": _name_of(choice.extractor)}
    return ReaderResult(readings, sides if extractor.takes_side else {}, findings, record, notices), None


def _name_of(extractor: Extractor | str) -> str:
    if isinstance(extractor, str):
        return extractor
    named = extractor if hasattr(extractor, "__qualname__") else type(extractor)
    return f"{named.__module__}:{named.__qualname__}"


def with_lacking_sides_named(table: LabelTable, scanned: Mapping[str, Side]) -> LabelTable:
    """The table with a notice for the studies that a table of sides leaves out."""
    lacking = [uid for uid in table.uids if scanned.get(uid, Side.UNKNOWN) is Side.UNKNOWN]
    if not lacking or table.sidecar is None:
        return table
    detail = f"--sides gives no side for {some_ids(lacking)}, so a report on the other knee would not be found there"
    notices = [Notice(Code.SIDE_UNKNOWN, detail), *table.sidecar.notices]
    return replace(table, sidecar=table.sidecar.model_copy(update={"notices": notices}))


def check_some_were_read(table: LabelTable, source: str) -> None:
    """Refuse a table in which every row is blank. ``source`` names the table of reports."""
    if table.sidecar is not None and table.scores.isna().all(axis=None):
        counts = Counter(str(notice.code) for notice in table.sidecar.notices if notice.where)
        raise ReportError(
            f"{source}: no report could be read ({', '.join(f'{count:,} {code}' for code, count in counts.items())}), "
            "so no table was written. Check --report-column, --encoding and any --sides; `kneekit explain` shows why."
        )
