"""Golden reports: texts whose right states are known, in TOML files."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, StringConstraints, model_validator

from kneekit.arguments import as_list
from kneekit.files.atomic import PathLike
from kneekit.findings import FINDINGS, State
from kneekit.reports import ReportError
from kneekit.reports.datafiles import read_toml
from kneekit.reports.finding_names import findings_among, misspelt_finding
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
    """The right state of each finding. Reports that are loaded together have the same findings."""
    kinds: tuple[str, ...] = ()
    """The kinds of failure that it probes."""
    side: Side = Side.UNKNOWN


class _ReportRecord(BaseModel):
    model_config = ConfigDict(extra="forbid")

    id: _Name
    text: str
    kinds: list[_Name] = []
    side: Side = Side.UNKNOWN
    present: list[_Name] = []
    minor: list[_Name] = []
    uncertain: list[_Name] = []
    absent: list[_Name] = []

    def listed(self) -> list[tuple[str, State]]:
        return [(finding, state) for state in State if state is not State.SILENT for finding in getattr(self, state)]

    @model_validator(mode="after")
    def _names_each_finding_once(self) -> Self:
        names = [finding for finding, _ in self.listed()]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"in '{self.id}', '{name}' is listed twice")
        return self


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid")

    language: _Name
    provenance: str = ""
    report: list[_ReportRecord]


def golden_root(path: PathLike | None) -> Path:
    """The path given; else the folder that ships in the wheel or, in a checkout, the one that it is made from."""
    if path is not None:
        return Path(path)
    here = Path(__file__).resolve().parent
    return here / "golden" if (here / "golden").is_dir() else here.parents[1] / "fixtures" / "reports"


def load_golden(path: PathLike | None = None, findings: str | Iterable[str] = ()) -> list[GoldenReport]:
    """The reports of one TOML file, of every TOML file under a folder, or by default kneekit's own.

    They are judged on ``findings``. The default is the twelve or, if the files list findings of the user's own, on
    all that they list.
    """
    root, named = golden_root(path), as_list(findings)
    known = {*FINDINGS, *named}
    records: dict[str, tuple[str, _ReportRecord]] = {}
    for source in sorted(root.rglob("*.toml")) if root.is_dir() else [root]:
        file = read_toml(source, _File, "file of golden reports")
        for record in file.report:
            if record.id in records:
                raise ReportError(f"{source}: the id '{record.id}' is used twice. Give each report its own.")
            _check_spelling(source, record, known)
            records[record.id] = file.language, record
    if not records:
        raise ReportError(f"{root}: holds no golden reports. Give a TOML file of them, or a folder of such files.")
    listed = [name for _, record in records.values() for name, _ in record.listed()]
    for name in named:
        if name not in FINDINGS and name not in listed:
            raise ReportError(f"--finding {name}: no golden report in {root} lists it. Check the name.")
    chosen = named or findings_among(listed)
    return [_golden_report(language, record, chosen) for language, record in records.values()]


def _check_spelling(source: Path, record: _ReportRecord, known: set[str]) -> None:
    for name, _ in record.listed():
        meant = misspelt_finding(name, known)
        if meant is not None:
            raise ReportError(
                f"{source}: in '{record.id}', '{name}' is not a finding. Did you mean '{meant}'? "
                "If it is one of your own, name it with --finding."
            )


def _golden_report(language: str, record: _ReportRecord, findings: Iterable[str]) -> GoldenReport:
    listed = dict(record.listed())
    states = {name: listed.get(name, State.SILENT) for name in findings}
    return GoldenReport(record.id, language, record.text, states, tuple(record.kinds), record.side)
