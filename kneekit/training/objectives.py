"""What training minimises. An objective may own parameters, which are optimised and checkpointed with the model's."""

import torch.nn.functional as F
from pydantic import JsonValue
from torch import Tensor, nn

from kneekit.models.heads import Output
from kneekit.training.targets import Targets


class Objective(nn.Module):
    """Subclass this and pass an instance to ``train``. Each fold gets its own copy."""

    rate: float | None = None
    """The learning rate of the objective's own parameters, which have no weight decay. None is the head's rate."""

    def forward(self, output: Output, targets: Targets, progress: float) -> Tensor:
        """One loss a study, ``(studies,)``; the loop takes their mean. ``progress`` runs from 0 to 1 over the run."""
        raise NotImplementedError

    def merged(self, targets: Targets) -> tuple[Tensor, Tensor]:
        """One score and one weight a cell, ``(studies, findings)``, for a head that is solved before the epochs."""
        return targets.merged()

    def settings(self) -> dict[str, JsonValue]:
        """Whatever decides the result. A checkpoint that was made under other settings is not resumed."""
        return {"name": type(self).__name__}

    def learned(self) -> dict[str, JsonValue]:
        """What the objective's parameters came to, for the package's manifest."""
        return {}

    def unlearned(self) -> list[str]:
        """The findings on which the run is known to have failed. The member will give no scores for them."""
        return []


class SoftLabels(Objective):
    """Cross-entropy towards each source's score, weighted by its confidence. An annotation replaces them all."""

    def forward(self, output: Output, targets: Targets, progress: float) -> Tensor:
        logits = output.logits
        by_source = F.binary_cross_entropy_with_logits(
            logits[:, None].expand_as(targets.scores), targets.scores, reduction="none"
        )
        derived = (by_source * targets.weights).mean(1) * (targets.annotation_weights == 0)
        annotated = F.binary_cross_entropy_with_logits(logits, targets.annotations, reduction="none")
        return (derived + annotated * targets.annotation_weights).mean(1)
