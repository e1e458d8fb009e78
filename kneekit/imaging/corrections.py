"""A user's edits to the table that ``kneekit scan`` wrote."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from kneekit.errors import TableError
from kneekit.files.atomic import PathLike
from kneekit.findings import STUDY_UID
from kneekit.recipe import ImageSettings
from kneekit.tables.cells import Table
from kneekit.tables.parsing import read_table
from kneekit.vocabulary import Side

_SIDES = {"L": Side.LEFT, "left": Side.LEFT, "R": Side.RIGHT, "right": Side.RIGHT, "unknown": Side.UNKNOWN}


@dataclass(frozen=True)
class Corrections:
    """One study's edits, by stack id."""

    sides: dict[str, Side] = field(default_factory=dict)
    slots: dict[str, str] = field(default_factory=dict)
    """The empty string keeps a stack out of every slot."""

    def within(self, settings: ImageSettings) -> "Corrections":
        """Without the edits to slots that these settings do not have."""
        names = ("", *settings.slot_names)
        return Corrections(self.sides, {stack: name for stack, name in self.slots.items() if name in names})


def read_corrections(path: PathLike, *settings: ImageSettings) -> dict[str, Corrections]:
    """An edited series table, by study UID. Slot names are checked against those of ``settings``."""
    table = read_table(path, "stack_id")
    names = [name for image in settings for name in image.slot_names]
    if not table:
        raise TableError(f"{path}: has no rows. Pass the table that `scan` wrote, with your edits.")
    ids = list(zip(table.keys(STUDY_UID, unique=False), table.keys("stack_id", unique=False), strict=True))
    first = {pair: row for row, pair in reversed(list(enumerate(ids)))}
    if repeated := [row for row, pair in enumerate(ids) if first[pair] != row]:
        raise table.error(repeated[0], f"stack {ids[repeated[0]][1]} is listed before. Keep one of the rows.")
    corrections = {study: Corrections() for study, _ in ids}
    for row, side in _edits(table, "side", _SIDES):
        if side:
            corrections[ids[row][0]].sides[ids[row][1]] = _SIDES[side]
    for row, slot in _edits(table, "slot", names):
        corrections[ids[row][0]].slots[ids[row][1]] = slot
    return corrections


def _edits(table: Table, column: str, allowed: Iterable[str]) -> list[tuple[int, str]]:
    """The rows that differ from what the scan wrote, with their values. The rest bind no recipe."""
    now, scanned = table.text(column), f"scanned_{column}"
    before = table.text(scanned) if scanned in table else None
    rows = [
        row for row, cell in enumerate(now) if before is None or cell.strip().lower() != before[row].strip().lower()
    ]
    edited = replace(table, rows=[table.rows[row] for row in rows], lines=[table.lines[row] for row in rows])
    return list(zip(rows, edited.choices(column, allowed), strict=True))
