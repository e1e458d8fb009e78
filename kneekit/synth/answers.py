"""The right answers for a synthetic study, and the manifest that holds them."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kneekit.errors import DataError
from kneekit.files.atomic import PathLike, write_text
from kneekit.findings import POSITIVE_ABOVE, State
from kneekit.vocabulary import Plane, Side, Weighting

MANIFEST = "synth-manifest.json"  # a plain manifest.json would make the folder pass for a package
MANIFEST_FORMAT = 2

FlagRule: TypeAlias = Literal["never", "optional", "required"]
"""Whether a reader should flag a study, which is to warn that it may be wrong or incomplete."""


@dataclass(frozen=True, kw_only=True)
class ExpectedStack:
    """What a reader should make of one set of parallel slices of one contrast."""

    study_uid: str
    series_uid: str
    n_slices: int
    """Without strays, duplicates and slices whose files are damaged."""
    step_mm: float
    plane: Plane
    weighting: Weighting
    """STIR is T2, and every gradient echo is GRE."""
    fat_suppressed: bool
    fluid_bright: bool
    may_fill_slot: bool
    """False for what no model should be shown: a localiser's planes, and Dixon's fat and opposed images."""
    side: Side
    files: tuple[Path, ...]
    """Each slice's file: lateral to medial, anterior to posterior, or inferior to superior."""
    frames: tuple[int, ...]
    """Each slice's frame in its file, from 0."""
    pixel_mm: tuple[float, float]
    """Between rows and between columns, in the canonical view."""
    unsettled: tuple[str, ...]
    """The fields that the files do not decide. A reader may say that it does not know, but may not be wrong."""
    right_or_flagged: tuple[str, ...] = ()
    """The fields that a reader may get wrong, provided that it flags the stack."""
    may_be_refused: bool = False
    """Whether a reader may leave the stack out."""
    must_fill_slot: bool = False
    """True where a quirk disguises the only fluid-bright, suppressed series of a plane."""
    other_series_uids: tuple[str, ...] = ()
    """The further UIDs over which the stack's slices are scattered. A reader may name the stack by any of them."""
    patient_id: str = ""
    """Blank in a manifest of format 1."""
    needs_aligning: bool = False
    """Whether the stored slices drift in their own plane. ``pixels`` are aligned, in a frame that is free."""
    pixels: NDArray[np.uint16] | None = field(default=None, repr=False, compare=False)
    """(slices, rows, columns) in the canonical view, before any rescale or inversion. Not kept in the manifest."""


@dataclass(frozen=True)
class ExpectedLesion:
    """Where one finding lies."""

    finding: str
    centre_lps_mm: tuple[float, float, float]
    """In the patient's frame, as the DICOM headers are: x to the left, y to the back and z to the head."""
    radius_mm: float
    """Of a ball of about the same volume."""
    severity: float
    """Up to 0.5, the lesion is under the annotators' cut, and its truth is 0."""


@dataclass(frozen=True, kw_only=True)
class ExpectedStudy:
    """A study on disk, and the truth about it."""

    study_uid: str
    accession_number: str
    folder: Path
    quirks: tuple[str, ...]
    side: Side
    """The knee that the findings are in."""
    is_knee: bool
    severities: dict[str, float]
    stacks: tuple[ExpectedStack, ...]
    """Empty if nothing in the study can be read."""
    damaged_files: tuple[Path, ...]
    other_files: tuple[Path, ...]
    """Strays, duplicates, and files that hold no image."""
    report: str
    report_language: str
    report_states: dict[str, State]
    flag: FlagRule = "optional"
    """A sound study is ``never`` flagged. A manifest of format 1 does not say, which leaves it ``optional``."""
    other_study_uids: tuple[str, ...] = ()
    """The further UIDs over which the study's files are scattered."""
    same_scan_as: str | None = None
    """The UID of the study of which this is a second export."""
    lesions: tuple[ExpectedLesion, ...] | None = None
    """One for each finding that is there. None where places are not recorded: for bold findings, or in format 1."""
    joint_lps_mm: tuple[float, float, float] | None = None
    """The middle of the joint line, in the lesions' frame. None if there is no knee, and in a manifest of format 1."""
    site: str | None = None
    """The hospital that scanned a study of the hard phantom."""

    @property
    def truth(self) -> dict[str, int]:
        """1 for each finding above the annotators' cut, else 0."""
        return {finding: int(severity > POSITIVE_ABOVE) for finding, severity in self.severities.items()}


def _names(paths: Iterable[Path], folder: Path) -> list[str]:
    return ["/".join(path.parts[len(folder.parts) :]) for path in paths]


def _record(answer: ExpectedStack | ExpectedStudy) -> dict[str, Any]:
    return {item.name: getattr(answer, item.name) for item in fields(answer) if item.compare}


def write_manifest(root: Path, settings: dict[str, Any], studies: Iterable[ExpectedStudy]) -> None:
    """One study a line. A study's folder is relative to the root, and its files to its folder."""
    lines = []
    for study in studies:
        record = _record(study) | {
            "folder": _names([study.folder], root)[0],
            "stacks": [_record(stack) | {"files": _names(stack.files, study.folder)} for stack in study.stacks],
            "damaged_files": _names(study.damaged_files, study.folder),
            "other_files": _names(study.other_files, study.folder),
        }
        lines.append(json.dumps(record, ensure_ascii=False, default=asdict))
    opening = f'{{"format": {MANIFEST_FORMAT}, "settings": {json.dumps(settings)}, "studies": [\n'
    write_text(root / MANIFEST, opening + ",\n".join(lines) + "\n]}\n")


def _tuples(record: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) for name, value in record.items() if isinstance(value, list)}


def _read_stack(record: dict[str, Any], folder: Path) -> ExpectedStack:
    typed = _tuples(record)
    typed |= {name: kind(record[name]) for name, kind in (("plane", Plane), ("weighting", Weighting), ("side", Side))}
    typed["files"] = tuple(folder / name for name in record["files"])
    return ExpectedStack(**record | typed)


def _read_study(record: dict[str, Any], root: Path) -> ExpectedStudy:
    folder = root / record["folder"]
    typed: dict[str, Any] = _tuples(record) | {
        "folder": folder,
        "side": Side(record["side"]),
        "stacks": tuple(_read_stack(stack, folder) for stack in record["stacks"]),
        "report_states": {finding: State(state) for finding, state in record["report_states"].items()},
    }
    typed |= {kind: tuple(folder / name for name in record[kind]) for kind in ("damaged_files", "other_files")}
    if record.get("lesions") is not None:
        typed["lesions"] = tuple(ExpectedLesion(**lesion | _tuples(lesion)) for lesion in record["lesions"])
    return ExpectedStudy(**record | typed)


def read_manifest(root: PathLike) -> list[ExpectedStudy]:
    """Read the right answers for a corpus that ``kneekit synth`` wrote.

    Args:
        root: The corpus's folder, which holds ``synth-manifest.json``.

    Returns:
        Every study, the training studies first. Their stacks have no ``pixels``.

    Example:
        >>> for study in read_manifest("data"):
        ...     assert_conforms(study, load(study.folder))
    """
    path = Path(root) / MANIFEST
    try:
        manifest = json.loads(path.read_text(encoding="utf-8"))
        if manifest["format"] > MANIFEST_FORMAT:
            raise DataError(
                f"{path}: has format {manifest['format']}, and this kneekit reads up to {MANIFEST_FORMAT}. Upgrade it."
            )
        return [_read_study(record, Path(root)) for record in manifest["studies"]]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise DataError(
            f"{path}: is not a manifest of a synthetic corpus ({error}). Run `kneekit synth` again."
        ) from error
