"""From reports to readings, through the model."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace

from pydantic import JsonValue

from kneekit.files.atomic import ORDINARY_MODE, PathLike
from kneekit.files.checksums import short_hash
from kneekit.findings import FINDINGS, SILENT_CONFIDENCE, State
from kneekit.notices import Code, Notice
from kneekit.progress import Progress, no_progress
from kneekit.reports.errors import UNUSABLE_CODES
from kneekit.reports.lexicons.lexicon import Lexicon
from kneekit.reports.llm.answers import ReportAnswer
from kneekit.reports.llm.definitions import Definitions, load_definitions
from kneekit.reports.llm.evidence import EvidenceTable
from kneekit.reports.llm.journal import open_journal
from kneekit.reports.llm.keys import read_key
from kneekit.reports.llm.outcome import CallCounts, QuestionPlan, answer_plan
from kneekit.reports.llm.prompt import ReportQuestion, instructions
from kneekit.reports.llm.settings import LlmSettings
from kneekit.reports.reader import read_reports, two_knees_notice
from kneekit.reports.readings import Mention, Reading, ReportReading, combine, either_knee, unread_report
from kneekit.reports.scores import ScoreTable, load_scores
from kneekit.vocabulary import Side

RULE = "language model"
EVIDENCE_COLUMNS = ("state", "probability", "evidence", "start", "end")

_REJECTIONS = {
    Code.QUOTE_NOT_FOUND: "the quotation is not in the report",
    Code.CONTRADICTION: "the state and the number disagree",
}


@dataclass(frozen=True, kw_only=True)
class LlmReadings(CallCounts):
    readings: dict[str, ReportReading]
    """By study. A finding whose answer was rejected is missing from its reading, and a failed reading is empty."""
    sent: Mapping[str, str] = field(default_factory=dict)
    """The text that the model was given, to which the spans of a study's reading refer."""


def ask_about_reports(
    reports: Mapping[str, str],
    sides: Mapping[str, Side] | None,
    settings: LlmSettings,
    journal: PathLike,
    *,
    exported: Mapping[str, str] | None = None,
    definitions: Definitions | None = None,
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
    scores, sides, definitions = scores or load_scores(), sides or {}, definitions or load_definitions()
    readings = read_reports(reports, sides, lexicon=lexicon, scores=scores, progress=progress)
    knees = knees_to_ask_about(readings, sides)
    if not knees:
        return LlmReadings(readings=readings)

    with open_journal(journal, journal_mode) as kept:
        plan = plan_questions(reports, exported or reports, knees, definitions, settings, kept.answers)
        outcome = answer_plan(plan, settings, kept, progress)
    for study, failure in outcome.failures.items():
        readings[study] = ReportReading({}, readings[study].sides, (failure,))
    for study, checked in outcome.answers.items():
        answers = [answer for answer in checked if isinstance(answer, ReportAnswer)]
        scanned = sides.get(study, Side.UNKNOWN)
        readings[study] = _reading(study, answers, readings[study].sides, scanned, definitions, scores)
    sent = {study: plan.questions[digests[0]].report for study, digests in plan.digests.items()}
    return LlmReadings(**vars(outcome.counts), readings=readings, sent=sent)


def knees_to_ask_about(by_lexicon: Mapping[str, ReportReading], sides: Mapping[str, Side]) -> dict[str, list[Side]]:
    """For each study whose report can be sent, the halves of it to ask about."""
    usable = {study: reading for study, reading in by_lexicon.items() if not reading.has(UNUSABLE_CODES)}
    return {study: _halves(reading, sides.get(study, Side.UNKNOWN)) for study, reading in usable.items()}


def plan_questions(
    reports: Mapping[str, str],
    exported: Mapping[str, str],
    knees: Mapping[str, Sequence[Side]],
    definitions: Definitions,
    settings: LlmSettings,
    answered: Container[str],
) -> QuestionPlan:
    """The questions about ``reports``, or about a report as it was ``exported`` if those have been ``answered``."""

    def questions(report: str, halves: Sequence[Side]) -> dict[str, ReportQuestion]:
        asked = [ReportQuestion(report, knee, definitions) for knee in halves]
        return {question.digest(settings): question for question in asked}

    plan = QuestionPlan()
    for study, halves in knees.items():
        own = questions(exported[study], halves)
        if exported[study] != reports[study] and not all(digest in answered for digest in own):
            own = questions(reports[study], halves)
        plan.add(study, own)
    return plan


def sidecar_record(settings: LlmSettings, definitions: Definitions, result: LlmReadings) -> dict[str, JsonValue]:
    """What decided the answers."""
    return {"reader": "llm", "instructions": short_hash(instructions(definitions)), **result.record(settings)}


def quotations(result: LlmReadings, findings: Sequence[str]) -> EvidenceTable:
    """Each claim that stands, with the report's own words at the place of its quotation."""
    rows = []
    for study, report in result.sent.items():
        reading = result.readings[study]
        for mention in (mention for finding in findings if finding in reading for mention in reading[finding].mentions):
            words = " ".join(report[slice(*mention.span)].split())
            rows.append((study, mention.finding, mention.state.value, mention.score, words, *mention.span))
    return EvidenceTable(EVIDENCE_COLUMNS, rows)


def _halves(by_lexicon: ReportReading, scanned: Side) -> list[Side]:
    """What to ask about. If either of two knees may be the scanned one, one answer would mix their findings."""
    if len(by_lexicon.sides) < 2:
        return [Side.UNKNOWN]
    return [Side.LEFT, Side.RIGHT] if scanned == Side.UNKNOWN else [Side(scanned)]


def _reading(
    study: str,
    answers: Sequence[ReportAnswer],
    described: frozenset[Side],
    scanned: Side,
    definitions: Definitions,
    scores: ScoreTable,
) -> ReportReading:
    """From one answer, or from one for the left knee and one for the right."""
    # A knee's report addresses some of the twelve, but may well be silent on a few findings of the user's own.
    if not any(answer.stated for answer in answers) and definitions.findings.keys() >= set(FINDINGS):
        detail = "the model found none of the twelve findings addressed"
        return unread_report(Notice(Code.NOTHING_READ, detail, study), described)
    halves = [_findings(answer, definitions, scores) for answer in answers]
    findings = halves[0] if len(halves) == 1 else either_knee(halves[0], halves[1], scores)
    notices = [replace(two_knees_notice(Side(scanned)), where=study)] if len(described) > 1 else []
    for finding, code in {finding: code for answer in answers for finding, code in answer.rejected.items()}.items():
        del findings[finding]
        notices.append(Notice(code, f"{finding} is left blank: {_REJECTIONS[code]}", study))
    return ReportReading(findings, described, tuple(notices))


def _findings(answer: ReportAnswer, definitions: Definitions, scores: ScoreTable) -> dict[str, Reading]:
    """The score table has the priors of the twelve, and a definition that of a finding of the user's own."""
    mentions = {
        finding: Mention(finding, evidence.state, evidence.percent / 100, evidence.span, RULE)
        for finding, evidence in answer.stated.items()
    }
    readings = combine([(mention, []) for mention in mentions.values()], scores)
    for finding in definitions.findings.keys() - readings.keys():
        if finding in mentions:
            only = mentions[finding]
            readings[finding] = Reading(only.state, only.score, getattr(scores.confidence, only.state), RULE, (only,))
        else:
            prior = definitions.findings[finding].prior
            readings[finding] = Reading(State.SILENT, prior, SILENT_CONFIDENCE, "not addressed")
    return readings
