"""Stacks whose headers place them wrongly, oddly or only in part."""

import numpy as np

from kneekit.synth.plan import PD_FS, SAGITTAL_FS, Image, StudyPlan
from kneekit.synth.quirks.contrast import SAG, full_sagittal
from kneekit.synth.quirks.quirk import Quirk

DRIFT_MM = 1.25  # a slice; it is also the pixel's size, so that no slice has to be interpolated
DRIFT_MATRIX = 128


def _place_as_axial(images: list[Image]) -> None:
    """What a converter writes when its source has no geometry."""
    for image in images:
        image.header |= {
            "ImageOrientationPatient": (1, 0, 0, 0, 1, 0),
            "ImagePositionPatient": (0, 0, round(image.index * image.header["SpacingBetweenSlices"], 6)),
            "SliceLocation": None,
        }


def _fixed_orientation(plan: StudyPlan) -> None:
    series = plan.add_series(SAG, PD_FS, instead_of=SAGITTAL_FS)
    series.stacks[0].header["SeriesDescription"] = "SAG PD FS"
    series.edits.append(_place_as_axial)
    series.right_or_flagged.update(("plane", "side", "files", "pixels"))
    series.may_be_refused = True


def _move_fields_back(images: list[Image]) -> None:
    """Each field lies a pixel further back than the last, so the knee moves forward in it."""
    for image in images:
        along_row, down_column = np.reshape(image.header["ImageOrientationPatient"], (2, 3))
        axis, direction = (1, along_row) if abs(along_row[1]) > abs(down_column[1]) else (0, down_column)
        pixels = (image.index - len(images) // 2) * int(np.sign(direction[1]))
        position = image.header["ImagePositionPatient"] + pixels * DRIFT_MM * direction
        image.header["ImagePositionPatient"] = tuple(position.round(6).tolist())
        image.pixels = np.roll(image.pixels, -pixels, axis)  # only air wraps round


def _drifting(plan: StudyPlan) -> None:
    series = full_sagittal(plan, PD_FS)
    view = series.stacks[0].view
    series.stacks[0].view = view._replace(
        shape=(view.shape[0], DRIFT_MATRIX, DRIFT_MATRIX), spacing_mm=(view.spacing_mm[0], DRIFT_MM, DRIFT_MM)
    )
    series.edits.append(_move_fields_back)
    series.right_or_flagged.add("pixels")
    series.needs_aligning = True


def _in_one_file(plan: StudyPlan) -> None:
    series = plan.add_series(SAG, PD_FS, instead_of=SAGITTAL_FS)
    series.in_one_file = True
    series.right_or_flagged.update(("step_mm", "pixels"))


QUIRKS = (
    Quirk(
        "fixed-orientation",
        "A converter wrote an axial orientation on a sagittal series named 'SAG PD FS'",
        _fixed_orientation,
        needs="geometry description side layout classic",
        flag="required",
    ),
    Quirk(
        "drifting-slices",
        "Each sagittal slice lies 1.25 mm further back in its own plane, and says so",
        _drifting,
        needs="geometry matrix",
        flag="optional",
    ),
    Quirk(
        "classic-multiframe",
        "One file holds a series as frames, with one position, SpacingBetweenSlices and no functional groups",
        _in_one_file,
        needs="geometry classic spacing rescale",
        flag="optional",
    ),
)
