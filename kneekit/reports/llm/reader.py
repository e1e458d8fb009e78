"""From reports to readings, through the model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from pydantic import JsonValue

from kneekit.errors import some_of
from kneekit.files.atomic import ORDINARY_MODE, PathLike
from kneekit.files.checksums import short_hash
from kneekit.notices import Code, Notice
from kneekit.progress import Progress, no_progress
from kneekit.reports.errors import UNUSABLE_CODES
from kneekit.reports.lexicons.lexicon import Lexicon
from kneekit.reports.llm.answers import Answer
from kneekit.reports.llm.asking import ask_all
from kneekit.reports.llm.errors import LlmError, NoAnswerError
from kneekit.reports.llm.journal import AnswerJournal, open_journal
from kneekit.reports.llm.keys import read_key
from kneekit.reports.llm.prompt import INSTRUCTIONS, Question, request_digest
from kneekit.reports.llm.redaction import served_name, stored_endpoint, without_folders
from kneekit.reports.llm.settings import LlmSettings
from kneekit.reports.reader import read_reports, two_knees_notice
from kneekit.reports.readings import Mention, ReportReading, combine, either_knee, unread_report
from kneekit.reports.scores import ScoreTable, load_scores
from kneekit.vocabulary import Side

RULE = "language model"

_REJECTIONS = {
    Code.QUOTE_NOT_FOUND: "the quotation is not in the report",
    Code.CONTRADICTION: "the state and the number disagree",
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
    exported: Mapping[str, str] | None = None,
    lexicon: Lexicon | None = None,
    scores: ScoreTable | None = None,
    journal_mode: int = ORDINARY_MODE,
    progress: Progress = no_progress,
) -> LlmReadings:
    """Have the model read each distinct report that ``journal`` has no answer for.

    The lexicon only tells which knees a report describes, and which reports are empty, garbled or over the limit.
    ``scores`` gives the priors of silent findings and the confidences, and ``journal_mode`` the journal's widest
    permissions. Raises :class:`LlmError` if the run cannot go on, or if all fail.

    ``exported`` has the reports before they were decoded or trimmed. An answer that the journal has to one is used.
    """
    read_key(settings)  # a wrong --key-env is refused before any work
    scores, sides = scores or load_scores(), sides or {}
    readings = read_reports(reports, sides, lexicon=lexicon, scores=scores, progress=progress)
    usable = [study for study, reading in readings.items() if not reading.has(UNUSABLE_CODES)]
    if not usable:
        return LlmReadings(readings, 0, 0, [], [])

    with open_journal(journal, journal_mode) as kept:
        questions: dict[str, Question] = {}
        digests: dict[str, list[str]] = {}
        for study in usable:
            knees = _halves(readings[study], sides.get(study, Side.UNKNOWN))
            own = _questions((exported or reports)[study], knees, settings)
            if not own.keys() <= kept.answers.keys():
                own = _questions(reports[study], knees, settings)
            digests[study] = list(own)
            questions |= own
        known = questions.keys() & kept.answers.keys()
        failures = ask_all(questions, settings, kept, progress)
        outdated = _of_earlier_models(questions, kept)
        for digest in outdated:
            del kept.answers[digest]
        failures |= ask_all(outdated, settings, kept, progress)
    if len(failures) == len(questions):
        study, own_digests = next(iter(digests.items()))
        raise LlmError(
            f"{settings.endpoint}: all {len(digests):,} reports failed, such as {study}: "
            f"{failures[own_digests[0]].in_full()}. "
            "Check the server, and that it and the model can keep to a JSON schema. No table was written."
        )
    for study, own_digests in digests.items():
        failure = next((failures[digest] for digest in own_digests if digest in failures), None)
        if failure is None:
            answers = [kept.answers[digest] for digest in own_digests]
            readings[study] = _reading(study, answers, readings[study].sides, sides.get(study, Side.UNKNOWN), scores)
        else:
            readings[study] = _failed(study, failure, readings[study].sides)

    models = {kept.answers[digest].served_by for digest in questions if digest not in failures}
    served_by = sorted(set(map(served_name, models - {""})))
    from_journal = len(known - outdated.keys())
    notices = _run_notices(served_by, len(outdated), kept.damaged_lines)
    return LlmReadings(readings, len(questions) - from_journal, from_journal, served_by, notices)


def sidecar_record(settings: LlmSettings, result: LlmReadings) -> dict[str, JsonValue]:
    """What decided the answers. The values of the request's fields may be secrets, and stay out."""
    return {
        "reader": "llm",
        "endpoint": stored_endpoint(settings.endpoint),
        "model": without_folders(settings.model),
        "served_by": list(result.served_by),
        "instructions": short_hash(INSTRUCTIONS),
        "request_fields": list(settings.request),
        "asked": result.asked,
        "from_journal": result.from_journal,
    }


def _questions(report: str, knees: Sequence[Side], settings: LlmSettings) -> dict[str, Question]:
    """By request digest."""
    questions = [Question(report, knee) for knee in knees]
    return {request_digest(question, settings): question for question in questions}


def _halves(by_lexicon: ReportReading, scanned: Side) -> list[Side]:
    """What to ask about. If either of two knees may be the scanned one, one answer would mix their findings."""
    if len(by_lexicon.sides) < 2:
        return [Side.UNKNOWN]
    return [Side.LEFT, Side.RIGHT] if scanned == Side.UNKNOWN else [Side(scanned)]


def _of_earlier_models(questions: Mapping[str, Question], journal: AnswerJournal) -> dict[str, Question]:
    """The questions that a model answered which the server has since replaced.

    None if a model comes back after another: such a server shares its work out, and would only mix them again.
    """
    answers = {digest: answer for digest, answer in journal.answers.items() if digest in questions and answer.served_by}
    models = {digest: served_name(answer.served_by) for digest, answer in answers.items()}
    in_turn = [model for model, _ in groupby(models.values())]
    if len(set(in_turn)) < len(in_turn):
        return {}
    return {digest: questions[digest] for digest, model in models.items() if model != in_turn[-1]}


def _run_notices(served_by: list[str], asked_again: int, damaged_lines: int) -> list[Notice]:
    notices = []
    if len(served_by) > 1:
        detail = f"the server shares its work among {some_of(served_by)}; name one as --model to use it alone"
        notices.append(Notice(Code.MIXED_MODELS, detail))
    elif asked_again:
        detail = f"the server has changed its model, so {asked_again:,} earlier answers were asked for again"
        notices.append(Notice(Code.MIXED_MODELS, detail))
    if damaged_lines:
        detail = f"{damaged_lines:,} of the journal's lines could not be read, and were not used"
        notices.append(Notice(Code.JOURNAL_DAMAGED, detail))
    return notices


def _failed(study: str, failure: NoAnswerError, described: frozenset[Side]) -> ReportReading:
    return ReportReading({}, described, (Notice(Code.ANSWER_FAILED, str(failure), study, failure.servers_words),))


def _reading(
    study: str, answers: Sequence[Answer], described: frozenset[Side], scanned: Side, scores: ScoreTable
) -> ReportReading:
    """From one answer, or from one for the left knee and one for the right."""
    if not any(answer.stated for answer in answers):
        detail = "the model found none of the twelve findings addressed"
        return unread_report(Notice(Code.NOTHING_READ, detail, study), described)
    halves = [combine([(mention, []) for mention in _mentions(answer)], scores) for answer in answers]
    findings = halves[0] if len(halves) == 1 else either_knee(halves[0], halves[1], scores)
    notices = [replace(two_knees_notice(Side(scanned)), where=study)] if len(described) > 1 else []
    for finding, code in {finding: code for answer in answers for finding, code in answer.rejected.items()}.items():
        del findings[finding]
        notices.append(Notice(code, f"{finding} is left blank: {_REJECTIONS[code]}", study))
    return ReportReading(findings, described, tuple(notices))


def _mentions(answer: Answer) -> list[Mention]:
    return [
        Mention(finding, evidence.state, evidence.percent / 100, evidence.span, RULE)
        for finding, evidence in answer.stated.items()
    ]
