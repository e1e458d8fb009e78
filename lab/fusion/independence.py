"""Signs that sources cannot be trusted to correct each other: they share errors, or there are too few of them.

With three sources and two classes, Dawid and Skene's model fits almost any votes exactly, so only near copies and
shared silence can show. From four on, so can agreement that the fitted model fails to explain.
"""

from collections.abc import Iterator, Mapping, Sequence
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
COPY_KAPPA = 0.93  # two independent sources that each err on 2% of the items reach about 0.9
SHARED_SILENCE = 0.5  # the correlation between two sources' abstentions
FALSE_ALARMS = 0.001  # over all pairs, for sources that are independent
PLAIN_EXCESS = 0.01  # of the items: with very many items, less would be significant and still do no harm
HARMFUL_EXCESS = 0.03  # of the items; readers who only find the same items hard stay under it

ADVICE_ON_COPIES = "Keep one source of each kind, or give annotated studies to `kneekit lab fuse --truth`"
"""What every command advises where sources copy each other."""


@dataclass(frozen=True)
class SourcePairs:
    """How the busiest sources behave two at a time. Each array is ``(pairs,)``, over all findings."""

    places: NDArray[np.intp]
    """``(pairs, 2)``: the two sources. Pairs that share too few items to tell anything are left out."""
    shared: NDArray[np.float64]
    """How many items both labelled."""
    kappa: NDArray[np.float64]
    excess: NDArray[np.float64]
    """The share of those items on which they agree, less the share that the fitted model expects."""
    surprise: NDArray[np.float64]
    """The excess, in standard deviations."""
    silence: NDArray[np.float64]
    """The correlation between their abstentions."""

    @property
    def copies(self) -> NDArray[np.bool_]:
        return self.kappa > COPY_KAPPA

    @property
    def unexplained(self) -> NDArray[np.bool_]:
        significant = self.surprise > -ndtri(FALSE_ALARMS / max(len(self.places), 1))
        return np.asarray(significant & (self.excess > PLAIN_EXCESS))

    @property
    def silent_together(self) -> NDArray[np.bool_]:
        return self.silence > SHARED_SILENCE

    @property
    def look_dependent(self) -> bool:
        return bool((self.copies | self.unexplained | self.silent_together).any())

    @property
    def clearly_share_errors(self) -> bool:
        """Whether any pair does so enough to mislead a fit. It takes more than to look dependent."""
        return bool((self.copies | (self.unexplained & (self.excess > HARMFUL_EXCESS))).any())

    def notices(self, names: Sequence[str], more_advice: str = "") -> list[Notice]:
        signs = {
            "agree almost always, so they are flawless or one copies the other": self.copies,
            "agree more than the fitted model can explain; the shared errors may be another pair's, which the model "
            "has taken for the truth": self.unexplained,
            "are silent on the same items, as readers of one report are": self.silent_together,
        }
        found, named = [], set[int]()
        for sign, flagged in signs.items():
            places = self.places[flagged].tolist()
            if places:
                found.append(f"sources {some_of(f'{i + 1} and {j + 1}' for i, j in places)} {sign}")
                named.update(*places[:3])
        detail = (
            f"the sources' errors do not look independent: {'. Also, '.join(found)}. A vote counts a shared error "
            f"twice, and Dawid-Skene takes it for the truth. {'. '.join(filter(None, [ADVICE_ON_COPIES, more_advice]))}"
        )
        key = ", ".join(f"{place + 1} is {names[place]}" for place in sorted(named))
        return [Notice(Code.DEPENDENT_SOURCES, detail, private=key)] if found else []


def compare_pairs(votes: Mapping[str, Votes], models: Mapping[str, DawidSkene]) -> SourcePairs:
    """``votes`` is by finding, all with the same sources, and ``models`` holds the fit of each."""
    count = len(next(iter(votes.values())).sources)
    activity = np.sum([np.bincount(each.source, minlength=count) for each in votes.values()], axis=0)
    chosen = sorted(np.argsort(-activity, kind="stable")[:BUSIEST_SOURCES].tolist())
    grids = {finding: each.grid(chosen) for finding, each in votes.items()}
    counts = np.sum([_pair_counts(grid, models[finding], chosen) for finding, grid in grids.items()], axis=0)
    testable = np.triu(counts[0] >= ENOUGH_ITEMS, 1)
    shared, agreed, by_chance, by_model, variance = counts[:, testable]
    with np.errstate(divide="ignore", invalid="ignore"):
        return SourcePairs(
            places=np.array(chosen)[np.argwhere(testable)],
            shared=shared,
            kappa=(agreed - by_chance) / (shared - by_chance),
            excess=(agreed - by_model) / shared,
            surprise=(agreed - by_model) / np.sqrt(variance),
            silence=_silence_correlation(list(grids.values()))[testable],
        )


def dependence_notices(votes: Mapping[str, Votes], models: Mapping[str, DawidSkene], advice: str = "") -> list[Notice]:
    """A notice if the sources seem to share errors. ``advice`` follows the advice that all commands give."""
    return compare_pairs(votes, models).notices(next(iter(votes.values())).sources, advice)


def _pair_counts(grid: NDArray[np.int8], model: DawidSkene, chosen: list[int]) -> NDArray[np.float64]:
    """``(5, sources, sources)``: the items shared; those agreed on, in fact, by chance and by the model; a variance."""
    spoke = (grid != ABSTAINED).astype(np.float32)  # twice as fast, and it counts exactly to 16 million
    shared = (spoke.T @ spoke).astype(float)
    agreed, by_chance = np.zeros((2, *shared.shape))
    for label in range(len(model.priors_)):
        said = (grid == label).astype(np.float32)
        agreed += said.T @ said
        margins = (said.T @ spoke).astype(float)
        by_chance += margins * margins.T / np.maximum(shared, 1)
    matrices = model.assumed_confusion_[chosen]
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


def items_that_identify(votes: Votes) -> int:
    """How many items were labelled by three or more sources whose labels vary. Only those tell the error rates."""
    kinds = np.unique(votes.source * len(votes.classes) + votes.label) // len(votes.classes)
    informative = np.bincount(kinds, minlength=len(votes.sources))[votes.source] > 1
    voices = np.unique((votes.item * len(votes.sources) + votes.source)[informative]) // len(votes.sources)
    return int((np.bincount(voices) >= SOURCES_TO_IDENTIFY).sum())


def identification_notices(votes: Mapping[str, Votes], advice: str) -> Iterator[Notice]:
    """Findings whose votes cannot pin down the sources' error rates."""
    few_sources: list[str] = []
    few_items: list[str] = []
    for finding, each in votes.items():
        covered = items_that_identify(each)
        if covered < ENOUGH_ITEMS:
            (few_items if covered else few_sources).append(finding)
    advice = f"to identify the error rates, so the result depends on where the fit starts. {advice}"
    if few_sources:
        detail = f"no item has {SOURCES_TO_IDENTIFY} sources whose labels vary, which is too few {advice}"
        yield Notice(Code.TOO_FEW, detail, some_of(filter(None, few_sources)))
    if few_items:
        detail = f"under {ENOUGH_ITEMS} items have {SOURCES_TO_IDENTIFY} sources, which is too few {advice}"
        yield Notice(Code.TOO_FEW, detail, some_of(filter(None, few_items)))
