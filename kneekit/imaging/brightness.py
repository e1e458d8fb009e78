"""From stored values to brightness: one image a slab, all on one scale, and the values that become black and white."""

import numpy as np

from kneekit.imaging.intensity import Histogram, can_be_counted, stack_percentiles, value_range
from kneekit.imaging.padding import is_padding, padding_range
from kneekit.stacks.records import Frame, Pixels

EVERYWHERE = (slice(None), slice(None))


def windowed(
    frames: tuple[Frame, ...],
    slabs: list[list[int]],
    crops: dict[int, Pixels],
    percents: tuple[float, float],
    counted: tuple[slice, slice] = EVERYWHERE,
) -> tuple[list[Pixels], float, float]:
    """One image a slab, and the values that become black and white. Padding is not counted, and becomes black.

    The percentiles are those of the rows and columns that are ``counted``.
    """
    images, rising = _comparable(frames, slabs, crops)
    percents = percents if rising else (100 - percents[0], 100 - percents[1])
    stored = [crops[index] for index in {index for slab in slabs for index in slab}]
    in_crop = [image[counted] for image in images]
    histogram = Histogram(in_crop) if can_be_counted(images[0]) else None
    extremes = histogram.value_range() if histogram and in_crop[0].shape == images[0].shape else value_range(stored)
    padding = padding_range(stored, extremes, frames[slabs[0][0]].padding)
    if padding is None:
        return images, *(histogram.percentiles(percents) if histogram else stack_percentiles(in_crop, percents))
    outside = [np.any([is_padding(crops[index], padding) for index in slab], axis=0) for slab in slabs]
    inside = np.concatenate([image[counted][~mask[counted]] for image, mask in zip(images, outside, strict=True)])
    if not inside.size:
        return images, 0.0, 0.0
    black, white = stack_percentiles([inside[None]], percents)
    return [np.where(mask, black, image) for image, mask in zip(images, outside, strict=True)], black, white


def _comparable(
    frames: tuple[Frame, ...], slabs: list[list[int]], crops: dict[int, Pixels]
) -> tuple[list[Pixels], bool]:
    """One image a slab, all on one scale, and whether brightness rises with the value.

    Percentiles cancel a rescale that all the frames share, so those stay stored integers, which are quick to count.
    """
    used = [index for slab in slabs for index in slab]
    scales = {index: (frames[index].slope, frames[index].intercept) for index in used}
    real_world = {index: scale for index in used if (scale := frames[index].real_world_scale)}
    if len(set(scales.values())) == 1 and real_world.keys() == scales.keys():
        scales = real_world
    kinds = {(scales[index], frames[index].inverted, crops[index].dtype) for index in used}
    if len(kinds) == 1 and len(used) == len(slabs):
        (slope, _), inverted, _ = kinds.pop()
        return [crops[index] for index in used], (slope > 0) != inverted

    def brightness(index: int) -> Pixels:
        slope, intercept = scales[index]
        sign = -1 if frames[index].inverted else 1
        if (sign * slope, intercept) == (1, 0):
            return crops[index]
        return crops[index].astype(np.float32) * (sign * slope) + sign * intercept

    return [_mean([brightness(index) for index in slab]) for slab in slabs], True


def _mean(images: list[Pixels]) -> Pixels:
    """In float32, added up in their order and in place."""
    total = images[0].astype(np.float32)
    for image in images[1:]:
        np.add(total, image, out=total, dtype=np.float32)
    total /= len(images)
    return total
