"""From a plan to slices: the knee is posed, each stack is rendered, and each slice gets its header."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from kneekit.synth import lesions
from kneekit.synth.encoding import Header, uid
from kneekit.synth.grid import CANONICAL_AXES, COLUMNS, ROWS, SLICES, Grid, rotation
from kneekit.synth.plan import FIELD_CENTRE_MM, Image, SeriesPlan, StackPlan, StudyPlan
from kneekit.synth.render import acquire, render
from kneekit.synth.shapes import Part
from kneekit.synth.vendors import stack_header
from kneekit.vocabulary import Plane, Side

NOISE = {"small": 0.018, "real": 0.03}  # of the signal of fluid
GAIN = (700.0, 2800.0)  # the stored value of fluid: MR has no units


def phantom(study: StudyPlan) -> list[Part]:
    """The study's knee, as a left knee."""
    return lesions.knee(study.build, study.severities, study.lesions, study.rng("lesions"))


def _scan_left(
    study: StudyPlan, parts: Sequence[Part], stack: StackPlan, rng: np.random.Generator
) -> tuple[NDArray[np.uint16], Grid]:
    """The stack in the canonical view, and where it lies in a patient whose left knee it shows."""
    axes = np.array(CANONICAL_AXES[stack.plane]) @ rotation(stack.tilt_deg).T
    steps_mm = axes * np.array(stack.spacing_mm)[:, None]
    grid = Grid.centred(stack.shape, np.add(FIELD_CENTRE_MM, stack.shift_mm), steps_mm)
    in_phantom = Grid(grid.shape, grid.origin_mm / study.build.scale, grid.steps_mm / study.build.scale)
    pixels = acquire(render(parts, in_phantom, stack.sequence.contrast), rng.uniform(*GAIN), NOISE[study.size], rng)
    pose = rotation(study.pose_deg)  # slices are planned on the knee, however it lies
    return pixels, Grid(grid.shape, pose @ grid.origin_mm + study.centre_mm, grid.steps_mm @ pose.T)


def _geometry(grid: Grid) -> list[Header]:
    """The Image Plane module of each slice (PS3.3 C.7.6.2)."""
    step_mm, *pixel_mm = grid.spacing_mm.round(6).tolist()
    directions = grid.steps_mm / grid.spacing_mm[:, None]
    shared: Header = {
        "ImageOrientationPatient": tuple(directions[[COLUMNS, ROWS]].round(8).ravel().tolist()),
        "PixelSpacing": tuple(pixel_mm),
        "SliceThickness": round(0.9 * step_mm, 2),
        "SpacingBetweenSlices": step_mm,
        "Rows": grid.shape[ROWS],
        "Columns": grid.shape[COLUMNS],
    }
    positions = grid.origin_mm + np.arange(grid.shape[SLICES])[:, None] * grid.steps_mm[SLICES]
    return [shared | {"ImagePositionPatient": tuple(position)} for position in positions.round(6).tolist()]


_PIXEL_FORMAT: Header = {
    "SamplesPerPixel": 1,
    "PhotometricInterpretation": "MONOCHROME2",
    "BitsAllocated": 16,
    "BitsStored": 12,
    "HighBit": 11,
    "PixelRepresentation": 0,
}


def scan_series(study: StudyPlan, parts: Sequence[Part], series: SeriesPlan) -> list[Image]:
    """A series' slices, stack by stack, in anatomical order.

    A right knee is the left one's very pixels at mirrored positions, so the two are exact mirror images.
    """
    images: list[Image] = []
    for place, stack in enumerate(series.stacks):
        pixels, grid = _scan_left(study, parts, stack, study.rng("noise", series.number, place))
        if series.side is Side.RIGHT:
            grid = grid.mirrored()
            if stack.plane is not Plane.SAGITTAL:  # scanners keep the patient's left on the image's right
                pixels, grid = np.flip(pixels, COLUMNS), grid.flipped(COLUMNS)
        shared = stack_header(study, series, stack) | _PIXEL_FORMAT
        for index, geometry in enumerate(_geometry(grid)):
            own: Header = {
                "SOPInstanceUID": uid(*study.key, series.number, place, index),
                "InstanceNumber": place * len(pixels)
                + (len(pixels) - index if series.numbered_backwards else index + 1),
            }
            images.append(Image(shared | geometry | own | stack.header, pixels[index], place))
    for edit in series.edits:
        edit(images)
    return images
