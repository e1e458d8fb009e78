"""Confusion training as an objective for kneekit's own training loop."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from pydantic import JsonValue
from torch import Tensor

from kneekit.training.objectives import Objective
from lab.errors import LabError
from lab.health import takes_all_for_coins
from lab.learning.loss import ConfusionLoss
from lab.learning.settings import ConfusionSettings

if TYPE_CHECKING:
    from kneekit.models.heads import Output
    from kneekit.training.targets import Targets

RATES_RATE = 0.1  # a rate's logit has several units to travel, in as few as a hundred steps


class ConfusionObjective(Objective):
    """``spoke`` is ``(sources, findings)``: whether the source has any opinion on the finding.

    With ``features``, the head's width, each finding's matrices are predicted from what its logit was read from.
    """

    rate = RATES_RATE

    def __init__(
        self,
        findings: Sequence[str],
        spoke: NDArray[np.bool_],
        settings: ConfusionSettings | None = None,
        features: int | None = None,
    ) -> None:
        super().__init__()
        self.findings, self.spoke = findings, spoke
        self.loss = ConfusionLoss(len(spoke), len(findings), settings=settings, features=features)

    def forward(self, output: "Output", targets: "Targets", progress: float) -> Tensor:
        losses: Tensor = self.loss(
            output.logits,
            targets.scores,
            spoken=targets.spoken,
            annotations=targets.annotations,
            annotation_weights=targets.annotation_weights,
            features=output.context.detach(),  # or the encoder would learn to serve the matrices
            progress=progress,
        )
        return losses

    def settings(self) -> dict[str, JsonValue]:
        chosen = self.loss.settings
        return {
            "name": "confusion",
            "likelihood": "joint" if chosen.joint else "per-source",
            "penalty": chosen.penalty,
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
                "The run has collapsed: it takes every source for a coin, so its model stays out of the package. "
                "Check the sources with `kneekit lab agree`, or lower --lam, and train again with --restart."
            )
        seen: dict[str, JsonValue] = {name: list(values) for name, values in self.loss.behaviour().items()}
        return seen | {"rates": self.loss.rates.tolist()}
