"""Intensity percentiles over a whole sampled stack, so that its slices keep their relative contrast."""

import math
from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from kneekit.stacks.records import Pixels

_HEADROOM = 2  # times the middle slice's brightest value, which another slice seldom exceeds
_SAMPLED = np.s_[::19, ::11]  # a few thousand pixels of a stack, at strides that no picture repeats at
_TAIL_SIGMAS = 5  # of the chance error in a sample's percentile; generous, because neighbouring slices are alike


def value_range(images: Iterable[Pixels]) -> tuple[float, float]:
    """The lowest and the highest value."""
    extremes = [cv2.minMaxLoc(image)[:2] if image.itemsize <= 2 else (image.min(), image.max()) for image in images]
    return float(min(low for low, _ in extremes)), float(max(high for _, high in extremes))


def stack_percentiles(images: Sequence[Pixels], percents: tuple[float, float]) -> tuple[float, float]:
    """Exactly ``np.percentile`` over all the images, at a small part of the cost of sorting them."""
    if can_be_counted(images[0]):
        return Histogram(images).percentiles(percents)
    sample = np.sort(np.concatenate([image[_SAMPLED].ravel() for image in images]))
    low, high = (_from_its_tail(images, percent, sample) for percent in percents)
    return low, high


def can_be_counted(image: Pixels) -> bool:
    """Whether it holds stored integers, which have few enough values for a :class:`Histogram`."""
    return image.itemsize <= 2


class Histogram:
    """How often each value occurs in images of 8-bit or 16-bit integers."""

    def __init__(self, images: Sequence[Pixels]) -> None:
        # To find the range of all the images would take a pass of its own. The middle one nearly always suggests it.
        lowest, highest = value_range([images[len(images) // 2]])
        self._count(images, lowest, min(_HEADROOM * max(highest, 0), np.iinfo(images[0].dtype).max))
        if self._cumulative[-1] != sum(image.size for image in images):
            self._count(images, *value_range(images))

    def _count(self, images: Sequence[Pixels], lowest: float, highest: float) -> None:
        self._origin = origin = min(0, int(lowest))
        bins = int(highest) - origin + 1
        counts = np.zeros(bins)
        for image in images:
            unsigned = image.view(f"u{image.itemsize}")
            counts += cv2.calcHist([unsigned + -origin if origin else unsigned], [0], None, [bins], [0, bins]).ravel()
        self._cumulative = counts.cumsum()

    def value_range(self) -> tuple[float, float]:
        return self.percentiles((0, 100))

    def percentiles(self, percents: tuple[float, float]) -> tuple[float, float]:
        ranks = np.array(percents) / 100 * (self._cumulative[-1] - 1)
        below, above = self._cumulative.searchsorted([np.floor(ranks), np.ceil(ranks)], side="right")
        low, high = self._origin + below + (above - below) * (ranks % 1)
        return float(low), float(high)


def _from_its_tail(images: Sequence[Pixels], percent: float, sample: Pixels) -> float:
    """For floats, such as slabs. A sorted sample tells about where the percentile lies, and only the pixels from
    there outwards are put in order. If the sample has misled, all of them are.
    """
    total = sum(image.size for image in images)
    rank = (total - 1) * (percent / 100)
    expected = min(percent, 100 - percent) / 100 * len(sample)
    reach = min(int(expected + _TAIL_SIGMAS * math.sqrt(expected + 1)), len(sample) - 1)
    beyond, bound = (np.greater, sample[reach]) if percent < 50 else (np.less, sample[-1 - reach])
    tail = np.concatenate([image[~beyond(image, bound)] for image in images])  # which keeps what is no number
    rank_in_tail = rank if percent < 50 else rank - (total - len(tail))
    if 0 <= rank_in_tail <= len(tail) - 1:
        return _at_rank(tail, rank_in_tail)
    return _at_rank(np.concatenate(images, axis=None), rank)


def _at_rank(values: Pixels, rank: float) -> float:
    """Between two neighbours in the order, from the nearer one, as numpy rounds it. ``values`` are rearranged."""
    if np.isnan(values).any():
        return math.nan
    place, share = int(rank), rank % 1
    values.partition(place)
    below, above = values[place], values[math.ceil(rank) :].min()
    step = float(above - below)
    return float(below) + step * share if share < 0.5 else float(above) - step * (1 - share)
