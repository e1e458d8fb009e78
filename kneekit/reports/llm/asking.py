"""Asking many questions: a few at a time, each once, and no more when the failures show that it is useless."""

from collections.abc import Mapping
from contextlib import closing, suppress
from functools import partial
from multiprocessing import TimeoutError as PoolTimeoutError
from multiprocessing.pool import ThreadPool
from threading import Event, Lock

from kneekit.errors import KneekitError
from kneekit.progress import Progress
from kneekit.reports.llm.errors import LlmError, NoAnswerError
from kneekit.reports.llm.failures import StoppedError
from kneekit.reports.llm.journal import AnswerJournal
from kneekit.reports.llm.questions import Question
from kneekit.reports.llm.server import Server
from kneekit.reports.llm.settings import LlmSettings

# On top of the concurrency: calls that are retried last longest, so a few bad reports do end together.
FAILURES_IN_A_ROW = 8
PROGRESS_EVERY_S = 5.0


def ask_all(
    questions: Mapping[str, Question], settings: LlmSettings, journal: AnswerJournal, progress: Progress
) -> dict[str, NoAnswerError]:
    """Ask the questions, given by request digest, that the journal cannot answer. Returns why each failure failed."""
    # Old failures go last and cannot stop the run, or a handful of hopeless reports would block every resumption.
    pending = [digest for digest in questions if digest not in journal.answers]
    pending.sort(key=journal.failed_before.__contains__)
    if not pending:
        return {}
    stop, known = Event(), len(questions) - len(pending)
    # A pool of daemon threads, so that an interrupt does not wait for the calls in flight.
    with closing(Server(settings, stop, has_answered=known > 0)) as server, ThreadPool(settings.concurrency) as pool:
        run = _Calls({digest: questions[digest] for digest in pending}, settings, journal, server, stop)
        try:
            progress("Asking the model", known, len(questions))
            for batch in (pending[:1], pending[1:]):  # one goes ahead, so that a wrong key or address costs one call
                results, left = pool.imap_unordered(run.ask, batch), len(batch)
                while left:
                    with suppress(PoolTimeoutError):
                        results.next(PROGRESS_EVERY_S)
                        left -= 1
                    task = "Waiting for the server, which is busy" if server.is_busy else "Asking the model"
                    progress(task, known + run.ended, len(questions))
        finally:
            stop.set()
    if run.fatal is not None and run.ended < len(pending):
        kept = sum(digest in journal.answers for digest in questions)
        resume = f" {journal.path} keeps {kept:,} of {len(questions):,} answers: run the same command again to go on."
        raise type(run.fatal)(f"{run.fatal} No table was written.{resume if kept else ''}") from None
    return run.failures


class _Calls:
    def __init__(
        self,
        questions: Mapping[str, Question],
        settings: LlmSettings,
        journal: AnswerJournal,
        server: Server,
        stop: Event,
    ) -> None:
        self._questions, self._settings, self._journal = questions, settings, journal
        self._server, self._stop, self._counting = server, stop, Lock()
        self._in_a_row = 0
        self._unasked = set(questions)
        self.ended = 0
        self.failures: dict[str, NoAnswerError] = {}
        self.fatal: KneekitError | None = None

    def ask(self, digest: str) -> None:
        """Stopping does not cut off the calls in flight: they are paid for, so their answers are kept."""
        try:
            self._count(digest, self._try(digest))
        except StoppedError:
            pass
        except KneekitError as error:
            self.fatal = self.fatal or error
            self._stop.set()

    def _try(self, digest: str) -> NoAnswerError | None:
        if self._stop.is_set():
            raise StoppedError
        question = self._questions[digest]
        self._unasked.discard(digest)
        try:
            body = question.body(self._settings)
            content, served_by = self._server.complete(body, question.report, partial(self._give_up, digest))
            self._journal.record(digest, question.check(content, served_by))
        except NoAnswerError as error:
            self._journal.record(digest, None)
            return error
        return None

    def _give_up(self, digest: str, error: LlmError) -> None:
        """Stop, if that spares any report a wait. This one is put last, in case it is what makes the server hang."""
        if self._unasked and digest not in self._journal.failed_before:
            self._journal.record(digest, None)
            raise error

    def _count(self, digest: str, failure: NoAnswerError | None) -> None:
        with self._counting:
            self.ended += 1
            if failure is None:
                self._in_a_row = 0
                return
            self.failures[digest] = failure
            self._in_a_row += digest not in self._journal.failed_before
            if self._in_a_row >= FAILURES_IN_A_ROW + self._settings.concurrency:
                raise LlmError(
                    f"{self._settings.endpoint}: {self._in_a_row} reports in a row failed, the last because: "
                    f"{failure.in_full()}. {self._questions[digest].remedy}"
                )
