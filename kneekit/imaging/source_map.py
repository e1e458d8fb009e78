"""The way back from a pixel of a canonical volume to the image that it came from, and to the patient."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from kneekit.imaging.oriented import Offset, OrientedStack
from kneekit.stacks.records import Vector

SourcePixel: TypeAlias = tuple[float, float]
"""A row and a column of a stored image, counted from 0 at the centre of its first pixel."""


class SourcePoint(NamedTuple):
    series_uid: str
    sop_uid: str
    """Empty for a file that is no DICOM."""
    frame: int
    """Within its file, from 0."""
    row: float
    column: float
    lps_mm: Vector | None
    """None if the files do not say where they lie in the patient."""


@dataclass(frozen=True)
class SourceMap:
    """For one volume. A slab is stood for by its middle frame, so every point lies on an image that exists."""

    series_uid: str
    sop_uids: list[str]
    """Of each slice, as are ``frames`` and ``corners_lps_mm``."""
    frames: list[int]
    corners_lps_mm: list[Vector] | None
    axes_lps_mm: tuple[Vector, Vector] | None
    """The move in the patient to a stored image's next row, and to its next column."""
    first_pixel: SourcePixel
    """Where the centre of the volume's top left pixel lies in a stored image."""
    step_down: SourcePixel
    step_across: SourcePixel

    def locate(self, index: int, down_px: float, across_px: float) -> SourcePoint:
        """The origin of a place in the volume's slice ``index``."""
        row, column = (
            first + down_px * down + across_px * across
            for first, down, across in zip(self.first_pixel, self.step_down, self.step_across, strict=True)
        )
        lps_mm = None
        if self.corners_lps_mm and self.axes_lps_mm:
            moves = zip(self.corners_lps_mm[index], *self.axes_lps_mm, strict=True)
            x, y, z = (corner + row * down + column * across for corner, down, across in moves)
            lps_mm = x, y, z
        return SourcePoint(self.series_uid, self.sop_uids[index], self.frames[index], row, column, lps_mm)


def source_map(oriented: OrientedStack, slabs: list[list[int]], centre: Offset, crop_mm: float, size: int) -> SourceMap:
    """For the square of ``crop_mm`` around ``centre``, drawn with ``size`` pixels a side."""
    stack, grid, pitch_mm = oriented.stack, oriented.stack.grid, crop_mm / size
    frames = [stack.frames[slab[len(slab) // 2]] for slab in slabs]
    top_mm, left_mm = (at - (size - 1) / 2 * pitch_mm for at in (centre.down_mm, centre.across_mm))
    first = oriented.source_pixel(top_mm, left_mm)
    below, beside = oriented.source_pixel(top_mm + pitch_mm, left_mm), oriented.source_pixel(top_mm, left_mm + pitch_mm)

    corners = [frame.corner_lps_mm for frame in frames if frame.corner_lps_mm and not frame.corner_assumed]
    axes_mm = None
    if len(corners) == len(frames) and grid.has_origin and grid.axes_lps and grid.spacing_mm:
        axes_mm = _scaled(grid.axes_lps[0], grid.spacing_mm[0]), _scaled(grid.axes_lps[1], grid.spacing_mm[1])
    return SourceMap(
        series_uid=stack.acquisition.series_uid,
        sop_uids=[frame.sop_uid for frame in frames],
        frames=[frame.frame_index for frame in frames],
        corners_lps_mm=corners if axes_mm else None,
        axes_lps_mm=axes_mm,
        first_pixel=first,
        step_down=(below[0] - first[0], below[1] - first[1]),
        step_across=(beside[0] - first[0], beside[1] - first[1]),
    )


def _scaled(vector: Vector, factor: float) -> Vector:
    return vector[0] * factor, vector[1] * factor, vector[2] * factor
