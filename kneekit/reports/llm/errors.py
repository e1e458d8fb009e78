"""What stops a run, what costs one report, and the codes of the notices."""

from enum import StrEnum

from kneekit.reports.errors import ReportError


class LlmError(ReportError):
    """The run cannot start or go on: no later report would fare better."""


class NoAnswerError(Exception):
    """One report got no usable answer. The message says why, and may be stored; the server's own words may not."""

    def __init__(self, why: str, servers_words: str = "") -> None:
        super().__init__(why)
        self.servers_words = servers_words

    def in_full(self) -> str:
        return f"{self}: {self.servers_words}" if self.servers_words else str(self)


class LlmCode(StrEnum):
    """They are stored in sidecars, so their values never change. ``docs/llm-reader.md`` explains each."""

    ANSWER_FAILED = "answer-failed"
    QUOTE_NOT_FOUND = "quote-not-found"
    CONTRADICTION = "answer-contradicts-itself"
    JOURNAL_DAMAGED = "journal-damaged"
    MIXED_MODELS = "mixed-models"
