"""Intensity percentiles over a whole sampled stack, so that its slices keep their relative contrast."""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from kneekit.stacks.records import Pixels


def value_range(images: Iterable[Pixels]) -> tuple[float, float]:
    """The lowest and the highest value."""
    extremes = [cv2.minMaxLoc(image)[:2] if image.itemsize <= 2 else (image.min(), image.max()) for image in images]
    return float(min(low for low, _ in extremes)), float(max(high for _, high in extremes))


def stack_percentiles(
    images: Sequence[Pixels], percents: tuple[float, float], extremes: tuple[float, float] | None = None
) -> tuple[float, float]:
    """Exactly ``np.percentile`` over all the images. Stored integers are counted, which is far cheaper than sorting.

    ``extremes`` is their ``value_range``, if that is known already.
    """
    if images[0].dtype.itemsize > 2:
        low, high = np.percentile(np.stack(images), percents, overwrite_input=True)
        return float(low), float(high)
    lowest, highest = extremes or value_range(images)
    origin = min(0, int(lowest))
    bins = int(highest) - origin + 1
    counts = np.zeros(bins)
    for image in images:
        unsigned = image.view(f"u{image.itemsize}")
        counts += cv2.calcHist([unsigned + -origin if origin else unsigned], [0], None, [bins], [0, bins]).ravel()
    cumulative = counts.cumsum()
    ranks = np.array(percents) / 100 * (cumulative[-1] - 1)
    below, above = (np.searchsorted(cumulative, whole, side="right") for whole in (np.floor(ranks), np.ceil(ranks)))
    low, high = origin + below + (above - below) * (ranks % 1)
    return float(low), float(high)
