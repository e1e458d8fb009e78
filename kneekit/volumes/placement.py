"""How a file's voxels lie in the patient: which axis the slices run along, and where each slice is.

An affine with a real origin outranks the list. One without is what programs write when they know nothing of the
scan, so the list outranks it.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kneekit.notices import Code
from kneekit.stacks.geometry import normal_of, plane_of
from kneekit.stacks.records import Grid, Pixels, Vector
from kneekit.vocabulary import Plane
from kneekit.volumes.files import Affine, Remark, VolumeFile
from kneekit.volumes.table import LENGTH_RANGE_MM, Stated

ISOTROPIC_RATIO = 1.1  # voxels whose sides differ by less show every plane equally well
FINE_VOXEL_MM = 1.0  # and so do voxels that are no longer than this, as in a 3D sequence
THICK_SLICE_RATIO = 1.5  # no pixel is this much longer than it is wide, so such an axis is that of the slices
AT_CORNER_VOXELS = 1.01  # an origin this near a corner was not measured; some programs count voxels from 1
SAME_LENGTH = 0.05  # relative: above a list's rounding

# Where the slice, the row and the column index of a bare array are taken to grow, in LPS: the radiological layout.
_ASSUMED_AXES: dict[Plane, tuple[Vector, Vector, Vector]] = {
    Plane.SAGITTAL: ((1, 0, 0), (0, 0, -1), (0, 1, 0)),
    Plane.CORONAL: ((0, 1, 0), (0, 0, -1), (1, 0, 0)),
    Plane.AXIAL: ((0, 0, 1), (0, 1, 0), (1, 0, 0)),
}


@dataclass(frozen=True)
class Placement:
    slices: Pixels
    """``(slices, rows, columns)``."""
    grid: Grid
    corners_lps_mm: list[Vector] | None
    """The first pixel of each slice. None if the step is unknown; the slices then run to the left, back or head."""
    remarks: list[Remark]


def place(file: VolumeFile, stated: Stated) -> Placement:
    """Put together what the file and its row say, with a remark for all that neither does."""
    if file.affine is None:
        return _as_bare_array(file.voxels, file.sizes_mm, stated)
    sizes_mm = np.linalg.norm(file.affine[:3, :3], axis=0)
    directions = (file.affine[:3, :3] / sizes_mm).T
    has_origin = _has_origin(file.affine, file.voxels.shape)
    has_sizes = _are_measured(tuple(sizes_mm), has_origin)
    axis, remarks = _slice_axis(directions, sizes_mm, file.voxels.shape, stated.plane, has_sizes)
    order = [axis, *(other for other in (2, 1, 0) if other != axis)]
    slices, directions, sizes_mm = file.voxels.transpose(order), directions[order], sizes_mm[order]
    axes = _vector(directions[1]), _vector(directions[2])
    plane = plane_of(normal_of(axes))
    if stated.plane not in (None, plane):
        if not has_origin:
            # Such a file is an array that was wrapped as it stood, with its slices first or, as ITK has it, last.
            order = [0, 1, 2] if axis == 0 else order
            measured = tuple(np.linalg.norm(file.affine[:3, order], axis=0))
            return _as_bare_array(file.voxels.transpose(order), measured, stated)
        detail = f"is listed as {stated.plane}, but its affine says {plane}, which is used"
        remarks.append((Code.GEOMETRY_CONFLICT, detail))
    if not has_origin:
        remarks.append((Code.LAYOUT_ASSUMED, "has an affine with no origin, whose directions are taken on trust"))

    step_mm, spacing_mm = _lengths(tuple(sizes_mm) if has_sizes else None, stated, file_wins=has_origin)
    if has_origin and has_sizes:
        remarks += _length_conflicts(tuple(sizes_mm), stated)
    tells_the_side = has_origin and has_sizes and not file.in_template_space
    grid = Grid(slices.shape[1], slices.shape[2], spacing_mm, axes, has_origin=tells_the_side)
    if step_mm is None and np.dot(directions[0], normal_of(axes)) < 0:
        slices = slices[::-1]
    return Placement(slices, grid, _corners(file.affine[:3, 3], directions[0], step_mm, len(slices)), remarks)


def _as_bare_array(slices: Pixels, sizes_mm: tuple[float, ...] | None, stated: Stated) -> Placement:
    """To list the side is to vouch for the layout, on which medial and lateral then depend."""
    measured = sizes_mm if sizes_mm and _are_measured(sizes_mm, has_origin=False) else None
    step_mm, spacing_mm = _lengths(measured, stated, file_wins=False)
    rows, columns = slices.shape[1:]
    if stated.plane is None:
        return Placement(slices, Grid(rows, columns, spacing_mm, None, has_origin=False), None, [])
    along, down, across = _ASSUMED_AXES[stated.plane]
    remarks = [
        (Code.LAYOUT_ASSUMED, "has no orientation, and is taken as slices, rows and columns in the usual layout")
    ]
    if stated.side is None:
        remarks.append((Code.NO_GEOMETRY, "has no orientation and no listed side; add the column side"))
    if len(slices) > 2 * min(rows, columns):
        detail = f"has {len(slices)} slices of {rows} by {columns} pixels; if its slices come last, put them first"
        remarks.append((Code.GEOMETRY_CONFLICT, detail))
    grid = Grid(rows, columns, spacing_mm, (down, across), has_origin=False)
    return Placement(slices, grid, _corners(np.zeros(3), np.array(along), step_mm, len(slices)), remarks)


def _has_origin(affine: Affine, shape: tuple[int, ...]) -> bool:
    """A diagonal affine has its origin at the first voxel, and at another corner once it has been reoriented."""
    origin = np.linalg.solve(affine[:3, :3], -affine[:3, 3])
    to_nearer_end = np.minimum(np.abs(origin), np.abs(origin - (np.array(shape) - 1)))
    return bool(to_nearer_end.max() > AT_CORNER_VOXELS)


def _are_measured(sizes_mm: tuple[float, ...], has_origin: bool) -> bool:
    """Sizes of exactly 1 with no origin are a default, and sizes out of range are in other units than stated."""
    is_default = not has_origin and np.allclose(sizes_mm, 1)
    return not is_default and all(LENGTH_RANGE_MM[0] <= size <= LENGTH_RANGE_MM[1] for size in sizes_mm)


def _slice_axis(
    directions: NDArray[np.float64],
    sizes_mm: NDArray[np.float64],
    shape: tuple[int, ...],
    plane: Plane | None,
    has_sizes: bool,
) -> tuple[int, list[Remark]]:
    """The axis along which the slices run. The choice does not depend on the order of the file's axes."""
    finest, middle, coarsest = np.sort(sizes_mm)
    is_isotropic = coarsest <= ISOTROPIC_RATIO * finest
    is_slab = 2 * min(shape) < sorted(shape)[1]
    shows_every_plane = (is_isotropic or coarsest <= FINE_VOXEL_MM) if has_sizes else is_isotropic and not is_slab
    if plane and shows_every_plane:
        return int(np.abs(directions @ _ASSUMED_AXES[plane][0]).argmax()), []
    if coarsest >= THICK_SLICE_RATIO * middle:
        return int(sizes_mm.argmax()), []
    # The axis with the fewest voxels; in a cube, the coarsest, and then the one from side to side.
    axis = min(range(3), key=lambda one: (shape[one], -round(sizes_mm[one] / finest, 2), -abs(directions[one][0])))
    detail = "has voxels that are alike in every direction, so its plane is a guess; the column plane chooses it"
    return axis, [(Code.PLANE_ASSUMED, detail)] if is_isotropic and plane is None else []


def _lengths(
    sizes_mm: tuple[float, ...] | None, stated: Stated, file_wins: bool
) -> tuple[float | None, tuple[float, float] | None]:
    """The step between slices, and the spacing within them."""
    if sizes_mm is None:
        return stated.step_mm, stated.spacing_mm
    step_mm, spacing_mm = float(sizes_mm[0]), (float(sizes_mm[1]), float(sizes_mm[2]))
    return (step_mm, spacing_mm) if file_wins else (stated.step_mm or step_mm, stated.spacing_mm or spacing_mm)


def _length_conflicts(sizes_mm: tuple[float, ...], stated: Stated) -> list[Remark]:
    pairs = {
        "step_mm": ([stated.step_mm] if stated.step_mm else [], sizes_mm[:1]),
        "spacing_mm": (sorted(stated.spacing_mm or ()), sorted(sizes_mm[1:])),
    }
    return [
        (
            Code.GEOMETRY_CONFLICT,
            f"is listed with {name} {listed[0]:g}, but its affine says {own[0]:.3g}, which is used",
        )
        for name, (listed, own) in pairs.items()
        if listed and not np.allclose(listed, own, rtol=SAME_LENGTH)
    ]


def _corners(
    first_mm: NDArray[np.float64], direction: NDArray[np.float64], step_mm: float | None, count: int
) -> list[Vector] | None:
    return None if step_mm is None else [_vector(first_mm + direction * step_mm * index) for index in range(count)]


def _vector(values: NDArray[np.float64]) -> Vector:
    return float(values[0]), float(values[1]), float(values[2])
