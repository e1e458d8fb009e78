"""The preprocessing's answer to fixed series, which shows when other code would make other pixels.

The probes are closed-form, so they are the same on every machine and in every version of every library.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from pydantic import BaseModel, ConfigDict

from kneekit.imaging.decisions import decisions_digest
from kneekit.imaging.knee_finder import Thumbnails, find_knee
from kneekit.imaging.oriented import MIDDLE, Offset
from kneekit.imaging.volume import render_volume
from kneekit.recipe import ImageSettings
from kneekit.stacks.records import Acquisition, Frame, Grid, Pixels, Vector
from kneekit.stacks.stack import stacks_of
from kneekit.vocabulary import Plane, Side

PREPROCESSING_VERSION = 1
"""Raised whenever the same files and settings would give other pixels or other slots."""

DECISIONS_OF_FIRST_RELEASE = "849e660b383c32fc"
"""What kneekit 0.1.0 decides. Its fingerprints did not store this."""

# OpenCV's versions differ by a grey level in some pixels, and by far less in a block's mean. A changed percentile,
# crop, slice or flip moves some block by several levels.
PIXEL_TOLERANCE = 0.75

_BLOCKS = 3
_OFF_CENTRE = Offset(4, 11, -7)
_ROWS, _COLUMNS, _SLICES, _STEP_MM = 72, 88, 21, 3.5
_PROBES: tuple[tuple[Plane, Side, tuple[Vector, Vector], Vector], ...] = (
    (Plane.SAGITTAL, Side.LEFT, ((0, 1, 0), (0, 0, 1)), (1, 0, 0)),
    (Plane.CORONAL, Side.RIGHT, ((0, 0, -1), (1, 0, 0)), (0, 1, 0)),
    (Plane.AXIAL, Side.LEFT, ((0, -1, 0), (1, 0, 0)), (0, 0, 1)),
)


class PixelFingerprint(BaseModel):
    model_config = ConfigDict(frozen=True)

    version: int
    block_means: tuple[float, ...]
    decisions: str = DECISIONS_OF_FIRST_RELEASE
    """See :mod:`kneekit.imaging.decisions`."""

    def matches(self, other: "PixelFingerprint") -> bool:
        same_rules = (self.version, self.decisions) == (other.version, other.decisions)
        comparable = same_rules and len(self.block_means) == len(other.block_means)
        return comparable and np.allclose(self.block_means, other.block_means, rtol=0, atol=PIXEL_TOLERANCE)


@lru_cache(maxsize=16)
def pixel_fingerprint(settings: ImageSettings) -> PixelFingerprint:
    """Block means of the first and last kept slice of three probe series, one in each plane.

    Where the settings use them, those of the close-ups follow, and the millimetres at which a probe's knee is found.
    """
    means: list[float] = []
    for plane, side, axes, (x, y, z) in _PROBES:
        grid = Grid(_ROWS, _COLUMNS, (2.1, 1.9), axes)
        frames = [
            Frame("", Acquisition(), grid, _Waves(index), (x * at, y * at, z * at), frame_index=index)
            for index, at in enumerate(_STEP_MM * step for step in range(1, _SLICES + 1))
        ]
        slots = [slot.name for slot in settings.slots if slot.plane is plane]
        close_ups = [close_up for close_up in settings.close_ups if close_up.slot in slots]
        centre = _OFF_CENTRE if settings.centre == "knee" else MIDDLE
        volume = render_volume(stacks_of(frames)[0], plane, side, settings, centre, close_ups)
        for image in () if volume.pixels is None else volume.pixels[[0, -1]]:
            means += _block_means(image)
        for close_up in volume.close_ups.values():
            means += _block_means(close_up.pixels[0])
        if settings.centre == "knee":
            means += [round(place_mm or 0, 2) for place_mm in find_knee(_probe_knee(), np.zeros(1), plane)]
    return PixelFingerprint(version=PREPROCESSING_VERSION, block_means=tuple(means), decisions=decisions_digest())


def _block_means(image: Pixels) -> list[float]:
    bands = np.array_split(image, _BLOCKS)
    return [round(float(block.mean()), 2) for band in bands for block in np.array_split(band, _BLOCKS, axis=1)]


def _probe_knee() -> Thumbnails:
    """A wide leg to one side, with upright stripes, and with level ones in a band below the middle."""
    row, column = np.ogrid[:_ROWS, :_COLUMNS]
    stripes = np.where(abs(row - 44) < 5, np.cos(2 * row), np.cos(2 * column))
    return np.asarray(((column >= 12) & (column < 82)) * (0.6 + 0.3 * stripes), np.float32)[None]


@dataclass(frozen=True)
class _Waves:
    """A probe's pixels: waves with no symmetry that move and brighten from slice to slice."""

    index: int

    def read(self, rows: slice = slice(None), /) -> Pixels:
        row, column = np.ogrid[:_ROWS, :_COLUMNS]
        phase = 0.9 * self.index
        waves = np.sin(row / 7 + phase) * np.cos(column / 9 - phase / 2) + row / _ROWS + (column / _COLUMNS) ** 2
        return np.asarray(np.round((waves + 1.5) * (400 + 15 * self.index)), np.uint16)[rows]
