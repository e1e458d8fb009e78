"""How likely the votes on a cell are where the finding is absent, and where it is present.

A cell is one finding of one study, and a vote is a source's score, cut into yes or no. Each source either repeats the
vote of an earlier one, or reads for itself at its own error rates. Repeating is how sources come to share errors. Where
no source repeats another, this is Dawid and Skene's model.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

LOGIT_LIMIT = 12.0  # keeps 1 - rate above 0 in float32
LEAST_CHANCE = 1e-7  # float32 cannot tell a smaller one from rounding
START_PREVALENCE = -1.0  # a logit: about a quarter of the studies
START_REPEATS = 0.3  # the share of a source's votes that are first taken to repeat another's

# What is believed before any vote is seen. Each is worth a few votes, so it decides only what the votes leave open.
USUAL_RATE, USUAL_VOTES = 0.2, 2.0  # of a source, over all findings
TRUSTED_RATE, TRUSTED_VOTES = 0.05, 50.0  # of a source that a model takes for a good one
FINDING_SPREAD, FINDING_TAILS = 0.3, 3.0  # Student's t, of a finding's logit around the mean of the source's logits
EACH_CLASS_STUDIES = 2.0  # no finding is in all studies, or in none
LINK_NATS, SLIGHT_REPEATS = 8.0, 0.1  # an explanation pays for each pair whose errors are more than slightly shared
COPY_NATS = 14.0  # two sources that nearly always agree are more likely copies than both flawless


@dataclass(frozen=True)
class VoteModel:
    """Leading axes, written ``...``, hold several models at once."""

    logits: Tensor
    """``(..., 2, studies, sources, findings)``: of the sources' own rates. One "study" stands for all."""
    copying: Tensor | None
    """``(..., sources, sources)``: logits of how often a row repeats a column. None if the sources are independent."""
    prevalence: Tensor
    """``(..., 1, findings)``: the logit of the share of studies that have the finding."""
    trusted: Tensor
    """``(..., 1, 1, sources, 1)``: 1 for a source that is taken for a good one until the votes say otherwise."""
    column_dominant: bool
    """Whether each pair of rates sums to less than 1. Either rate alone may still pass 1/2."""

    def detached(self) -> "VoteModel":
        copying = None if self.copying is None else self.copying.detach()
        return VoteModel(self.logits.detach(), copying, self.prevalence.detach(), self.trusted, self.column_dominant)

    def take(self, places: list[int]) -> "VoteModel":
        """Some of the models along the first axis."""
        copying = None if self.copying is None else self.copying[places]
        return VoteModel(
            self.logits[places], copying, self.prevalence[places], self.trusted[places], self.column_dominant
        )

    def _repeats(self) -> Tensor | None:
        """The share of a row's votes that repeat an earlier column's."""
        if self.copying is None:
            return None
        odds = self.copying.clamp(-LOGIT_LIMIT, LOGIT_LIMIT).exp().tril(-1)
        return odds / (1 + odds.sum(-1, keepdim=True))

    def own_rates(self) -> Tensor:
        """Shaped like ``logits``: the false-positive and false-negative rates where a source reads for itself."""
        return _rates_of(self.logits, self.column_dominant)

    def rates(self) -> Tensor:
        """Likewise, over all of a source's votes, so with the errors that it repeats."""
        own, repeats = self.own_rates(), self._repeats()
        if repeats is None:
            return own
        identity = torch.eye(repeats.shape[-1], device=repeats.device)
        origins = torch.linalg.solve_triangular(identity - repeats, torch.diag_embed(1 - repeats.sum(-1)), upper=False)
        return _mixed(origins, own)

    def log_chances(self, yes: Tensor, spoken: Tensor) -> Tensor:
        """``(..., 2, studies, sources, findings)``: of each vote, given the earlier ones, if absent and if present.

        ``yes`` and ``spoken`` are ``(studies, sources, findings)``. A ``yes`` between 0 and 1 is that share of a yes.
        Where ``spoken`` is 0, so is the result.
        """
        fpr, fnr = self.rates().unbind(-4)
        says_yes, repeats = torch.stack([fpr, 1 - fnr], -4), self._repeats()
        if repeats is not None:
            says_yes = says_yes + _mixed(repeats, spoken * (yes - says_yes))
        says_yes = says_yes.clamp(LEAST_CHANCE, 1 - LEAST_CHANCE)
        return spoken * torch.lerp(torch.log1p(-says_yes), says_yes.log(), yes)

    def chance(self, yes: Tensor, spoken: Tensor, weights: Tensor) -> Tensor:
        """``(..., studies, findings)``: that the finding is present. Each vote's evidence counts by its weight."""
        absent, present = (weights * self.log_chances(yes, spoken)).sum(-2).unbind(-3)
        return torch.sigmoid(self.prevalence + present - absent)

    def log_prior(self) -> Tensor:
        """``(...)``: how plausible the model is in itself, up to a constant."""
        usual = self.logits.mean(-1, keepdim=True)
        apart = ((self.logits - usual) / FINDING_SPREAD).square()
        by_finding = -(FINDING_TAILS + 1) / 2 * torch.log1p(apart / FINDING_TAILS)
        rates = self.rates().mean(-1, keepdim=True)
        by_source = torch.lerp(
            _nearness(rates, USUAL_RATE, USUAL_VOTES), _nearness(rates, TRUSTED_RATE, TRUSTED_VOTES), self.trusted
        )
        classes = EACH_CLASS_STUDIES * (F.logsigmoid(self.prevalence) + F.logsigmoid(-self.prevalence))
        total = by_finding.flatten(-4).sum(-1) + by_source.flatten(-4).sum(-1) + classes.flatten(-2).sum(-1)
        repeats = self._repeats()
        if repeats is None:
            return total
        links = COPY_NATS * repeats**4 + LINK_NATS * torch.expm1(-repeats / SLIGHT_REPEATS)
        return total + links.flatten(-2).sum(-1)


def log_likelihood(log_chances: Tensor, logits: Tensor) -> Tensor:
    """``(..., studies, findings)``: of a cell's votes together, where ``logits`` says how likely the finding is."""
    absent, present = log_chances.sum(-2).unbind(-3)
    return torch.logaddexp(F.logsigmoid(-logits) + absent, F.logsigmoid(logits) + present)


def start_copying(sources: int) -> Tensor:
    """A :class:`VoteModel`'s ``copying`` for sources that mostly read for themselves."""
    earlier = torch.arange(sources).clamp_min(1)
    return (START_REPEATS / earlier).log()[:, None].repeat(1, sources)


def logits_of(rates: Tensor, column_dominant: bool) -> Tensor:
    """A :class:`VoteModel`'s ``logits`` for these own rates."""
    rest = 1 - (rates.sum(-4, keepdim=True) if column_dominant else rates)
    return (rates / rest.clamp_min(LEAST_CHANCE)).log().clamp(-LOGIT_LIMIT, LOGIT_LIMIT)


def _rates_of(logits: Tensor, column_dominant: bool) -> Tensor:
    """With column dominance, the two rates and what is left of 1 come from one softmax."""
    odds = logits.clamp(-LOGIT_LIMIT, LOGIT_LIMIT).exp()
    return odds / (1 + (odds.sum(-4, keepdim=True) if column_dominant else odds))


def _nearness(rates: Tensor, expected: float, votes: float) -> Tensor:
    """The log of a Beta density that is worth so many votes, and is 0 at its peak."""
    rates = rates.clamp(LEAST_CHANCE, 1 - LEAST_CHANCE)
    right = (1 - expected) * ((1 - rates) / (1 - expected)).log()
    return votes * (expected * (rates / expected).log() + right)


def _mixed(shares: Tensor, by_source: Tensor) -> Tensor:
    return torch.einsum("...rs,...cnsf->...cnrf", shares, by_source)
