"""From reports to readings, through the model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from kneekit.errors import some_of
from kneekit.files.atomic import PathLike
from kneekit.notices import Notice
from kneekit.progress import Progress, no_progress
from kneekit.reports.errors import ReportCode
from kneekit.reports.lexicon import Lexicon
from kneekit.reports.llm.answers import Answer
from kneekit.reports.llm.asking import ask_all
from kneekit.reports.llm.errors import LlmCode, LlmError
from kneekit.reports.llm.journal import open_journal
from kneekit.reports.llm.prompt import Question, request_digest
from kneekit.reports.llm.settings import LlmSettings
from kneekit.reports.reader import read_reports
from kneekit.reports.readings import Mention, ReportReading, combine
from kneekit.reports.scores import ScoreTable, load_scores
from kneekit.vocabulary import Side

RULE = "language model"

_NOT_SENT = (ReportCode.EMPTY, ReportCode.TOO_LONG)
_WHOEVER_READS = (ReportCode.TWO_KNEES, ReportCode.OTHER_KNEE, ReportCode.GARBLED)
_REJECTIONS = {
    LlmCode.QUOTE_NOT_FOUND: "the quotation is not in the report",
    LlmCode.CONTRADICTION: "the state and the number disagree",
}


@dataclass(frozen=True)
class LlmReadings:
    readings: dict[str, ReportReading]
    """By study. A finding whose answer was rejected is missing from its reading, and a failed reading is empty."""
    asked: int
    """Distinct reports that were sent in this run."""
    from_journal: int
    served_by: list[str]
    """The models that the server says it used."""
    notices: list[Notice]
    """Those that concern the run and no one study."""


def ask_about_reports(
    reports: Mapping[str, str],
    sides: Mapping[str, Side] | None,
    settings: LlmSettings,
    journal: PathLike,
    *,
    lexicon: Lexicon | None = None,
    scores: ScoreTable | None = None,
    progress: Progress = no_progress,
) -> LlmReadings:
    """Have the model read each distinct report that ``journal`` has no answer for.

    The lexicon only tells which reports are empty, garbled, over the limit or about two knees. ``scores`` gives the
    priors of silent findings and the confidences. Raises :class:`LlmError` if the run cannot go on, or if all fail.
    """
    scores = scores or load_scores()
    readings = read_reports(reports, sides, lexicon=lexicon, scores=scores, progress=progress)
    questions, digests = {}, {}
    for study, reading in readings.items():
        if not any(notice.code in _NOT_SENT for notice in reading.notices):
            knee = Side((sides or {}).get(study, Side.UNKNOWN)) if len(reading.sides) > 1 else Side.UNKNOWN
            question = Question(reports[study], knee)
            digests[study] = request_digest(question, settings)
            questions[digests[study]] = question

    with open_journal(journal) as kept:
        from_journal = len(questions.keys() & kept.answers.keys())
        failures = ask_all(questions, settings, kept, progress)
    if failures and len(failures) == len(questions):
        study, digest = next(iter(digests.items()))
        raise LlmError(
            f"{settings.endpoint}: all {len(digests):,} reports failed, such as {study}: {failures[digest]}. "
            "Check the server, and that it and the model can keep to a JSON schema. No table was written."
        )
    for study, digest in digests.items():
        if digest in failures:
            notice = Notice(LlmCode.ANSWER_FAILED, failures[digest], study)
            readings[study] = replace(readings[study], findings={}, notices=(notice,))
        else:
            readings[study] = _reading(study, kept.answers[digest], readings[study], scores)

    served_by = sorted({kept.answers[digest].served_by for digest in questions if digest not in failures} - {""})
    notices = []
    if len(served_by) > 1:
        detail = f"'{settings.model}' was served by {some_of(served_by)}; a new journal gives one model's answers"
        notices.append(Notice(LlmCode.MIXED_MODELS, detail))
    if kept.damaged_lines:
        detail = f"{kept.damaged_lines:,} of the journal's lines could not be read, and were not used"
        notices.append(Notice(LlmCode.JOURNAL_DAMAGED, detail))
    return LlmReadings(readings, len(questions) - from_journal, from_journal, served_by, notices)


def _reading(study: str, answer: Answer, by_lexicon: ReportReading, scores: ScoreTable) -> ReportReading:
    mentions = [
        Mention(finding, evidence.state, evidence.percent / 100, evidence.span, RULE)
        for finding, evidence in answer.stated.items()
    ]
    findings = combine([(mention, []) for mention in mentions], scores)
    notices = [notice for notice in by_lexicon.notices if notice.code in _WHOEVER_READS]
    for finding, code in answer.rejected.items():
        del findings[finding]
        notices.append(Notice(code, f"{finding} is left blank: {_REJECTIONS[code]}", study))
    if not mentions:
        notices.append(Notice(ReportCode.NOTHING_READ, "the model found none of the twelve findings addressed", study))
    return replace(by_lexicon, findings=findings, notices=tuple(notices))
