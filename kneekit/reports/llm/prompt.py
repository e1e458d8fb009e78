"""The request for one report: the instructions, with the annotators' cuts, and the schema of the answer."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from string import Template
from typing import Any

from kneekit.findings import FINDINGS, State
from kneekit.reports.llm.answers import CheckedAnswer, ReportAnswer, check_answer
from kneekit.reports.llm.definitions import Definitions, load_definitions
from kneekit.reports.llm.questions import chat_request, digest_of, object_schema, sendable
from kneekit.reports.llm.settings import LlmSettings
from kneekit.vocabulary import Side

TEMPLATE = Template(Path(__file__).with_name("instructions.txt").read_text(encoding="utf-8"))
MAX_TOKENS = 2000  # twelve long quotations in Greek fit, and a model that loops is stopped

# The quotation comes first, so that the model has found its evidence before it judges.
_FINDING_SCHEMA = object_schema(
    {
        "quote": {"type": "string"},
        "state": {"type": "string", "enum": [state.value for state in State]},
        "percent": {"type": "integer", "minimum": 0, "maximum": 100},
    }
)


@dataclass(frozen=True)
class ReportQuestion:
    """What does this report say? The report is the whole of the user's message, and no UID is sent."""

    report: str
    knee: Side = Side.UNKNOWN
    """The half to read, of a report on two knees."""
    definitions: Definitions = field(default_factory=load_definitions)

    remedy = "Check the server, and that it and the model can keep to a JSON schema."

    def body(self, settings: LlmSettings) -> dict[str, Any]:
        findings = self.definitions.findings
        knee = "" if self.knee is Side.UNKNOWN else f"\nRead only what concerns the {self.knee.name.lower()} knee."
        return chat_request(
            instructions(self.definitions) + knee,
            sendable(self.report),
            object_schema(dict.fromkeys(findings, _FINDING_SCHEMA)),
            max(MAX_TOKENS, MAX_TOKENS * len(findings) // len(FINDINGS)),
            settings,
        )

    def digest(self, settings: LlmSettings) -> str:
        return digest_of(self.body(settings), settings)

    def check(self, content: str, served_by: str) -> ReportAnswer:
        return check_answer(content, self.report, served_by, list(self.definitions.findings))

    def fits(self, answer: CheckedAnswer) -> bool:
        return (
            isinstance(answer, ReportAnswer) and {*answer.stated, *answer.rejected} <= self.definitions.findings.keys()
        )


def instructions(definitions: Definitions) -> str:
    """The system message. Neighbouring findings that are defined alike share a line."""
    cuts = {name: f"{own.definition} {own.wordings}".strip() for name, own in definitions.findings.items()}
    lines = [f"{', '.join(map(definitions.title, names))}: {cut}" for cut, names in groupby(cuts, key=cuts.__getitem__)]
    return TEMPLATE.substitute(
        findings="twelve findings" if len(cuts) == 12 else "findings",
        cuts="\n".join(lines),
        notes=f" {definitions.report_notes}".rstrip(),
        keys=listed_keys(list(cuts)),
    )


def listed_keys(names: Sequence[str]) -> str:
    """``"ACL", "MCL" and "PCL"``."""
    *first, last = (json.dumps(name, ensure_ascii=False) for name in names)
    return f"{', '.join(first)} and {last}" if first else last
