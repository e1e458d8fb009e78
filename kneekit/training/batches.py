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
from kneekit.models.bag import Bag, make_bag
from kneekit.recipe import Recipe
from kneekit.training.distributed import DistributedGroup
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


@dataclass(frozen=True)
class Batches:
    studies: Mapping[str, StudyImages]
    uids: Sequence[str]
    targets: Targets
    """In the order of ``uids``."""
    recipe: Recipe
    group: DistributedGroup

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
        looks = [self._looks.draw(uid, self.studies[uid].pixels, epoch) for uid in uids]
        bag = make_bag([look.windows for look in looks], pinned=pinned)
        draws = [own.pin_memory() if pinned else own for own in stacked_draws(looks)]
        return Batch(bag, self.targets.take(rows, pinned=pinned), draws, share, ends_step)
