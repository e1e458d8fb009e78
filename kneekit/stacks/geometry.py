"""Where frames lie in the patient. Everything here is in LPS millimetres."""

import math

from kneekit.stacks.records import Frame, Vector
from kneekit.vocabulary import Plane

_PLANE_ACROSS = (Plane.SAGITTAL, Plane.CORONAL, Plane.AXIAL)  # the planes across x, y and z


def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


def normal_of(axes: tuple[Vector, Vector]) -> Vector:
    """The unit normal whose largest component is positive.

    A cross product's sign follows the in-plane layout, which scanners choose freely, so it is not kept.
    """
    x, y, z = cross(*axes)
    scale = math.copysign(1 / math.hypot(x, y, z), max((x, y, z), key=abs))
    return x * scale, y * scale, z * scale


def plane_of(normal: Vector) -> Plane:
    """The nearest anatomical plane."""
    return _PLANE_ACROSS[normal.index(max(normal))]


def angle_to_plane_deg(normal: Vector, plane: Plane) -> float:
    return math.degrees(math.acos(min(1.0, abs(normal[_PLANE_ACROSS.index(plane)]))))


def tilt_deg(normal: Vector) -> float:
    """The angle to the nearest anatomical plane."""
    return math.degrees(math.acos(min(1.0, max(normal))))


def centre_lps_mm(frame: Frame) -> Vector | None:
    """The image's centre, which lies (N - 1) / 2 pixels on from the first pixel's centre."""
    grid, corner = frame.grid, frame.corner_lps_mm
    if corner is None or grid.axes_lps is None or grid.spacing_mm is None:
        return None
    down_mm, across_mm = grid.spacing_mm[0] * (grid.rows - 1) / 2, grid.spacing_mm[1] * (grid.columns - 1) / 2
    x, y, z = (
        at + down * down_mm + across * across_mm for at, down, across in zip(corner, *grid.axes_lps, strict=True)
    )
    return x, y, z
