"""What a stack's pixels say against its headers."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from kneekit.imaging.oriented import spacing_or_assumed
from kneekit.imaging.resample import cropped
from kneekit.imaging.structure import has_sides_exchanged, is_clear_picture, is_noise
from kneekit.notices import Code
from kneekit.stacks.errors import FileError
from kneekit.stacks.records import Frame, Pixels
from kneekit.stacks.stack import Stack

KNEE_WIDTH_MM = 180.0  # wider than a large knee, and narrower than two side by side
TISSUE_SHARE = 0.15  # of the way from air to the brightest tissue: above noise, and below muscle
ONE_KNEE_SHARE = 0.9  # of a slice's tissue lies within that width of its middle, if it shows one knee there


def looks_sound(stack: Stack) -> bool:
    """Whether a stack's middle slice, and its headers, give no reason to look at the rest of its pixels."""
    if stack.may_span_both_knees or stack.rivals:
        return False
    try:
        image = stack.frames[len(stack.frames) // 2].handle.read()
    except FileError:
        return False
    exchanged = stack.grid.rows != stack.grid.columns and has_sides_exchanged(image)
    return not exchanged and is_clear_picture(image, spacing_or_assumed(stack.grid))


def pixel_doubts(
    stack: Stack, middle: Frame, images: list[Pixels], spacing_mm: tuple[float, float]
) -> Iterator[tuple[Code, str]]:
    """``images`` are the kept slices as they are stored, and ``middle`` is the frame of the middle one."""
    if is_noise(images, spacing_mm):
        yield Code.NO_ANATOMY, "shows only noise"
    elif stack.grid.rows != stack.grid.columns and has_sides_exchanged(middle.handle.read()):
        yield Code.NO_ANATOMY, "shows stripes, because its numbers of rows and columns are exchanged"
    with suppress(FileError):  # a duplicate that cannot be decoded is no loss
        if any(not np.array_equal(kept.handle.read(), other.handle.read()) for kept, other in stack.rivals):
            yield Code.MIXED_PASSES, "has different images under one position and number, so it may mix two scans"


def shows_one_central_knee(frame: Frame, image: Pixels, column_mm: float) -> bool:
    """``image`` is the whole of a coronal or axial frame, turned so that its rows run from side to side."""
    rising = (frame.slope > 0) != frame.inverted
    brightness = image.astype(np.float32) * (1 if rising else -1)
    air, bright = np.percentile(brightness, (5, 99))
    tissue = (brightness > max(brightness.mean(), air + TISSUE_SHARE * (bright - air))).sum(axis=0)
    return bool(tissue[cropped(len(tissue), column_mm, KNEE_WIDTH_MM)].sum() >= ONE_KNEE_SHARE * tissue.sum())
