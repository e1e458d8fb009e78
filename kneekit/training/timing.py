"""An epoch and a prediction with random weights, for ``kneekit bench``."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from kneekit.cache.store import Cache
from kneekit.findings import FINDINGS
from kneekit.models.devices import find_devices
from kneekit.models.network import KneeModel
from kneekit.models.prediction import predict_studies
from kneekit.models.preflight import check_model
from kneekit.recipe import Recipe
from kneekit.tables.labels import LabelTable, findings_frame
from kneekit.training.batches import Batches
from kneekit.training.distributed import DistributedGroup
from kneekit.training.learner import Learner
from kneekit.training.loop import learn_epoch
from kneekit.training.objectives import SoftLabels
from kneekit.training.targets import make_targets


def time_model(
    cache: Cache, recipe: Recipe, device: str, lap: Callable[[str, int], AbstractContextManager[None]]
) -> None:
    """``lap`` times a task, given its name and its studies. The first of two rounds warms up, and is not timed."""
    check_model(recipe, FINDINGS)
    uids = list(cache)
    labels = LabelTable(findings_frame(uids, np.full((len(uids), len(FINDINGS)), 0.5)))
    targets = make_targets(uids, [labels], findings_frame([], []), recipe.train)
    batches = Batches(cache, uids, targets, recipe, DistributedGroup(find_devices(device)[0]))
    learner = Learner(KneeModel(recipe), SoftLabels(), batches.group, 2 * batches.steps)
    for epoch in range(2):
        with lap("training", len(uids)) if epoch else nullcontext():
            learn_epoch(batches, learner, epoch)
        with lap("prediction", len(uids)) if epoch else nullcontext():
            for uid in uids:
                predict_studies(learner.model, [cache[uid].pixels], dtype=learner.dtype)
