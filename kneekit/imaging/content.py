"""Knowing a scan by its pixels, whatever UIDs and patient's ID it was exported under."""

from collections.abc import Iterable

import numpy as np
import xxhash
from numpy.typing import NDArray

MIN_GREY_LEVELS = 8  # anatomy has over a hundred; a blank or a placeholder, which many studies may share, has a few
SAMPLED_PIXELS = 4096


def content_keys(volumes: Iterable[NDArray[np.uint8]]) -> tuple[str, ...]:
    """A digest of each canonical volume that shows something. Two studies that share one hold the same scan.

    The digests survive new identifiers, lossless re-encoding and the loss of other series. They can be compared only
    between studies that were prepared with the same image settings.
    """
    return tuple(xxhash.xxh3_128_hexdigest(volume.ravel().data) for volume in volumes if _shows_something(volume))


def _shows_something(volume: NDArray[np.uint8]) -> bool:
    places = np.linspace(0, volume.size - 1, SAMPLED_PIXELS).astype(int)
    return len(set(volume.ravel()[places].tobytes())) >= MIN_GREY_LEVELS
