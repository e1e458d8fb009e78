"""A user's edits to the table that ``kneekit scan`` wrote."""

from dataclasses import dataclass, field

from kneekit.files.atomic import PathLike
from kneekit.files.tables import read_table
from kneekit.findings import STUDY_UID
from kneekit.recipe import ImageSettings
from kneekit.vocabulary import Side

_SIDES = {"L": Side.LEFT, "left": Side.LEFT, "R": Side.RIGHT, "right": Side.RIGHT, "unknown": Side.UNKNOWN}


@dataclass(frozen=True)
class Corrections:
    """One study's rows, by stack id. A stack without a row, or with a blank side, is left as its header has it."""

    sides: dict[str, Side] = field(default_factory=dict)
    slots: dict[str, str] = field(default_factory=dict)
    """The empty string keeps a stack out of every slot."""


def read_corrections(path: PathLike, *settings: ImageSettings) -> dict[str, Corrections]:
    """An edited series table, by study UID. Slot names are checked against those of ``settings``."""
    table = read_table(path, "stack_id")
    names = [name for image in settings for name in image.slot_names]
    columns = zip(
        table.keys(STUDY_UID, unique=False),
        table.keys("stack_id", unique=False),
        table.choices("side", _SIDES),
        table.choices("slot", names),
        strict=True,
    )
    corrections: dict[str, Corrections] = {}
    for row, (study, stack_id, side, slot) in enumerate(columns):
        own = corrections.setdefault(study, Corrections())
        if stack_id in own.slots:
            raise table.error(row, f"stack {stack_id} is listed before. Keep one of the rows.")
        own.slots[stack_id] = slot
        if side:
            own.sides[stack_id] = _SIDES[side]
    return corrections
