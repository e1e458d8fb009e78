"""What every question to a model has in common, whether it holds a report alone or images too."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any, Protocol

from kneekit.reports.llm.answers import CheckedAnswer
from kneekit.reports.llm.settings import LlmSettings


class Question(Protocol):
    """One call's worth. Questions with the same digest share one call."""

    @property
    def report(self) -> str:
        """The text that is sent, and that no message may repeat."""

    @property
    def remedy(self) -> str:
        """What to try if no question of this kind is answered."""

    def body(self, settings: LlmSettings) -> dict[str, Any]:
        """The JSON of the request. It is made anew each time, so that only the calls in flight hold pictures."""

    def digest(self, settings: LlmSettings) -> str:
        """The journal's key for the answer. Whatever could change the answer changes this."""

    def check(self, content: str, served_by: str) -> CheckedAnswer:
        """What the model wrote, checked. Raises NoAnswerError if none of it can be used."""

    def fits(self, answer: CheckedAnswer) -> bool:
        """Whether a line of the journal can be an answer to this."""


def object_schema(properties: Mapping[str, Any]) -> dict[str, Any]:
    """The JSON schema of an object with exactly these properties, in this order."""
    return {
        "type": "object",
        "properties": dict(properties),
        "required": list(properties),
        "additionalProperties": False,
    }


def sendable(text: str) -> str:
    """Without the halves of characters that a damaged file can leave, which UTF-8 cannot carry."""
    return text.encode(errors="replace").decode()


def chat_request(
    system: str, user: str | list[dict[str, Any]], schema: dict[str, Any], max_tokens: int, settings: LlmSettings
) -> dict[str, Any]:
    """The JSON of a chat completion request, with the user's own fields."""
    body: dict[str, Any] = {
        "model": settings.model,
        "messages": [{"role": "system", "content": system}, {"role": "user", "content": user}],
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": "findings", "strict": True, "schema": schema},
        },
        "temperature": 0,
        "max_tokens": max_tokens,
        **settings.request,
    }
    return {name: value for name, value in body.items() if value is not None}


def digest_of(body: dict[str, Any], settings: LlmSettings) -> str:
    """Stands for the endpoint and the whole request."""
    address = settings.endpoint if settings.api_version is None else f"{settings.endpoint}?{settings.api_version}"
    return hashlib.sha256(json.dumps([address, body], sort_keys=True).encode()).hexdigest()


def texts_in(body: dict[str, Any]) -> list[str]:
    return [part["text"] for part in _parts(body) if part["type"] == "text"]


def pictures_in(body: dict[str, Any]) -> list[str]:
    """Each is a data URL."""
    return [part["image_url"]["url"] for part in _parts(body) if part["type"] == "image_url"]


def _parts(body: dict[str, Any]) -> list[dict[str, Any]]:
    parts: list[dict[str, Any]] = []
    for message in body["messages"]:
        content = message["content"]
        parts += [{"type": "text", "text": content}] if isinstance(content, str) else content
    return parts
