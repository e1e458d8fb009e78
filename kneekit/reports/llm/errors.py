"""What stops a run, and what costs one report."""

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
