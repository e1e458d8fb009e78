"""What stops a run, what costs one report, and the codes of the notices."""

from enum import StrEnum

from kneekit.reports.errors import ReportError


class LlmError(ReportError):
    """The run cannot start or go on: no later report would fare better."""


class NoAnswerError(Exception):
    """One report got no usable answer. The message says why."""


class LlmCode(StrEnum):
    """They are stored in sidecars, so their values never change. ``docs/llm-reader.md`` explains each."""

    ANSWER_FAILED = "answer-failed"
    QUOTE_NOT_FOUND = "quote-not-found"
    CONTRADICTION = "answer-contradicts-itself"
    JOURNAL_DAMAGED = "journal-damaged"
    MIXED_MODELS = "mixed-models"
