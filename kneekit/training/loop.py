"""The training loop: learn for an epoch, score the holdout, keep the best, checkpoint."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from kneekit.errors import TrainingError
from kneekit.imaging.study import StudyImages
from kneekit.models.network import KneeModel
from kneekit.models.prediction import predict_studies
from kneekit.progress import Progress
from kneekit.recipe import TrainSettings
from kneekit.scoring.auc import scorecard
from kneekit.scoring.soft_auc import macro_soft_auc
from kneekit.tables.labels import findings_frame
from kneekit.training.batches import Batches
from kneekit.training.checkpoint import Checkpoint, EpochRecord, TrainingHistory, read_checkpoint, write_checkpoint
from kneekit.training.learner import Learner, under
from kneekit.training.objectives import Objective

CHECK_EVERY_STEPS = 100  # looking at the loss makes the host wait for the device, so it is done rarely


@dataclass(frozen=True)
class MemberRun:
    """One member's training."""

    name: str
    batches: Batches
    holdout: pd.DataFrame
    """The label table's scores for the held-out studies. They alone pick the epoch; annotations never do."""
    identity: dict[str, str]
    checkpoint: Path


@dataclass(frozen=True)
class Fitted:
    model: KneeModel
    """With the weights of the best epoch."""
    objective: Objective
    history: TrainingHistory
    out_of_fold: pd.DataFrame


def fit(
    run: MemberRun,
    model: KneeModel,
    objective: Objective,
    progress: Progress,
    on_epoch: Callable[[str, EpochRecord], None],
) -> Fitted:
    """Train, or go on from the run's checkpoint. On a CPU, both end with the same weights."""
    group, epochs = run.batches.group, model.recipe.train.epochs
    learner = Learner(model, objective, group, epochs * run.batches.steps)
    history, best = TrainingHistory(identity=run.identity), {}
    if saved := read_checkpoint(run.checkpoint, run.identity):
        learner.restore(saved.tensors)
        history, best = saved.history, under("best", saved.tensors)

    uids = list(run.holdout.index)
    for epoch in range(len(history.epochs) + 1, epochs + 1):
        started = time.perf_counter()
        loss, waiting = learn_epoch(run.batches, learner, epoch, partial(progress, f"Training {run.name}"))
        learner.end_epoch(epoch, run.batches.epoch(epoch), is_scored=bool(uids) or epoch == epochs)
        predicted = _predict(learner, run.batches.studies, uids)
        card = scorecard(predicted, run.holdout)
        record = EpochRecord(
            epoch=epoch,
            loss=loss,
            holdout_auc=card.macro_auc,
            holdout_soft_auc=macro_soft_auc(predicted, run.holdout),
            auc=card.auc,
            seconds=round(time.perf_counter() - started, 3),
            waiting_share=round(waiting, 4),
        )
        if _improves(record, history, learner.settings):
            history.best_epoch, best = epoch, _snapshot(learner, predicted)
        history.epochs.append(record)
        state = learner.tensors() | {f"best.{name}": tensor for name, tensor in best.items()}
        group.by_leader(partial(write_checkpoint, run.checkpoint, Checkpoint(history, state)))
        on_epoch(run.name, record)

    learner.scored_model.train().load_state_dict(under("model", best))
    objective.load_state_dict(under("objective", best))
    out_of_fold = findings_frame(uids, best["out_of_fold"].numpy(), model.findings)
    return Fitted(learner.scored_model, objective, history, out_of_fold)


def _improves(record: EpochRecord, history: TrainingHistory, settings: TrainSettings) -> bool:
    """Without a score to go by, the latest epoch is the best, so that there is always a model."""

    def score_of(each: EpochRecord) -> float | None:
        return {"auc": each.holdout_auc, "soft_auc": each.holdout_soft_auc, "last": None}[settings.choose_epoch]

    score = score_of(record)
    standing = score_of(history.epochs[history.best_epoch - 1]) if history.best_epoch else None
    return standing is None or (score is not None and score >= standing)


def _snapshot(learner: Learner, predicted: pd.DataFrame) -> dict[str, Tensor]:
    parts = {"model": learner.scored_model.state_dict(), "objective": learner.objective.state_dict()}
    copies = {f"{part}.{name}": t.to("cpu", copy=True) for part, state in parts.items() for name, t in state.items()}
    return copies | {"out_of_fold": torch.tensor(predicted.to_numpy(float))}


def learn_epoch(
    batches: Batches, learner: Learner, epoch: int, on_step: Callable[[int, int], None] = lambda step, steps: None
) -> tuple[float, float]:
    """The mean loss, and the share of the time that was spent waiting for batches."""
    group = learner.group
    torch.manual_seed(int(np.random.default_rng([learner.settings.seed, epoch, group.rank]).integers(2**63)))  # dropout
    learner.begin_epoch()
    total = torch.zeros((), device=group.device)
    started = asked = time.perf_counter()
    waited = 0.0
    for batch in batches.epoch(epoch):
        waited += time.perf_counter() - asked
        try:
            total += learner.learn(batch)
        except torch.OutOfMemoryError as error:
            raise TrainingError(
                f"{group.device}: ran out of memory. Set train.recompute=true, which keeps the result. Or lower "
                "train.batch_size and raise train.accumulate, and run again with --restart."
            ) from error
        if batch.ends_step:
            on_step(learner.step, learner.steps)
            if learner.step % CHECK_EVERY_STEPS == 0:
                _finite_loss(learner, total, epoch)
        asked = time.perf_counter()
    loss = _finite_loss(learner, total, epoch) / batches.steps
    if not all(group.gather(bool(torch.stack([p.isfinite().all() for p in learner.model.parameters()]).all()))):
        raise diverged("the weights are NaN or infinite", epoch)
    return loss, waited / (time.perf_counter() - started)


def _finite_loss(learner: Learner, total: Tensor, epoch: int) -> float:
    loss = float(np.mean(learner.group.gather(total.item())))
    if not math.isfinite(loss):
        raise diverged("the loss is NaN or infinite", epoch)
    return loss


def diverged(what: str, epoch: int) -> TrainingError:
    return TrainingError(
        f"In epoch {epoch} {what}: training has diverged, and adds no member. Lower train.head_rate and "
        "train.encoder_rate, or set train.clip_norm=1 or train.precision=fp32, and run again with --restart."
    )


def _predict(learner: Learner, studies: Mapping[str, StudyImages], uids: Sequence[str]) -> pd.DataFrame:
    """Each process reads its share, with no padding, so every study is scored exactly once."""
    group, size, model = learner.group, learner.settings.batch_size, learner.scored_model
    group.copy_from_leader(model.buffers())  # each process has its own batch statistics, and the leader's are kept
    model.train()  # some backbones cache what they derive from their weights until this is called
    own = uids[group.rank :: group.size]
    found: dict[str, np.ndarray] = {}
    for start in range(0, len(own), size):
        some = own[start : start + size]
        predictions = predict_studies(model, [studies[uid].pixels for uid in some], dtype=learner.dtype)
        found |= {uid: prediction.probabilities for uid, prediction in zip(some, predictions, strict=True)}
    everyone = {uid: values for part in group.gather(found) for uid, values in part.items()}
    return findings_frame(uids, np.array([everyone[uid] for uid in uids], dtype=float), model.findings)
