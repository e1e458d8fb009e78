"""From a plan to slices: the knee is posed, each stack is rendered, and each slice gets its header."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from kneekit.synth import anatomy, lesions
from kneekit.synth.encoding import Header
from kneekit.synth.grid import CANONICAL_AXES, COLUMNS, ROWS, SLICES, VoxelGrid, rotation
from kneekit.synth.plan import FIELD_CENTRE_MM, Image, SeriesPlan, StudyPlan, Subject, View, keyed_rng
from kneekit.synth.render import acquire, render
from kneekit.synth.shapes import Part
from kneekit.synth.tissues import SignalMix
from kneekit.synth.vendors import slice_extras, stack_header
from kneekit.vocabulary import Plane, Side

NOISE = {"small": 0.018, "real": 0.03}  # of the signal of fluid
GAIN = (700.0, 2800.0)  # the stored value of fluid: MR has no units
REMEMBERED_VOXELS = 2**18  # tests write one small knee in many ways, so stacks up to this size are rendered once


@lru_cache(maxsize=2)
def _phantom(subject: Subject) -> tuple[list[Part], anatomy.Build]:
    build = anatomy.Build.draw(keyed_rng(subject.key, "build"))
    if not subject.is_knee:
        return anatomy.mid_thigh(build), build
    return lesions.knee(build, subject.severities, subject.lesions, keyed_rng(subject.key, "lesions")), build


def _grid_on_knee(view: View) -> VoxelGrid:
    axes = np.array(CANONICAL_AXES[view.plane]) @ rotation(view.tilt_deg).T
    return VoxelGrid.centred(
        view.shape, np.add(FIELD_CENTRE_MM, view.shift_mm), axes * np.array(view.spacing_mm)[:, None]
    )


def _acquire(
    subject: Subject, view: View, contrast: SignalMix, noise: float, number: int, place: int
) -> NDArray[np.uint16]:
    parts, build = _phantom(subject)
    grid = _grid_on_knee(view)
    signal = render(parts, VoxelGrid(grid.shape, grid.origin_mm / build.scale, grid.steps_mm / build.scale), contrast)
    rng = keyed_rng(subject.key, "noise", number, place)
    pixels = acquire(signal, rng.uniform(*GAIN), noise, rng)
    pixels.flags.writeable = False
    return pixels


_acquire_once = lru_cache(maxsize=32)(_acquire)


def canonical_pixels(study: StudyPlan, series: SeriesPlan, place: int) -> NDArray[np.uint16]:
    """A stack as a left knee in the canonical view, (slices, rows, columns). The side and the layout change nothing."""
    stack, subject = series.stacks[place], study.subject
    if series.other_knee or series.other_patient:
        subject = subject._replace(severities=(0.0,) * len(subject.severities))
    if series.other_patient:
        seed, split, number = subject.key
        subject = subject._replace(key=(seed, split + 2, number))  # there are two splits, so no study has this key
    function = _acquire_once if np.prod(stack.view.shape) <= REMEMBERED_VOXELS else _acquire
    pixels = function(subject, stack.view, stack.sequence.contrast, NOISE[study.size], series.number, place)
    return stack.retouch(pixels, study.rng("retouch", series.number, place)) if stack.retouch else pixels


def _in_scanner(
    study: StudyPlan, series: SeriesPlan, view: View, pixels: NDArray[np.uint16]
) -> tuple[NDArray[np.uint16], VoxelGrid]:
    """The pixels as they are stored, and where they lie in the patient.

    A right knee is the left one's very pixels at mirrored positions, so the two are exact mirror images.
    """
    grid, pose = _grid_on_knee(view), rotation(study.pose_deg)  # slices are planned on the knee, however it lies
    grid = VoxelGrid(grid.shape, pose @ grid.origin_mm + study.centre_mm, grid.steps_mm @ pose.T)
    flip_rows, flip_columns, transpose = series.layout
    if study.side_of(series) is Side.RIGHT:
        grid = grid.mirrored()
        flip_columns ^= view.plane is not Plane.SAGITTAL  # scanners keep the patient's left on the image's right
    for axis, flip in ((ROWS, flip_rows), (COLUMNS, flip_columns)):
        if flip:
            pixels, grid = np.flip(pixels, axis), grid.flipped(axis)
    return (pixels.swapaxes(ROWS, COLUMNS), grid.transposed()) if transpose else (pixels, grid)


def _geometry(grid: VoxelGrid) -> list[Header]:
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


def scan_series(study: StudyPlan, series: SeriesPlan, stacks: list[NDArray[np.uint16]]) -> list[Image]:
    """A series' slices, stack by stack in anatomical order, from each stack's canonical pixels."""
    images: list[Image] = []
    for place, (stack, canonical) in enumerate(zip(series.stacks, stacks, strict=True)):
        pixels, grid = _in_scanner(study, series, stack.view, canonical)
        shared, first = stack_header(study, series, stack) | _PIXEL_FORMAT, len(images)
        for index, geometry in enumerate(_geometry(grid)):
            header = shared | geometry
            header["SOPInstanceUID"] = study.uid_of(series.number, place, index)
            header["InstanceNumber"] = first + (len(pixels) - index if series.numbered_backwards else index + 1)
            if study.full_headers:
                header |= slice_extras(header)
            images.append(Image(header | stack.header, pixels[index], place, index))
    for edit in (*series.edits, *study.edits):
        edit(images)
    return images
