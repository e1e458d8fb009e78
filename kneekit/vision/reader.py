"""From cached studies and their reports to a label table, through a vision model."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from pydantic import JsonValue

from kneekit.files.checksums import short_hash
from kneekit.findings import State
from kneekit.notices import Code, Notice, Status
from kneekit.progress import Progress, no_progress
from kneekit.reports.choice import IMAGE_READER, ReaderChoice
from kneekit.reports.cut_reports import Cut
from kneekit.reports.llm.answers import ImageAnswer
from kneekit.reports.llm.errors import LlmError
from kneekit.reports.llm.evidence import EvidenceTable
from kneekit.reports.llm.journal import open_journal
from kneekit.reports.llm.keys import read_key
from kneekit.reports.llm.outcome import answer_plan
from kneekit.reports.readings import Reading, ReportReading
from kneekit.reports.scores import ScoreTable, load_scores
from kneekit.reports.tabulation import ReaderResult, tabulate
from kneekit.tables.labels import LabelTable
from kneekit.vision.planning import ImagePlan, PlannedStudy, plan_studies
from kneekit.vision.question import instructions
from kneekit.vocabulary import Side

RULE = "vision model"
EVIDENCE_COLUMNS = ("probability", "evidence", "grades", "slices", "cached_slices")
SUREST = 0.999  # a model's 0 and 1 have no logit, and count as this far from the other end
ABSENT_UP_TO, PRESENT_FROM = 0.3, 0.7  # of a score. Between them the state is uncertain


def label_from_images(
    reports: Mapping[str, str],
    sides: Mapping[str, Side] | None,
    choice: ReaderChoice,
    *,
    cuts: Mapping[str, Cut],
    progress: Progress = no_progress,
) -> tuple[LabelTable, EvidenceTable]:
    """A row for each study among ``reports``, and the evidence. Raises :class:`LlmError` if none can be labelled."""
    assert choice.images is not None and choice.llm is not None and choice.journal is not None
    read_key(choice.llm)  # a wrong --key-env is refused before any work
    scores = load_scores(choice.scores)
    plan = plan_studies(reports, sides or {}, choice, cuts, progress)
    _check_some_can_be_read(plan)
    with open_journal(choice.journal, choice.journal_mode) as journal:
        outcome = answer_plan(plan.calls, choice.llm, journal, progress)
    answers = {uid: answer for uid, (answer,) in outcome.answers.items() if isinstance(answer, ImageAnswer)}

    readings, status = {}, {}
    for uid, study in plan.studies.items():
        if uid in answers:
            readings[uid] = _reading(uid, answers[uid], study, choice.images.logit_scale, scores)
            status[uid] = Status.DEGRADED if answers[uid].rejected else study.status
        else:
            readings[uid] = ReportReading({}, study.described)
            status[uid] = Status.FAILED if uid in outcome.failures else study.status
    record: dict[str, JsonValue] = {
        "reader": IMAGE_READER,
        "preset": choice.images.preset,
        "logit_scale": choice.images.logit_scale,
        "instructions": short_hash(instructions(choice.definitions, list(choice.definitions.findings))),
        "sides_given": sides is not None,
        **outcome.counts.record(choice.llm),
    }
    # A study's notices go in as the run's, since tabulate would blank the row of a report that was not read.
    notices = [*outcome.counts.notices, *plan.all_notices, *outcome.failures.values()]
    written = {uid: report for uid, report in reports.items() if uid not in plan.without_report}  # these are no group
    table = tabulate(written, ReaderResult(readings, {}, choice.columns, record, notices))
    assert table.sidecar is not None
    evidence = EvidenceTable(EVIDENCE_COLUMNS, list(_evidence_rows(plan, answers, choice.columns)))
    return replace(table, sidecar=table.sidecar.model_copy(update={"status": status})), evidence


def scaled(probability: float, logit_scale: float) -> float:
    """The probability with its logit multiplied, which a scale under 1 draws towards a half."""
    bounded = min(max(probability, 1 - SUREST), SUREST)
    return round((1 + math.tanh(logit_scale * math.log(bounded / (1 - bounded)) / 2)) / 2, 6)


def _check_some_can_be_read(plan: ImagePlan) -> None:
    if not plan.calls.questions:
        counts = Counter(str(study.notices[-1].code) for study in plan.studies.values())
        reasons = ", ".join(f"{count:,} {code}" for code, count in counts.items())
        raise LlmError(f"--images: no study can be read ({reasons}), so no table was written. Check the cache.")


def _reading(
    uid: str, answer: ImageAnswer, study: PlannedStudy, logit_scale: float, scores: ScoreTable
) -> ReportReading:
    findings = {}
    for finding, sighting in answer.seen.items():
        score = scaled(sighting.probability, logit_scale)
        state = _state(score)
        findings[finding] = Reading(state, score, getattr(scores.confidence, state), RULE)
    notices = tuple(
        Notice(Code.SLICE_NOT_SENT, f"{finding} is left blank: the answer cites a slice that was not sent", uid)
        for finding in answer.rejected
    )
    return ReportReading(findings, study.described, notices)


def _state(score: float) -> State:
    if score >= PRESENT_FROM:
        return State.PRESENT
    return State.ABSENT if score <= ABSENT_UP_TO else State.UNCERTAIN


def _evidence_rows(
    plan: ImagePlan, answers: Mapping[str, ImageAnswer], findings: Sequence[str]
) -> Iterator[tuple[object, ...]]:
    for uid, answer in answers.items():
        question = plan.studies[uid].question
        assert question is not None
        cached = [f"{sheet.slot.name}[{index}]" for sheet in question.sheets for index in sheet.indices]
        for finding in filter(answer.seen.__contains__, findings):
            seen = answer.seen[finding]
            grades = "; ".join(f"{name}: {level}" for name, level in seen.grades.items())
            numbers, places = " ".join(map(str, seen.slices)), " ".join(cached[number - 1] for number in seen.slices)
            yield uid, finding, seen.probability, seen.evidence, grades, numbers, places
