"""A user's edits to the table that ``kneekit scan`` wrote."""

from dataclasses import dataclass, field

from kneekit.files.atomic import PathLike
from kneekit.files.tables import column_key, read_table
from kneekit.findings import STUDY_UID
from kneekit.recipe import ImageSettings
from kneekit.vocabulary import Side

SCANNED_SLOT = "scanned_slot"

_SIDES = {"L": Side.LEFT, "left": Side.LEFT, "R": Side.RIGHT, "right": Side.RIGHT, "unknown": Side.UNKNOWN}


@dataclass(frozen=True)
class Corrections:
    """One study's rows, by stack id. A stack without a row, or with a blank side, is left as its header has it."""

    sides: dict[str, Side] = field(default_factory=dict)
    slots: dict[str, str] = field(default_factory=dict)
    """Only the edited ones. The empty string keeps a stack out of every slot."""


def read_corrections(path: PathLike, *settings: ImageSettings) -> dict[str, Corrections]:
    """An edited series table, by study UID. Slot names are checked against those of ``settings``."""
    table = read_table(path, "stack_id")
    names = [name for image in settings for name in image.slot_names]
    slots = table.text("slot")
    scanned = table.text(SCANNED_SLOT) if SCANNED_SLOT in table else [None] * len(table)
    spelling = {column_key(name): name for name in ("", *names)}
    ids = zip(table.keys(STUDY_UID, unique=False), table.keys("stack_id", unique=False), strict=True)
    corrections: dict[str, Corrections] = {}
    seen = set()
    for row, ((study, stack_id), side) in enumerate(zip(ids, table.choices("side", _SIDES), strict=True)):
        if (study, stack_id) in seen:
            raise table.error(row, f"stack {stack_id} is listed before. Keep one of the rows.")
        seen.add((study, stack_id))
        own, slot, before = corrections.setdefault(study, Corrections()), column_key(slots[row]), scanned[row]
        if side:
            own.sides[stack_id] = _SIDES[side]
        if before is None or slot != column_key(before):  # what the scan wrote is no edit, and binds no other recipe
            if slot not in spelling:
                raise table.error(row, f"'slot' is {slots[row]!r}. Give one of {', '.join(names)}, or leave it blank.")
            own.slots[stack_id] = spelling[slot]
    return corrections
