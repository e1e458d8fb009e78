"""A square crop in millimetres, resampled without aliasing. It pads, and is never skipped."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from kneekit.stacks.records import Pixels

MIN_BLUR_PX = 0.25  # a narrower Gaussian gives each neighbour under 0.04% of the weight
_ROUNDING_PX = 1e-3  # so that the last digit of a spacing does not add or drop a row


def cropped(length: int, spacing_mm: float, crop_mm: float, shift_mm: float = 0.0) -> slice:
    """The pixels of one axis that a crop touches, if its centre lies ``shift_mm`` past the image's."""
    margin, shift = (length - crop_mm / spacing_mm) / 2, shift_mm / spacing_mm
    before, after = (max(0, math.floor(own + _ROUNDING_PX)) for own in (margin + shift, margin - shift))
    return slice(before, length - after)


def is_padded(field_mm: float, crop_mm: float, size: int) -> bool:
    """Whether a field is too small for a crop, wherever that lies."""
    return _padding(field_mm / crop_mm * size / 2, size) > 0


def _padding(reach_px: float, size: int) -> int:
    """How many output pixels on one side stay black, if the field ends ``reach_px`` of them from the crop's centre."""
    return min(max(0, math.ceil((size - 1) / 2 - reach_px - _ROUNDING_PX)), (size - 1) // 2)


class Resampler:
    """Maps images of one shape and spacing (between rows, between columns) to ``size`` pixels over ``crop_mm``.

    The crop's centre lies ``shift_mm`` down and across from the image's, and within the image.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        spacing_mm: tuple[float, float],
        crop_mm: float,
        size: int,
        shift_mm: tuple[float, float] = (0, 0),
    ) -> None:
        ratios = [crop_mm / size / spacing for spacing in spacing_mm]  # source pixels to an output pixel
        inside, starts = [], []
        for length, ratio, shift, spacing in zip(shape, ratios, shift_mm, spacing_mm, strict=True):
            shift_px = shift / spacing
            before, after = (_padding((length / 2 + own) / ratio, size) for own in (shift_px, -shift_px))
            inside.append(slice(before, size - after))
            starts.append((length - 1) / 2 + shift_px + (before - (size - 1) / 2) * ratio)
        self._inside = tuple(inside)
        self._width_height = inside[1].stop - inside[1].start, inside[0].stop - inside[0].start
        self._source_of = np.array([[ratios[1], 0, starts[1]], [0, ratios[0], starts[0]]])
        self._kernels = [_gaussian(ratio) for ratio in ratios]

    def render(self, image: Pixels, black: float, white: float, out: NDArray[np.uint8]) -> None:
        """Resample into ``out``, mapping the value ``black`` to 0 and ``white`` to 255."""
        values: Pixels = image.astype(np.float32)
        down, across = self._kernels
        if len(down) > 1 or len(across) > 1:
            # In place, because a second image would not fit in the processor's cache.
            values = cv2.sepFilter2D(values, -1, across, down, dst=values, borderType=cv2.BORDER_REPLICATE)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        values = cv2.warpAffine(
            values, self._source_of, self._width_height, flags=flags, borderMode=cv2.BORDER_REPLICATE
        )
        gain = 255 / (white - black)
        if values.shape != out.shape:
            out.fill(0)
        cv2.addWeighted(values, gain, values, 0, -black * gain, dst=out[self._inside], dtype=cv2.CV_8U)


def _gaussian(ratio: float) -> Pixels:
    """The blur that widens a source pixel's own, of half a pixel, to half an output pixel."""
    sigma = math.sqrt(max(ratio**2 - 1, 0)) / 2
    radius = math.ceil(2.5 * sigma - 0.25) if sigma >= MIN_BLUR_PX else 0
    return cv2.getGaussianKernel(2 * radius + 1, sigma, cv2.CV_32F)
