"""The holdout's probabilities after an epoch."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from kneekit.models.network import KneeModel
from kneekit.models.prediction import TorchScorer
from kneekit.models.study_prediction import PendingPredictions, mean_probabilities
from kneekit.tables.labels import findings_frame
from kneekit.training.batches import Batches
from kneekit.training.learner import Learner


def score_holdout(learner: Learner, batches: Batches, uids: Sequence[str]) -> pd.DataFrame:
    """Each process reads its share, with no padding, so every study is scored exactly once."""
    group, model = learner.group, learner.scored_model
    group.copy_from_leader(model.buffers())  # each process has its own batch statistics, and the leader's are kept
    model.train()  # some backbones cache what they derive from their weights until this is called
    own = uids[group.rank :: group.size]
    answers = from_kept_features(model, batches, own) if batches.store else _read(learner, batches, own)
    found = dict(zip(own, answers, strict=True))
    everyone = {uid: values for part in group.gather(found) for uid, values in part.items()}
    return findings_frame(uids, np.array([everyone[uid] for uid in uids], dtype=float), model.findings)


def _read(learner: Learner, batches: Batches, uids: Sequence[str]) -> Iterator[NDArray[np.float64]]:
    """Each batch is handed to the device before the last one's answers are waited for, so that it never idles."""
    scorer = TorchScorer(learner.scored_model, learner.dtype)
    pending = PendingPredictions(lambda: [])
    for some in _in_batches(uids, batches):
        following = scorer.start([batches.studies[uid].pixels for uid in some], batches.recipe.predict)
        yield from (prediction.probabilities for prediction in pending.result())
        pending = following
    yield from (prediction.probabilities for prediction in pending.result())


@torch.no_grad()
def from_kept_features(model: KneeModel, batches: Batches, uids: Sequence[str]) -> Iterator[NDArray[np.float64]]:
    """What ``predict`` will give for each study, from the head alone."""
    model.head.eval()
    for some in _in_batches(uids, batches):
        encoded = batches.encoded(model, some)
        for logits in model.decide(encoded.features, encoded.bag).logits.cpu().split(encoded.looks):
            yield mean_probabilities(logits.numpy(), batches.recipe.predict)


def _in_batches(uids: Sequence[str], batches: Batches) -> list[Sequence[str]]:
    size = batches.recipe.train.batch_size
    return [uids[start : start + size] for start in range(0, len(uids), size)]
