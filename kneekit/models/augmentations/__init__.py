"""Augmentations, drawn apart from their use: the numbers come from a keyed generator, and the work is the device's."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from kneekit.recipe import AugmentSettings


class Augmentation:
    """Subclass this, with ``__init__(self, settings, ...)``. Its other arguments come from ``augment.options.<name>``.

    Never mirror an image: that would undo the canonical view, and exchange medial and lateral.
    """

    changes_pixels = True
    """If false, it is skipped."""

    def __init__(self, settings: AugmentSettings) -> None:
        self.settings = settings

    def draw(self, slots: int, rng: np.random.Generator) -> NDArray[np.floating]:
        """``(slots, numbers)``: all that is random for one study. Every window of a slot gets that slot's row."""
        raise NotImplementedError

    def apply(self, images: Tensor, draws: Tensor) -> Tensor:
        """Change ``(windows, channels, size, size)`` floats from 0 to 255, each image by its row of ``draws``."""
        raise NotImplementedError


def augmented(images: Tensor, augmentations: Sequence[Augmentation], draws: Sequence[Tensor]) -> Tensor:
    """Apply each in turn, on the images' device."""
    for augmentation, own in zip(augmentations, draws, strict=True):
        images = augmentation.apply(images.float(), own.to(images.device, non_blocking=True))
    return images
