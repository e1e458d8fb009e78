"""A few numbers that say how a canonical volume looks: its noise, sharpness, contrast, shading and shape.

They depend on the pixels alone, so no model, runtime or precision moves them.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from kneekit.imaging.study import StudyImages

StudyTraits: TypeAlias = dict[str, NDArray[np.float64]]

TRAITS = (
    *["noise"] * 5,
    *["sharpness"] * 2,
    *["contrast"] * 5,
    *["shading"] * 3,
    *["shape"] * 7,
)
"""What each number of :func:`traits_of` tells of. Packages store summaries in this order, so it must not change."""

MOST_SLICES = 8
GRID = 64  # about this many points a side are looked at, however large the image is
BLOCKS = 16  # a side, for shading and shape: a block is about a centimetre wide
BAND_EDGES = (0.1, 0.35, 0.65, 0.9)  # shares of the blocks, from the air to the brightest tissue
GREY_LEVEL = 1.0  # added before a logarithm or a division, so that rounding cannot make a large difference


def study_traits(study: StudyImages) -> StudyTraits:
    """The traits of each slot that a study fills. Close-ups show the same series again, and have none."""
    return {slot: traits_of(study.pixels[slot]) for slot in study.slots}


def traits_of(volume: NDArray[np.uint8]) -> NDArray[np.float64]:
    """One finite number for each of :data:`TRAITS`, from a ``(slices, size, size)`` volume."""
    chosen = np.linspace(0, len(volume) - 1, min(len(volume), MOST_SLICES)).round().astype(int)
    size = volume.shape[-1]
    step = max(1, size // GRID)

    def shifted(down: int, right: int) -> NDArray[np.int16]:
        return volume[chosen, down : size - 2 + down : step, right : size - 2 + right : step].astype(np.int16)

    centre, above, below, left, right = (shifted(*by) for by in ((1, 1), (0, 1), (2, 1), (1, 0), (1, 2)))
    blocks = _block_means(centre)
    roughness = _block_means(np.abs(above + below + left + right - 4 * centre))
    sharpness = [_sharpness(above, centre, below), _sharpness(left, centre, right)]
    noise, contrast = _by_brightness(blocks.ravel(), roughness.ravel())
    return np.array([*noise, *sharpness, *contrast, *_shading(blocks), *_shape(blocks)])


def _by_brightness(blocks: NDArray[np.float64], roughness: NDArray[np.float64]) -> NDArray[np.float64]:
    """For each band of brightness: how rough its smoother blocks are, which hold no edge, and how bright it is."""
    order = np.argsort(blocks, kind="stable")
    order = order[blocks[order] > 0]  # what lies outside the field is black
    bands = np.split(order, (np.array(BAND_EDGES) * len(order)).astype(int))
    found = [(np.sort(roughness[own])[len(own) // 4], blocks[own].mean()) if len(own) else (0, 0) for own in bands]
    return np.asarray(np.log(np.transpose(found) + GREY_LEVEL, dtype=np.float64))


def _sharpness(before: NDArray[np.int16], centre: NDArray[np.int16], after: NDArray[np.int16]) -> float:
    """The change over one pixel, against that over two."""
    return _log_ratio(np.abs(after - centre).mean(), np.abs(after - before).mean())


def _log_ratio(one: float, other: float) -> float:
    return float(np.log((one + GREY_LEVEL) / (other + GREY_LEVEL)))


def _block_means(images: NDArray[np.int16]) -> NDArray[np.float64]:
    side = images.shape[-1]
    count = min(BLOCKS, side)
    belongs = np.arange(side) * count // side == np.arange(count)[:, None]
    averaging = belongs / belongs.sum(1, keepdims=True)
    means: NDArray[np.float64] = averaging @ images.astype(np.float64) @ averaging.T
    return means


def _shading(blocks: NDArray[np.float64]) -> list[float]:
    """Along each axis, how much brighter the bright parts of one half are than those of the other."""
    squares, ratios = blocks**2, []
    for axis in range(3):
        halves = zip(np.array_split(squares, 2, axis), np.array_split(blocks, 2, axis), strict=True)
        ratios.append(_log_ratio(*(square.sum() / (plain.sum() + GREY_LEVEL) for square, plain in halves)))
    return ratios


def _shape(blocks: NDArray[np.float64]) -> list[float]:
    """The change along each axis, between near blocks and over the whole, and the brightness of the middle.

    A joint changes from the thigh to the calf, where a limb's shaft does not.
    """
    spread = blocks.std()
    near = [np.abs(np.diff(blocks, axis=axis)).sum() / blocks.size for axis in range(3)]
    whole = [blocks.std(axis).mean() for axis in range(3)]
    rim = blocks.shape[-1] // 4
    middle = blocks[:, rim : -rim or None, rim : -rim or None].mean()
    return [*(_log_ratio(change, spread) for change in (*near, *whole)), _log_ratio(middle, blocks.mean())]
