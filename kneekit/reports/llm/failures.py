"""The ways in which one call can fail, as far as they decide what is tried next."""

import math
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz

from kneekit.reports.llm.errors import NoAnswerError


class StoppedError(Exception):
    """The run was stopped before this call was made."""


class BadRequestError(NoAnswerError):
    """The server will not take the request as it is. ``field`` is the part of it that the server blames, if any."""

    def __init__(self, why: str, servers_words: str, field: str | None) -> None:
        super().__init__(why, servers_words)
        self.field = field


class TransientError(NoAnswerError):
    """Another try may do better."""


class BusyError(TransientError):
    """The server is limiting the rate of calls, or is not ready. It asks for a pause of ``pause_s``, which may be 0."""

    def __init__(self, why: str, servers_words: str, pause_s: float, *, is_rate_limit: bool) -> None:
        super().__init__(why, servers_words)
        self.pause_s, self.is_rate_limit = pause_s, is_rate_limit


class UnreachableError(TransientError):
    """No connection could be made."""


class SilenceError(TransientError):
    """The server took the call, and timed out or hung up."""


class TimedOutError(SilenceError):
    """The call lasted as long as it may."""


def requested_pause_s(headers: Mapping[str, str]) -> float:
    """The wait that a response asks for. OpenAI and Azure give it in milliseconds too, which is more exact."""
    return retry_after_s(headers.get("retry-after-ms", "")) / 1000 or retry_after_s(headers.get("retry-after", ""))


def retry_after_s(header: str) -> float:
    """The wait that a Retry-After header asks for, as seconds or as a date; 0 if it is neither."""
    with suppress(ValueError):
        seconds = float(header)
        return 0.0 if math.isnan(seconds) else max(seconds, 0.0)
    with suppress(ValueError, OverflowError):
        date = parsedate_tz(header)
        if date:
            return max(mktime_tz(date) - time.time(), 0.0)
    return 0.0
