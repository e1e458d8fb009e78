"""How ``auto`` chooses a method from the votes alone. ``benchmarks/test_lab_fusion.py`` measures these rules.

Votes cannot prove that sources are independent: three that copy one poor report look just like three good ones. So
label tables keep their mean unless the votes speak clearly against it.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from kneekit.errors import count_of
from lab.fusion.independence import ENOUGH_ITEMS, items_that_identify
from lab.fusion.methods import Fit, Fits
from lab.fusion.votes import Votes, leaders

SOURCES_TO_CHECK = 4  # with two classes, the votes of three fit the model whatever errors they share
SUSPICIOUS_SURPRISE = 2  # standard deviations; far under what earns a warning, since the mean is a safe place to stay
WEAK_SHARE = 0.55  # of the best source's Youden's J

SURE_COPY_KAPPA = 0.97
SURE_COPY_ITEMS = 100
MANY_LABELS = 20  # from one source, for each class
MOST_VOTES = 0.85
DENSE = 0.5  # the share of all pairs of an item and a source that have a vote
FEW_CHANGES = 0.05  # of the items, which bounds what Dawid-Skene can lose against the weighted average
PLAIN_LOSS = 0.015  # of accuracy

_CAUTIOUSLY = "It was fitted with a strong prior and stopped early, as a crowd can lead it astray"


@dataclass(frozen=True)
class MethodChoice:
    fit: Fit
    reason: str
    """Sentences without the last full stop. They name no source, so a sidecar may keep them."""


def choose_method(fits: Fits) -> MethodChoice:
    """The method that suits the votes, with its fit.

    Example:
        >>> choose_method(Fits({"ACL": Votes.from_scores(scores)})).fit.probabilities["ACL"]
    """
    if any(votes.is_graded for votes in fits.votes.values()):
        return MethodChoice(fits.mean, "The scores are graded, and the mean keeps their grading")
    if fits.is_crowd:
        return _without_copies(fits)
    if fits.sources < (SOURCES_TO_CHECK if fits.classes <= 2 else SOURCES_TO_CHECK - 1):
        return MethodChoice(fits.mean, f"With only {fits.sources} sources, the votes cannot show who copies whom")
    pairs = fits.pairs
    if fits.are_tables:
        share_errors = pairs.look_dependent or bool((pairs.surprise > SUSPICIOUS_SURPRISE).any())
    else:
        share_errors = pairs.clearly_share_errors
    if share_errors:
        return MethodChoice(
            fits.mean, "The sources seem to share errors, which the weighted methods take for the truth"
        )
    return _for_independent_tables(fits) if fits.are_tables else _for_a_crowd(fits)


def _for_independent_tables(fits: Fits) -> MethodChoice:
    """One source that looks weak may be the only one that does not copy. Two such would agree, and that would show."""
    identified = [name for name, votes in fits.votes.items() if items_that_identify(votes) >= ENOUGH_ITEMS]
    if len(identified) < len(fits.votes) or len(fits.pairs.places) < fits.sources * (fits.sources - 1) // 2:
        return MethodChoice(fits.mean, "The sources label too few of the same items to learn whom to trust")
    matrices = [model.assumed_confusion_ for model in fits.dawid_skene.models.values()]
    youden = np.trace(np.mean(matrices, axis=0), axis1=1, axis2=2) - 1
    weak = int((youden < WEAK_SHARE * youden.max()).sum())
    if weak == 0:
        return MethodChoice(fits.mean, "No source is much weaker than the best, so weights would gain little")
    if weak == 1:
        return MethodChoice(
            fits.mean, "One source disagrees with the rest, but it may be the only one that does not copy"
        )
    return MethodChoice(
        fits.dawid_skene, f"The sources seem to err independently, and {weak} are much weaker than the best"
    )


def _without_copies(fits: Fits) -> MethodChoice:
    """A crowd's members who give the same answers vote as one, or their agreement would pass for skill."""
    pairs = fits.pairs
    first, second = pairs.places[(pairs.kappa > SURE_COPY_KAPPA) & (pairs.shared >= SURE_COPY_ITEMS)].T
    if not len(first):
        return _for_a_crowd(fits)
    links = sparse.coo_array((np.ones(len(first)), (first, second)), shape=(fits.sources, fits.sources))
    kind = connected_components(links, directed=False)[1]

    def thinned(votes: Votes) -> Votes:
        _, earliest, cell = np.unique(
            votes.item * fits.sources + kind[votes.source], return_index=True, return_inverse=True
        )
        return votes.only(votes.source == votes.source[earliest][cell])

    choice = _for_a_crowd(Fits({name: thinned(votes) for name, votes in fits.votes.items()}, are_tables=False))
    copiers = count_of(len({*first, *second}), "source")
    return replace(choice, reason=f"{choice.reason}. Among {copiers} that copy each other, each answer counts once")


def _for_a_crowd(fits: Fits) -> MethodChoice:
    """The weighted average, unless there are labels enough for a confusion matrix each, or it has gone wrong."""
    every, cautious = list(fits.votes.values()), fits.cautious_dawid_skene
    labels = np.concatenate([np.bincount(votes.source) for votes in every])
    are_many = labels[labels >= MANY_LABELS * fits.classes].sum() >= MOST_VOTES * labels.sum()
    is_dense = labels.sum() >= DENSE * sum(len(votes.items) * len(np.unique(votes.source)) for votes in every)
    majority, weighted, modelled = (
        np.concatenate(list(fit.probabilities.values())) for fit in (fits.majority, fits.bwa, cautious)
    )
    voted = ~np.isnan(majority[:, 0])
    majority, picked, modelled = majority[voted], leaders(weighted[voted]), modelled[voted]
    changed = 1 - (picked & leaders(modelled)).any(1).mean()
    if are_many and (fits.classes > 2 or is_dense or changed <= FEW_CHANGES):
        reason = "The sources give many labels for each class, enough to learn which classes each one confuses"
        return MethodChoice(cautious, f"{reason}. {_CAUTIOUSLY}")
    # A busy source can pull the weighted average to its own labels, and be given ever more weight for that.
    # With two classes, Dawid-Skene is no judge of this: a bias that real workers share misleads it too easily.
    expected_loss = (modelled * (majority - picked / picked.sum(1, keepdims=True))).sum(1).mean()
    if fits.classes > 2 and expected_loss > PLAIN_LOSS:
        return MethodChoice(
            cautious, f"A weighted average seems to do worse here than the majority does. {_CAUTIOUSLY}"
        )
    if are_many:
        return MethodChoice(
            fits.bwa, "Most sources see only a part of the items, so one weight for each is the safer model"
        )
    return MethodChoice(
        fits.bwa, "The sources give few labels for each class, enough to learn only one weight for each"
    )
