"""From a plan to slices: the knee is posed, each stack is rendered, and each slice gets its header."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kneekit.synth import anatomy, hard_lesions, lesions
from kneekit.synth.answers import ExpectedLesion
from kneekit.synth.encoding import Header
from kneekit.synth.grid import CANONICAL_AXES, COLUMNS, ROWS, SLICES, VoxelGrid, rotation
from kneekit.synth.plan import FIELD_CENTRE_MM, Image, SeriesPlan, Size, StudyPlan, Subject, View, keyed_rng
from kneekit.synth.render import acquire, bias_field, render
from kneekit.synth.shapes import Field, Part, Point, point
from kneekit.synth.sites import Site
from kneekit.synth.tissues import SUPPRESSED_FAT, SignalMix
from kneekit.synth.vendors import slice_extras, stack_header
from kneekit.vocabulary import Plane, Side

NOISE = {"small": 0.018, "real": 0.03}  # of the signal of fluid
GAIN = (700.0, 2800.0)  # the stored value of fluid: MR has no units
REMEMBERED_VOXELS = 2**18  # tests write one small knee in many ways, so stacks up to this size are rendered once


class _Phantom(NamedTuple):
    parts: list[Part]
    build: anatomy.Build
    spots: list[lesions.Spot] | None
    """None for bold findings, some of which lie in several places."""


@lru_cache(maxsize=2)
def _phantom(subject: Subject) -> _Phantom:
    build, rng = anatomy.Build.draw(keyed_rng(subject.key, "build")), keyed_rng(subject.key, "lesions")
    if not subject.is_knee:
        return _Phantom(anatomy.mid_thigh(build), build, [])
    if subject.lesions == "bold":
        return _Phantom(lesions.bold_knee(build, subject.severities, rng), build, None)
    if subject.lesions == "focal":
        spots = lesions.draw_focal_spots(subject.severities, rng)
        return _Phantom(lesions.focal_knee(build, spots), build, spots)
    spots = hard_lesions.draw_spots(subject.severities, rng)
    look_alikes = hard_lesions.draw_look_alikes(keyed_rng(subject.key, "look-alikes"))
    return _Phantom(hard_lesions.knee(build, spots, look_alikes), build, spots)


def _in_patient(study: StudyPlan, knee_mm: Point) -> Point:
    """Where a point of the anatomy lies in the frame of the headers, to a hundredth of a millimetre."""
    planned_mm = _phantom(study.subject).build.scale * knee_mm + study.subject.moved_mm
    left_mm = rotation(study.pose_deg) @ planned_mm + study.centre_mm
    return point((left_mm * (-1 if study.side is Side.RIGHT else 1, 1, 1)).round(2))


def joint_lps_mm(study: StudyPlan) -> Point | None:
    """The middle of the joint line, if the study shows a knee."""
    return _in_patient(study, (0, 0, 0)) if study.subject.is_knee else None


def expected_lesions(study: StudyPlan) -> tuple[ExpectedLesion, ...] | None:
    """The study's lesions in the frame of its headers, or None if they have no one place each."""
    _, build, spots = _phantom(study.subject)
    if spots is None:
        return None
    stretch = float(build.scale.mean())
    return tuple(
        ExpectedLesion(finding, _in_patient(study, centre_mm), round(radius_mm * stretch, 2), severity)
        for finding, centre_mm, radius_mm, severity in spots
    )


def _grid_on_knee(view: View) -> VoxelGrid:
    axes = np.array(CANONICAL_AXES[view.plane]) @ rotation(view.tilt_deg).T
    return VoxelGrid.centred(
        view.shape, np.add(FIELD_CENTRE_MM, view.shift_mm), axes * np.array(view.spacing_mm)[:, None]
    )


def _acquire(
    subject: Subject, view: View, contrast: SignalMix, size: Size, site: Site | None, number: int, place: int
) -> NDArray[np.uint16]:
    parts, build, _ = _phantom(subject)
    planned = _grid_on_knee(view)
    grid = VoxelGrid(
        planned.shape, (planned.origin_mm - subject.moved_mm) / build.scale, planned.steps_mm / build.scale
    )
    if site:
        signal = _render_at_site(site, parts, grid, contrast, keyed_rng(subject.key, "artefacts", number))
    else:
        signal = render(parts, grid, contrast)
    rng = keyed_rng(subject.key, "noise", number, place)
    pixels = acquire(signal, rng.uniform(*GAIN), site.noise if site else NOISE[size], rng)
    pixels.flags.writeable = False
    return pixels


def _render_at_site(
    site: Site, parts: list[Part], grid: VoxelGrid, contrast: SignalMix, rng: np.random.Generator
) -> Field:
    """The signal with the site's contrast, a bias field, and perhaps a ghost."""
    if contrast.fat == SUPPRESSED_FAT:
        contrast = contrast._replace(fat=site.residual_fat)
    signal = render([*parts, *hard_lesions.draw_ghost(rng)], grid, contrast)
    signal **= site.gamma
    signal *= bias_field(grid.shape, site.bias, rng)
    return signal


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
    pixels = function(subject, stack.view, stack.sequence.contrast, study.size, study.site, series.number, place)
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
