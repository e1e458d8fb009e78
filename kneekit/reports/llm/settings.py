"""Where the model is, and how to call it."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from pydantic import JsonValue

from kneekit.errors import some_of
from kneekit.reports.llm.errors import LlmError

MAX_CONCURRENCY = 256  # a thread and a connection each
MAX_TIMEOUT_S = 86_400  # far longer ones overflow the system's timers

_API_VERSION = re.compile(r"api-version=([\w.-]{1,30})", re.ASCII)
_OWN_FIELDS = frozenset({"model", "messages", "stream"})


@dataclass(frozen=True)
class LlmSettings:
    """The key is not here, so that no log of the settings can show it."""

    endpoint: str
    """The base URL, such as ``http://127.0.0.1:8080/v1``. There is no default."""
    model: str
    key_env: str | None = None
    """The environment variable that holds the key. Without it OpenAI gets ``OPENAI_API_KEY``, and others no key."""
    concurrency: int = 4
    timeout: float = 120
    """Seconds for one call."""
    retries: int = 3
    proxy: str | None = field(default=None, repr=False)
    """The only way to use a proxy: those in the environment are ignored."""
    request: Mapping[str, JsonValue] = field(default_factory=dict, repr=False)
    """Fields to add to each request, or to change in it. None takes one out."""

    api_version: str | None = None
    """Azure's. It is moved here from an endpoint that ends in ``?api-version=``."""

    def __post_init__(self) -> None:
        endpoint, api_version = _parts_of(self.endpoint)
        object.__setattr__(self, "endpoint", endpoint)
        object.__setattr__(self, "api_version", api_version or self.api_version)
        if not self.model.strip():
            raise LlmError("--model: is empty. Give the name by which the server knows the model.")
        if not 1 <= self.concurrency <= MAX_CONCURRENCY:
            raise LlmError(f"--concurrency: is {self.concurrency}. Give a number from 1 to {MAX_CONCURRENCY}.")
        if not 0 < self.timeout <= MAX_TIMEOUT_S:
            raise LlmError(f"--timeout: is {self.timeout}. Give a positive number of seconds, a day at most.")
        if self.retries < 0:
            raise LlmError(f"--retries: is {self.retries}. Give 0 or more.")
        if own := _OWN_FIELDS.intersection(self.request):
            raise LlmError(f"--request: cannot change {some_of(sorted(own))}, which kneekit sets. Leave it out.")
        try:
            json.dumps(dict(self.request), allow_nan=False)
        except (TypeError, ValueError) as error:
            raise LlmError(f"--request: holds a value that JSON cannot carry ({error}). Change it.") from error


def _parts_of(endpoint: str) -> tuple[str, str | None]:
    """The base URL and any API version. No message repeats the URL, since one that is refused may hold a secret."""
    try:
        parts = urlsplit(endpoint.strip())
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not endpoint.strip().isprintable():
        raise LlmError(
            "--endpoint: is not an http or https URL. Give the server's base, as in http://127.0.0.1:8080/v1."
        )
    version = _API_VERSION.fullmatch(parts.query)
    if "@" in parts.netloc or (parts.query and not version) or parts.fragment:
        raise LlmError(
            "--endpoint: has a password, a fragment or a query other than api-version, and would be stored with "
            "the table. Give the bare URL, and put the key in the environment."
        )
    base = f"{parts.scheme}://{parts.netloc.lower()}{parts.path.rstrip('/').removesuffix('/chat/completions')}"
    return base, version[1] if version else None
