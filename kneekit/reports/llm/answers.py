"""Checking what a model wrote: its shape, its quotations, and that each state agrees with its number."""

import re
from collections.abc import Sequence
from typing import Annotated, TypeAlias, TypeVar

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from kneekit.errors import some_of
from kneekit.findings import FINDINGS, State
from kneekit.notices import Code
from kneekit.reports.llm.errors import NoAnswerError
from kneekit.reports.llm.quotes import QuoteFinder

Percent = Annotated[int, Field(ge=0, le=100, strict=True)]
Probability = Annotated[float, Field(ge=0, le=1, strict=True)]
Claim = TypeVar("Claim", bound=BaseModel)

# Wider than the instructions ask: only a number on the wrong side of its state is refused.
_PLAUSIBLE_PERCENT = {
    State.PRESENT: range(50, 101),
    State.UNCERTAIN: range(5, 96),
    State.MINOR: range(61),
    State.ABSENT: range(50),
}
# Servers that do not enforce the schema let a model think aloud first, or fence its JSON.
_THOUGHTS_END = "</think>"
_FENCE = re.compile(r"\A```(?:json)?|```\Z")


class _Claim(BaseModel):
    quote: str
    state: State
    percent: Percent


class Evidence(BaseModel):
    state: State
    percent: Percent
    span: tuple[int, int]
    """Where the quotation stands in the report."""


class ReportAnswer(BaseModel):
    """A checked answer. It holds no words of the report or of the model. A finding in neither mapping is silent."""

    stated: dict[str, Evidence]
    rejected: dict[str, Code]
    served_by: str = ""
    """The model that the server says it used."""


class Sighting(BaseModel):
    """What a model saw of one finding in the images."""

    evidence: str
    """The model's own words, which may repeat the report's."""
    slices: list[Annotated[int, Field(strict=True)]]
    """As numbered in the captions."""
    grades: dict[str, str]
    probability: Probability


class ImageAnswer(BaseModel):
    """A checked answer about images. Each finding that was asked about is in one of the mappings."""

    seen: dict[str, Sighting]
    rejected: dict[str, Code]
    served_by: str = ""


CheckedAnswer: TypeAlias = ReportAnswer | ImageAnswer

_CLAIMS = TypeAdapter(dict[str, object])


def check_answer(content: str, report: str, served_by: str = "", findings: Sequence[str] = FINDINGS) -> ReportAnswer:
    """Raises NoAnswerError unless it fits the schema, and is silent throughout or has a claim that stands."""
    finder = QuoteFinder(report)
    stated, rejected = {}, {}
    for finding, claim in read_claims(content, findings, _Claim).items():
        if claim.state is State.SILENT:
            continue
        if (span := finder.find(claim.quote)) is None:
            rejected[finding] = Code.QUOTE_NOT_FOUND
        elif claim.percent not in _PLAUSIBLE_PERCENT[claim.state]:
            rejected[finding] = Code.CONTRADICTION
        else:
            stated[finding] = Evidence(state=claim.state, percent=claim.percent, span=span)
    if rejected and not stated:  # then its silences cannot be trusted either
        raise NoAnswerError(f"every finding in the answer was rejected ({some_of(sorted(set(rejected.values())))})")
    return ReportAnswer(stated=stated, rejected=rejected, served_by=served_by)


def read_claims(content: str, findings: Sequence[str], shape: type[Claim]) -> dict[str, Claim]:
    """What a model wrote about each finding. Raises NoAnswerError unless all are there, and of this ``shape``."""
    try:
        given = _CLAIMS.validate_json(_FENCE.sub("", content.rpartition(_THOUGHTS_END)[2].strip()))
    except ValidationError:
        raise NoAnswerError("the answer is not a JSON object") from None
    missing = [finding for finding in findings if finding not in given]
    if missing:
        raise NoAnswerError(f"the answer leaves out {some_of(missing)}")
    claims = {}
    for finding in findings:
        try:
            claims[finding] = shape.model_validate(given[finding])
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, (finding, *first["loc"])))
            raise NoAnswerError(f"the answer breaks the schema at {where} ({first['msg']})") from None
    return claims
