"""Confusion training as an objective for kneekit's own training loop."""

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import JsonValue
from torch import Tensor

from kneekit.training.objectives import Objective
from lab.errors import LabError
from lab.health import takes_all_for_coins
from lab.learning.consensus import consensus
from lab.learning.loss import ConfusionLoss
from lab.learning.opinions import Opinions
from lab.learning.settings import ConfusionSettings

if TYPE_CHECKING:
    from kneekit.models.heads import Output
    from kneekit.training.targets import Targets

RATES_RATE = 0.02  # the rates start near their values, and would jitter at a faster pace
LOSS_VERSION = 2  # raise it whenever the same settings come to train another member


class ConfusionObjective(Objective):
    """``opinions`` is the ``(studies, sources, findings)`` scores that the rates start from, with NaN for silence.

    Annotations have no part in that start, as all folds share it. With ``features``, the head's width, each finding's
    matrices are predicted from what its logit was read from.
    """

    rate = RATES_RATE

    def __init__(
        self,
        findings: Sequence[str],
        opinions: NDArray[np.float64],
        settings: ConfusionSettings | None = None,
        features: int | None = None,
    ) -> None:
        super().__init__()
        self.findings, self.spoke = findings, np.asarray(~np.isnan(opinions).all(0))
        self.opinions = torch.tensor(opinions[~np.isnan(opinions).all((1, 2))], dtype=torch.float32)
        self.has_started = False
        self.loss = ConfusionLoss(len(self.spoke), len(findings), settings=settings, features=features)

    def train(self, mode: bool = True) -> Self:
        """The rates get their start when training is first switched on, which is before any checkpoint is restored.

        A member's identity is taken earlier. It must not rest on a fit whose last digits depend on the machine.
        """
        if mode and not self.has_started:
            self.loss.start_from(self.opinions)
            self.has_started = True
        return super().train(mode)

    def forward(self, output: "Output", targets: "Targets", progress: float) -> Tensor:
        losses: Tensor = self.loss(
            output.logits,
            targets.scores,
            spoken=targets.spoken,
            weights=targets.weights,
            annotations=targets.annotations,
            annotation_weights=targets.annotation_weights,
            features=output.context.detach(),  # or the encoder would learn to serve the matrices
            progress=progress,
        )
        return losses

    @torch.no_grad()
    def merged(self, targets: "Targets") -> tuple[Tensor, Tensor]:
        """The consensus, where only annotations can yet decide between camps. Other methods start from the mean."""
        scores, weights = targets.merged()
        loss = copy.deepcopy(self.train().loss)
        if loss.referee is None:
            return scores, weights
        opinions = Opinions.of(targets.scores, targets.spoken, targets.weights)
        by_explanation = consensus(loss.confusion.overall(), loss.scales, opinions)
        annotated, has_votes = targets.annotation_weights > 0, opinions.spoken.amax(1)
        usual = (targets.annotations * annotated).sum(0) / annotated.sum(0).clamp_min(1)
        loss.referee.weigh(by_explanation, annotated * (targets.annotations - usual), has_votes)
        is_voted = (has_votes > 0) & ~annotated
        voted_scores, voted_weights = loss.referee.blend(by_explanation), opinions.by_surest()[0]
        return voted_scores.where(is_voted, scores), voted_weights.where(is_voted, weights)

    def settings(self) -> dict[str, JsonValue]:
        chosen = self.loss.settings
        return {
            "name": "confusion",
            "version": LOSS_VERSION,
            "likelihood": chosen.used_likelihood,
            "penalty": chosen.used_penalty,
            "lambda": chosen.weight,
            "column_dominant": chosen.column_dominant,
            "warmup": chosen.warmup,
            "per_study": self.loss.confusion.slopes is not None,
        }

    def unlearned(self) -> list[str]:
        """The findings on which the run came to take every source for a coin, so that none of them taught it."""
        if not self.loss.settings.column_dominant:
            return []  # the user has asked to see what free rates do
        rates = self.loss.rates.double().cpu().numpy()
        return [
            finding
            for finding, own, spoke in zip(self.findings, rates.swapaxes(0, 1), self.spoke.T, strict=True)
            if spoke.any() and takes_all_for_coins(own[spoke])
        ]

    def learned(self) -> dict[str, JsonValue]:
        """Sources are known by their order, since a package holds no paths. A run that learned nothing is refused."""
        if len(self.unlearned()) == self.spoke.any(0).sum():
            raise LabError(
                "The run has collapsed: it takes every source for no better than a coin toss, so its model is not "
                "added to the package. Check the sources with `kneekit lab agree`, lower --lam if you set it, and "
                "train again with --restart."
            )
        seen: dict[str, JsonValue] = {name: list(values) for name, values in self.loss.behaviour().items()}
        if self.loss.referee is not None:
            seen["decided"] = bool(self.loss.referee.is_decided())
        return seen | {"rates": self.loss.rates.tolist()}
