"""The request for one report: the instructions, with the annotators' cuts, and the schema of the answer."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kneekit.findings import FINDINGS, State
from kneekit.reports.llm.settings import LlmSettings
from kneekit.vocabulary import Side

INSTRUCTIONS = Path(__file__).with_name("instructions.txt").read_text(encoding="utf-8")
MAX_TOKENS = 2000  # twelve long quotations in Greek fit, and a model that loops is stopped


def _object(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


# The quotation comes first, so that the model has found its evidence before it judges.
_FINDING_SCHEMA = _object(
    {
        "quote": {"type": "string"},
        "state": {"type": "string", "enum": [state.value for state in State]},
        "percent": {"type": "integer", "minimum": 0, "maximum": 100},
    }
)
SCHEMA = _object(dict.fromkeys(FINDINGS, _FINDING_SCHEMA))


@dataclass(frozen=True)
class Question:
    """Equal questions share one call."""

    report: str
    knee: Side = Side.UNKNOWN
    """The half to read, of a report on two knees."""


def request_body(question: Question, settings: LlmSettings) -> dict[str, Any]:
    """The JSON of a chat completion request. The report is the whole of the user's message, and no UID is sent."""
    knee = "" if question.knee is Side.UNKNOWN else f"\nRead only what concerns the {question.knee.name.lower()} knee."
    body: dict[str, Any] = {
        "model": settings.model,
        "messages": [
            {"role": "system", "content": INSTRUCTIONS + knee},
            {"role": "user", "content": question.report.encode(errors="replace").decode()},
        ],
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": "findings", "strict": True, "schema": SCHEMA},
        },
        "temperature": 0,
        "max_tokens": MAX_TOKENS,
        **settings.request,
    }
    return {name: value for name, value in body.items() if value is not None}


def request_digest(question: Question, settings: LlmSettings) -> str:
    """Stands for the endpoint and the whole request, so whatever could change the answer changes this."""
    address = settings.endpoint if settings.api_version is None else f"{settings.endpoint}?{settings.api_version}"
    request = json.dumps([address, request_body(question, settings)], sort_keys=True)
    return hashlib.sha256(request.encode()).hexdigest()
