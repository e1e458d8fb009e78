"""Getting an answer to every question, from the journal or from the model, and the record of how that went."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from pydantic import JsonValue

from kneekit.errors import some_of
from kneekit.notices import Code, Notice
from kneekit.progress import Progress
from kneekit.reports.llm.answers import CheckedAnswer
from kneekit.reports.llm.asking import ask_all
from kneekit.reports.llm.errors import LlmError, NoAnswerError
from kneekit.reports.llm.journal import AnswerJournal
from kneekit.reports.llm.questions import Question
from kneekit.reports.llm.redaction import served_name, stored_endpoint, without_folders
from kneekit.reports.llm.settings import LlmSettings


@dataclass(frozen=True)
class QuestionPlan:
    """What a run has to ask."""

    questions: dict[str, Question] = field(default_factory=dict)
    """By request digest."""
    digests: dict[str, list[str]] = field(default_factory=dict)
    """Each study's questions. A study that nothing is asked about is not here."""

    def add(self, study: str, questions: Mapping[str, Question]) -> None:
        self.digests[study] = list(questions)
        self.questions.update(questions)


@dataclass(frozen=True)
class CallCounts:
    asked: int = 0
    """Distinct questions that were sent in this run."""
    from_journal: int = 0
    served_by: Sequence[str] = ()
    """The models that the server says it used."""
    notices: Sequence[Notice] = ()
    """Those that concern the run and no one study."""

    def record(self, settings: LlmSettings) -> dict[str, JsonValue]:
        """For the sidecar. The values of the request's fields may be secrets, and stay out."""
        return {
            "endpoint": stored_endpoint(settings.endpoint),
            "model": without_folders(settings.model),
            "served_by": list(self.served_by),
            "request_fields": list(settings.request),
            "asked": self.asked,
            "from_journal": self.from_journal,
        }


@dataclass(frozen=True)
class PlanOutcome:
    answers: dict[str, list[CheckedAnswer]]
    """By study, in the order of its questions."""
    failures: dict[str, Notice]
    """For each other study of the plan."""
    counts: CallCounts


def answer_plan(plan: QuestionPlan, settings: LlmSettings, journal: AnswerJournal, progress: Progress) -> PlanOutcome:
    """Ask what the journal cannot answer. Raises :class:`LlmError` if the run cannot go on, or if all fail."""
    questions = plan.questions
    kept = questions.keys() & journal.answers.keys()
    unfit = {digest for digest in kept if not questions[digest].fits(journal.answers[digest])}
    for digest in unfit:
        del journal.answers[digest]
    errors = ask_all(questions, settings, journal, progress)
    outdated = _of_earlier_models(questions, journal)
    for digest in outdated:
        del journal.answers[digest]
    errors |= ask_all(outdated, settings, journal, progress)
    if len(errors) == len(questions):
        raise _all_failed(plan, errors, settings)

    answers, failures = {}, {}
    for study, digests in plan.digests.items():
        error = next((errors[digest] for digest in digests if digest in errors), None)
        if error is None:
            answers[study] = [journal.answers[digest] for digest in digests]
        else:
            failures[study] = Notice(Code.ANSWER_FAILED, str(error), study, error.servers_words)
    models = {journal.answers[digest].served_by for digest in questions if digest not in errors}
    served_by = sorted(set(map(served_name, models - {""})))
    from_journal = len(kept - unfit - outdated.keys())
    notices = _run_notices(served_by, len(outdated), journal.damaged_lines + len(unfit))
    return PlanOutcome(answers, failures, CallCounts(len(questions) - from_journal, from_journal, served_by, notices))


def _all_failed(plan: QuestionPlan, errors: Mapping[str, NoAnswerError], settings: LlmSettings) -> LlmError:
    study, (digest, *_) = next(iter(plan.digests.items()))
    return LlmError(
        f"{settings.endpoint}: all {len(plan.digests):,} reports failed, such as {study}: "
        f"{errors[digest].in_full()}. {plan.questions[digest].remedy} No table was written."
    )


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
