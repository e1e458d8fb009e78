"""A ragged batch: each row is one look at a study, made of however many windows that study has."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from kneekit.models.sampling import Window


@dataclass(frozen=True)
class Bag:
    """Only windows that exist are stored, so an absent slot is never encoded."""

    images: Tensor
    """``(windows, channels, size, size)``, from 0 to 255."""
    place: Tensor
    """``(windows,)``: each image's index in the flattened ``(rows, width)`` tables below."""
    present: Tensor
    """``(rows, width)``: true for a real window, and false for padding. ``width`` is the most windows in any row."""
    slot: Tensor
    """``(rows, width)``: each window's slot or close-up, as a number below ``HeadSpec.slots``. Padding has 0."""
    position: Tensor
    """``(rows, width)``: where each window's middle lies along its stack, from 0 to 1. Padding has 0."""

    def to(self, device: torch.device) -> "Bag":
        later = device.type == "cuda"  # a copy to the host that is not waited for may be read before it has arrived
        return Bag(**{name: tensor.to(device, non_blocking=later) for name, tensor in vars(self).items()})

    def with_images(self, images: Tensor) -> "Bag":
        return replace(self, images=images)

    def padded(self, features: Tensor) -> Tensor:
        """``(windows, ...)`` as ``(rows, width, ...)``, with zeros where nothing is present."""
        table = features.new_zeros(self.present.numel(), *features.shape[1:]).index_copy(0, self.place, features)
        return table.view(*self.present.shape, *features.shape[1:])


def make_bag(rows: Sequence[Sequence[Window]], *, pinned: bool = False) -> Bag:
    """Copy windows into one batch. A stack shorter than a window repeats its last slice."""
    windows = [window for row in rows for window in row]
    shape = len(windows), windows[0].length, *windows[0].volume.shape[1:]
    images = torch.empty(shape, dtype=torch.uint8, pin_memory=pinned)
    for image, window in zip(images.numpy(), windows, strict=True):
        slices = window.volume[window.start : window.start + window.length]
        image[: len(slices)] = slices
        image[len(slices) :] = slices[-1]
    return Bag(images, *(table.pin_memory() if pinned else table for table in bag_tables(rows)))


def bag_tables(rows: Sequence[Sequence[Window]]) -> list[Tensor]:
    """A bag's ``place``, ``present``, ``slot`` and ``position``."""
    windows = [window for row in rows for window in row]
    present = np.arange(max(map(len, rows))) < np.array([len(row) for row in rows])[:, None]
    slot, position = np.zeros(present.shape, np.int64), np.zeros(present.shape, np.float32)
    slot[present], position[present] = [w.slot for w in windows], [w.position for w in windows]
    return [torch.from_numpy(table) for table in (np.flatnonzero(present), present, slot, position)]
