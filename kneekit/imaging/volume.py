"""One stack as a uint8 volume in the canonical view, with the close-ups that are cut from it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kneekit.imaging.brightness import windowed
from kneekit.imaging.kept_frames import read_kept
from kneekit.imaging.oriented import MIDDLE, Offset, OrientedStack, spacing_or_assumed
from kneekit.imaging.pixel_doubts import pixel_doubts, shows_one_central_knee
from kneekit.imaging.resample import Resampler, cropped, is_padded
from kneekit.imaging.source_map import SourceMap, source_map
from kneekit.notices import Code, Notice
from kneekit.recipe import CloseUp, ImageSettings
from kneekit.stacks.records import Pixels
from kneekit.stacks.stack import Stack
from kneekit.vocabulary import Plane, Side


@dataclass(frozen=True)
class CloseUpVolume:
    pixels: NDArray[np.uint8]
    slices: tuple[int, int]
    """The first of the slot's slices that it shows, and one past the last."""
    source_map: SourceMap


@dataclass(frozen=True)
class Volume:
    pixels: NDArray[np.uint8] | None
    """``(slices, size, size)``; None if the stack is lost, and a notice then says why."""
    positions_mm: list[float] | None
    """Of each slice along the stack's normal, in patient coordinates; None without geometry."""
    notices: list[Notice]
    centre: Offset = MIDDLE
    source_map: SourceMap | None = None
    close_ups: dict[str, CloseUpVolume] = field(default_factory=dict)


class _Square(NamedTuple):
    """A square to cut out, and the rows and columns of the turned image that it touches."""

    centre: Offset
    crop_mm: float
    rows: slice
    columns: slice

    @classmethod
    def around(cls, centre: Offset, crop_mm: float, oriented: OrientedStack) -> "_Square":
        (height, width), (row_mm, column_mm) = oriented.shape, oriented.spacing_mm
        rows, columns = (
            cropped(height, row_mm, crop_mm, centre.down_mm),
            cropped(width, column_mm, crop_mm, centre.across_mm),
        )
        return cls(centre, crop_mm, rows, columns)


def render_volume(
    stack: Stack,
    plane: Plane,
    side: Side,
    settings: ImageSettings,
    centre: Offset = MIDDLE,
    close_ups: Sequence[CloseUp] = (),
) -> Volume:
    """Keep slices, crop, reorient, resample and scale. A frame that cannot be decoded is dropped as if never there.

    The crop lies around ``centre``, and the close-ups are placed from there. They share the crop's black and white.
    """
    oriented = OrientedStack(stack, plane, side)
    whole = _Square.around(centre, settings.crop_mm, oriented)
    squares = {own: _Square.around(close_up_centre(own, plane, centre), own.crop_mm, oriented) for own in close_ups}
    squares = {own: square for own, square in squares.items() if _is_in_the_field(square.centre, oriented)}
    regions = [oriented.source_region(square.rows, square.columns) for square in (whole, *squares.values())]
    read = _spanning([rows for rows, _ in regions]), _spanning([columns for _, columns in regions])

    slabs, crops, notices = read_kept(oriented, settings, *read)
    if not slabs:
        return Volume(None, None, [*notices, Notice(Code.STACK_LOST, "has too few readable slices", stack.id)])
    in_crop = _within(read, regions[0])
    images, black, white = windowed(stack.frames, slabs, crops, settings.percentiles, in_crop)
    if black == white or not np.isfinite(black - white):
        return Volume(None, None, [*notices, Notice(Code.STACK_LOST, "is blank", stack.id)])

    def cut(square: _Square, slices: slice) -> tuple[NDArray[np.uint8], SourceMap]:
        region = _within(read, oriented.source_region(square.rows, square.columns))
        pixels = _resampled(
            [image[region] for image in images[slices]], square, oriented, (black, white), settings.size
        )
        return pixels, source_map(oriented, slabs[slices], square.centre, square.crop_mm, settings.size)

    pixels, whole_map = cut(whole, slice(None))
    positions = [round(sum(oriented.positions_mm[index] for index in slab) / len(slab), 3) for slab in slabs]
    cut_out = {}
    for close_up, square in squares.items():
        distances = [abs(oriented.along_mm(position) - square.centre.along_mm) for position in positions]
        if near := [index for index, distance in enumerate(distances) if distance <= close_up.depth_mm / 2]:
            own_pixels, own_map = cut(square, slice(near[0], near[-1] + 1))
            cut_out[close_up.name] = CloseUpVolume(own_pixels, (near[0], near[-1] + 1), own_map)

    middle = stack.frames[slabs[len(slabs) // 2][0]]
    off_centre = False
    if stack.may_span_both_knees:
        off_centre = not shows_one_central_knee(
            middle, oriented.turn.apply(middle.handle.read()), oriented.spacing_mm[1]
        )
    remarks = [
        *_remarks(slabs, pixels, oriented.field_mm, settings, off_centre),
        *pixel_doubts(stack, middle, [image[in_crop] for image in images], spacing_or_assumed(stack.grid)),
        *((Code.NO_CLOSE_UP, f"has no slice in the box {own.name}") for own in close_ups if own.name not in cut_out),
    ]
    notices += [Notice(code, detail, stack.id) for code, detail in remarks]
    return Volume(pixels, positions if stack.positions_mm else None, notices, centre, whole_map, cut_out)


def close_up_centre(close_up: CloseUp, plane: Plane, centre: Offset = MIDDLE) -> Offset:
    return centre.moved(Offset.anatomical(plane, close_up.lateral_mm, close_up.posterior_mm, close_up.superior_mm))


def _is_in_the_field(place: Offset, oriented: OrientedStack) -> bool:
    height_mm, width_mm = oriented.field_mm
    return abs(place.down_mm) < height_mm / 2 and abs(place.across_mm) < width_mm / 2


def _spanning(spans: list[slice]) -> slice:
    return slice(min(span.start for span in spans), max(span.stop for span in spans))


def _within(outer: tuple[slice, slice], inner: tuple[slice, slice]) -> tuple[slice, slice]:
    """``inner``, counted from the corner of ``outer``."""
    top, left = outer[0].start, outer[1].start
    return slice(inner[0].start - top, inner[0].stop - top), slice(inner[1].start - left, inner[1].stop - left)


def _resampled(
    images: list[Pixels], square: _Square, oriented: OrientedStack, levels: tuple[float, float], size: int
) -> NDArray[np.uint8]:
    """``images`` hold just the pixels that the square touches, and ``levels`` are the values of black and white."""
    spans = square.rows, square.columns
    down_mm, across_mm = (
        wanted_mm - (span.start + span.stop - length) / 2 * spacing_mm
        for wanted_mm, span, length, spacing_mm in zip(
            square.centre[1:], spans, oriented.shape, oriented.spacing_mm, strict=True
        )
    )
    shape = tuple(span.stop - span.start for span in spans)
    resampler = Resampler(shape, oriented.spacing_mm, square.crop_mm, size, (down_mm, across_mm))
    pixels = np.empty((len(images), size, size), np.uint8)
    for image, out in zip(images, pixels, strict=True):
        resampler.render(oriented.turn.apply(image), *levels, out)
    return pixels


def _remarks(
    slabs: list[list[int]],
    pixels: NDArray[np.uint8],
    field_mm: tuple[float, ...],
    settings: ImageSettings,
    off_centre: bool,
) -> Iterator[tuple[Code, str]]:
    field = f"has a field of {field_mm[0]:.0f} by {field_mm[1]:.0f} mm"
    if is_padded(min(field_mm), settings.crop_mm, settings.size):
        yield Code.PADDED, f"{field}, and is padded to the crop"
    if off_centre:
        yield Code.WIDE_FIELD, f"{field} with much of its tissue to the sides, so the central crop may miss the knee"
    if (thickest := max(map(len, slabs))) > 1:
        yield Code.SLABS, f"has thin slices, averaged {thickest} to a slab"
    if (distinct := len({slab[0] for slab in slabs})) < len(slabs):
        yield Code.SLICES_REPEATED, f"has {distinct} slices where the recipe keeps {len(slabs)}, so some repeat"
    if blank := sum(map(_is_blank, pixels)):
        yield Code.BLANK_SLICE, f"has {blank} blank slices among those kept"


def _is_blank(image: NDArray[np.uint8]) -> bool:
    """The middle row nearly always settles it."""
    return not np.count_nonzero(image[len(image) // 2]) and not image.any()
