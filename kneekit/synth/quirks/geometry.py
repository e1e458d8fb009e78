"""Where slices lie, how they are numbered, and how their pixels are laid out."""

from collections.abc import Callable
from dataclasses import replace
from itertools import cycle, product

import numpy as np

from kneekit.synth.encoding import uid
from kneekit.synth.plan import AXIAL_FS, Edit, Image, Layout, StudyPlan
from kneekit.synth.quirks.quirk import Change, Quirk, every_slice, lossless, setting, tags

LAYOUTS = tuple(Layout(*choices) for choices in product((False, True), repeat=3))


def _turn(**choice: bool) -> Change:
    def apply(plan: StudyPlan) -> None:
        for series in plan.series:
            series.layout = series.layout._replace(**choice)

    return apply


def _mixed_layouts(plan: StudyPlan) -> None:
    for series, place in zip(plan.series, cycle(plan.rng("layouts").permutation(len(LAYOUTS)))):
        series.layout = LAYOUTS[place]


def _reverse(plan: StudyPlan) -> None:
    for series in plan.series:
        series.numbered_backwards = not series.numbered_backwards


def _shuffle(plan: StudyPlan) -> None:
    rng = plan.rng("numbering")

    def edit(images: list[Image]) -> None:
        for image, number in zip(images, rng.permutation(len(images)).tolist(), strict=True):
            image.header["InstanceNumber"] = number + 1

    plan.edits.append(edit)


def _each(keyword: str, value: Callable[[Image], object]) -> Change:
    """Set one element of every slice."""
    return every_slice(lambda image: image.header.update({keyword: value(image)}))


def _jittered(image: Image) -> tuple[float, ...]:
    cosines = image.header["ImageOrientationPatient"]
    return tuple(round(value + 1e-6 * ((image.index + axis) % 3 - 1), 8) for axis, value in enumerate(cosines))


def _resample(rows: float = 1, columns: float = 1, *, keep_field: bool) -> Change:
    """Multiply every matrix's rows and columns, and keep either the field of view or the pixel's size."""

    def apply(plan: StudyPlan) -> None:
        for stack in (stack for series in plan.series for stack in series.stacks):
            (slices, height, width), (step_mm, row_mm, column_mm) = stack.view.shape, stack.view.spacing_mm
            shape = (slices, round(height * rows), round(width * columns))
            if keep_field:
                row_mm, column_mm = round(row_mm * height / shape[1], 6), round(column_mm * width / shape[2], 6)
            stack.view = stack.view._replace(shape=shape, spacing_mm=(step_mm, row_mm, column_mm))

    return apply


def _field(mm: float) -> Change:
    def apply(plan: StudyPlan) -> None:
        for stack in (stack for series in plan.series for stack in series.stacks):
            pixel_mm = round(mm / stack.view.shape[1], 6)
            stack.view = stack.view._replace(spacing_mm=(stack.view.spacing_mm[0], pixel_mm, pixel_mm))

    return apply


def _large_matrix(plan: StudyPlan) -> None:
    stack = plan.numbered(AXIAL_FS).stacks[0]
    stack.view = stack.view._replace(shape=(11, 1280, 1280), spacing_mm=(5.5, 0.125, 0.125))


def on_axial(edit: Edit, unsettles: str = "") -> Change:
    """Edit the suppressed axial series, which every study has."""

    def apply(plan: StudyPlan) -> None:
        plan.numbered(AXIAL_FS).edits.append(edit)
        plan.numbered(AXIAL_FS).unsettled.update(unsettles.split())

    return apply


def _copy(image: Image, images: list[Image], purpose: str) -> Image:
    """The slice again, as a new instance that comes after all the others."""
    number = max(other.header["InstanceNumber"] for other in images) + image.header["InstanceNumber"]
    own = {"SOPInstanceUID": uid(image.header["SOPInstanceUID"], purpose), "InstanceNumber": number}
    return replace(image, header=image.header | own, counted=False)


def _gap(images: list[Image]) -> None:
    del images[2]


def _twice(images: list[Image]) -> None:
    images += [_copy(image, images, "again") for image in images]


def _same_file_twice(images: list[Image]) -> None:
    images.append(replace(images[-2], header=dict(images[-2].header), counted=False))


def _stray(images: list[Image]) -> None:
    """A reference image at right angles to the rest."""
    stray = _copy(images[0], images, "stray")
    cosines = np.reshape(stray.header["ImageOrientationPatient"], (2, 3))
    stray.header["ImageOrientationPatient"] = (*cosines[0].tolist(), *np.cross(*cosines).round(8).tolist())
    images.append(stray)


QUIRKS = (
    lossless("flip-rows", "Slices are stored bottom row first", _turn(flip_rows=True), needs="layout geometry"),
    lossless("flip-columns", "Slices are stored last column first", _turn(flip_columns=True), needs="layout geometry"),
    lossless(
        "transpose",
        "Rows and columns are exchanged; with the two flips, this gives all eight layouts",
        _turn(transpose=True),
        needs="layout geometry",
    ),
    lossless("mixed-layouts", "Each series has another of the eight layouts", _mixed_layouts, "layout", "geometry"),
    lossless(
        "strong-tilt",
        "The knee, and every stack with it, is turned by 20 and 33 degrees",
        setting(pose_deg=(20, 0, 33)),
        flag="optional",
    ),
    lossless(
        "head-first", "PatientPosition is HFS in place of FFS, which changes no coordinate", tags(PatientPosition="HFS")
    ),
    lossless("reversed-numbering", "InstanceNumber runs the other way", _reverse, "numbering"),
    lossless("shuffled-numbering", "InstanceNumber is in no order", _shuffle, "numbering", "geometry"),
    lossless(
        "no-instance-numbers", "InstanceNumber is absent", tags(InstanceNumber=None), "numbering", "geometry classic"
    ),
    lossless(
        "same-instance-numbers", "InstanceNumber is always 1", tags(InstanceNumber=1), "numbering", "geometry classic"
    ),
    lossless(
        "wrong-slice-location",
        "SliceLocation is not the position along the normal",
        _each("SliceLocation", lambda image: 5 * image.index % 7),
        needs="geometry",
    ),
    lossless(
        "negative-spacing",
        "SpacingBetweenSlices is -3, whatever the step",
        tags(SpacingBetweenSlices=-3),
        "spacing",
        "geometry",
        flag="optional",
    ),
    lossless(
        "thickness-only",
        "SliceThickness is 3, whatever the step, and SpacingBetweenSlices is absent",
        tags(SliceThickness=3, SpacingBetweenSlices=None),
        "spacing",
        "geometry",
        flag="optional",
    ),
    lossless(
        "cosine-jitter",
        "Direction cosines differ by 1e-6 between slices",
        _each("ImageOrientationPatient", _jittered),
        needs="geometry",
    ),
    lossless(
        "frames-of-reference",
        "Each series has its own FrameOfReferenceUID",
        _each("FrameOfReferenceUID", lambda image: uid(image.header["SeriesInstanceUID"], "frame")),
        needs="series-uids",
    ),
    Quirk(
        "unequal-spacing",
        "Twice as many columns as rows over a square field",
        _resample(columns=2, keep_field=True),
        "matrix",
    ),
    Quirk(
        "non-square",
        "Square pixels, and a quarter more rows than columns",
        _resample(rows=1.25, keep_field=False),
        "matrix",
    ),
    Quirk("small-field", "A 100 mm field of view, less than the usual crop", _field(100), "matrix", flag="optional"),
    Quirk("large-field", "A 320 mm field of view", _field(320), "matrix", flag="optional"),
    Quirk("large-matrix", "An axial series of 1,280 by 1,280", _large_matrix, "matrix", "axial"),
    Quirk("gap", "The third axial slice is missing", on_axial(_gap), needs="geometry axial", flag="required"),
    lossless(
        "duplicate-positions",
        "Each axial position comes twice, with nothing to tell the two apart",
        on_axial(_twice, "files"),
        sets="duplicates",
        needs="geometry axial",
        flag="optional",
    ),
    lossless(
        "duplicate-file",
        "One axial file is there twice, under two names",
        on_axial(_same_file_twice, "files"),
        sets="duplicates",
        needs="classic axial",
        flag="optional",
    ),
    lossless(
        "stray-slice",
        "The axial series holds one slice in another plane",
        on_axial(_stray),
        needs="geometry axial",
        flag="optional",
    ),
    Quirk(
        "no-geometry",
        "No positions or orientations, so neither the direction of a stack nor an untagged side can be known",
        tags(ImagePositionPatient=None, ImageOrientationPatient=None, SliceLocation=None),
        "geometry side",
        unsettles="plane step_mm side files pixels",
        flag="required",
    ),
)
