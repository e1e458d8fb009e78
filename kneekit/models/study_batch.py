"""A batch of whole studies, for the user's own loop."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from kneekit.imaging.fingerprint import PixelFingerprint
from kneekit.models.bag import Bag, make_bag
from kneekit.models.sampling import SlotPixels, Window
from kneekit.recipe import Recipe


@dataclass(frozen=True)
class StudyBatch:
    """What :meth:`kneekit.StudyDataset.collate` makes."""

    uids: list[str]
    bag: Bag
    """The windows. ``bag.images`` is ``(windows, channels, size, size)``, from 0 to 255."""
    study: Tensor
    """``(rows,)``: the study that each row of the bag is a look at, as its place in ``uids``."""
    recipe: Recipe
    pixel_fingerprint: PixelFingerprint
    pixels: list[SlotPixels] | None = None
    """Each study's volumes by slot, ``(slices, size, size)``. None if the windows were drawn for training."""
    findings: tuple[str, ...] = ()
    """The columns of ``targets`` and ``weights``."""
    targets: Tensor | None = None
    """``(studies, findings)``, from 0 to 1. Where there is no label, it is 0 and has no weight."""
    weights: Tensor | None = None
    """Like ``targets``: what each counts in the loss."""

    def __len__(self) -> int:
        return len(self.uids)

    def to(self, device: torch.device | str) -> "StudyBatch":
        tensors = {name: value.to(device) for name, value in vars(self).items() if isinstance(value, Tensor)}
        return replace(self, bag=self.bag.to(torch.device(device)), **tensors)  # type: ignore[arg-type]

    def pin_memory(self) -> "StudyBatch":
        """A ``DataLoader`` with ``pin_memory=True`` calls this."""
        return replace(self, bag=self.bag.with_images(self.bag.images.pin_memory()))


def bag_of_studies(looks: Sequence[Sequence[Sequence[Window]]]) -> tuple[Bag, Tensor]:
    """One bag of every study's looks, and the study of each of its rows."""
    study = np.repeat(np.arange(len(looks)), [len(rows) for rows in looks])
    return make_bag([row for rows in looks for row in rows]), torch.from_numpy(study)
