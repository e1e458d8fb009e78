"""The training loop: learn for an epoch, score the holdout, keep the best, checkpoint."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from kneekit.errors import TrainingError
from kneekit.models.network import KneeModel
from kneekit.notices import Notice
from kneekit.progress import Progress, show_figures
from kneekit.recipe import TrainSettings
from kneekit.scoring.auc import scorecard
from kneekit.scoring.soft_auc import macro_soft_auc
from kneekit.tables.labels import findings_frame
from kneekit.training.batches import Batches
from kneekit.training.checkpoint import Checkpoint, EpochRecord, TrainingHistory, read_checkpoint, write_checkpoint
from kneekit.training.features import FeatureStore
from kneekit.training.holdout import score_holdout
from kneekit.training.identity import digest_of
from kneekit.training.learner import Learner, under
from kneekit.training.objectives import Objective
from kneekit.training.preparation import (
    normalisation_notices,
    random_encoder_notice,
    setting_notices,
    solve_head,
    with_kept_features,
    would_freeze_some_blocks,
)

CHECK_EVERY_STEPS = 100  # looking at the loss makes the host wait for the device, so it is done rarely
FROZEN_ENCODER = "frozen encoder"
"""In a checkpoint's identity, the digest that stands for an encoder which the checkpoint does not hold."""
ALL_BLOCKS = "starting weights of the encoder"
"""In a checkpoint's identity, the mark of a run in which all blocks learn because they started from random weights."""


@dataclass(frozen=True)
class MemberRun:
    """One member's training."""

    name: str
    batches: Batches
    holdout: pd.DataFrame
    """The label table's scores for the held-out studies. They alone pick the epoch; annotations never do."""
    identity: dict[str, str]
    checkpoint: Path
    open_store: Callable[[KneeModel], FeatureStore]
    """For the features of its studies and its holdout."""
    has_parent: bool
    """Whether it starts from a member of ``--init``."""


@dataclass(frozen=True)
class Fitted:
    model: KneeModel
    """With the weights of the best epoch."""
    objective: Objective
    history: TrainingHistory
    out_of_fold: pd.DataFrame
    batches: Batches
    """The run's, with the store of features if it had one."""
    notices: list[Notice]


def task_name(member: str) -> str:
    """What ``progress`` hears of a member's training."""
    return f"Training {member}"


def fit(
    run: MemberRun,
    model: KneeModel,
    objective: Objective,
    progress: Progress,
    on_epoch: Callable[[str, EpochRecord], None],
    on_start: Callable[[list[Notice]], None],
) -> Fitted:
    """Train, or go on from the run's checkpoint. On a CPU, both end with the same weights."""
    group, epochs = run.batches.group, model.recipe.train.epochs
    identity = run.identity
    if model.recipe.has_frozen_encoder:
        identity = identity | {FROZEN_ENCODER: digest_of(dict(model.encoder.state_dict()))}
    would_stay_random = not (run.has_parent or model.has_pretrained_encoder) and would_freeze_some_blocks(model)
    if would_stay_random:
        identity = identity | {ALL_BLOCKS: "random"}
    saved = read_checkpoint(run.checkpoint, identity)
    history, best = (saved.history, under("best", saved.tensors)) if saved else (TrainingHistory(identity=identity), {})
    # A run that 0.1.0 began has no such digest. It ends as it began, with its encoder in the state.
    frozen = FROZEN_ENCODER in history.identity
    # Likewise, a run that began with some random blocks frozen has no optimiser's state for those.
    all_blocks = ALL_BLOCKS in history.identity
    at_start = model.notices + normalisation_notices(model)
    if would_stay_random:
        at_start.append(random_encoder_notice(model, all_learn=all_blocks))
    on_start(at_start)
    model.place(group.device)
    batches, notices = with_kept_features(run.batches, run.open_store, model, progress) if frozen else (run.batches, [])
    if not saved:
        solve_head(model, batches, objective)
    learner = Learner(model, objective, group, epochs * batches.steps, frozen=frozen, all_blocks=all_blocks)
    if saved:
        learner.restore(saved.tensors)

    uids, task = list(run.holdout.index), task_name(run.name)
    show = partial(show_figures, progress, task)
    for epoch in range(len(history.epochs) + 1, epochs + 1):
        started = time.perf_counter()
        loss, waiting = learn_epoch(batches, learner, epoch, partial(progress, task), lambda now: show({"loss": now}))
        learner.end_epoch(epoch, batches.epoch(epoch), is_scored=bool(uids) or epoch == epochs)
        predicted = score_holdout(learner, batches, uids)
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
        show({"loss": loss, "AUC": record.holdout_auc})
        on_epoch(run.name, record)

    learner.load_into(learner.scored_model.train(), under("model", best))
    objective.load_state_dict(under("objective", best))
    out_of_fold = findings_frame(uids, best["out_of_fold"].numpy(), model.findings)
    notices = at_start + notices + setting_notices(model, batches)
    return Fitted(learner.scored_model, objective, history, out_of_fold, batches, notices)


def _improves(record: EpochRecord, history: TrainingHistory, settings: TrainSettings) -> bool:
    """Without a score to go by, the latest epoch is the best, so that there is always a model."""

    def score_of(each: EpochRecord) -> float | None:
        return {"auc": each.holdout_auc, "soft_auc": each.holdout_soft_auc, "last": None}[settings.choose_epoch]

    score = score_of(record)
    standing = score_of(history.epochs[history.best_epoch - 1]) if history.best_epoch else None
    return standing is None or (score is not None and score >= standing)


def _snapshot(learner: Learner, predicted: pd.DataFrame) -> dict[str, Tensor]:
    parts = {"model": learner.state_of(learner.scored_model), "objective": learner.objective.state_dict()}
    copies = {f"{part}.{name}": t.to("cpu", copy=True) for part, state in parts.items() for name, t in state.items()}
    return copies | {"out_of_fold": torch.tensor(predicted.to_numpy(float))}


def learn_epoch(
    batches: Batches,
    learner: Learner,
    epoch: int,
    on_step: Callable[[int, int], None] = lambda step, steps: None,
    on_loss: Callable[[float], None] = lambda mean_so_far: None,
) -> tuple[float, float]:
    """The mean loss, and the share of the time that was spent waiting for batches."""
    group = learner.group
    torch.manual_seed(int(np.random.default_rng([learner.settings.seed, epoch, group.rank]).integers(2**63)))  # dropout
    learner.begin_epoch()
    total = torch.zeros((), device=group.device)
    started = asked = time.perf_counter()
    waited, first_step = 0.0, learner.step
    with learner.model.encoder.frozen_weights_in(torch.float32 if batches.store else learner.dtype):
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
                if learner.step % CHECK_EVERY_STEPS == 0:
                    on_loss(_finite_loss(learner, total, epoch) / (learner.step - first_step))
                on_step(learner.step, learner.steps)
            asked = time.perf_counter()
    loss = _finite_loss(learner, total, epoch) / batches.steps
    if not all(group.gather(learner.is_finite())):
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
