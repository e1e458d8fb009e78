"""Bags that are cut on the device. Overlapping windows and further members then cost no further upload."""

import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from kneekit.models.bag import Bag, bag_tables
from kneekit.models.sampling import Window
from kneekit.recipe import ImageSettings


class _Upload(NamedTuple):
    volumes: list[NDArray[np.uint8]]
    slices: Tensor
    """``(slices, size, size)``: the volumes one after another, on the device."""


class VolumeUploads:
    """The latest batch's volumes on one device. The members on that device share one of these."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._pinned = device.type == "cuda"  # only a copy from pinned memory leaves the host free
        self._latest: dict[ImageSettings, _Upload] = {}

    def bag(self, rows: Sequence[Sequence[Window]], image: ImageSettings) -> Bag:
        """What ``make_bag(rows).to(device)`` gives, which is its oracle. This never waits for the device."""
        windows = [window for row in rows for window in row]
        volumes = {id(window.volume): window.volume for window in windows}
        first_slice = dict(zip(volumes, np.cumsum([0, *map(len, volumes.values())]), strict=False))
        chosen = torch.from_numpy(np.array([first_slice[id(window.volume)] + window.slices for window in windows]))
        chosen, *tables = map(self._send, (chosen, *bag_tables(rows)))
        slices = self._slices(list(volumes.values()), image)
        return Bag(slices.index_select(0, chosen.flatten()).unflatten(0, chosen.shape), *tables)

    def _slices(self, volumes: list[NDArray[np.uint8]], image: ImageSettings) -> Tensor:
        latest = self._latest.get(image)
        if latest and len(latest.volumes) == len(volumes) and all(map(operator.is_, latest.volumes, volumes)):
            return latest.slices
        del latest
        self._latest.pop(image, None)  # so that the new batch can have its memory
        shape = sum(map(len, volumes)), *volumes[0].shape[1:]
        on_host = torch.empty(shape, dtype=torch.uint8, pin_memory=self._pinned)
        np.concatenate(volumes, out=on_host.numpy())
        self._latest[image] = _Upload(volumes, on_host.to(self._device, non_blocking=True))
        return self._latest[image].slices

    def _send(self, table: Tensor) -> Tensor:
        return (table.pin_memory() if self._pinned else table).to(self._device, non_blocking=True)
