"""The bits of a pixel beyond BitsStored. They are junk to be cleared, unless the image shows that they are not."""

import numpy as np

from kneekit.stacks.records import Pixels

MIN_BORDER_PIXELS = 8  # fewer could all step the same way by chance
ONE_WAY_SHARE = 0.7  # of the steps' total size, that is left when steps up and down cancel
MIN_STEP_SHARE = 1 / 64  # of the stored range; a smooth gradient steps by less


def stored_values(words: Pixels, bits_stored: int, high_bit: int) -> Pixels:
    """Pixel values from a frame's words.

    Values that overflow BitsStored are read whole. So are values that HighBit places at the top of their words: they
    are then a power of two too large, which the intensity scaling cancels.
    """
    width = 8 * words.itemsize
    if bits_stored >= width or not words.size:
        return words
    signed = words.dtype.kind == "i"
    largest = int(words.view(f"u{words.itemsize}").max())
    if largest < 1 << (bits_stored - signed):
        return words
    masked = _low_bits(words, bits_stored)
    if np.array_equal(masked, words):
        return words
    if bits_stored <= high_bit < width:  # many writers leave HighBit at 15 whatever BitsStored is
        whole = _low_bits(words, high_bit + 1)
        low_bits_unused = not (words & ((1 << (high_bit + 1 - bits_stored)) - 1)).any()
        if low_bits_unused or _roughness(whole) < _roughness(masked):
            return whole
    overflows = largest >= 1 << bits_stored and _masking_tears_the_image(words, masked, bits_stored)
    return words if overflows else masked


def _low_bits(words: Pixels, bits: int) -> Pixels:
    """The higher bits are cleared, or filled with the sign."""
    unused = 8 * words.itemsize - bits
    return (words << unused) >> unused


def _roughness(image: Pixels) -> float:
    """The mean step between neighbours, as a share of the image's spread: about 1 for noise, and less for anatomy."""
    values = image.astype(np.float32)
    spread = float(np.abs(values - values.mean()).mean())
    return float(np.abs(np.diff(values.ravel())).mean()) / spread if spread else np.inf


def _masking_tears_the_image(words: Pixels, masked: Pixels, bits_stored: int) -> bool:
    """Junk has nothing to do with the low bits. Real high bits do: where they rise, the low bits jump, all one way."""
    high = words.astype(np.int64) - masked
    low = masked.astype(np.int64)
    rises = np.concatenate([np.diff(high, axis=axis).ravel() for axis in (0, 1)])
    steps = np.concatenate([np.diff(low, axis=axis).ravel() for axis in (0, 1)])
    border = rises != 0
    low_steps = steps[border] * np.sign(rises[border])
    total = np.abs(low_steps).sum()
    if np.abs(steps + rises)[border].sum() < total:  # the image is smoother with the high bits than without
        return True
    large = total > MIN_STEP_SHARE * (1 << bits_stored) * len(low_steps)
    return bool(len(low_steps) >= MIN_BORDER_PIXELS and large and abs(low_steps.sum()) > ONE_WAY_SHARE * total)
