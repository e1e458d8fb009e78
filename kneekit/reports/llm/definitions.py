"""The findings that a language model is asked about, and what makes each positive. They come from a TOML file."""

from functools import cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, field_validator

from kneekit.errors import TableError
from kneekit.files.atomic import PathLike
from kneekit.findings import STUDY_UID
from kneekit.reports.datafiles import read_toml
from kneekit.tables.label_columns import check_finding_names

BUILT_IN_DEFINITIONS = Path(__file__).with_name("findings.toml")
MAX_FINDINGS = 100  # servers limit the size of a schema

_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Definition(BaseModel):
    """One finding."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    definition: _Text
    """What makes it positive. Both readers are given this."""
    stands_for: str = ""
    """What an abbreviation in its name means."""
    wordings: str = ""
    """For the text reader: the usual percent of each way that reports put it."""
    prior: float = Field(default=0.1, ge=0, le=1)
    """For the text reader: the score of a report that is silent on it. The twelve have theirs in the score table."""
    signs: str = ""
    """For the image reader: where to look, and what misleads."""
    grades: dict[_Text, Annotated[list[_Text], Field(min_length=2)]] = Field(
        default={"severity": ["none", "mild", "moderate", "severe"]}, min_length=1
    )
    """For the image reader: the attributes that it grades before it answers, each with its levels."""
    sided: bool = False
    """Whether it depends on which way is medial, though its name does not say so."""


class Definitions(BaseModel):
    """Load them with :func:`load_definitions`."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    findings: dict[str, Definition] = Field(min_length=1, max_length=MAX_FINDINGS)
    """In the order of the table's columns."""
    report_notes: str = ""
    """For the text reader: advice that concerns no one finding."""

    @field_validator("findings", mode="before")
    @classmethod
    def _built_in_where_empty(cls, findings: Any) -> Any:
        if not isinstance(findings, dict):
            return findings
        return {name: _built_in().findings.get(name, own) if own == {} else own for name, own in findings.items()}

    @field_validator("findings")
    @classmethod
    def _names_fit_a_table(cls, findings: dict[str, Definition]) -> dict[str, Definition]:
        try:
            check_finding_names(list(findings), STUDY_UID)
        except TableError as error:
            raise ValueError(str(error).removeprefix("--finding ")) from None
        return findings

    def title(self, finding: str) -> str:
        """The finding's name, with what it stands for."""
        meaning = self.findings[finding].stands_for
        return f"{finding} ({meaning})" if meaning else finding


def load_definitions(path: PathLike | None = None) -> Definitions:
    """The findings of a TOML file, or the built-in twelve. Raises ReportError for a file that cannot be used."""
    return _built_in() if path is None else read_toml(path, Definitions, "file of definitions")


@cache
def _built_in() -> Definitions:
    return load_definitions(BUILT_IN_DEFINITIONS)
