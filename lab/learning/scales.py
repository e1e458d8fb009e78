"""The scale of each source's scores: one writes 0 and 1, another 0.03 and 0.84, and a third 0.4 and 0.6."""

import torch
from torch import Tensor, nn

from kneekit.findings import POSITIVE_ABOVE
from lab.learning.opinions import Opinions

ROUNDS = 20  # of k-means with two groups, which settles in a few
SAME_SCORE = 1e-4  # scores that differ by less are one score, written with other rounding


class ScoreScales(nn.Module):
    """Until :meth:`measure` is called, every source is taken to write 0 for no and 1 for yes."""

    no: Tensor
    """``(sources, findings)``: the mean of the source's lower group of scores."""
    yes: Tensor
    """Likewise, of its higher group."""
    speaks: Tensor
    """Likewise: 1 if it has any opinion on the finding."""
    span: Tensor
    """``(2, findings)``: the lowest and the highest mean of any source's group."""

    def __init__(self, sources: int, findings: int) -> None:
        super().__init__()
        self.register_buffer("no", torch.zeros(sources, findings))
        self.register_buffer("yes", torch.ones(sources, findings))
        self.register_buffer("speaks", torch.ones(sources, findings))
        self.register_buffer("span", torch.stack([torch.zeros(findings), torch.ones(findings)]))

    def forward(self, scores: Tensor) -> Tensor:
        """How far ``(studies, sources, findings)`` scores lean to yes: 0 at the usual no, and 1 at the usual yes."""
        return (scores - self.no.to(scores)) / (self.yes - self.no).to(scores)

    def measure(self, opinions: Opinions) -> None:
        """Part each source's scores of a finding into a lower and a higher group."""
        scores = opinions.scores.masked_fill(opinions.spoken == 0, torch.nan)
        lowest, highest = scores.nan_to_num(1).amin(0), scores.nan_to_num(0).amax(0)
        low, high = lowest, highest
        for _ in range(ROUNDS):
            cut = (low + high) / 2
            low = scores.where(scores <= cut + SAME_SCORE, torch.nan).nanmean(0)
            high = scores.where(scores >= cut - SAME_SCORE, torch.nan).nanmean(0)
        # A source that always writes the same has only one group, and one that never speaks has none.
        varies = high - low > SAME_SCORE
        self.no.copy_(low.where(varies | (low < POSITIVE_ABOVE), 0))
        self.yes.copy_(high.where(varies | (low >= POSITIVE_ABOVE), 1))
        self.speaks.copy_(opinions.spoken.amax(0))
        self.span.copy_(torch.stack([low.nan_to_num(1).amin(0), high.nan_to_num(0).amax(0)]))
