"""Confusion training as an objective for kneekit's own training loop."""

from pydantic import JsonValue
from torch import Tensor

from kneekit.findings import FINDINGS
from kneekit.models.heads import Output
from kneekit.training.objectives import Objective
from kneekit.training.targets import Targets
from lab.learning.loss import ConfusionLoss
from lab.learning.settings import ConfusionSettings

RATES_RATE = 0.1  # a rate's logit has several units to travel, in as few as a hundred steps


class ConfusionObjective(Objective):
    """With ``features``, the head's width, each finding's matrices are predicted from what its logit was read from."""

    rate = RATES_RATE

    def __init__(self, sources: int, settings: ConfusionSettings | None = None, features: int | None = None) -> None:
        super().__init__()
        self.loss = ConfusionLoss(sources, len(FINDINGS), settings=settings, features=features)

    def forward(self, output: Output, targets: Targets, progress: float) -> Tensor:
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

    def learned(self) -> dict[str, JsonValue]:
        """Sources are known by their order, since a package holds no paths."""
        seen: dict[str, JsonValue] = {name: list(values) for name, values in self.loss.behaviour().items()}
        return seen | {"rates": self.loss.rates.tolist()}
