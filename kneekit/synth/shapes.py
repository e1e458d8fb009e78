"""Solids in millimetres. Each is a unit solid under an affine map, so it can be drawn on any grid."""

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kneekit.synth.tissues import Tissue

Point: TypeAlias = tuple[float, float, float]
Vector: TypeAlias = NDArray[np.float64]
Field: TypeAlias = NDArray[np.float32]

_MENISCUS_INNER_EDGE = 0.35  # of the outer radius


@dataclass(frozen=True)
class Solid:
    """A solid that lies within ``centre_mm + axes_mm @ [-1, 1]³``."""

    kind: Literal["ellipsoid", "block", "rod", "crescent"]
    centre_mm: Vector
    axes_mm: Vector
    """Shape (3, 3): the half-axes, as columns."""
    ends: tuple[float, float] = (1.0, 1.0)
    """A rod's radius at either end, as a share of the larger."""

    def grown(self, mm: float) -> "Solid":
        """The same solid with a coat of this thickness."""
        return replace(self, axes_mm=self.axes_mm * (1 + mm / np.linalg.norm(self.axes_mm, axis=0)))

    def depth_mm(self, u: Field, v: Field, w: Field) -> Field:
        """About how far inside the surface each point lies, negative outside, from its coordinates on the axes."""
        a, b, c = np.sqrt((self.axes_mm**2).sum(axis=0)).tolist()
        if self.kind == "ellipsoid":
            depth = (1 - np.sqrt(u * u + v * v + w * w)) * (a * b * c) ** (1 / 3)
        elif self.kind == "block":
            depth = (1 - np.sqrt(np.sqrt(np.square(u * u + v * v) + np.square(w * w)))) * (a * b * c) ** (1 / 3)
        elif self.kind == "rod":
            start, end = self.ends
            radius = (start + end) / 2 + w * ((end - start) / 2)
            depth = np.minimum((radius - np.sqrt(u * u + v * v)) * (a * b) ** 0.5, (1 - np.abs(w)) * c)
        else:  # a ring with a wedge's section, open towards -u
            ring = np.sqrt(u * u + v * v)
            height = (ring - _MENISCUS_INNER_EDGE) / (1 - _MENISCUS_INNER_EDGE)
            depth = np.minimum(np.minimum((height - np.abs(w)) * c, (1 - ring) * a), (u + 0.6) * a)
        return np.asarray(depth, np.float32)


@dataclass(frozen=True)
class Part:
    """A solid filled with a tissue. Later parts are painted over earlier ones."""

    solid: Solid
    tissue: Tissue
    opacity: float = 1.0
    within: tuple[Solid, ...] = ()
    """If given, only what lies inside one of these is painted."""
    planes: int = 1
    """How many planes through each slice are averaged. More than one shows a part that is thinner than the slice."""

    def moved(self, by_mm: Vector) -> "Part":
        return replace(self, solid=replace(self.solid, centre_mm=self.solid.centre_mm + by_mm))


def point(values: Vector) -> Point:
    x, y, z = values.tolist()
    return x, y, z


def ellipsoid(centre: Point, radii: Point | float) -> Solid:
    return Solid("ellipsoid", np.array(centre, float), np.eye(3) * radii)


def block(centre: Point, radii: Point) -> Solid:
    """An ellipsoid with a flattened top and bottom."""
    return Solid("block", np.array(centre, float), np.eye(3) * radii)


def crescent(centre: Point, radii: Point) -> Solid:
    """A meniscus, open towards -x; a negative first radius opens it towards +x."""
    return Solid("crescent", np.array(centre, float), np.eye(3) * radii)


def rod(start: Point, end: Point, radii: tuple[float, float], taper: float = 1.0) -> Solid:
    """An elliptic cone: ``radii`` (the first nearest to x) at the start, and ``taper`` times that at the end."""
    half = (np.array(end, float) - start) / 2
    x, y, z = (half / np.linalg.norm(half)).tolist()
    first = np.array([1 - x * x, -x * y, -x * z]) / (1 - x * x) ** 0.5
    second = np.array([0.0, z, -y]) / (1 - x * x) ** 0.5
    widest = max(1.0, taper)
    axes = np.stack([first * radii[0] * widest, second * radii[1] * widest, half], axis=1)
    return Solid("rod", half + start, axes, (1 / widest, taper / widest))
