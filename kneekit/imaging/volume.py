"""One stack as a uint8 volume in the canonical view."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kneekit.files.overlap import overlap_waits
from kneekit.imaging.canonical import reorientation
from kneekit.imaging.intensity import stack_percentiles, value_range
from kneekit.imaging.padding import is_padding, padding_range
from kneekit.imaging.resample import Resampler, cropped
from kneekit.imaging.slices import choose_slabs
from kneekit.imaging.structure import has_sides_exchanged, is_clear_picture, is_noise
from kneekit.notices import Code, Notice
from kneekit.recipe import ImageSettings
from kneekit.stacks.errors import FileError, bad_file
from kneekit.stacks.records import Frame, Grid, Pixels
from kneekit.stacks.stack import Stack
from kneekit.vocabulary import Plane, Side

ASSUMED_FIELD_MM = 160.0  # without a spacing: the commonest field of view of a knee protocol
ASSUMED_STEP_MM = 3.3  # without positions: the commonest step
KNEE_WIDTH_MM = 180.0  # wider than a large knee, and narrower than two side by side
TISSUE_SHARE = 0.15  # of the way from air to the brightest tissue: above noise, and below muscle
ONE_KNEE_SHARE = 0.9  # of a slice's tissue lies within that width of its middle, if it shows one knee there


@dataclass(frozen=True)
class Volume:
    pixels: NDArray[np.uint8] | None
    """``(slices, size, size)``; None if the stack is lost, and a notice then says why."""
    positions_mm: list[float] | None
    """Of each slice along the stack's normal, in patient coordinates; None without geometry."""
    notices: list[Notice]


def render_volume(stack: Stack, plane: Plane, side: Side, settings: ImageSettings) -> Volume:
    """Keep slices, crop, reorient, resample and scale. A frame that cannot be decoded is dropped as if never there."""
    grid = stack.grid
    spacing = _spacing_mm(grid)
    rows, columns = (
        cropped(grid.rows, spacing[0], settings.crop_mm),
        cropped(grid.columns, spacing[1], settings.crop_mm),
    )
    turn = reorientation(grid.axes_lps, plane, side)
    positions = stack.positions_mm or [index * ASSUMED_STEP_MM for index in range(len(stack.frames))]
    order = list(range(len(positions)))[:: -1 if turn.reverse_slices else 1]

    slabs, crops, notices = _read_kept(
        stack, order, list(positions), settings, lambda f: f.handle.read(rows)[:, columns]
    )
    if not slabs:
        return Volume(None, None, [*notices, Notice(Code.STACK_LOST, "has too few readable slices", stack.id)])
    images, black, white = _windowed(stack.frames, slabs, crops, settings.percentiles)
    if black == white or not np.isfinite(black - white):
        return Volume(None, None, [*notices, Notice(Code.STACK_LOST, "is blank", stack.id)])

    flip = -1 if turn.transpose else 1
    shape, (row_mm, column_mm) = images[0].shape[::flip], spacing[::flip]
    resampler = Resampler(shape, (row_mm, column_mm), settings.crop_mm, settings.size)
    pixels = np.zeros((len(images), settings.size, settings.size), np.uint8)
    for image, out in zip(images, pixels, strict=True):
        resampler.render(turn.apply(image.astype(np.float32, copy=False)), black, white, out)

    field_mm = (grid.rows * spacing[0], grid.columns * spacing[1])[::flip]
    middle = stack.frames[slabs[len(slabs) // 2][0]]
    off_centre = False
    if stack.may_span_both_knees:
        off_centre = not _shows_one_central_knee(middle, turn.apply(middle.handle.read()), column_mm)
    remarks = [
        *_remarks(slabs, pixels, field_mm, resampler.padded, off_centre),
        *_doubts(stack, middle, images, spacing),
    ]
    notices += [Notice(code, detail, stack.id) for code, detail in remarks]
    centres = [round(sum(positions[index] for index in slab) / len(slab), 3) for slab in slabs]
    return Volume(pixels, centres if stack.positions_mm else None, notices)


def looks_sound(stack: Stack) -> bool:
    """Whether a stack's middle slice, and its headers, give no reason to look at the rest of its pixels."""
    if stack.may_span_both_knees or stack.rivals:
        return False
    try:
        image = stack.frames[len(stack.frames) // 2].handle.read()
    except FileError:
        return False
    exchanged = stack.grid.rows != stack.grid.columns and has_sides_exchanged(image)
    return not exchanged and is_clear_picture(image, _spacing_mm(stack.grid))


def _spacing_mm(grid: Grid) -> tuple[float, float]:
    assumed = ASSUMED_FIELD_MM / max(grid.rows, grid.columns)
    return grid.spacing_mm or (assumed, assumed)


def _read_kept(
    stack: Stack, order: list[int], positions: list[float], settings: ImageSettings, read: Callable[[Frame], Pixels]
) -> tuple[list[list[int]], dict[int, Pixels], list[Notice]]:
    """The kept slabs as frame indices, and those frames' crops. The choice is made again whenever a frame fails."""

    def attempt(index: int) -> Pixels | Notice:
        try:
            return read(stack.frames[index])
        except FileError as error:
            return bad_file(stack.frames[index].path, error)

    crops: dict[int, Pixels] = {}
    failures: dict[int, Notice] = {}
    while order and (not failures or len(order) >= settings.min_slices):
        distances = [abs(positions[index] - positions[order[0]]) for index in order]
        slabs = [[order[place] for place in slab] for slab in choose_slabs(distances, settings)]
        unread = sorted({index for slab in slabs for index in slab} - crops.keys())
        for index, result in zip(unread, overlap_waits(attempt, unread), strict=True):
            if isinstance(result, Notice):
                failures[index] = result
            else:
                crops[index] = result
        if failures.keys().isdisjoint(order):
            return slabs, crops, list(dict.fromkeys(failures.values()))
        order = [index for index in order if index not in failures]
    return [], {}, list(dict.fromkeys(failures.values()))


def _windowed(
    frames: tuple[Frame, ...], slabs: list[list[int]], crops: dict[int, Pixels], percents: tuple[float, float]
) -> tuple[list[Pixels], float, float]:
    """One image a slab, and the values that become black and white. Padding is not counted, and becomes black."""
    images, rising = _comparable(frames, slabs, crops)
    percents = percents if rising else (100 - percents[0], 100 - percents[1])
    stored = [crops[index] for index in {index for slab in slabs for index in slab}]
    extremes = value_range(stored)
    padding = padding_range(stored, extremes, frames[slabs[0][0]].padding)
    if padding is None:
        return images, *stack_percentiles(images, percents, extremes)
    outside = [np.any([is_padding(crops[index], padding) for index in slab], axis=0) for slab in slabs]
    inside = np.concatenate([image[~mask] for image, mask in zip(images, outside, strict=True)])
    if not inside.size:
        return images, 0.0, 0.0
    black, white = stack_percentiles([inside[None]], percents)
    return [np.where(mask, black, image) for image, mask in zip(images, outside, strict=True)], black, white


def _comparable(
    frames: tuple[Frame, ...], slabs: list[list[int]], crops: dict[int, Pixels]
) -> tuple[list[Pixels], bool]:
    """One image a slab, all on one scale, and whether brightness rises with the value.

    Percentiles cancel a rescale that all the frames share, so those stay stored integers, which are quick to count.
    """
    used = [index for slab in slabs for index in slab]
    scales = {index: (frames[index].slope, frames[index].intercept) for index in used}
    real_world = {index: scale for index in used if (scale := frames[index].real_world_scale)}
    if len(set(scales.values())) == 1 and real_world.keys() == scales.keys():
        scales = real_world
    kinds = {(scales[index], frames[index].inverted, crops[index].dtype) for index in used}
    if len(kinds) == 1 and len(used) == len(slabs):
        (slope, _), inverted, _ = kinds.pop()
        return [crops[index] for index in used], (slope > 0) != inverted

    def brightness(index: int) -> Pixels:
        slope, intercept = scales[index]
        sign = -1 if frames[index].inverted else 1
        return crops[index].astype(np.float32) * (sign * slope) + sign * intercept

    return [sum(map(brightness, slab[1:]), brightness(slab[0])) / len(slab) for slab in slabs], True


def _doubts(
    stack: Stack, middle: Frame, images: list[Pixels], spacing_mm: tuple[float, float]
) -> Iterator[tuple[Code, str]]:
    """What the pixels say against the headers."""
    if is_noise(images, spacing_mm):
        yield Code.NO_ANATOMY, "shows only noise"
    elif stack.grid.rows != stack.grid.columns and has_sides_exchanged(middle.handle.read()):
        yield Code.NO_ANATOMY, "shows stripes, because its numbers of rows and columns are exchanged"
    with suppress(FileError):  # a duplicate that cannot be decoded is no loss
        if any(not np.array_equal(kept.handle.read(), other.handle.read()) for kept, other in stack.rivals):
            yield Code.MIXED_PASSES, "has different images under one position and number, so it may mix two scans"


def _shows_one_central_knee(frame: Frame, image: Pixels, column_mm: float) -> bool:
    """``image`` is the whole of a coronal or axial frame, turned so that its rows run from side to side."""
    rising = (frame.slope > 0) != frame.inverted
    brightness = image.astype(np.float32) * (1 if rising else -1)
    air, bright = np.percentile(brightness, (5, 99))
    tissue = (brightness > max(brightness.mean(), air + TISSUE_SHARE * (bright - air))).sum(axis=0)
    return bool(tissue[cropped(len(tissue), column_mm, KNEE_WIDTH_MM)].sum() >= ONE_KNEE_SHARE * tissue.sum())


def _remarks(
    slabs: list[list[int]], pixels: NDArray[np.uint8], field_mm: tuple[float, ...], padded: bool, off_centre: bool
) -> Iterator[tuple[Code, str]]:
    field = f"has a field of {field_mm[0]:.0f} by {field_mm[1]:.0f} mm"
    if padded:
        yield Code.PADDED, f"{field}, and is padded to the crop"
    if off_centre:
        yield Code.WIDE_FIELD, f"{field} with much of its tissue to the sides, so the central crop may miss the knee"
    if (thickest := max(map(len, slabs))) > 1:
        yield Code.SLABS, f"has thin slices, averaged {thickest} to a slab"
    if (distinct := len({slab[0] for slab in slabs})) < len(slabs):
        yield Code.SLICES_REPEATED, f"has {distinct} slices for {len(slabs)} places, so some repeat"
    if blank := sum(not image.max() for image in pixels):
        yield Code.BLANK_SLICE, f"has {blank} blank slices among those kept"
