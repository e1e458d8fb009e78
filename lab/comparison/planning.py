"""Which cells to annotate next: those that the tables rank most differently and whose truth is most in doubt."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lab.comparison.outcome import OutcomeModel, table_ranks
from lab.errors import LabError, check_seed

UNIFORM_SHARE = 0.1  # keeps every cell within reach, and so bounds the weight of one that the model misjudges
FEWEST_CELLS = 10  # under it, a sample variance means nothing


@dataclass
class Planner:
    """It draws at random, with known chances. Taking the most disputed cells outright would bias the comparison."""

    budget: int
    seed: int = 0

    chance_: NDArray[np.float64] = field(init=False, repr=False)
    """``(studies, findings)``, summing to the budget. It is 0 for a cell that is annotated or has no score."""
    chosen_: NDArray[np.bool_] = field(init=False, repr=False)
    variances_: list[float] = field(init=False, repr=False)
    """For each pair of tables and then each of ``cut_pairs``: what the new cells alone should give the macro gap."""

    def fit(
        self, scores: NDArray[np.float64], truth: NDArray[np.float64], cut_pairs: Sequence[NDArray[np.float64]] = ()
    ) -> Self:
        """``scores`` is ``(tables, studies, findings)``; ``truth`` is ``(studies, findings)``, NaN if unknown.

        ``cut_pairs`` are pairs of the tables, cut to the same levels, whose gaps the cells must settle too.
        """
        check_seed(self.seed)
        scored = ~np.isnan(scores).any(0)
        is_open = scored & np.isnan(truth)
        if not is_open.any():
            raise LabError("Every cell that the tables share is annotated already. Run `kneekit lab compare`.")
        if not FEWEST_CELLS <= self.budget <= is_open.sum():
            raise LabError(
                f"The budget is {self.budget:,}, but an interval needs {FEWEST_CELLS} cells, and {is_open.sum():,} are "
                "not annotated. Give --budget a number between those."
            )
        ranks = table_ranks(np.where(scored, scores, np.nan))
        f = OutcomeModel().fit(ranks, np.where(scored, truth, np.nan)).probabilities_
        prevalence = np.nanmean(f, axis=0)
        doubt = np.sqrt(f * (1 - f)) / (scored.sum(0) * prevalence * (1 - prevalence) * truth.shape[1])
        pairs = [*combinations(ranks, 2), *(tuple(table_ranks(pair)) for pair in cut_pairs)]
        stakes = np.array([((a - b) * doubt)[is_open] for a, b in pairs])
        worth = np.linalg.norm(stakes, axis=0)
        if not worth.any():
            raise LabError(
                "The tables put the studies in the same order, so no annotation could tell them apart. Use either."
            )
        chance = chances_by_worth(worth, self.budget)
        self.chance_, self.chosen_ = np.zeros(truth.shape), np.zeros(truth.shape, bool)
        self.chance_[is_open] = chance
        self.chosen_[is_open] = systematic_sample(chance, np.random.default_rng(self.seed))
        self.variances_ = (stakes**2 @ (1 / chance - 1)).tolist()
        return self


def chances_by_worth(worth: NDArray[np.float64], count: int) -> NDArray[np.float64]:
    """The chances of cells in a draw of ``count``, given what each is worth to a comparison."""
    by_worth = worth / worth.sum() if worth.any() else worth
    return inclusion_chances((1 - UNIFORM_SHARE) * by_worth + UNIFORM_SHARE / len(worth), count)


def inclusion_chances(sizes: NDArray[np.float64], count: int) -> NDArray[np.float64]:
    """Chances that sum to ``count``, in proportion to positive ``sizes`` except that none is over 1."""
    chance, certain = np.ones(len(sizes)), np.zeros(len(sizes), bool)
    while not certain.all():
        chance[~certain] = sizes[~certain] * (count - certain.sum()) / sizes[~certain].sum()
        if chance.max() <= 1:
            break
        certain |= chance >= 1
        chance[certain] = 1
    return chance


def systematic_sample(chance: NDArray[np.float64], rng: np.random.Generator) -> NDArray[np.bool_]:
    """Draw exactly ``chance.sum()`` different entries, each with its own chance (Madow's method, in random order)."""
    order = rng.permutation(len(chance))
    marks = rng.random() + np.arange(round(chance.sum()))
    chosen = np.zeros(len(chance), bool)
    chosen[order[np.searchsorted(chance[order].cumsum()[:-1], marks, side="right")]] = True
    return chosen
