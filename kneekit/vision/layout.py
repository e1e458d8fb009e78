"""Which slices go on which contact sheet, and what the captions say of them.

A cache holds every knee in the view of :mod:`kneekit.imaging.canonical`, which is what the directions here describe.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kneekit.imaging.study import StudyImages
from kneekit.notices import Code
from kneekit.recipe import ImageSettings, Slot
from kneekit.reports.choice import Preset
from kneekit.vocabulary import Plane

CHEAP_SLICES = {Plane.SAGITTAL: 9, Plane.CORONAL: 9, Plane.AXIAL: 6}
OUTSIDE_THE_JOINT = 0.1  # of a whole series, at either end
CHEAP_COLUMNS, WHOLE_COLUMNS = 3, 4  # and as many rows, at most
SMALLEST_TILE_PX = 256  # the cheap preset's size, and the least that has room for a caption
LARGEST_TILE_PX = 384  # four of them stay under the size at which hosted models shrink a picture


@dataclass(frozen=True, slots=True)
class _Wording:
    in_full: str
    short: str
    """For the strip over each slice."""


# The best for showing an injury comes first. A slot's name is the user's own text, and is never sent.
_SEQUENCES = {
    "fluid_fs": _Wording("fluid-sensitive and fat-suppressed", "fluid FS"),
    "fluid": _Wording("fluid-sensitive without fat suppression", "fluid no FS"),
    "other": _Wording("a sequence that is not both fluid-sensitive and fat-suppressed", "not fluid FS"),
    "t1": _Wording("T1-weighted", "T1"),
}
_WITH_SIDE = {
    Plane.SAGITTAL: _Wording(
        "Anterior is on the left. The slices run from lateral to medial.", "< anterior   next: more medial"
    ),
    Plane.CORONAL: _Wording(
        "Medial is on the left. The slices run from anterior to posterior.", "< medial          lateral >"
    ),
    Plane.AXIAL: _Wording(
        "Medial is on the left, and anterior at the top. The slices run from inferior to superior.",
        "< medial          lateral >",
    ),
}
_WITHOUT_SIDE = {
    Plane.SAGITTAL: _Wording("Anterior is on the left.", "< anterior   side unknown"),
    Plane.CORONAL: _Wording("The slices run from anterior to posterior.", "side unknown"),
    Plane.AXIAL: _Wording("Anterior is at the top. The slices run from inferior to superior.", "side unknown"),
}
_WITHOUT_GEOMETRY = dict.fromkeys(Plane, _Wording("The orientation is unknown.", "orientation unknown"))


@dataclass(frozen=True, slots=True)
class ContactSheet:
    """One picture: slices of one series, in rows from the top left."""

    slot: Slot
    indices: tuple[int, ...]
    """Of the slices, in the slot's cached volume."""
    first_number: int
    """Slices are numbered from 1 through all of a study's sheets, so that a number alone names one."""
    columns: int
    tile_px: int
    width_mm: float | None
    """Of the anatomy that one slice shows; None if the pixel spacing was only assumed."""
    directions: _Wording

    @property
    def numbers(self) -> range:
        return range(self.first_number, self.first_number + len(self.indices))

    @property
    def caption(self) -> str:
        """The text that goes before the picture."""
        series = f"{self.slot.plane}, {_SEQUENCES[self.slot.contrast].in_full}"
        scale = "" if self.width_mm is None else f", each {self.width_mm:g} mm wide"
        return f"{series}: slices {self.numbers[0]} to {self.numbers[-1]}{scale}. {self.directions.in_full}"

    def strip(self, number: int) -> tuple[str, str]:
        """The two lines over one slice."""
        return f"Slice {number}  {self.slot.plane} {_SEQUENCES[self.slot.contrast].short}", self.directions.short


def lay_out(
    study: StudyImages, settings: ImageSettings, preset: Preset, *, knows_medial: bool
) -> tuple[ContactSheet, ...]:
    """The study's sheets. Unless it ``knows_medial``, no caption says which way that is."""
    directions = _WITH_SIDE if knows_medial else _WITHOUT_SIDE
    if any(notice.code == Code.NO_GEOMETRY for notice in study.notices):
        directions = _WITHOUT_GEOMETRY
    slots = sorted((slot for slot in settings.slots if slot.name in study.pixels), key=_rank)
    if preset == "cheap":
        margin = OUTSIDE_THE_JOINT if settings.keep == "all" else 0  # a band has lost its ends already
        series, columns, tile_px = _a_few_of_each_plane(study, slots, margin), CHEAP_COLUMNS, SMALLEST_TILE_PX
    else:
        series, columns = _every_slice(study, slots), WHOLE_COLUMNS
        tile_px = min(max(settings.size, SMALLEST_TILE_PX), LARGEST_TILE_PX)
    sheets, number = [], 1
    for slot, indices in series:
        width_mm = settings.crop_mm if study.slots[slot.name].spacing_mm else None
        for start in range(0, len(indices), columns**2):
            own = tuple(indices[start : start + columns**2])
            sheets.append(
                ContactSheet(slot, own, number, min(columns, len(own)), tile_px, width_mm, directions[slot.plane])
            )
            number += len(own)
    return tuple(sheets)


def _rank(slot: Slot) -> tuple[int, int]:
    return list(Plane).index(slot.plane), list(_SEQUENCES).index(slot.contrast)


def _a_few_of_each_plane(study: StudyImages, slots: Sequence[Slot], margin: float) -> Iterator[tuple[Slot, list[int]]]:
    """Spread evenly over all but a ``margin`` of the series: its central slices alone would miss bone bruises."""
    for plane, most in CHEAP_SLICES.items():
        slot = next((slot for slot in slots if slot.plane is plane), None)
        if slot is not None:
            indices = _distinct(study.pixels[slot.name])
            count = min(most, len(indices))
            spare = min(round(margin * len(indices)), (len(indices) - count) // 2)
            indices = indices[spare : len(indices) - spare]
            yield slot, [indices[(2 * part + 1) * len(indices) // (2 * count)] for part in range(count)]


def _every_slice(study: StudyImages, slots: Sequence[Slot]) -> Iterator[tuple[Slot, list[int]]]:
    for slot in slots:
        yield slot, _distinct(study.pixels[slot.name])


def _distinct(volume: NDArray[np.uint8]) -> list[int]:
    """A cache repeats the slices of a short series, and a tear on one slice must not seem to be on two."""
    return [index for index in range(len(volume)) if index == 0 or not np.array_equal(volume[index], volume[index - 1])]
