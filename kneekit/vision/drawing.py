"""Drawing a contact sheet."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from kneekit.vision.layout import ContactSheet

DRAWING_VERSION = 1  # part of the journal's key: raise it when the same slices would look different
JPEG_QUALITY = 92
LINE_PX, MARGIN_PX = 17, 4
STRIP_PX = 2 * LINE_PX + MARGIN_PX
FONT_SCALE = 0.45
STRIP_GREY, WHITE = 48, 255


def draw_sheet(sheet: ContactSheet, volume: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The sheet, from its slot's ``(slices, size, size)`` volume. Each caption stands above its slice."""
    width, height = sheet.tile_px, STRIP_PX + sheet.tile_px
    canvas = np.zeros((math.ceil(len(sheet.indices) / sheet.columns) * height, sheet.columns * width), np.uint8)
    for place, (index, number) in enumerate(zip(sheet.indices, sheet.numbers, strict=True)):
        top, left = place // sheet.columns * height, place % sheet.columns * width
        canvas[top : top + STRIP_PX, left : left + width] = _strip(sheet.strip(number), width)
        canvas[top + STRIP_PX : top + height, left : left + width] = _resized(volume[index], width)
    return canvas


def as_jpeg(picture: NDArray[np.uint8]) -> bytes:
    """Pixels and nothing else: the file has no metadata."""
    return cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()


def _strip(lines: tuple[str, str], width: int) -> NDArray[np.uint8]:
    strip = np.full((STRIP_PX, width), STRIP_GREY, np.uint8)
    strip[:, 0] = WHITE  # shows where one caption ends and the next begins
    for row, line in enumerate(lines, 1):
        origin = (2 * MARGIN_PX, row * LINE_PX - 2)
        cv2.putText(strip, line, origin, cv2.FONT_HERSHEY_SIMPLEX, FONT_SCALE, (WHITE,), 1, cv2.LINE_AA)
    return strip


def _resized(image: NDArray[np.uint8], size: int) -> NDArray[np.uint8]:
    method = cv2.INTER_AREA if size <= len(image) else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(image, (size, size), interpolation=method), np.uint8)
