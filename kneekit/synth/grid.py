"""Where the voxels of a stack lie in the patient."""

from dataclasses import dataclass, replace

import numpy as np

from kneekit.synth.shapes import Vector
from kneekit.vocabulary import Plane

# The directions of rising slice, row and column numbers in the canonical view of a left knee. In-plane, they are also
# what scanners usually write.
CANONICAL_AXES = {
    Plane.SAGITTAL: ((-1, 0, 0), (0, 0, -1), (0, 1, 0)),
    Plane.CORONAL: ((0, 1, 0), (0, 0, -1), (1, 0, 0)),
    Plane.AXIAL: ((0, 0, 1), (0, 1, 0), (1, 0, 0)),
}
SLICES, ROWS, COLUMNS = range(3)


@dataclass(frozen=True)
class VoxelGrid:
    """Voxel ``(slice, row, column)`` has its centre at ``origin_mm + (slice, row, column) @ steps_mm``."""

    shape: tuple[int, int, int]
    origin_mm: Vector
    steps_mm: Vector
    """Shape (3, 3): the move to the next slice, the next row and the next column."""

    @classmethod
    def centred(cls, shape: tuple[int, int, int], centre_mm: Vector, steps_mm: Vector) -> "VoxelGrid":
        return cls(shape, centre_mm - (np.array(shape) - 1) / 2 @ steps_mm, steps_mm)

    @property
    def spacing_mm(self) -> Vector:
        """The distances between slices, between rows and between columns."""
        return np.asarray(np.linalg.norm(self.steps_mm, axis=1))

    def mirrored(self) -> "VoxelGrid":
        """The same voxels on the other side of the patient."""
        flip = np.array([-1.0, 1.0, 1.0])
        return replace(self, origin_mm=self.origin_mm * flip, steps_mm=self.steps_mm * flip)

    def flipped(self, axis: int) -> "VoxelGrid":
        """The grid of ``np.flip(voxels, axis)``."""
        steps = self.steps_mm.copy()
        steps[axis] *= -1
        return replace(self, origin_mm=self.origin_mm + (self.shape[axis] - 1) * self.steps_mm[axis], steps_mm=steps)

    def transposed(self) -> "VoxelGrid":
        """The grid of the voxels with rows and columns exchanged."""
        slices, rows, columns = self.shape
        return VoxelGrid((slices, columns, rows), self.origin_mm, self.steps_mm[[SLICES, COLUMNS, ROWS]])


def rotation(degrees: tuple[float, float, float]) -> Vector:
    """The matrix that turns about x, then y, then z."""
    (cx, cy, cz), (sx, sy, sz) = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    about_x = np.array([[1, 0, 0], [0, cx, -sx], [0, sx, cx]])
    about_y = np.array([[cy, 0, sy], [0, 1, 0], [-sy, 0, cy]])
    about_z = np.array([[cz, -sz, 0], [sz, cz, 0], [0, 0, 1]])
    return np.asarray(about_z @ about_y @ about_x)
