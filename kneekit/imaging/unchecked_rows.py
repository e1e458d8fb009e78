"""Rows of the series table that have no checksum, as when kneekit 0.1.0 or the user wrote them.

Only the headers can tell whether their plane, weighting, fat suppression or both of their sides have been edited.
"""

from collections.abc import Iterable, Iterator
from functools import partial

from kneekit.errors import KneekitError
from kneekit.imaging.corrections import SeriesEdits, UncheckedRow, cannot_be_corrected
from kneekit.imaging.plan import plan_study
from kneekit.imaging.scanned_values import plain_spelling
from kneekit.notices import Code, Notice
from kneekit.parallel import ordered_map
from kneekit.progress import Progress
from kneekit.recipe import ImageSettings
from kneekit.stacks.reader import StudyReader
from kneekit.stacks.study import read_study

_Readings = dict[str, dict[str, str]]
"""What a scan would write now, by stack and column, in plain spelling."""

STUDIES_WITHOUT_WORKERS = 20


def check_against_headers(
    edits: SeriesEdits, studies: Iterable[StudyReader], workers: int | None, progress: Progress
) -> list[Notice]:
    """Refuse what is an edit for sure. A difference that may as well come from a better reading gets a notice."""
    asked = [study for study in studies if study.uid in edits.unchecked]
    workers = workers if len(asked) > STUDIES_WITHOUT_WORKERS else 1
    readings = ordered_map(partial(_readings, edits.settings), asked, workers, lambda study: {})
    notices: list[Notice] = []
    for done, (study, stacks) in enumerate(zip(asked, readings, strict=True), 1):
        for row in edits.unchecked[study.uid]:
            notices += _differences(edits, row, stacks.get(row.stack_id, {}))
        progress("Checking the corrections", done, len(asked))
    return notices


def _readings(settings: ImageSettings, reader: StudyReader) -> _Readings:
    try:
        study = read_study(reader)
        slots = {stack.id: name for name, stack in plan_study(study, settings).slots.items()}
    except (KneekitError, OSError):  # the command meets the same trouble, and reports it
        return {}
    sides = {stack.id: knee.side for knee in study.knees for stack in knee.stacks}
    readings = {}
    for stack in study.stacks:
        values = {
            "side": sides.get(stack.id),
            "slot": slots.get(stack.id),
            "plane": stack.plane,
            "weighting": stack.contrast.weighting,
            "fat_suppressed": stack.contrast.fat_suppressed,
        }
        readings[stack.id] = {column: plain_spelling(value) for column, value in values.items()}
    return readings


def _differences(edits: SeriesEdits, row: UncheckedRow, reading: dict[str, str]) -> Iterator[Notice]:
    for column, claimed in row.claims.items():
        if not reading or claimed == reading[column]:
            continue
        if column == "side":
            raise edits.table.error(
                row.index,
                "'side' and 'scanned_side' both differ from the headers, as after replacing across the row. "
                "Change only 'side', or scan again.",
            )
        is_read_as_before = row.scanned_slot is None or row.scanned_slot == reading["slot"] != ""
        if column == "plane" or is_read_as_before:
            raise edits.table.error(row.index, cannot_be_corrected(column))
        detail = f"its {column} in the corrections is not that of the headers, and is not used; set its slot instead"
        yield Notice(Code.UNUSED_CORRECTION, detail, row.stack_id)
