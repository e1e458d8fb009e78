"""A square crop in millimetres, centred on the image, resampled without aliasing. It pads, and is never skipped."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from kneekit.stacks.records import Pixels

MIN_BLUR_PX = 0.25  # a narrower Gaussian gives each neighbour under 0.04% of the weight
_ROUNDING_PX = 1e-3  # so that the last digit of a spacing does not add or drop a row


def cropped(length: int, spacing_mm: float, crop_mm: float) -> slice:
    """The pixels of one axis that the crop touches. Symmetric, so that it commutes with a flip."""
    margin = max(0, math.floor((length - crop_mm / spacing_mm) / 2 + _ROUNDING_PX))
    return slice(margin, length - margin)


class Resampler:
    """Maps images of one shape and spacing (between rows, between columns) to ``size`` pixels over ``crop_mm``."""

    def __init__(self, shape: tuple[int, ...], spacing_mm: tuple[float, float], crop_mm: float, size: int) -> None:
        ratios = [crop_mm / size / spacing for spacing in spacing_mm]  # source pixels to an output pixel
        # Output pixels whose centres lie outside the field stay black.
        pads = [max(0, math.ceil((size - 1 - n / r) / 2 - _ROUNDING_PX)) for n, r in zip(shape, ratios, strict=True)]
        pads = [min(pad, (size - 1) // 2) for pad in pads]
        starts = [(n - 1) / 2 + (pad - (size - 1) / 2) * r for n, r, pad in zip(shape, ratios, pads, strict=True)]
        self.padded = any(pads)
        self._inside = np.s_[pads[0] : size - pads[0], pads[1] : size - pads[1]]
        self._width_height = size - 2 * pads[1], size - 2 * pads[0]
        self._source_of = np.array([[ratios[1], 0, starts[1]], [0, ratios[0], starts[0]]])
        self._kernels = [_gaussian(ratio) for ratio in ratios]

    def render(self, image: Pixels, black: float, white: float, out: NDArray[np.uint8]) -> None:
        """Resample into the zeroed ``out``, mapping the value ``black`` to 0 and ``white`` to 255."""
        values: Pixels = image.astype(np.float32, copy=False)
        down, across = self._kernels
        if len(down) > 1 or len(across) > 1:
            values = cv2.sepFilter2D(values, -1, across, down, borderType=cv2.BORDER_REPLICATE)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        values = cv2.warpAffine(
            values, self._source_of, self._width_height, flags=flags, borderMode=cv2.BORDER_REPLICATE
        )
        gain = 255 / (white - black)
        out[self._inside] = cv2.addWeighted(values, gain, values, 0, -black * gain, dtype=cv2.CV_8U)


def _gaussian(ratio: float) -> Pixels:
    """The blur that widens a source pixel's own, of half a pixel, to half an output pixel."""
    sigma = math.sqrt(max(ratio**2 - 1, 0)) / 2
    radius = math.ceil(2.5 * sigma - 0.25) if sigma >= MIN_BLUR_PX else 0
    return cv2.getGaussianKernel(2 * radius + 1, sigma, cv2.CV_32F)
