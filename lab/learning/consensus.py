"""What the sources say together about each cell: the target of the default training.

Where sources fall into camps, the votes alone may not show which camp is right: two that agree may both be good, or may
share their errors. So training keeps two explanations, and lets the annotations and the images decide between them. The
images can, because the errors that sources share are not to be seen in them.
"""

import math

import torch
from torch import Tensor, nn

from lab.learning.opinions import NO_WEIGHT, Opinions
from lab.learning.scales import ScoreScales
from lab.learning.vote_model import VoteModel

LEAST_REACH = 0.05  # sources whose unanimous yes and no differ by less are coins, and are not magnified further
LEAST_SPREAD = 0.1  # of the targets of a finding, which is unknown while few studies have been seen
# Evidence counts for a tenth of its face value, since no model of the votes is quite right and every epoch repeats it.
CAUTION = 0.1
MOST_START_ODDS, DECISIVE_ODDS, MOST_ODDS = 3.0, 5.0, 10.0  # logarithms; the votes alone never decide


def consensus(model: VoteModel, scales: ScoreScales, opinions: Opinions) -> Tensor:
    """``(explanations, studies, findings)``: the chance of the finding, put back on the sources' own scale.

    So a unanimous no or yes is worth what the sources usually write for it, and a lone source teaches about what
    ``kneekit train`` would learn from it. The classifier has no say here, or it would confirm its own early mistakes.
    """
    leaning, (_, weights) = scales(opinions.scores), opinions.by_surest()
    within, everyone = leaning.clamp(0, 1), scales.speaks[None].float()
    all_no, all_yes = (model.chance(vote * everyone, everyone, everyone) for vote in (0, 1))
    share = (model.chance(within, opinions.spoken, weights) - all_no) / (all_yes - all_no).clamp_min(LEAST_REACH)
    # A score beyond a source's usual yes or no still orders the studies. Better sources have more say in that.
    say = weights * (1 - model.rates().sum(1)).clamp_min(0).square()
    beyond = (say * (leaning - within)).sum(2) / say.sum(2).clamp_min(NO_WEIGHT)
    lowest, highest = scales.span.float()
    return torch.lerp(lowest, highest, share + beyond).clamp(0, 1)


class Referee(nn.Module):
    """Keeps the odds between two explanations: the one whose targets go better with the evidence gains."""

    log_odds: Tensor
    """On the first explanation."""
    sums: Tensor
    """``(3, 2, findings)``: of 1, the targets and their squares, over the cells seen so far."""

    def __init__(self, findings: int) -> None:
        super().__init__()
        self.register_buffer("log_odds", torch.zeros(()))
        self.register_buffer("sums", torch.zeros(3, 2, findings))

    def start(self, log_odds_of_votes: float) -> None:
        """Infinite odds mean that there is no rival, and so nothing to decide."""
        has_rival = math.isfinite(log_odds_of_votes)
        self.log_odds.fill_(min(CAUTION * log_odds_of_votes, MOST_START_ODDS) if has_rival else MOST_ODDS)
        self.sums.zero_()

    def is_decided(self) -> Tensor:
        return self.log_odds.abs() >= DECISIVE_ODDS

    def blend(self, by_explanation: Tensor) -> Tensor:
        """Of ``(2, ..., findings)`` values, the winner's, or a mean while there is no winner.

        A classifier remembers some of the noise that it is taught, and would then testify for whichever explanation had
        the lead. So until the decision each adds the same spread to the targets, and neither has a lead.
        """
        first, second = self._mean_and_spread()[1]
        share = (self.log_odds > 0).float().where(self.is_decided(), second / (first + second))
        return torch.lerp(by_explanation[1], by_explanation[0], share)

    def _mean_and_spread(self) -> tuple[Tensor, Tensor]:
        mean, square = self.sums[1:].float() / self.sums[0].float().clamp_min(1)
        return mean, (square - mean.square()).clamp_min(LEAST_SPREAD**2).sqrt()

    def weigh(self, targets: Tensor, evidence: Tensor, has_votes: Tensor) -> None:
        """``targets`` is from :func:`consensus`, and the others are ``(studies, findings)``.

        ``evidence`` is the annotation or the classifier's probability, less the usual probability. A classifier that
        has learned nothing yet gives about 0, and so moves nothing.
        """
        self.sums += (has_votes * torch.stack([torch.ones_like(targets), targets, targets.square()])).sum(2)
        mean, spread = self._mean_and_spread()
        first, second = (targets - mean[:, None]) / spread[:, None]
        self.log_odds.add_(CAUTION * (has_votes * evidence * (first - second)).sum()).clamp_(-MOST_ODDS, MOST_ODDS)
