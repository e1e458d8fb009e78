"""Padding: a value far from all the others, which marks the pixels that lie outside the imaged field."""

from collections.abc import Sequence

import numpy as np

from kneekit.stacks.records import Pixels

STATED_GAP_SHARE = 0.1  # of the other pixels' range. Many scanners state 0, which is also their darkest real value.
MIN_UNSTATED_GAP = 500  # grey levels
TOP_OF_SIGNED = 2**15 - 1


def padding_range(
    images: Sequence[Pixels], extremes: tuple[float, float], stated: tuple[int, int] | None
) -> tuple[float, float] | None:
    """The lowest and highest value that is padding. ``extremes`` are those of all the images."""
    lowest, highest = extremes
    if stated and stated != (0, 0) and stated[0] <= highest and stated[1] >= lowest:
        rest = _rest(images, stated)
        if rest and _gap(stated, rest) > STATED_GAP_SHARE * (rest[1] - rest[0]):
            return stated
    for value, plausible in ((lowest, lowest <= -MIN_UNSTATED_GAP), (highest, highest >= TOP_OF_SIGNED)):
        rest = _rest(images, (value, value)) if plausible else None
        if rest and _gap((value, value), rest) >= MIN_UNSTATED_GAP:
            magnitudes = value < 0 <= rest[0] <= STATED_GAP_SHARE * rest[1]  # which cannot be negative
            if magnitudes or _gap((value, value), rest) > rest[1] - rest[0]:
                return value, value
    return None


def is_padding(image: Pixels, values: tuple[float, float]) -> Pixels:
    return (image >= values[0]) & (image <= values[1])


def _rest(images: Sequence[Pixels], values: tuple[float, float]) -> tuple[float, float] | None:
    """The range of the other pixels; None if they show nothing."""
    others = [rest for image in images if (rest := image[~is_padding(image, values)]).size]
    if not others:
        return None
    low, high = float(min(map(np.min, others))), float(max(map(np.max, others)))
    return (low, high) if low < high else None


def _gap(a: tuple[float, float], b: tuple[float, float]) -> float:
    return max(a[0] - b[1], b[0] - a[1])
