"""The augmentation ``affine``: a rotation, a zoom, a shift and a gamma, within the limits in the recipe."""

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from kneekit.models.augmentations import Augmentation
from kneekit.recipe import AugmentSettings


class Affine(Augmentation):
    def __init__(self, settings: AugmentSettings) -> None:
        super().__init__(settings)
        shift = 2 * settings.shift  # the sampling grid runs from -1 to 1
        self.limits = np.array([np.radians(settings.rotate_deg), settings.zoom, shift, shift, settings.gamma])
        self.changes_pixels = bool(self.limits.any())

    def draw(self, slots: int, rng: np.random.Generator) -> NDArray[np.floating]:
        """``(slots, 7)``: an affine map's six numbers and a gamma."""
        angle, zoom, x, y, gamma = (rng.uniform(-1, 1, (slots, 5)) * self.limits).T
        cos, sin = np.cos(angle) / (1 + zoom), np.sin(angle) / (1 + zoom)
        return np.column_stack([cos, -sin, x, sin, cos, y, np.exp(gamma)])

    def apply(self, images: Tensor, draws: Tensor) -> Tensor:
        size = images.shape[-1]
        axis = (torch.arange(size, device=images.device) * 2 + 1) / size - 1
        maps = draws[:, :6].view(-1, 1, 1, 2, 3)
        grid = maps[..., 0] * axis[None, None, :, None] + (maps[..., 1] * axis[None, :, None, None] + maps[..., 2])
        moved = F.grid_sample(images / 255, grid, align_corners=False)
        return moved.clamp_(min=0).pow_(draws[:, 6].view(-1, 1, 1, 1)).mul_(255)
