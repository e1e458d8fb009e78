"""Whether pixels form a picture. In anatomy, neighbours are alike; in noise and in misread rows they are not."""

import math
from collections.abc import Sequence

import numpy as np

from kneekit.stacks.records import Pixels

SAMPLE_MM = 3.0  # further than a scanner's filters spread noise, and nearer than the knee's large parts
MIN_SAMPLES = 1000  # fewer cannot tell a faint picture from chance
CLEAR_CORRELATION = 0.3  # anatomy has 0.7 or more, so one slice is nearly always enough
NOISE_CORRELATION = 0.03
CHANCE_SIGMAS = 4.0
SAMPLE_STRIDE = 7  # pixels
TORN_SHARE = 0.3  # of the image's spread: the step between rows that do not belong together
MENDED_SHARE = 0.4  # of that step: what is left of it when the rows are read at their real length


def is_clear_picture(image: Pixels, spacing_mm: tuple[float, float]) -> bool:
    """Whether one image is, beyond doubt, neither blank nor noise."""
    samples = _sampled([image], spacing_mm)
    return min(samples.shape[1:]) > 1 and _correlation(samples) > CLEAR_CORRELATION


def is_noise(images: Sequence[Pixels], spacing_mm: tuple[float, float]) -> bool:
    """Whether nothing in the images is alike over a few millimetres."""
    if is_clear_picture(images[len(images) // 2], spacing_mm):
        return False
    samples = _sampled(images, spacing_mm)
    if min(samples.shape[1:]) < 2:
        return False
    mostly_flat = np.mean(samples[:, 1:] == samples[:, :-1]) > 0.5  # as a few marks on a plain ground are
    if samples.size < MIN_SAMPLES or mostly_flat:
        return False
    return abs(_correlation(samples)) < max(NOISE_CORRELATION, CHANCE_SIGMAS / math.sqrt(2 * samples.size))


def _sampled(images: Sequence[Pixels], spacing_mm: tuple[float, float]) -> Pixels:
    down, across = (max(1, round(SAMPLE_MM / spacing)) for spacing in spacing_mm)
    return np.array([image[::down, ::across] for image in images])


def _correlation(samples: Pixels) -> float:
    """Between neighbours, in ``(slices, rows, columns)``."""
    values = samples.astype(np.float32)
    values -= values.mean(axis=(1, 2), keepdims=True)
    pairs = (values, values), (values[:, 1:], values[:, :-1]), (values[:, :, 1:], values[:, :, :-1])
    variance, down, across = (float(np.vdot(first, second)) / first.size for first, second in pairs)
    return (down + across) / 2 / variance if variance else 0.0


def has_sides_exchanged(image: Pixels) -> bool:
    """Whether a whole frame is a picture only when it is read with its numbers of rows and columns exchanged."""
    rows, columns = image.shape
    flat = image.ravel()
    places = np.arange(0, flat.size - max(rows, columns), SAMPLE_STRIDE)
    if not places.size:
        return False
    values = flat[places].astype(np.float32)
    stated, exchanged = (float(np.abs(flat[places + width] - values).mean()) for width in (columns, rows))
    return stated > TORN_SHARE * float(values.std()) and exchanged < MENDED_SHARE * stated
