"""The JSON file beside each table that kneekit writes. A table without one is still valid.

A sidecar marks studies and findings by name, so its marks hold however the table is later edited or saved.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from enum import StrEnum
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, JsonValue, ValidationError, model_validator

from kneekit.errors import TableError
from kneekit.files.atomic import PathLike, valid_text
from kneekit.files.checksums import check_seal, sealed_json, sha256_of
from kneekit.files.outputs import sidecar_in_force
from kneekit.findings import FINDINGS, STUDY_UID
from kneekit.notices import Notice, Status
from kneekit.version import __version__
from kneekit.vocabulary import Side

SIDECAR_FORMAT = 2
_UNREAD_IN_FORMAT_1 = ("empty-report", "unknown-language", "garbled-report", "nothing-read", "other-knee-report")


class Answer(StrEnum):
    """What a person says when asked whether a finding is present."""

    YES = "yes"
    NO = "no"
    UNSURE = "unsure"


class Decision(BaseModel):
    """A person's answer on one cell of a label table."""

    answer: Answer
    reviewers: list[str] = []
    """The names of those who gave it, where the corrections had them."""


class StudyRecord(BaseModel):
    """What ``predict --update`` needs to know of a study that is in the table."""

    model: str
    """A digest of the members, settings and calibration that gave its row."""
    request: str = ""
    """A digest of all but its files that decided its last try. That try gave the row, unless it fared worse."""
    source: str = ""
    """A keyed digest of its files at that try. Empty if the same files could give more on another."""
    stamps: str = ""
    """A keyed stamp of each of those files."""
    corrections: dict[str, dict[str, str]] = {}
    """The ``sides`` and ``slots`` that the user gave, by stack."""
    images: int = 0
    slots: int = 0
    slices: int = 0
    """How many images it had, how many slots it filled, and with how many slices."""
    patients: list[str] = []
    """Keyed pseudonyms."""
    scans: list[str] = []
    """Digests of its pixels."""
    notices: list[Notice] = []


class Sidecar(BaseModel):
    """What made a table, and what its rows are worth."""

    format: int = Field(default=SIDECAR_FORMAT, le=SIDECAR_FORMAT)
    kneekit: str = __version__
    made_by: str
    """The command, such as ``predict``."""
    table_sha256: str = ""
    """Empty if the user saved the table, so that no command replaces it."""
    values: Literal["probabilities", "ranks"] | None = None
    """None for a table that holds no scores."""
    findings: list[str] = []
    """The findings of a label table, in the order of its columns."""
    id_column: str = STUDY_UID
    settings: dict[str, JsonValue] = {}
    """The resolved recipe, and whatever else decided the result."""
    holds_predictions: bool = False
    """Whether an image model's predictions went into it."""
    in_sample: list[str] = []
    """Studies that a model behind the table was trained on."""
    trained_on: list[str] = []
    """Hashes of the UIDs of all the studies that shaped those models, whether or not they are in the table."""
    test_set: list[str] = []
    """Studies that a model behind the table was kept from, as its locked test set."""
    patient_groups: dict[str, str] = {}
    """For each study whose patient or scan another study of the table has too: the least id among those."""
    calibration: dict[str, tuple[float, float]] = {}
    """By finding: the slope and intercept, in log-odds, that ``predict`` has applied to its scores."""
    thresholds: dict[str, float] = {}
    """By finding: the package's threshold, above which a score of this table is positive."""
    threshold_origins: dict[str, str] = {}
    """By finding: how its threshold was chosen, in words."""
    calibrated_on: list[str] = []
    """Studies that a calibration behind the table, and its thresholds, were fitted on."""
    unscored: list[str] = []
    """Studies that got no scores. Their rows are blank or, as in a submission, only filled in."""
    outdated: list[str] = []
    """Studies whose rows an update has kept from another package, calibration or setting. They count as unscored."""
    unscored_findings: list[str] = []
    """Findings that no model had learned. Their columns are blank or, in a submission, filled in."""
    report_sides: dict[str, Literal["L", "R", "both"]] = {}
    """The knee that each study's report describes, where it names one."""
    report_groups: dict[str, str] = {}
    """For each study whose report another study has too: the least id among those that have it."""
    decisions: dict[str, dict[str, Decision]] = {}
    """By study and finding: the answers from ``labels --corrections``. Every other cell is its reader's."""
    status: dict[str, Status] = {}
    reasons: dict[str, list[str]] = {}
    """For a prediction: why each study whose status is not ``ok`` has that status."""
    sides: dict[str, Side] = {}
    """For a prediction: the knee of each study that was scored."""
    windows_read: dict[str, JsonValue] = {}
    """For a prediction, the receipt: how many windows of each study each member looked at."""
    records: dict[str, StudyRecord] = {}
    """For a prediction: by study, how its row came about."""
    failed_folders: list[str] = []
    """For a prediction: keyed digests of the folders that were too damaged to give a UID."""
    notices: list[Notice] = []
    written: dict[str, str] = {}
    """For a label table: each study's scores and then its confidences, as written. Edits and copies are told by it."""

    @model_validator(mode="after")
    def _complete_format_1(self) -> Self:
        """Format 1 had the twelve findings, and only a status or a notice told that a row's numbers were no scores."""
        if self.format == 1 and self.values:
            self.findings = list(FINDINGS)
        if self.format == 1 and self.made_by == "predict":
            self.unscored = [uid for uid, status in self.status.items() if status is Status.FAILED]
        elif self.format == 1 and self.made_by == "labels":
            self.unscored = sorted({notice.where for notice in self.notices if notice.code in _UNREAD_IN_FORMAT_1})
        return self


def inherited_marks(sidecars: Iterable[Sidecar | None]) -> dict[str, Any]:
    """The fields of a :class:`Sidecar` that a table made from other tables carries on from theirs."""
    known = [sidecar for sidecar in sidecars if sidecar is not None]
    return {
        "holds_predictions": any(sidecar.holds_predictions for sidecar in known),
        "in_sample": sorted({uid for sidecar in known for uid in sidecar.in_sample}),
        "trained_on": sorted({study for sidecar in known for study in sidecar.trained_on}),
        "test_set": sorted({uid for sidecar in known for uid in sidecar.test_set}),
        "calibrated_on": sorted({uid for sidecar in known for uid in sidecar.calibrated_on}),
        "report_sides": {uid: side for sidecar in known for uid, side in sidecar.report_sides.items()},
        "report_groups": _joined(sidecar.report_groups for sidecar in known),
        "patient_groups": _joined(sidecar.patient_groups for sidecar in known),
    }


def _joined(leaders: Iterable[dict[str, str]]) -> dict[str, str]:
    from scipy.cluster.hierarchy import DisjointSet  # scipy takes long to import, and `predict` does without it

    groups = DisjointSet()
    for uid, leader in (pair for own in leaders for pair in own.items()):
        groups.add(uid)
        groups.add(leader)
        groups.merge(uid, leader)
    return {uid: min(group) for group in groups.subsets() for uid in sorted(group)}


def sidecar_bytes(sidecar: Sidecar, table: bytes | None) -> bytes:
    """The file's content, tied by a checksum to the table's content if that is given. It holds nothing private."""
    content = sidecar.model_dump(mode="json", exclude={"notices": True, "reasons": True, "records": True})
    content["records"] = {
        uid: own.model_dump(mode="json", exclude={"notices"}, exclude_defaults=True) | {"notices": _stored(own.notices)}
        for uid, own in sidecar.records.items()
    }
    content["reasons"] = {uid: list(map(valid_text, own)) for uid, own in sidecar.reasons.items()}
    content |= {"format": SIDECAR_FORMAT, "table_sha256": "" if table is None else hashlib.sha256(table).hexdigest()}
    return sealed_json(content | {"notices": _stored(sidecar.notices)}).encode()


def _stored(notices: Iterable[Notice]) -> list[dict[str, str]]:
    shareable = (notice.shareable() for notice in notices)
    return [{"code": str(n.code), "detail": valid_text(n.detail), "where": valid_text(n.where)} for n in shareable]


def read_sidecar(table: PathLike) -> Sidecar | None:
    """A table's sidecar, whether or not the table has changed since; None if it has none."""
    path = sidecar_in_force(table)
    if not path.is_file():
        return None
    try:
        return Sidecar.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise TableError(
            f"{path}: is not a sidecar that kneekit {__version__} can read. Upgrade kneekit, or move that file away."
        ) from error


def sidecar_problems(table: Path) -> Iterator[str]:
    """What is wrong with a table and its sidecar, if both are there, down to a single bit of either."""
    path = sidecar_in_force(table)
    if table.is_file() and path.is_file():
        try:
            stored = json.loads(path.read_bytes())
            check_seal(stored)
            if stored["table_sha256"] != sha256_of(table):
                yield f"{table}: does not match the checksum in its sidecar"
        except (ValueError, LookupError, TypeError, RecursionError):
            yield f"{path}: is damaged or has been edited"
