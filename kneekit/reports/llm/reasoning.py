"""Changing kneekit's own fields of a request for a reasoning model, which refuses them."""

from collections.abc import Collection
from typing import Any

from kneekit.reports.llm.settings import LlmSettings

REASONING_TOKENS = 16_000  # such a model's limit counts its hidden reasoning too


def replaceable_fields(request: dict[str, Any], settings: LlmSettings) -> set[str]:
    """A temperature that the user set is never dropped. A limit that the user set is kept, under its other name."""
    return request.keys() & ({"max_tokens"} if "temperature" in settings.request else {"max_tokens", "temperature"})


def without_fields(request: dict[str, Any], refused: Collection[str], settings: LlmSettings) -> dict[str, Any]:
    """The request without the fields ``refused``, and with ``max_completion_tokens`` in place of ``max_tokens``."""
    changed = {name: value for name, value in request.items() if name not in refused}
    if "max_tokens" in refused and "max_completion_tokens" not in settings.request:
        changed["max_completion_tokens"] = settings.request.get("max_tokens", REASONING_TOKENS)
    return changed
