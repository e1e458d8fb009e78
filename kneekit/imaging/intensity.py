"""Intensity percentiles over a whole sampled stack, so that its slices keep their relative contrast."""

from collections.abc import Sequence

import cv2
import numpy as np

from kneekit.stacks.records import Pixels


def stack_percentiles(images: Sequence[Pixels], percents: tuple[float, float]) -> tuple[float, float]:
    """Exactly ``np.percentile`` over all the images. Stored integers are counted, which is far cheaper than sorting."""
    if images[0].dtype.itemsize > 2:
        low, high = np.percentile(np.stack(images), percents, overwrite_input=True)
        return float(low), float(high)
    extremes = [cv2.minMaxLoc(image)[:2] for image in images]
    origin = min(0, int(min(low for low, _ in extremes)))
    bins = int(max(high for _, high in extremes)) - origin + 1
    counts = np.zeros(bins)
    for image in images:
        unsigned = image.view(f"u{image.itemsize}")
        counts += cv2.calcHist([unsigned + -origin if origin else unsigned], [0], None, [bins], [0, bins]).ravel()
    cumulative = counts.cumsum()
    ranks = np.array(percents) / 100 * (cumulative[-1] - 1)
    below, above = (np.searchsorted(cumulative, whole, side="right") for whole in (np.floor(ranks), np.ceil(ranks)))
    low, high = origin + below + (above - below) * (ranks % 1)
    return float(low), float(high)
