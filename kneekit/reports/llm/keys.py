"""Which key a server gets, and keeping the rest of the environment from the client."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import ip_address
from urllib.parse import urlsplit

from kneekit.reports.llm.errors import LlmError
from kneekit.reports.llm.settings import LlmSettings

OPENAI_HOST = "api.openai.com"
OPENAI_KEY_ENV = "OPENAI_API_KEY"

_TOKEN = re.compile(r"eyJ[\w-]+\.[\w-]+\.[\w-]+")  # a JSON Web Token, as Microsoft Entra issues
_CLIENTS_VARIABLES = ("OPENAI_", "AZURE_OPENAI_")


def key_variable(settings: LlmSettings) -> str | None:
    """The variable that the user named. Failing that, OpenAI's own for OpenAI's own server, and else none.

    A proxy makes no difference: it only passes on an encrypted connection.
    """
    if settings.key_env is not None:
        return settings.key_env
    address = urlsplit(settings.endpoint)
    is_openai = address.scheme == "https" and address.netloc in (OPENAI_HOST, f"{OPENAI_HOST}:443")
    return OPENAI_KEY_ENV if is_openai else None


def read_key(settings: LlmSettings) -> str:
    """The key to send, which is empty if there is none. No error shows it."""
    variable = key_variable(settings)
    if variable is None:
        return ""
    key = os.environ.get(variable, "").strip()
    if not key and settings.key_env is not None:
        # Anything else may be the key itself, given in place of its variable's name.
        name = variable if re.fullmatch(r"[A-Z_][A-Z0-9_]*", variable) else "the variable"
        raise LlmError(f"--key-env: {name} is unset or empty. Set it, or leave --key-env out to send no key.")
    if not (key.isascii() and key.isprintable()):  # the HTTP library's own refusal would quote the key
        raise LlmError(f"{variable}: holds a line break or a character that no key has. Set it again.")
    if key and _crosses_the_internet_unencrypted(settings.endpoint):
        raise LlmError("--endpoint: is on the internet, and over http anyone on the way could read the key. Use https.")
    return key


def key_headers(key: str, settings: LlmSettings) -> dict[str, str]:
    """Azure, known by its ``api-version``, wants a key in a header of its own, and only a token as a bearer."""
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    if key and settings.api_version is not None and not _TOKEN.fullmatch(key):
        headers["api-key"] = key
    return headers


def _crosses_the_internet_unencrypted(endpoint: str) -> bool:
    """Only where that is certain. Another host's name does not tell whether it is on the user's own network."""
    address = urlsplit(endpoint)
    if address.scheme == "https":
        return False
    try:
        return ip_address(address.hostname or "").is_global
    except ValueError:
        return address.hostname == OPENAI_HOST


@contextmanager
def clients_variables_hidden() -> Iterator[None]:
    """The ``openai`` package reads them as it is imported and as a client is made, and has no switch against that."""
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith(_CLIENTS_VARIABLES)}
    try:
        yield
    finally:
        os.environ.update(hidden)
