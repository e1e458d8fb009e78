"""An epoch's batches. Randomness is keyed by seed, epoch and study, so no worker, resume or rank can change it."""

import math
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from kneekit.imaging.study import StudyImages
from kneekit.models.bag import Bag, bag_tables, make_bag
from kneekit.models.network import KneeModel
from kneekit.models.parts import head_part
from kneekit.models.sampling import Window
from kneekit.recipe import Recipe
from kneekit.training.distributed import DistributedGroup
from kneekit.training.features import FeatureStore, encode_windows
from kneekit.training.looks import RandomLooks, stacked_draws
from kneekit.training.targets import Targets

AHEAD = 4  # batches that are prepared before they are needed
LOADERS = 2


@dataclass(frozen=True)
class Batch:
    bag: Bag
    targets: Targets
    draws: list[Tensor]
    """``(windows, numbers)`` for each augmentation."""
    share: float
    """What each study's loss counts in its optimiser step."""
    ends_step: bool
    features: Tensor | None = None
    """What a frozen encoder has made of the bag's images, if that is kept."""


@dataclass(frozen=True)
class Encoded:
    features: Tensor
    bag: Bag
    looks: list[int]
    """How many of the bag's rows each study has."""


@dataclass(frozen=True)
class Batches:
    studies: Mapping[str, StudyImages]
    uids: Sequence[str]
    targets: Targets
    """In the order of ``uids``."""
    recipe: Recipe
    group: DistributedGroup
    store: FeatureStore | None = None

    @cached_property
    def _looks(self) -> RandomLooks:
        return RandomLooks(self.recipe)

    @property
    def _step_size(self) -> int:
        return self.recipe.train.batch_size * self.recipe.train.accumulate * self.group.size

    @property
    def steps(self) -> int:
        """Optimiser steps an epoch."""
        return math.ceil(len(self.uids) / self._step_size)

    def epoch(self, epoch: int) -> Iterator[Batch]:
        """This process's batches. For a GPU they are built ahead, in threads, in pinned memory."""
        if self.group.device.type == "cpu":  # the cores are the model's
            yield from (self._build(epoch, *plan) for plan in self._plan(epoch))
            return
        with ThreadPoolExecutor(LOADERS, initializer=torch.cuda.set_device, initargs=(self.group.device,)) as pool:
            ready: deque[Future[Batch]] = deque()
            for plan in self._plan(epoch):
                ready.append(pool.submit(self._build, epoch, *plan))
                if len(ready) > AHEAD:
                    yield ready.popleft().result()
            while ready:
                yield ready.popleft().result()

    def _plan(self, epoch: int) -> Iterator[tuple[list[int], float, bool]]:
        """Every study once. Steps differ in size by at most one, so that none is left with a handful."""
        order = np.random.default_rng([self.recipe.train.seed, epoch]).permutation(len(self.uids))
        size = self.recipe.train.batch_size
        for step in np.array_split(order, self.steps):
            own = step[self.group.rank :: self.group.size].tolist()
            # DDP averages over processes, and waits for a backward pass from each, even one that has no study left.
            share = self.group.size / len(step) if own else 0.0
            own = own or [int(step[0])]
            for start in range(0, len(own), size):
                yield own[start : start + size], share, start + size >= len(own)

    def _build(self, epoch: int, rows: list[int], share: float, ends_step: bool) -> Batch:
        pinned = self.group.device.type == "cuda"
        uids = [self.uids[row] for row in rows]
        studies = [self.studies[uid].pixels for uid in uids]
        looks = [self._looks.draw(uid, pixels, epoch) for uid, pixels in zip(uids, studies, strict=True)]
        draws = [own.pin_memory() if pinned else own for own in stacked_draws(looks)]
        bag = self._bag([look.windows for look in looks], pinned=pinned)
        features = None
        if self.store:
            features = torch.cat(list(map(self.store.of_windows, uids, studies, (look.windows for look in looks))))
            features = features.pin_memory() if pinned else features
        return Batch(bag, self.targets.take(rows, pinned=pinned), draws, share, ends_step, features)

    def _bag(self, rows: Sequence[Sequence[Window]], *, pinned: bool = False) -> Bag:
        if self._needs_images:
            return make_bag(rows, pinned=pinned)
        no_pixels = torch.empty(sum(map(len, rows)), 0, 0, 0, dtype=torch.uint8)
        return Bag(no_pixels, *(table.pin_memory() if pinned else table for table in bag_tables(rows)))

    @cached_property
    def _needs_images(self) -> bool:
        """With kept features, only a plug-in's head might still look at them."""
        return self.store is None or head_part(self.recipe).plugin is not None

    def encoded(self, model: KneeModel, uids: Sequence[str]) -> Encoded:
        """Some studies as prediction reads them, on the model's device."""
        features, looks = [], []
        for uid in uids:
            pixels = self.studies[uid].pixels
            looks.append(model.sampler.for_prediction(pixels, self.recipe.predict.groups))
            windows = [window for row in looks[-1] for window in row]
            features.append(
                self.store.of_windows(uid, pixels, windows) if self.store else encode_windows(model, windows)
            )
        bag = self._bag([row for rows in looks for row in rows])
        return Encoded(torch.cat(features).to(model.device), bag.to(model.device), list(map(len, looks)))
