"""Signs that sources cannot be trusted to correct each other: they share errors, or there are too few of them.

With three sources and two classes, Dawid and Skene's model fits almost any votes exactly, so only near copies and
shared silence can show. From four on, so can agreement that the fitted model fails to explain.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from kneekit.errors import some_of
from kneekit.notices import Code, Notice
from lab.fusion.dawid_skene import DawidSkene
from lab.fusion.votes import ABSTAINED, Votes

BUSIEST_SOURCES = 100  # the pairs of a large crowd's other members share too few items to tell anything
ENOUGH_ITEMS = 30
SOURCES_TO_IDENTIFY = 3  # two sources give three numbers, and the model has five unknowns
COPY_KAPPA = 0.97
SHARED_SILENCE = 0.5  # the correlation between two sources' abstentions
FALSE_ALARMS = 0.001  # over all pairs, for sources that are independent
PLAIN_EXCESS = 0.01  # of the items: with very many items, less would be significant and still do no harm


@dataclass(frozen=True)
class _Pairs:
    """``(sources, sources)`` counts, summed over the findings."""

    shared: NDArray[np.float64]
    agreed: NDArray[np.float64]
    by_chance: NDArray[np.float64]
    by_model: NDArray[np.float64]
    variance: NDArray[np.float64]


def dependence_notices(votes: Mapping[str, Votes], models: Mapping[str, DawidSkene], advice: str) -> list[Notice]:
    """``votes`` is by finding, all with the same sources, and ``models`` holds the fit of each."""
    names = next(iter(votes.values())).sources
    activity = np.sum([np.bincount(each.source, minlength=len(names)) for each in votes.values()], axis=0)
    chosen = sorted(np.argsort(-activity, kind="stable")[:BUSIEST_SOURCES].tolist())
    if len(chosen) < 2:
        return []
    grids = {finding: each.grid(chosen) for finding, each in votes.items()}
    pairs = _Pairs(*np.sum([_pair_counts(grid, models[finding], chosen) for finding, grid in grids.items()], axis=0))
    testable = np.triu(pairs.shared >= ENOUGH_ITEMS, 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        kappa = (pairs.agreed - pairs.by_chance) / (pairs.shared - pairs.by_chance)
        excess = pairs.agreed - pairs.by_model
        significant = excess / np.sqrt(pairs.variance) > -ndtri(FALSE_ALARMS / max(testable.sum(), 1))
        silence = _silence_correlation(list(grids.values()))
    signs = {
        "agree almost always, so they are flawless or one copies the other": kappa > COPY_KAPPA,
        "agree more than the fitted model can explain; the shared errors may be another pair's, which the model has "
        "taken for the truth": significant & (excess > PLAIN_EXCESS * pairs.shared),
        "are silent on the same items, as readers of one report are": silence > SHARED_SILENCE,
    }
    found, named = [], set[int]()
    for sign, flagged in signs.items():
        places = [(chosen[i], chosen[j]) for i, j in np.argwhere(flagged & testable)]
        if places:
            found.append(f"sources {some_of(f'{i + 1} and {j + 1}' for i, j in places)} {sign}")
            named.update(*places[:3])
    detail = (
        f"the sources' errors do not look independent: {'. Also, '.join(found)}. A vote counts a shared error twice, "
        f"and Dawid-Skene takes it for the truth. {advice}"
    )
    key = ", ".join(f"{place + 1} is {names[place]}" for place in sorted(named))
    return [Notice(Code.DEPENDENT_SOURCES, detail, private=key)] if found else []


def _pair_counts(grid: NDArray[np.int8], model: DawidSkene, chosen: list[int]) -> NDArray[np.float64]:
    spoke = (grid != ABSTAINED).astype(float)
    shared = spoke.T @ spoke
    agreed, by_chance = np.zeros((2, *shared.shape))
    for label in range(len(model.priors_)):
        said = (grid == label).astype(float)
        agreed += said.T @ said
        margins = said.T @ spoke
        by_chance += margins * margins.T / np.maximum(shared, 1)
    matrices = model.confusion_[chosen]
    expected = np.einsum("awt,bwt,t->ab", matrices, matrices, model.priors_)
    return np.array([shared, agreed, by_chance, shared * expected, shared * expected * (1 - expected)])


def _silence_correlation(grids: list[NDArray[np.int8]]) -> NDArray[np.float64]:
    """Within findings, so that two tables which lack the same column do not count as silent together."""
    centred = np.concatenate([(grid == ABSTAINED) - (grid == ABSTAINED).mean(0) for grid in grids])
    covariance = centred.T @ centred
    spread = np.sqrt(np.diag(covariance))
    silences = np.sum([(grid == ABSTAINED).sum(0) for grid in grids], axis=0)
    enough = np.minimum.outer(silences, silences) >= ENOUGH_ITEMS
    return np.where(enough, covariance / np.outer(spread, spread), 0.0)


def identification_notices(votes: Mapping[str, Votes], advice: str) -> Iterator[Notice]:
    """Findings whose votes cannot pin down the sources' error rates."""
    few_sources: list[str] = []
    few_items: list[str] = []
    for finding, each in votes.items():
        kinds = np.unique(each.source * len(each.classes) + each.label) // len(each.classes)
        informative = np.bincount(kinds, minlength=len(each.sources))[each.source] > 1
        voices = np.unique((each.item * len(each.sources) + each.source)[informative]) // len(each.sources)
        covered = int((np.bincount(voices) >= SOURCES_TO_IDENTIFY).sum())
        if covered < ENOUGH_ITEMS:
            (few_items if covered else few_sources).append(finding)
    advice = f"to identify the error rates, so the result depends on where the fit starts. {advice}"
    if few_sources:
        detail = f"no item has {SOURCES_TO_IDENTIFY} sources whose labels vary, which is too few {advice}"
        yield Notice(Code.TOO_FEW, detail, some_of(filter(None, few_sources)))
    if few_items:
        detail = f"under {ENOUGH_ITEMS} items have {SOURCES_TO_IDENTIFY} sources, which is too few {advice}"
        yield Notice(Code.TOO_FEW, detail, some_of(filter(None, few_items)))
