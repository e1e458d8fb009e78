"""Augmentation, drawn apart from its use: the numbers come from the host's keyed generator, the work is the device's.

There is no flip: it would undo the canonical view, and swap medial with lateral.
"""

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from kneekit.recipe import AugmentSettings


def changes_pixels(settings: AugmentSettings) -> bool:
    return bool(settings.rotate_deg or settings.shift or settings.zoom or settings.gamma)


def draw_augmentation(settings: AugmentSettings, slots: int, rng: np.random.Generator) -> NDArray[np.float32]:
    """``(slots, 7)``: an affine map's six numbers and a gamma. All the windows of a slot get the same row."""
    limits = np.array(
        [np.radians(settings.rotate_deg), settings.zoom, 2 * settings.shift, 2 * settings.shift, settings.gamma]
    )
    angle, zoom, x, y, gamma = (rng.uniform(-1, 1, (slots, 5)) * limits).T
    cos, sin = np.cos(angle) / (1 + zoom), np.sin(angle) / (1 + zoom)
    return np.column_stack([cos, -sin, x, sin, cos, y, np.exp(gamma)]).astype(np.float32)


def augment(images: Tensor, draws: Tensor) -> Tensor:
    """Apply one row of draws to each of ``(windows, channels, size, size)`` images; the result is float, 0 to 255."""
    size = images.shape[-1]
    axis = (torch.arange(size, device=images.device) * 2 + 1) / size - 1
    maps = draws[:, :6].view(-1, 1, 1, 2, 3)
    grid = maps[..., 0] * axis[None, None, :, None] + (maps[..., 1] * axis[None, :, None, None] + maps[..., 2])
    moved = F.grid_sample(images / 255, grid, align_corners=False)
    return moved.pow_(draws[:, 6].view(-1, 1, 1, 1)).mul_(255)
