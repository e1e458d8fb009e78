"""The canonical view, in which every knee looks like a left knee.

=========  ================  ======================  ======================
Plane      Top of the image  Left of the image       Slices run
=========  ================  ======================  ======================
Sagittal   superior          anterior                lateral to medial
Coronal    superior          medial                  anterior to posterior
Axial      anterior          medial                  inferior to superior
=========  ================  ======================  ======================

Only transposes and flips are used, so a tilted stack stays tilted and no pixel is interpolated twice.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from kneekit.stacks.geometry import dot
from kneekit.stacks.records import Pixels, Vector
from kneekit.vocabulary import Plane, Side

# Where the row index and the column index grow, in LPS, for a left knee.
_AXES: dict[Plane, tuple[Vector, Vector]] = {
    Plane.SAGITTAL: ((0, 0, -1), (0, 1, 0)),
    Plane.CORONAL: ((0, 0, -1), (1, 0, 0)),
    Plane.AXIAL: ((0, 1, 0), (1, 0, 0)),
}


@dataclass(frozen=True, slots=True)
class Reorientation:
    """What turns a stack into the canonical view: first the transpose, then the flips."""

    transpose: bool
    flip_rows: bool
    flip_columns: bool
    reverse_slices: bool

    def apply(self, image: Pixels) -> Pixels:
        """Stored integers are turned as they are, since they are half as long as floats."""
        if image.itemsize > 2:  # OpenCV lacks some of the wide types
            image = image.astype(np.float32, copy=False)
        if self.transpose:
            image = cv2.transpose(image)
        if self.flip_rows or self.flip_columns:
            image = cv2.flip(image, -1 if self.flip_rows and self.flip_columns else int(self.flip_columns))
        return image


def reorientation(axes_lps: tuple[Vector, Vector] | None, plane: Plane, side: Side) -> Reorientation:
    """For a stack ordered towards the patient's left, back or head.

    Without axes the usual radiological layout is assumed. An unknown side is not mirrored.
    """
    down, across = _AXES[plane]
    rows, columns = axes_lps or (down, across)
    transpose = abs(dot(rows, across)) + abs(dot(columns, down)) > abs(dot(rows, down)) + abs(dot(columns, across))
    if transpose:
        rows, columns = columns, rows
    mirror = side is Side.RIGHT and plane is not Plane.SAGITTAL
    return Reorientation(
        transpose,
        flip_rows=dot(rows, down) < 0,
        flip_columns=(dot(columns, across) < 0) != mirror,
        reverse_slices=plane is Plane.SAGITTAL and side is not Side.RIGHT,  # a left knee's lateral end is at +x
    )
