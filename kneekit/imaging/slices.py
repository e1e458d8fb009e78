"""Which slices of a stack are kept, and which thin ones are averaged into a slab."""

from collections.abc import Sequence

import numpy as np

from kneekit.recipe import ImageSettings
from kneekit.stacks.grouping import SAME_POSITION_MM, step_mm

_TIE = 1e-6  # a target halfway between two slices takes the later one, whatever rounding did to it


def is_thin(step: float | None, slab_mm: float) -> bool:
    """Whether at least two slices fit in a slab."""
    return step is not None and step <= slab_mm / 2 + SAME_POSITION_MM


def choose_slabs(distances_mm: Sequence[float], settings: ImageSettings) -> list[list[int]]:
    """For each slice of the output, the indices of the stack's slices that are averaged into it.

    ``distances_mm`` rise from 0 in the canonical direction. Choosing by distance, not by index, keeps a gap from
    shifting everything behind it, and choosing after mirroring gives both knees the same slices.
    """
    step = step_mm(distances_mm) or 1.0
    steps = np.round(np.asarray(distances_mm) / step * 4) / 4  # in quarter steps, which header rounding cannot move
    slabs, places = [[index] for index in range(len(steps))], steps
    if len(steps) > 1 and is_thin(step, settings.slab_mm):
        slabs, places = _merged(steps, round(settings.slab_mm / step))
    if settings.keep == "all":
        return slabs if len(slabs) <= settings.slices else [slabs[i] for i in _spread(places, settings.slices, (0, 1))]
    return [slabs[index] for index in _spread(places, settings.slices, settings.band)]


def _merged(steps: np.ndarray, thickness: int) -> tuple[list[list[int]], np.ndarray]:
    """Whole slabs of ``thickness`` steps, centred on the stack, and the number of each."""
    length = round(steps[-1]) + 1
    count = max(1, length // thickness)
    numbers = (np.round(steps).astype(int) - max(0, length - count * thickness) // 2) // thickness
    filled = [number for number in sorted(set(numbers)) if 0 <= number < count] or [numbers[0]]
    return [np.flatnonzero(numbers == number).tolist() for number in filled], np.array(filled) - filled[0]


def _spread(places: np.ndarray, count: int, band: tuple[float, float]) -> list[int]:
    """The indices of ``count`` places spread evenly over a band, repeating one only if there are too few."""
    length = float(places[-1])
    span = min(length, max((band[1] - band[0]) * length, count - 1))
    start = min(max((band[0] + band[1]) * length / 2 - span / 2, 0), length - span)
    targets = np.linspace(start, start + span, count) if count > 1 else np.array([start + span / 2])
    chosen = np.abs(places - (targets[:, None] + _TIE)).argmin(axis=1)
    if len(places) >= count:  # at a gap, two targets can fall on one slice
        order = np.arange(count)
        chosen = np.minimum(np.maximum.accumulate(chosen - order), len(places) - count) + order
    return [int(index) for index in chosen]
