"""What the sources say about a batch of studies, in the forms that the loss needs."""

from dataclasses import dataclass
from typing import Self

from torch import Tensor

from kneekit.findings import POSITIVE_ABOVE

NO_WEIGHT = 1e-12  # stands in for a sum of no weights, which is only ever divided into 0


@dataclass(frozen=True)
class Opinions:
    """All are ``(studies, sources, findings)`` in float32, with no NaN."""

    scores: Tensor
    spoken: Tensor
    """1 where the source has an opinion, and 0 where it is blank or silent, or takes no side by writing 0.5."""
    weights: Tensor
    """What an opinion counts; 0 where there is none."""
    silent_weights: Tensor
    """What the score of a silent source counts; 0 where it is blank or has an opinion."""

    @classmethod
    def of(cls, labels: Tensor, spoken: Tensor | None = None, weights: Tensor | None = None) -> Self:
        """From the arguments of :meth:`lab.ConfusionLoss.forward`."""
        known = (~labels.isnan()).float()
        speaks = known if spoken is None else known * (spoken > 0)
        counts = speaks if weights is None else known * weights.float().nan_to_num()
        speaks = speaks * (counts > 0) * (labels != POSITIVE_ABOVE)
        return cls(labels.float().nan_to_num(), speaks, counts * speaks, counts * (1 - speaks))

    def by_surest(self) -> tuple[Tensor, Tensor]:
        """Each cell's greatest weight, ``(studies, findings)``, and each opinion's weight as a share of that."""
        surest = self.weights.amax(1)
        return surest, self.weights / surest[:, None].clamp_min(NO_WEIGHT)

    def of_silence(self) -> tuple[Tensor, Tensor]:
        """``(studies, findings)``: the silent sources' mean score, and its weight, which is 0 if any source speaks."""
        scores = (self.scores * self.silent_weights).sum(1) / self.silent_weights.sum(1).clamp_min(NO_WEIGHT)
        return scores, self.silent_weights.amax(1) * (1 - self.spoken.amax(1))
