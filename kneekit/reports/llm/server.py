"""Calls to the one server that the user named, and what each kind of failure means for the run."""

import math
import os
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from threading import Event, Lock
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, Field, ValidationError

from kneekit.reports.llm.errors import LlmError, NoAnswerError
from kneekit.reports.llm.keys import clients_variables_hidden, key_variable, read_key
from kneekit.reports.llm.redaction import quoted_words, served_name
from kneekit.reports.llm.settings import LlmSettings

if TYPE_CHECKING:
    from openai import APIConnectionError, APIStatusError

CONNECT_TIMEOUT_S = 10.0
FIRST_BACKOFF_S = 0.5
MAX_BACKOFF_S = 30.0
MAX_RETRY_AFTER_S = 600.0  # a server that wants longer has run out of quota, and the run is better resumed later
TIMED_OUT_TOGETHER = 3  # reports, with no response in between, that show a server to hang though it lists its models
MAX_RESPONSE_BYTES = 4 * 2**20  # a thousand times a real answer

_TRANSIENT_STATUS = frozenset({408, 409, 425, 429})
_NOT_CONNECTED = frozenset({"ConnectError", "ConnectTimeout", "ProxyError"})
_SENT_HEADERS = frozenset({"host", "accept", "accept-encoding", "content-type", "content-length", "user-agent"})
_CLIENTS_OWN_HEADER = "x-stainless-raw-response"  # it reads this back, to know that we want the bytes


class _Message(BaseModel):
    content: str | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Completion(BaseModel):
    model: str | None = None
    choices: list[_Choice] = Field(min_length=1)


class StoppedError(Exception):
    """The run was stopped before this call was made."""


class _TransientError(NoAnswerError):
    """Another try may do better."""


class _UnreachableError(_TransientError):
    """No connection could be made."""


class _SilenceError(_TransientError):
    """The server took the call, and timed out or hung up."""


class _TimeoutError(_SilenceError):
    """The call lasted as long as it may."""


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
        self._resume_at, self._pausing = 0.0, Lock()
        self._silence: set[object] = set()
        """A token for each report that has timed out since the last response. Each response starts a new set."""
        try:
            with clients_variables_hidden():
                self._client = openai.OpenAI(
                    base_url=settings.endpoint,
                    api_key="unused",  # a stand-in, so that the client can neither log our key nor look for another
                    max_retries=0,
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

    def complete(self, body: dict[str, Any], on_hang: Callable[[LlmError], None]) -> tuple[str, str]:
        """What the model wrote, and the name that the server gives the model.

        Raises NoAnswerError if this report fails, and LlmError if every later one would. If the server seems
        to hang, ``on_hang`` is given the error to raise; if it returns, the report is tried as usual.
        """
        try:
            completion = _Completion.model_validate_json(self._call_with_retries(body, on_hang))
        except ValidationError:
            raise NoAnswerError("the server's response is not a chat completion") from None
        choice = completion.choices[0]
        if choice.finish_reason == "length":
            raise NoAnswerError("the answer was cut short; raise the limit with --request max_tokens=N")
        if not choice.message.content:
            raise NoAnswerError("the model refused, or wrote nothing")
        return choice.message.content, served_name(quoted_words(completion.model or "", self._key))

    def _call_with_retries(self, body: dict[str, Any], on_hang: Callable[[LlmError], None]) -> bytes:
        retries_left, backoff_s, report = self._settings.retries, FIRST_BACKOFF_S, object()
        while True:
            self._wait()
            silence = self._silence
            try:
                return self._call(body)
            except _TransientError as error:
                if isinstance(error, _SilenceError) and not self._has_answered and not self._is_alive():
                    raise self._fatal(f"is not responding ({error})", "Check that the server is running.") from None
                if isinstance(error, _TimeoutError) and self._hangs(silence, report):
                    remedy = "Check the server. If it is only slow, raise --timeout or lower --concurrency."
                    on_hang(self._fatal(f"has answered nothing for {self._settings.timeout:g} s", remedy))
                if retries_left:
                    self._stop.wait(backoff_s)
                    retries_left, backoff_s = retries_left - 1, min(2 * backoff_s, MAX_BACKOFF_S)
                elif isinstance(error, _UnreachableError):
                    remedy = "Check --endpoint and that the server is running. A proxy is used only with --proxy."
                    raise self._fatal(f"cannot be reached ({error})", remedy) from None
                else:
                    raise

    def _call(self, body: dict[str, Any]) -> bytes:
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
                        raise _TimeoutError(too_slow)
        except self._openai.APIStatusError as error:
            self._silence = set()
            raise self._meaning_of_status(error, report=body["messages"][-1]["content"]) from None
        except self._openai.APIConnectionError as error:
            raise self._meaning_of_silence(error, too_slow) from None
        except Exception as error:  # while the body is read, the HTTP library's errors come unwrapped
            if not _is_from_http_library(error):
                raise
            if "Timeout" in type(error).__name__:
                raise _TimeoutError(too_slow) from None
            raise _SilenceError("the response broke off") from None
        self._has_answered, self._silence = True, set()
        return bytes(content)

    def _meaning_of_silence(self, error: "APIConnectionError", too_slow: str) -> Exception:
        if type(error.__cause__).__name__ in _NOT_CONNECTED:
            return _UnreachableError(quoted_words(str(error.__cause__), self._key) or "no connection")
        if isinstance(error, self._openai.APITimeoutError):
            return _TimeoutError(too_slow)
        return _SilenceError("the server hung up")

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
        if status < 500 and status not in _TRANSIENT_STATUS:
            return refusal
        if (delay_s := retry_after_s(headers.get("retry-after", ""))) > MAX_RETRY_AFTER_S:
            return self._fatal(f"asks for a pause of {delay_s:,.0f} s ({said})", "Wait that long.")
        with self._pausing:  # a rate limit is on the key, so every thread waits
            self._resume_at = max(self._resume_at, time.monotonic() + delay_s)
        return _TransientError(str(refusal), refusal.servers_words)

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

    def _hangs(self, silence: set[object], report: object) -> bool:
        """Tells a server that hangs from one slow report. ``silence`` is the one in which the report's call began."""
        silence.add(report)
        if silence is not self._silence:
            return False  # another call got its response meanwhile
        return len(silence) >= TIMED_OUT_TOGETHER or (not self._is_alive() and silence is self._silence)

    def _is_alive(self) -> bool:
        """Any response at all to a request for its models will do."""
        try:
            with suppress(self._openai.APIStatusError):
                self._client.models.with_raw_response.list(timeout=min(self._settings.timeout, CONNECT_TIMEOUT_S))
        except self._openai.APIConnectionError:
            return False
        return True

    def _set_headers(self, request: Any) -> None:
        """The client adds its stand-in for a key, and a description of this machine. The server needs neither."""
        for name in set(request.headers) - {*_SENT_HEADERS, _CLIENTS_OWN_HEADER}:
            del request.headers[name]
        if self._key:
            request.headers["Authorization"] = f"Bearer {self._key}"

    def _fatal(self, problem: str, remedy: str) -> LlmError:
        return LlmError(f"{self._settings.endpoint}: {problem}. {remedy}")


def retry_after_s(header: str) -> float:
    """The wait that a Retry-After header asks for, as seconds or as a date; 0 if it is neither."""
    with suppress(ValueError):
        return 0.0 if math.isnan(seconds := float(header)) else max(seconds, 0.0)
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(header):
            return max(mktime_tz(date) - time.time(), 0.0)
    return 0.0


def _is_from_http_library(error: Exception) -> bool:
    """By name, since the client is built on httpx or on httpx2, depending on its version."""
    return type(error).__module__.startswith("httpx")


def _certificates() -> ssl.SSLContext | bool:
    """Ignoring the environment's proxies would also ignore a hospital's own certificate authority."""
    return ssl.create_default_context() if os.environ.keys() & {"SSL_CERT_FILE", "SSL_CERT_DIR"} else True
