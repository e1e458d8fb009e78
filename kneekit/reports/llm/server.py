"""Calls to the one server that the user named, and what each kind of failure means for the run."""

import os
import ssl
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from threading import Event, Lock
from typing import TYPE_CHECKING, Any

from tenacity import RetryCallState, Retrying, retry_if_exception_type, wait_exponential

from kneekit.reports.llm.completion import FILTERED, read_completion
from kneekit.reports.llm.errors import LlmError, NoAnswerError
from kneekit.reports.llm.failures import (
    BadRequestError,
    BusyError,
    SilenceError,
    StoppedError,
    TimedOutError,
    TransientError,
    UnreachableError,
    requested_pause_s,
)
from kneekit.reports.llm.keys import clients_variables_hidden, key_headers, key_variable, read_key
from kneekit.reports.llm.reasoning import replaceable_fields, without_fields
from kneekit.reports.llm.redaction import quoted_words, served_name, without_key
from kneekit.reports.llm.settings import LlmSettings

if TYPE_CHECKING:
    from openai import APIConnectionError, APIStatusError

CONNECT_TIMEOUT_S = 10.0
FIRST_BACKOFF_S = 0.5
MAX_BACKOFF_S = 30.0
MAX_BUSY_BACKOFF_S = 5.0  # a refusal costs a busy server next to nothing, so it can be asked often
BUSY_S_PER_RETRY = 200.0  # the default three retries wait out ten minutes of rate limit or loading
DOUBTFUL_SHARE = 0.1  # of that wait, for a 503 that may be about one report
MAX_RETRY_AFTER_S = 600.0  # a server that wants longer has run out of quota, and the run is better resumed later
TIMED_OUT_TOGETHER = 3  # reports, with no response in between, that show a server to hang though it lists its models
MAX_RESPONSE_BYTES = 4 * 2**20  # a thousand times a real answer

_TRANSIENT_STATUS = frozenset({408, 409, 425})
_BUSY_STATUS = frozenset({429, 503, 529})
_NOT_CONNECTED = frozenset({"ConnectError", "ConnectTimeout", "ProxyError"})
_SENT_HEADERS = frozenset({"host", "accept", "accept-encoding", "content-type", "content-length", "user-agent"})
_CLIENTS_OWN_HEADER = "x-stainless-raw-response"  # it reads this back, to know that we want the bytes


@dataclass(eq=False)
class _Tries:
    """What has become of one request so far."""

    report: str
    on_hang: Callable[[LlmError], None]
    answers_before: int
    """How many answers the server had given when its last try ended."""
    faults: int = 0
    others_are_served: bool = False
    silence: set["_Tries"] = field(default_factory=set)
    """The server's silence in which its last try began."""


class Server:
    """Shared by all threads. Setting ``stop`` ends every wait, and no further call is made.

    ``has_answered`` says that an earlier run got answers with these settings.
    """

    def __init__(self, settings: LlmSettings, stop: Event, *, has_answered: bool = False) -> None:
        try:
            with clients_variables_hidden():
                import openai
        except ImportError as error:
            raise LlmError(
                "--reader llm: needs the openai package, which is kneekit's 'llm' extra. Run: pip install openai"
            ) from error
        self._openai, self._settings, self._stop = openai, settings, stop
        self._key = read_key(settings)
        self._has_answered = has_answered
        self._answers = 0
        """In this run."""
        self._refused_fields: frozenset[str] = frozenset()
        self._has_guessed_fields = False
        self.is_busy = False
        """Whether the latest response was a rate limit, or said that the server is not ready."""
        self._resume_at, self._pausing = 0.0, Lock()
        self._silence: set[_Tries] = set()
        """The requests that have timed out since the last response. Each response starts a new set."""
        try:
            with clients_variables_hidden():
                self._client = openai.OpenAI(
                    base_url=settings.endpoint,
                    api_key="unused",  # a stand-in, so that the client can neither log our key nor look for another
                    max_retries=0,  # its own retries cannot pause the other threads, or outlast a rate limit
                    default_query=None if settings.api_version is None else {"api-version": settings.api_version},
                    timeout=openai.Timeout(settings.timeout, connect=min(settings.timeout, CONNECT_TIMEOUT_S)),
                    http_client=openai.DefaultHttpxClient(
                        follow_redirects=False,
                        trust_env=False,  # no proxy and no .netrc from the environment
                        proxy=settings.proxy,
                        verify=_certificates(),
                        event_hooks={"request": [self._set_headers]},
                    ),
                )
        except Exception as error:
            if not (isinstance(error, ValueError | ImportError) or _is_from_http_library(error)):
                raise
            which = "--endpoint or --proxy" if settings.proxy is not None else "--endpoint"
            raise LlmError(f"{which}: is not an address that can be used. Write it as http://HOST:PORT.") from None

    def close(self) -> None:
        self._client.close()

    def complete(self, body: dict[str, Any], report: str, on_hang: Callable[[LlmError], None]) -> tuple[str, str]:
        """What the model wrote, and the name that the server gives the model.

        Raises NoAnswerError if this report fails, and LlmError if every later one would. If the server seems
        to hang, ``on_hang`` is given the error to raise; if it returns, the report is tried as usual. No error
        repeats a word of ``report``.
        """
        refused = self._refused_fields
        while True:  # each turn takes out at least one more of two fields
            request = without_fields(body, refused, self._settings)
            try:
                response = self._call_with_retries(request, _Tries(report, on_hang, self._answers))
            except BadRequestError as error:
                blamed = self._fields_to_blame(error, request)
                if not blamed:
                    raise
                refused |= blamed
            else:
                self._refused_fields |= refused  # only now is it known that the change helped
                content, model = read_completion(response, request)
                return without_key(content, self._key), served_name(quoted_words(model, self._key))

    def _fields_to_blame(self, error: BadRequestError, request: dict[str, Any]) -> set[str]:
        """OpenAI and Azure name the field. A gateway in between may not, so one call tries without them all."""
        fields = replaceable_fields(request, self._settings)
        if error.field is not None:
            return fields & {error.field}
        if self._answers or self._has_guessed_fields:
            return set()
        self._has_guessed_fields = True
        return fields

    def _call_with_retries(self, body: dict[str, Any], tries: _Tries) -> bytes:
        retrying = Retrying(
            retry=retry_if_exception_type(TransientError),
            stop=partial(self._is_hopeless, tries),
            wait=_backoff_s,
            sleep=self._sleep,
            reraise=True,
        )
        try:
            return retrying(self._try, body, tries)
        except UnreachableError as error:
            remedy = "Check --endpoint and that the server is running. A proxy is used only with --proxy."
            raise self._fatal(f"cannot be reached ({error})", remedy) from None

    def _try(self, body: dict[str, Any], tries: _Tries) -> bytes:
        self._wait()
        tries.silence = self._silence
        return self._call(body, tries.report)

    def _is_hopeless(self, tries: _Tries, state: RetryCallState) -> bool:
        """Whether to give up after a failed try. Raises LlmError if no other report would fare better."""
        error = state.outcome.exception() if state.outcome else None
        tries.others_are_served |= state.attempt_number > 1 and self._answers > tries.answers_before
        tries.answers_before = self._answers
        if isinstance(error, BusyError) and (error.is_rate_limit or not tries.others_are_served):
            return self._has_waited_enough(tries, error, state.seconds_since_start or 0)
        if isinstance(error, SilenceError) and not self._has_answered and self._models_status() is None:
            raise self._fatal(f"is not responding ({error})", "Check that the server is running.") from None
        if isinstance(error, TimedOutError) and self._hangs(tries):
            remedy = "Check the server. If it is only slow, raise --timeout or lower --concurrency."
            tries.on_hang(self._fatal(f"has answered nothing for {self._settings.timeout:g} s", remedy))
        tries.faults += 1
        return tries.faults > self._settings.retries

    def _has_waited_enough(self, tries: _Tries, error: BusyError, waited_s: float) -> bool:
        """A busy server is no fault of the report's, so the wait is limited by time and not by the number of tries."""
        patience_s = self._settings.retries * BUSY_S_PER_RETRY
        if waited_s < DOUBTFUL_SHARE * patience_s:
            return False
        if not (error.is_rate_limit or error.pause_s or not self._answers or self._models_status() == 503):
            return True
        if waited_s < patience_s:
            return False
        if patience_s and not tries.others_are_served:
            problem = f"has been busy for {waited_s:,.0f} s ({error.in_full()})"
            tries.on_hang(self._fatal(problem, "Try later, lower --concurrency, or raise --retries to wait longer."))
        return True

    def _sleep(self, seconds: float) -> None:
        self._stop.wait(seconds)

    def _call(self, body: dict[str, Any], report: str) -> bytes:
        # Errors are raised `from None` throughout: the client's own hold the request, and so the key.
        deadline = time.monotonic() + self._settings.timeout
        too_slow = f"no answer within {self._settings.timeout:g} s; --timeout allows more"
        try:
            with self._client.chat.completions.with_streaming_response.create(
                model=body["model"], messages=body["messages"], extra_body=body
            ) as response:
                content = bytearray()
                for chunk in response.iter_bytes():
                    content += chunk
                    if len(content) > MAX_RESPONSE_BYTES:
                        raise NoAnswerError(f"the response is over the limit of {MAX_RESPONSE_BYTES // 2**20} MB")
                    if time.monotonic() > deadline:  # the client's time-out is for each read, so a trickle escapes it
                        raise TimedOutError(too_slow)
        except self._openai.APIStatusError as error:
            self._silence = set()
            raise self._meaning_of_status(error, report) from None
        except self._openai.APIConnectionError as error:
            raise self._meaning_of_silence(error, too_slow) from None
        except Exception as error:  # while the body is read, the HTTP library's errors come unwrapped
            if not _is_from_http_library(error):
                raise
            if "Timeout" in type(error).__name__:
                raise TimedOutError(too_slow) from None
            raise SilenceError("the response broke off") from None
        self._has_answered, self._silence, self.is_busy = True, set(), False
        self._answers += 1
        return bytes(content)

    def _meaning_of_silence(self, error: "APIConnectionError", too_slow: str) -> Exception:
        if type(error.__cause__).__name__ in _NOT_CONNECTED:
            return UnreachableError(quoted_words(str(error.__cause__), self._key) or "no connection")
        if isinstance(error, self._openai.APITimeoutError):
            return TimedOutError(too_slow)
        return SilenceError("the server hung up")

    def _meaning_of_status(self, error: "APIStatusError", report: str) -> Exception:
        status, headers = error.status_code, error.response.headers
        words = error.body.get("message", error.body) if isinstance(error.body, dict) else error.body
        refusal = NoAnswerError(f"HTTP {status}", quoted_words(str(words or ""), self._key, report))
        said = refusal.in_full()
        if 300 <= status < 400:
            target = quoted_words(headers.get("location", "").partition("?")[0], self._key) or "another address"
            return self._fatal(f"redirects to {target}, which is not followed", "If you trust it, make it --endpoint.")
        # Once a key has worked, 403 is a content filter's verdict on one report.
        if status in (401, 407) or (status == 403 and not self._has_answered):
            return self._fatal(f"refuses access ({said})", self._remedy_for_access(status))
        if status in (404, 405):
            return self._fatal(f"has no such route or model ({said})", "Check --model, and whether /v1 is missing.")
        if status == 402 or error.code == "insufficient_quota":
            return self._fatal(f"has no credit left for this key ({said})", "Add some.")
        if error.code == "content_filter":
            return NoAnswerError(f"HTTP {status}: {FILTERED}", refusal.servers_words)
        if status == 413:
            return NoAnswerError(f"HTTP {status}: the request is too large for the server", refusal.servers_words)
        if status in (400, 422):
            return BadRequestError(str(refusal), refusal.servers_words, str(error.param) if error.param else None)
        if status < 500 and status not in _TRANSIENT_STATUS | _BUSY_STATUS:
            return refusal
        pause_s = requested_pause_s(headers)
        if pause_s > MAX_RETRY_AFTER_S:
            return self._fatal(f"asks for a pause of {pause_s:,.0f} s ({said})", "Wait that long.")
        with self._pausing:  # a rate limit is on the key, so every thread waits
            self._resume_at = max(self._resume_at, time.monotonic() + pause_s)
        self.is_busy = status in _BUSY_STATUS
        if self.is_busy:
            return BusyError(str(refusal), refusal.servers_words, pause_s, is_rate_limit=status == 429)
        return TransientError(str(refusal), refusal.servers_words)

    def _remedy_for_access(self, status: int) -> str:
        variable = key_variable(self._settings)
        if status == 407:
            return "Check the user name and password in --proxy."
        if variable is None:
            return "No key was sent. Put this server's key in an environment variable, and name that with --key-env."
        return f"Check the key in {variable}." if self._key else f"Set {variable}."

    def _wait(self) -> None:
        while not self._stop.wait(max(self._resume_at - time.monotonic(), 0)):
            if time.monotonic() >= self._resume_at:
                return
        raise StoppedError

    def _hangs(self, tries: _Tries) -> bool:
        """Tells a server that hangs from one slow report, whose last try has just timed out."""
        silence = tries.silence
        silence.add(tries)
        if silence is not self._silence:
            return False  # another call got its response meanwhile
        return len(silence) >= TIMED_OUT_TOGETHER or (self._models_status() is None and silence is self._silence)

    def _models_status(self) -> int | None:
        """The status of its response to a request for its models; None if it gives none, and so is not alive."""
        try:
            timeout_s = min(self._settings.timeout, CONNECT_TIMEOUT_S)
            return self._client.models.with_raw_response.list(timeout=timeout_s).status_code
        except self._openai.APIStatusError as error:
            return error.status_code
        except self._openai.APIConnectionError:
            return None

    def _set_headers(self, request: Any) -> None:
        """The client adds its stand-in for a key, and a description of this machine. The server needs neither."""
        for name in set(request.headers) - {*_SENT_HEADERS, _CLIENTS_OWN_HEADER}:
            del request.headers[name]
        request.headers.update(key_headers(self._key, self._settings))

    def _fatal(self, problem: str, remedy: str) -> LlmError:
        return LlmError(f"{self._settings.endpoint}: {problem}. {remedy}")


def _backoff_s(state: RetryCallState) -> float:
    """Twice as long each time, unless a busy server has said how long: every call waits for that anyway."""
    error = state.outcome.exception() if state.outcome else None
    if not isinstance(error, BusyError):
        return wait_exponential(FIRST_BACKOFF_S, MAX_BACKOFF_S)(state)
    return 0.0 if error.pause_s else wait_exponential(FIRST_BACKOFF_S, MAX_BUSY_BACKOFF_S)(state)


def _is_from_http_library(error: Exception) -> bool:
    """By name, since the client is built on httpx or on httpx2, depending on its version."""
    return type(error).__module__.startswith("httpx")


def _certificates() -> ssl.SSLContext | bool:
    """Ignoring the environment's proxies would also ignore a hospital's own certificate authority."""
    return ssl.create_default_context() if os.environ.keys() & {"SSL_CERT_FILE", "SSL_CERT_DIR"} else True
