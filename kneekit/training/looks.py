"""What training shows of a study in one epoch. It depends on the seed, the epoch and the study, and on nothing else."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from kneekit.files.checksums import short_hash
from kneekit.models.parts import augmentations_for, sampler_for
from kneekit.models.sampling import SlotPixels, Window
from kneekit.recipe import Recipe


class TrainingLook(NamedTuple):
    windows: list[Window]
    draws: list[NDArray[np.float32]]
    """``(windows, numbers)`` for each augmentation."""


class RandomLooks:
    def __init__(self, recipe: Recipe) -> None:
        self.recipe, self.sampler, self.augmentations = recipe, sampler_for(recipe), augmentations_for(recipe)

    def draw(self, uid: str, pixels: SlotPixels, epoch: int) -> TrainingLook:
        rng = np.random.default_rng([self.recipe.train.seed, epoch, int(short_hash(uid), 16)])
        windows = self.sampler.for_training(pixels, rng)
        by_slot = [augmentation.draw(len(self.recipe.image.view_names), rng) for augmentation in self.augmentations]
        return TrainingLook(windows, [own[[window.slot for window in windows]].astype(np.float32) for own in by_slot])


def stacked_draws(looks: Sequence[TrainingLook]) -> list[Tensor]:
    """For each augmentation, the draws of all these looks' windows."""
    return [torch.from_numpy(np.concatenate(own)) for own in zip(*(look.draws for look in looks), strict=True)]
