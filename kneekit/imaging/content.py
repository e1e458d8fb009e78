"""Knowing a scan by its pixels, whatever UIDs and patient's ID it was exported under."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np
import xxhash
from numpy.typing import NDArray

MIN_GREY_LEVELS = 8  # anatomy has over a hundred; a blank or a placeholder, which many studies may share, has a few
SAMPLED_PIXELS = 4096
_FIRST_LOOK_STRIDE = 67


def content_keys(volumes: Iterable[NDArray[np.uint8]]) -> tuple[str, ...]:
    """A digest of each canonical volume that shows something. Two studies that share one hold the same scan.

    The digests survive new identifiers, lossless re-encoding and the loss of other series. They can be compared only
    between studies that were prepared with the same image settings.
    """
    return tuple(xxhash.xxh3_128_hexdigest(volume.ravel().data) for volume in volumes if _shows_something(volume))


def _shows_something(volume: NDArray[np.uint8]) -> bool:
    """The volume is no longer in the processor's cache, so a few of the places are tried first."""
    places, values = _places(volume.size), volume.ravel()
    return any(len(set(values[own].tobytes())) >= MIN_GREY_LEVELS for own in (places[::_FIRST_LOOK_STRIDE], places))


@lru_cache(maxsize=16)
def _places(size: int) -> NDArray[np.int64]:
    return np.linspace(0, size - 1, SAMPLED_PIXELS).astype(np.int64)
