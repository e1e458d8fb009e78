"""Paint parts onto a grid, then add what a scanner adds."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from kneekit.synth.grid import SLICES, VoxelGrid
from kneekit.synth.shapes import Field, Part, Solid
from kneekit.synth.tissues import SignalMix

SAMPLE_EVERY_MM = 6.0  # a thicker slice is the mean of several planes, so that thin structures are not stepped over
BLOCK_VOXELS = 2**16  # painted at a time, so that the temporaries stay in the processor's cache
MAX_STORED = 4095  # twelve bits


def render(parts: Sequence[Part], grid: VoxelGrid, contrast: SignalMix) -> Field:
    """The noiseless signal, of ``grid.shape``, with the grid in the parts' own coordinates."""
    slices, rows, columns = grid.shape
    samples = math.ceil(grid.spacing_mm[0] / SAMPLE_EVERY_MM)
    steps = grid.steps_mm / [[samples], [1], [1]]
    fine = VoxelGrid((slices * samples, rows, columns), grid.origin_mm - (samples - 1) / 2 * steps[0], steps)
    canvas = _Canvas(fine)
    for part in parts:
        canvas.paint(part, part.tissue.signal(contrast))
    if samples == 1:
        return canvas.signal
    return np.asarray(canvas.signal.reshape(slices, samples, rows, columns).mean(axis=1))


class _Canvas:
    def __init__(self, grid: VoxelGrid) -> None:
        self.signal = np.zeros(grid.shape, np.float32)
        self._grid = grid
        self._to_index = np.linalg.inv(grid.steps_mm.T)
        self._edge_mm = max(float(grid.spacing_mm[1:].max()), 0.7)  # edges fade over a pixel, against aliasing
        self._indices = np.arange(max(grid.shape), dtype=np.float32)

    def paint(self, part: Part, value: float) -> None:
        """Touch only the part's bounding box."""
        centre = self._to_index @ (part.solid.centre_mm - self._grid.origin_mm)
        reach = np.abs(self._to_index @ part.solid.axes_mm).sum(axis=1) + 0.5
        first, rows, columns = (
            slice(max(0, math.ceil(middle - half)), max(0, min(size, math.floor(middle + half) + 1)))
            for middle, half, size in zip(centre.tolist(), reach.tolist(), self._grid.shape, strict=True)
        )
        if rows.start >= rows.stop or columns.start >= columns.stop:
            return
        at_once = max(1, BLOCK_VOXELS // ((rows.stop - rows.start) * (columns.stop - columns.start)))
        for start in range(first.start, first.stop, at_once):
            box = (slice(start, min(start + at_once, first.stop)), rows, columns)
            if part.planes == 1:
                cover = self._cover(part, box)
            else:
                shares = (np.arange(part.planes) + 0.5) / part.planes - 0.5
                moves_mm = shares[:, None] * self._grid.steps_mm[SLICES]
                cover = np.mean([self._cover(part.moved(move_mm), box) for move_mm in moves_mm], axis=0)
            cover *= value - self.signal[box]
            self.signal[box] += cover

    def _cover(self, part: Part, box: tuple[slice, slice, slice]) -> Field:
        """How much of each voxel the part hides, from 0 to its opacity."""
        cover = self._depth_mm(part.solid, box)
        if part.within:
            cover = np.minimum(cover, np.maximum.reduce([self._depth_mm(solid, box) for solid in part.within]))
        cover *= part.opacity / self._edge_mm
        cover += part.opacity / 2
        return cover.clip(0, part.opacity, out=cover)

    def _depth_mm(self, solid: Solid, box: tuple[slice, slice, slice]) -> Field:
        to_unit = (solid.axes_mm / (solid.axes_mm**2).sum(axis=0)).T  # the axes are perpendicular
        offsets = (to_unit @ (self._grid.origin_mm - solid.centre_mm)).astype(np.float32)[:, None, None, None]
        steps = (self._grid.steps_mm @ to_unit.T).astype(np.float32)[:, :, None, None, None]
        slices, rows, columns = (self._indices[span] for span in box)
        u, v, w = (steps[1] * rows[:, None] + steps[2] * columns) + (offsets + steps[0] * slices[:, None, None])
        return solid.depth_mm(u, v, w)


def bias_field(shape: tuple[int, int, int], strength: float, rng: np.random.Generator) -> Field:
    """A smooth factor on the signal. Its logarithm is a random parabola along each axis, and 0 at the centre."""
    factors = []
    for size, (slope, curvature) in zip(shape, rng.uniform(-strength, strength, (3, 2)), strict=True):
        place = np.linspace(-1, 1, size)
        factors.append(np.exp(slope * place + curvature * place**2).astype(np.float32))
    slices, rows, columns = factors
    return np.asarray(slices[:, None, None] * np.outer(rows, columns))


def acquire(signal: Field, gain: float, noise: float, rng: np.random.Generator) -> NDArray[np.uint16]:
    """Twelve-bit magnitude images, with a coil's uneven sensitivity and noise of this standard deviation."""
    _, rows, columns = signal.shape
    down, across = rng.uniform(-0.07, 0.07, 2)
    coil = 1 + np.linspace(-down, down, rows)[:, None] + np.linspace(-across, across, columns)
    sensitivity = (gain * coil).astype(np.float32)
    stored = np.empty(signal.shape, np.uint16)
    for index, image in enumerate(signal):
        noisy = image * sensitivity + rng.standard_normal(image.shape, np.float32) * (noise * gain)
        stored[index] = np.minimum(np.abs(noisy), MAX_STORED)
    return stored
