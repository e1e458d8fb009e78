"""Fitting a :class:`VoteModel` to the votes alone, so that training starts near the sources' real rates.

A few hundred noisy steps of training cannot find the rates from afar, and the model would learn from wrong ones
meanwhile. The votes can often be explained in several ways, each of which takes another source for the good one. So
several fits run side by side, and two are kept, for the images and the annotations to decide between.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from lab.learning.vote_model import (
    START_PREVALENCE,
    TRUSTED_RATE,
    VoteModel,
    log_likelihood,
    logits_of,
    start_copying,
)

STEPS, FIRST_RATE, SLOWING = 120, 0.3, 0.95  # of Adam, which slows by this factor at each step of the second half
HELD_STEPS = 40  # of those, for which a trusted source's rates stand still
DOUBTED_RATE = 0.3  # where the rates of the sources that a fit does not trust start
MOST_TRUSTED = 8  # so many sources, the busiest, each get a fit that trusts it alone
# How far a rival's log probability may trail the best fit's. It grows with the cells, as no model is quite right.
RIVAL_NATS, RIVAL_NATS_A_CELL = 10.0, 0.001
RIVAL_CORRELATION = 0.7  # two fits whose chances for the cells correlate better than this are one explanation
MOST_VOTES = 500_000  # that a step looks at. Beyond that the fit takes some of the studies, and training does the rest


def fit_votes(yes: Tensor, spoken: Tensor, *, copying: bool) -> tuple[VoteModel, float]:
    """Fit column-dominant models to ``(studies, sources, findings)`` votes, which are zeros and ones.

    Returns:
        Along a leading axis, the most probable fit and its rival, and the log of the odds on the first. The rival is
        the plausible fit that disagrees with it most. If none disagrees, the best is there twice, at infinite odds.
    """
    models = _starts(spoken, copying)
    yes, spoken, counts = _distinct(yes, spoken)
    learned = [each for each in (models.logits, models.copying, models.prevalence) if each is not None]
    optimiser = torch.optim.Adam([each.requires_grad_() for each in learned], FIRST_RATE, betas=(0.8, 0.9))
    with torch.enable_grad():
        for step in range(STEPS):
            optimiser.zero_grad()
            # At first a trusted source is held as it is. Or the others would outvote it before their copying is known.
            is_held = (models.trusted > 0) & (step < HELD_STEPS)
            held = replace(models, logits=models.logits.detach().where(is_held, models.logits))
            by_cell = log_likelihood(held.log_chances(yes, spoken), models.prevalence)
            scores = held.log_prior() + (counts * by_cell).sum((1, 2))
            torch.autograd.backward(-scores.sum())
            optimiser.param_groups[0]["lr"] = FIRST_RATE * SLOWING ** max(0, step - STEPS // 2)
            optimiser.step()
    models, scores = models.detached(), scores.detach()
    first, second = _rivals(models.chance(yes, spoken, spoken), scores, counts)
    return models.take([first, second]), math.inf if first == second else float(scores[first] - scores[second])


def _starts(spoken: Tensor, copying: bool) -> VoteModel:
    """The first trusts all sources. If they may copy each other, each further one trusts a single source."""
    _, sources, findings = spoken.shape
    busiest = spoken.sum((0, 2)).argsort(descending=True, stable=True)[: MOST_TRUSTED if copying else 0]
    trusted = torch.cat([torch.ones(1, sources), torch.eye(sources)[busiest]])[:, None, None, :, None]
    rates = torch.where(trusted > 0, TRUSTED_RATE, DOUBTED_RATE).repeat(1, 2, 1, 1, findings)
    trusted[0] = 0  # it only starts by trusting all, and is free to end anywhere
    return VoteModel(
        logits_of(rates, column_dominant=True),
        start_copying(sources).repeat(len(rates), 1, 1) if copying else None,
        torch.full((len(rates), 1, findings), START_PREVALENCE),
        trusted,
        column_dominant=True,
    )


def _rivals(chances: Tensor, scores: Tensor, counts: Tensor) -> tuple[int, int]:
    """Which two fits to keep, from their ``(fits, sets of votes, findings)`` chances and their log probabilities."""
    best = int(scores.argmax())
    centred = chances - (counts * chances).sum(1, keepdim=True) / counts.sum(0)
    weighted = (counts.sqrt() * centred).flatten(1)
    is_plausible = scores >= scores[best] - RIVAL_NATS - RIVAL_NATS_A_CELL * counts.sum()
    correlations = torch.cosine_similarity(weighted, weighted[best]).where(is_plausible, 1)
    return best, int(correlations.argmin()) if correlations.min() < RIVAL_CORRELATION else best


def _distinct(yes: Tensor, spoken: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each finding's different sets of votes, with how many studies have each. Four sources have 81 at most."""
    studies, sources, findings = yes.shape
    votes = spoken * (1 + yes)  # 0 is silence, 1 is no and 2 is yes
    if min(studies, 3**sources) * sources * findings > MOST_VOTES:
        votes = votes[:: math.ceil(votes.numel() / MOST_VOTES)]
    found = [own.unique(dim=0, return_counts=True) for own in votes.permute(2, 0, 1)]
    sets, counts = pad_sequence([own for own, _ in found]).mT, pad_sequence([count for _, count in found])
    return (sets == 2).float(), (sets > 0).float(), counts.float()
