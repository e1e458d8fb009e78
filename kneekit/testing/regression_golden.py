"""Golden reports: texts whose right states are known, in TOML files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, StringConstraints, model_validator

from kneekit.errors import did_you_mean
from kneekit.files.atomic import PathLike
from kneekit.findings import FINDINGS, State
from kneekit.reports import ReportError
from kneekit.reports.datafiles import read_toml
from kneekit.vocabulary import Side

BASELINE_NAME = "baseline.csv"
"""In a folder of golden reports: what kneekit's own reader said of them when they were last accepted."""

_Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


@dataclass(frozen=True)
class GoldenReport:
    id: str
    language: str
    text: str
    states: dict[str, State]
    """The right state of each of the twelve findings."""
    kinds: tuple[str, ...] = ()
    """The kinds of failure that it probes."""
    side: Side = Side.UNKNOWN


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid")

    id: _Name
    text: str
    kinds: list[_Name] = []
    side: Side = Side.UNKNOWN
    present: list[str] = []
    minor: list[str] = []
    uncertain: list[str] = []
    absent: list[str] = []

    def listed(self) -> list[tuple[str, State]]:
        return [(finding, state) for state in State if state is not State.SILENT for finding in getattr(self, state)]

    @model_validator(mode="after")
    def _names_each_finding_once(self) -> Self:
        names = [finding for finding, _ in self.listed()]
        for name in names:
            if name not in FINDINGS:
                raise ValueError(f"in '{self.id}', '{name}' is not a finding.{did_you_mean(name, FINDINGS)}")
            if names.count(name) > 1:
                raise ValueError(f"in '{self.id}', '{name}' is listed twice")
        return self


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid")

    language: _Name
    provenance: str = ""
    report: list[_Entry]


def golden_root(path: PathLike | None) -> Path:
    """The path given; else the folder that ships in the wheel or, in a checkout, the one that it is made from."""
    if path is not None:
        return Path(path)
    here = Path(__file__).resolve().parent
    return here / "golden" if (here / "golden").is_dir() else here.parents[1] / "fixtures" / "reports"


def load_golden(path: PathLike | None = None) -> list[GoldenReport]:
    """The reports of one TOML file, of every TOML file under a folder, or by default kneekit's own."""
    root = golden_root(path)
    reports: dict[str, GoldenReport] = {}
    for source in sorted(root.rglob("*.toml")) if root.is_dir() else [root]:
        file = read_toml(source, _File, "file of golden reports")
        for entry in file.report:
            if entry.id in reports:
                raise ReportError(f"{source}: the id '{entry.id}' is used twice. Give each report its own.")
            states = dict.fromkeys(FINDINGS, State.SILENT) | dict(entry.listed())
            reports[entry.id] = GoldenReport(
                entry.id, file.language, entry.text, states, tuple(entry.kinds), entry.side
            )
    if not reports:
        raise ReportError(f"{root}: holds no golden reports. Give a TOML file of them, or a folder of such files.")
    return list(reports.values())
