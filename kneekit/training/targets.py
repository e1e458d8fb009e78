"""What each study is trained towards, and with what weight in the loss."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from kneekit.findings import SILENT_CONFIDENCE, State
from kneekit.recipe import TrainSettings
from kneekit.tables.labels import LabelTable


class Targets(NamedTuple):
    """Tensors without NaN: where there is no opinion, the weight is 0."""

    scores: Tensor
    """``(studies, sources, findings)``"""
    weights: Tensor
    """Like ``scores``: 1 at full confidence, ``train.silent_weight`` for a silent report, 0 for a blank."""
    spoken: Tensor
    """Like ``scores``: 1 where the source has an opinion, and 0 where it is blank or silent."""
    annotations: Tensor
    """``(studies, findings)``: labels read from the images."""
    annotation_weights: Tensor
    """Like ``annotations``: ``train.annotated_weight`` where there is one, else 0."""

    def take(self, rows: Sequence[int], *, pinned: bool = False) -> "Targets":
        taken = (tensor[list(rows)] for tensor in self)
        return Targets(*(tensor.pin_memory() if pinned else tensor for tensor in taken))

    def to(self, device: torch.device) -> "Targets":
        return Targets(*(tensor.to(device, non_blocking=True) for tensor in self))

    @property
    def has_weight(self) -> Tensor:
        """``(studies, findings)``: whether any label counts towards that output."""
        return (self.weights.sum(1) + self.annotation_weights) > 0

    def merged(self) -> tuple[Tensor, Tensor]:
        """One score and one weight a cell, ``(studies, findings)``, with the same cross-entropy as all the sources."""
        total = self.weights.sum(1)
        scores = (self.scores * self.weights).sum(1) / total.where(total > 0, 1)
        is_annotated = self.annotation_weights > 0
        return self.annotations.where(is_annotated, scores), self.annotation_weights.where(
            is_annotated, self.weights.mean(1)
        )

    def unlearnable(self, findings: Sequence[str]) -> list[str]:
        """The findings on which no source speaks, or whose labels are all 0 or all 1."""
        labels = torch.cat([self.scores, self.annotations[:, None]], dim=1).flatten(0, 1)
        speaks = torch.cat([self.spoken, self.annotation_weights[:, None]], dim=1).flatten(0, 1) > 0
        has_both = (speaks & (labels > 0)).any(0) & (speaks & (labels < 1)).any(0)
        return [finding for finding, learnable in zip(findings, has_both.tolist(), strict=True) if not learnable]


def make_targets(
    uids: list[str], sources: Sequence[LabelTable], annotations: pd.DataFrame, settings: TrainSettings
) -> Targets:
    """Targets for ``uids``, in their order. A study that a source lacks is blank in it."""
    scores = np.stack([source.scores.reindex(uids).to_numpy(float) for source in sources], axis=1)
    confidence, silent = np.ones_like(scores), np.zeros(scores.shape, bool)
    for place, source in enumerate(sources):
        if source.confidence is not None:
            confidence[:, place] = source.confidence.reindex(uids).fillna(1.0).to_numpy(float)
        if source.states is not None:
            silent[:, place] = source.states.reindex(uids).eq(State.SILENT.value).to_numpy(bool)
    confidence[silent] = np.minimum(confidence[silent], SILENT_CONFIDENCE)
    known = ~np.isnan(scores)
    weights = known * np.interp(confidence, [0, SILENT_CONFIDENCE, 1], [0, settings.silent_weight, 1])
    annotated = annotations.reindex(uids).to_numpy(float)
    arrays = (
        np.nan_to_num(scores),
        weights,
        known & (confidence > SILENT_CONFIDENCE),
        np.nan_to_num(annotated),
        ~np.isnan(annotated) * settings.annotated_weight,
    )
    return Targets(*(torch.tensor(array, dtype=torch.float32) for array in arrays))
