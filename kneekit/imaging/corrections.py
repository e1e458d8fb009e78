"""A user's edits to the table that ``kneekit scan`` wrote."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from kneekit.errors import TableError
from kneekit.files.outputs import sidecar_path
from kneekit.findings import STUDY_UID
from kneekit.imaging.scanned_values import (
    CHECKED_COLUMNS,
    CHECKSUM_COLUMN,
    DESCRIBING_COLUMNS,
    cell_checksum,
    cell_checksums,
    plain_spelling,
)
from kneekit.recipe import ImageSettings
from kneekit.tables.cells import Table
from kneekit.tables.parsing import TableLike, read_table
from kneekit.tables.sidecar import sidecar_problems
from kneekit.vocabulary import Side

_SIDES = {"L": Side.LEFT, "left": Side.LEFT, "R": Side.RIGHT, "right": Side.RIGHT, "unknown": Side.UNKNOWN}
_COLUMNS = (*CHECKED_COLUMNS, "scanned_side", "scanned_slot", CHECKSUM_COLUMN)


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


@dataclass(frozen=True)
class UncheckedRow:
    """A row without a checksum, so that an edit to most of its cells does not show in the table itself."""

    index: int
    stack_id: str
    claims: dict[str, str]
    """What it says the headers say, by column, in plain spelling."""
    scanned_slot: str | None
    """None if the table has no such column."""


@dataclass(frozen=True)
class SeriesEdits:
    """An edited series table."""

    table: Table
    settings: ImageSettings
    by_study: dict[str, Corrections]
    unchecked: dict[str, list[UncheckedRow]]
    """By study UID."""


def cannot_be_corrected(column: str) -> str:
    return (
        f"'{column}' is not what the scan found, and cannot be corrected. To use the stack differently, write the "
        "slot that it belongs in under 'slot', or blank that to leave it out."
    )


def read_corrections(source: TableLike, *settings: ImageSettings) -> SeriesEdits:
    """The edits in a series table. Slot names are checked against those of ``settings``.

    Only the cells that differ from what the scan wrote are edits. The rest bind no recipe.
    """
    table = read_table(source, "stack_id")
    ids = _stack_ids(table)
    cells = {column: table.text(column) for column in _COLUMNS if column in ("side", "slot") or column in table}
    rows = [{column: cells[column][row] for column in cells} for row in range(len(table))]
    edited = [_edited_columns(row) for row in rows]
    names = [name for image in settings for name in image.slot_names]
    sides, slots = _choices(table, edited, "side", _SIDES), _choices(table, edited, "slot", names)
    edits = SeriesEdits(table, settings[0], {study: Corrections() for study, _ in ids}, {})
    may_be_edited = not _is_as_written(source)
    for index, ((study, stack), row) in enumerate(zip(ids, rows, strict=True)):
        if sides.get(index):
            edits.by_study[study].sides[stack] = _SIDES[sides[index]]
        elif index in sides and not {"scanned_side", CHECKSUM_COLUMN}.isdisjoint(row):
            raise table.error(index, "'side' has been blanked. Write L, R or unknown, or remove the row.")
        if index in slots:
            edits.by_study[study].slots[stack] = slots[index]
        # They only serve to choose a slot, so an edit to them is carried out by an edit to the slot.
        describing = [column for column in DESCRIBING_COLUMNS if column in row and index not in slots]
        for column in describing:
            if column in edited[index]:
                raise table.error(index, cannot_be_corrected(column))
        if may_be_edited and not cell_checksums(row.get(CHECKSUM_COLUMN, "")):
            claimed = describing if index in sides else [*describing, "side"]
            claims = {column: plain_spelling(row[column]) for column in claimed if plain_spelling(row[column])}
            scanned_slot = plain_spelling(row["scanned_slot"]) if "scanned_slot" in row else None
            if claims:
                edits.unchecked.setdefault(study, []).append(UncheckedRow(index, stack, claims, scanned_slot))
    return edits


def _stack_ids(table: Table) -> list[tuple[str, str]]:
    """Each row's study and stack."""
    if not table:
        raise TableError(f"{table.path}: has no rows. Pass the table that `scan` wrote, with your edits.")
    ids = list(zip(table.keys(STUDY_UID, unique=False), table.keys("stack_id", unique=False), strict=True))
    first: dict[tuple[str, str], int] = {}
    for row, pair in enumerate(ids):
        if first.setdefault(pair, row) != row:
            raise table.error(row, f"stack {pair[1]} is listed before. Keep one of the rows.")
    return ids


def _edited_columns(row: dict[str, str]) -> set[str]:
    """By the row's checksum or else by its ``scanned_`` cells. With neither, its side and its slot are the user's."""
    checksums = cell_checksums(row.get(CHECKSUM_COLUMN, ""))
    if checksums:
        return {column for column in checksums if column in row and cell_checksum(row[column]) != checksums[column]}
    return {
        column
        for column in ("side", "slot")
        if f"scanned_{column}" not in row or plain_spelling(row[column]) != plain_spelling(row[f"scanned_{column}"])
    }


def _choices(table: Table, edited: list[set[str]], column: str, allowed: Iterable[str]) -> dict[int, str]:
    """The edited cells of a column, by row, each blank or one of ``allowed``."""
    rows = [row for row, columns in enumerate(edited) if column in columns]
    part = replace(table, rows=[table.rows[row] for row in rows], lines=[table.lines[row] for row in rows])
    return dict(zip(rows, part.choices(column, allowed), strict=True))


def _is_as_written(source: TableLike) -> bool:
    if not isinstance(source, str | os.PathLike) or not sidecar_path(source).is_file():
        return False
    return not any(sidecar_problems(Path(source)))
