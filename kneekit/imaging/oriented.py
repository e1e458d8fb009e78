"""A stack as it lies in the canonical view. Places in it are millimetres from its middle."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from kneekit.imaging.canonical import Reorientation, reorientation
from kneekit.stacks.geometry import normal_of
from kneekit.stacks.records import Grid, Vector
from kneekit.stacks.stack import Stack
from kneekit.vocabulary import Plane, Side

ASSUMED_FIELD_MM = 160.0  # without a spacing: the commonest field of view of a knee protocol
ASSUMED_STEP_MM = 3.3  # without positions: the commonest step


class Offset(NamedTuple):
    """Millimetres in the canonical view: towards later slices, down the image, and to its right."""

    along_mm: float = 0.0
    down_mm: float = 0.0
    across_mm: float = 0.0

    @classmethod
    def anatomical(cls, plane: Plane, lateral_mm: float, posterior_mm: float, superior_mm: float) -> "Offset":
        if plane is Plane.SAGITTAL:
            return cls(-lateral_mm, -superior_mm, posterior_mm)
        if plane is Plane.CORONAL:
            return cls(posterior_mm, -superior_mm, lateral_mm)
        return cls(superior_mm, posterior_mm, lateral_mm)

    def moved(self, by: "Offset") -> "Offset":
        return Offset(*(own + more for own, more in zip(self, by, strict=True)))


MIDDLE = Offset()


def spacing_or_assumed(grid: Grid) -> tuple[float, float]:
    assumed = ASSUMED_FIELD_MM / max(grid.rows, grid.columns)
    return grid.spacing_mm or (assumed, assumed)


@dataclass(frozen=True)
class OrientedStack:
    stack: Stack
    plane: Plane
    side: Side

    @cached_property
    def turn(self) -> Reorientation:
        return reorientation(self.stack.grid.axes_lps, self.plane, self.side)

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns, once turned."""
        grid = self.stack.grid
        return (grid.columns, grid.rows) if self.turn.transpose else (grid.rows, grid.columns)

    @property
    def spacing_mm(self) -> tuple[float, float]:
        """Between rows and between columns, once turned."""
        first, second = spacing_or_assumed(self.stack.grid)
        return (second, first) if self.turn.transpose else (first, second)

    @property
    def field_mm(self) -> tuple[float, float]:
        return self.shape[0] * self.spacing_mm[0], self.shape[1] * self.spacing_mm[1]

    @cached_property
    def positions_mm(self) -> tuple[float, ...]:
        """Of each frame along the stack's normal, in patient coordinates, or assumed."""
        return self.stack.positions_mm or tuple(index * ASSUMED_STEP_MM for index in range(len(self.stack.frames)))

    @property
    def order(self) -> list[int]:
        """The frames' indices, in the canonical direction."""
        return list(range(len(self.stack.frames)))[:: -1 if self.turn.reverse_slices else 1]

    def along_mm(self, position_mm: float) -> float:
        """How far a position lies past the stack's middle, in the canonical direction."""
        past_middle = position_mm - (self.positions_mm[0] + self.positions_mm[-1]) / 2
        return round(-past_middle if self.turn.reverse_slices else past_middle, 2)

    def directions_lps(self) -> tuple[Vector, Vector, Vector] | None:
        """Those of an :class:`Offset`'s three distances, in the patient."""
        axes, turn = self.stack.grid.axes_lps, self.turn
        if axes is None:
            return None
        down, across = axes[::-1] if turn.transpose else axes
        return (
            _reversed_if(turn.reverse_slices, normal_of(axes)),
            _reversed_if(turn.flip_rows, down),
            _reversed_if(turn.flip_columns, across),
        )

    def source_region(self, rows: slice, columns: slice) -> tuple[slice, slice]:
        """The rows and columns of a stored frame that hold these of the turned one."""
        height, width = self.shape
        if self.turn.flip_rows:
            rows = slice(height - rows.stop, height - rows.start)
        if self.turn.flip_columns:
            columns = slice(width - columns.stop, width - columns.start)
        return (columns, rows) if self.turn.transpose else (rows, columns)

    def source_pixel(self, down_mm: float, across_mm: float) -> tuple[float, float]:
        """The row and column of a stored frame at which a place lies."""
        (height, width), (row_mm, column_mm) = self.shape, self.spacing_mm
        row = (height - 1) / 2 + (-down_mm if self.turn.flip_rows else down_mm) / row_mm
        column = (width - 1) / 2 + (-across_mm if self.turn.flip_columns else across_mm) / column_mm
        return (column, row) if self.turn.transpose else (row, column)


def _reversed_if(reverse: bool, vector: Vector) -> Vector:
    return (-vector[0], -vector[1], -vector[2]) if reverse else vector
