"""Reading a volume list. A cell that cannot be understood is refused with its line, before any volume is opened."""

import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from kneekit.errors import TableError, quoted
from kneekit.files.checksums import short_hash
from kneekit.findings import STUDY_UID
from kneekit.tables.cells import INVISIBLE, Table, plain_value
from kneekit.tables.parsing import TableLike, read_table
from kneekit.vocabulary import VOLUME_SUFFIXES, Plane, Side, Weighting

Value = TypeVar("Value")

LENGTH_RANGE_MM = (0.01, 50.0)  # a spacing or a step beyond this is in other units, or is no measurement

_PLANES = {
    **dict.fromkeys(("sagittal", "sag"), Plane.SAGITTAL),
    **dict.fromkeys(("coronal", "cor"), Plane.CORONAL),
    **dict.fromkeys(("axial", "ax", "transverse", "tra"), Plane.AXIAL),
}
_WEIGHTINGS = {str(weighting): weighting for weighting in Weighting if weighting is not Weighting.UNKNOWN}
_SIDES = {"L": Side.LEFT, "left": Side.LEFT, "R": Side.RIGHT, "right": Side.RIGHT}
_BETWEEN_LENGTHS = re.compile(r"\s*[x×\\;]\s*|,?\s+")


@dataclass(frozen=True)
class Stated:
    """What a row says of its volume. None is a blank cell."""

    plane: Plane | None = None
    weighting: Weighting | None = None
    fat_suppressed: bool | None = None
    side: Side | None = None
    spacing_mm: tuple[float, float] | None = None
    """Between rows, then between columns."""
    step_mm: float | None = None


@dataclass(frozen=True)
class ListedVolume:
    """A row of a volume list."""

    path: str
    """Absolute."""
    stated: Stated
    patient_hash: str


def read_volume_list(source: TableLike) -> dict[str, list[ListedVolume]]:
    """The volumes of each study, with the studies in the list's order.

    Paths are relative to the list's folder, or for a DataFrame to the working folder.
    """
    table = read_table(source, STUDY_UID)
    folder = Path(source).absolute().parent if isinstance(source, str | os.PathLike) else Path.cwd()
    paths = _paths(table, folder)
    if not paths:
        raise TableError(f"{table.path}: has no rows. List one volume a row.")
    patients = table.text("PatientID") if "PatientID" in table else [""] * len(table)
    stated = map(
        Stated,
        _words(table, "plane", _PLANES),
        _words(table, "weighting", _WEIGHTINGS),
        _flags(table, "fat_suppressed"),
        _words(table, "side", _SIDES),
        [(lengths[0], lengths[-1]) if lengths else None for lengths in _lengths(table, "spacing_mm", most=2)],
        [lengths[0] if lengths else None for lengths in _lengths(table, "step_mm", most=1)],
    )
    studies: dict[str, list[ListedVolume]] = {}
    columns = zip(table.keys(STUDY_UID, unique=False), paths, stated, patients, strict=True)
    for row, (uid, path, facts, patient) in enumerate(columns):
        is_blank = math.isnan(plain_value(patient))
        volume = ListedVolume(path, facts, "" if is_blank else short_hash(patient.strip(INVISIBLE)))
        earlier = studies.setdefault(uid, [])
        if any((other.path, other.stated.plane) == (path, facts.plane) for other in earlier):
            raise table.error(row, "its study lists this file before. Keep one of the rows.")
        if len({other.patient_hash for other in (*earlier, volume)} - {""}) > 1:
            raise table.error(row, f"its study has another PatientID before. Give each study its own {STUDY_UID}.")
        earlier.append(volume)
    return studies


def _paths(table: Table, folder: Path) -> list[str]:
    advice = "DATA that is a table is a volume list, which names a NIfTI or .npy file in each row."
    cells = [cell.strip(INVISIBLE) for cell in table.text("path", if_missing=advice)]
    for row, cell in enumerate(cells):
        if not cell.lower().endswith(VOLUME_SUFFIXES) or "\0" in cell:
            raise table.error(row, f"'path' is {quoted(cell)}. Give a file that ends in {', '.join(VOLUME_SUFFIXES)}.")
    # A list that was written on Windows has backslashes.
    return [str(folder / cell.replace("\\", "/")) for cell in cells]


def _words(table: Table, column: str, meanings: Mapping[str, Value]) -> list[Value | None]:
    if column not in table:
        return [None] * len(table)
    return [meanings.get(word) for word in table.choices(column, [*meanings, "unknown"])]


def _flags(table: Table, column: str) -> list[bool | None]:
    flags: list[bool | None] = []
    for row, cell in enumerate(table.text(column) if column in table else [""] * len(table)):
        value = math.nan if cell.strip().lower() == "unknown" else plain_value(cell)
        if value not in (0, 1) and not math.isnan(value):
            raise table.error(row, f"'{column}' is {quoted(cell)}. Give 1 or 0, yes or no, or a blank.")
        flags.append(None if math.isnan(value) else value == 1)
    return flags


def _lengths(table: Table, column: str, most: int) -> list[list[float]]:
    """Up to ``most`` numbers from each cell, and none from a blank one."""
    low, high = LENGTH_RANGE_MM
    found = []
    for row, cell in enumerate(table.text(column) if column in table else [""] * len(table)):
        is_blank = math.isnan(plain_value(cell)) or cell.strip().lower() == "unknown"
        lengths = [] if is_blank else [plain_value(part) for part in _BETWEEN_LENGTHS.split(cell.strip(INVISIBLE))]
        if len(lengths) > most or not all(low <= length <= high for length in lengths):
            pair = ", or two as in 0.3x0.4" if most > 1 else ""
            raise table.error(row, f"'{column}' is {quoted(cell)}. Give millimetres from {low:g} to {high:g}{pair}.")
        found.append(lengths)
    return found
