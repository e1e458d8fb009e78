"""A package's calibration and thresholds. They hold only for the very members that they were fitted for."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, FiniteFloat

from kneekit.errors import PackageError
from kneekit.files.atomic import PathLike, write_text
from kneekit.files.checksums import check_seal, sealed_json
from kneekit.findings import STUDY_UID
from kneekit.notices import Code, Notice
from kneekit.packages.manifest import Member, read_members
from kneekit.packages.runs import CALIBRATION_STUDIES, runs_folder
from kneekit.tables.outputs import write_table_output
from kneekit.tables.parsing import read_keys
from kneekit.tables.sidecar import Sidecar
from kneekit.version import __version__

CALIBRATION_FORMAT = 1
CALIBRATION_FILE = "calibration.json"
MAX_CALIBRATION_BYTES = 2**20


class Calibration(BaseModel):
    format: int = Field(default=CALIBRATION_FORMAT, le=CALIBRATION_FORMAT)
    kneekit: str = __version__
    members: list[str]
    """The SHA-256 of each member's weights, sorted."""
    lines: dict[str, tuple[Annotated[FiniteFloat, Field(gt=0)], FiniteFloat]]
    """By finding: the slope and the intercept that are applied to the log-odds of the members' mean probability."""
    thresholds: dict[str, FiniteFloat]
    """By finding, on the calibrated probabilities."""
    threshold_origins: dict[str, str]
    """By finding: how its threshold was chosen, in words."""
    studies: int
    """How many it was fitted on."""
    reading: dict[str, str] = {}
    """The ``groups`` and ``average`` with which those were predicted, where they overruled the recipes."""

    def is_for(self, members: Sequence[Member]) -> bool:
        return self.members == weights_of(members)


def weights_of(members: Sequence[Member]) -> list[str]:
    """What tells a set of members, whatever they are called."""
    return sorted({member.sha256 for member in members})


def read_calibration(package: PathLike) -> Calibration | None:
    """The one that is stored, which may be outdated; None if there is none."""
    path = Path(package) / CALIBRATION_FILE
    if not path.is_file():
        return None
    try:
        if path.is_symlink() and not path.resolve().is_relative_to(Path(package).resolve()):
            raise ValueError("it is a link that leads out of the package")
        with path.open("rb") as file:
            stored = json.loads(file.read(MAX_CALIBRATION_BYTES))
        check_seal(stored)
        return Calibration.model_validate(stored)
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise PackageError(
            f"{path}: is damaged, has been edited, or is from a later release. Run `kneekit calibrate` again."
        ) from error


def write_calibration(package: Path, calibration: Calibration) -> None:
    write_text(package / CALIBRATION_FILE, sealed_json(calibration.model_dump(mode="json")))


def store_calibration(package: Path, calibration: Calibration, studies: Sequence[str]) -> list[Notice]:
    """The studies that it was fitted on are listed in the runs folder, since the package may be shared."""
    path, rows = runs_folder(package) / CALIBRATION_STUDIES, ([uid] for uid in studies)
    notices = write_table_output(path, [STUDY_UID], rows, Sidecar(made_by="calibrate"))
    write_calibration(package, calibration)
    return notices


def calibration_for(packages: Sequence[PathLike], members: Sequence[Member]) -> tuple[Calibration | None, list[Notice]]:
    """The calibration among these packages' that is for just these members, or else a notice if they have any other."""
    stored = [calibration for calibration in map(read_calibration, packages) if calibration is not None]
    fitting = next((calibration for calibration in stored if calibration.is_for(members)), None)
    if fitting is not None or not stored:
        return fitting, []
    remedy = "use one package alone" if len(packages) > 1 else "run `kneekit calibrate` again"
    detail = (
        "the calibration and thresholds were fitted for other members (models) than these, and are not applied; "
        f"{remedy}"
    )
    return None, [Notice(Code.UNCALIBRATED, detail)]


def outdated_calibration(package: PathLike) -> list[Notice]:
    """A notice if the package has a calibration that no longer fits its members, or that cannot be read."""
    try:
        return calibration_for([package], read_members(package))[1]
    except PackageError as error:
        return [Notice(Code.UNCALIBRATED, "the calibration cannot be read", private=str(error))]


def calibration_studies(package: PathLike) -> list[str]:
    """Those that its calibration was fitted on, as far as its runs folder is there to say."""
    path = runs_folder(package) / CALIBRATION_STUDIES
    return read_keys(path, STUDY_UID) if path.is_file() else []
