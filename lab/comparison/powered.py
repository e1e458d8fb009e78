"""The prediction-powered difference between two tables' macro AUCs, over all their studies.

With R a table's mid-rank between 0 and 1 and p the prevalence, AUC = 1/2 + mean((R - 1/2) y) / (p (1 - p)). So with
D = R_first - R_second, the gap is mean(D y) / (p (1 - p)). A model f of y gives mean(D f) over every study, and the
planned cells correct it by their D (y - f), each weighted by the inverse of its chance of having been drawn.

The earlier annotations cannot correct it in that way, since they are often enriched with positives. But an AUC does
not depend on the prevalence, so their own DeLong estimate is sound, and the two estimates are pooled.

A few drawn cells often hold no surprise, and then show too small a variance. So the variance is never taken to be under
what the model expects of a plan of that size, and the interval allows for a surprise that was not drawn.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from kneekit.scoring.gaps import Gap
from lab.comparison.annotated import Cells, Gaps
from lab.comparison.difference import Difference
from lab.comparison.outcome import OutcomeModel, table_ranks
from lab.comparison.planning import chances_by_worth
from lab.errors import LabError

SURPRISE = 0.3  # of the weight of a drawn cell: how far one that was not drawn is taken to move the gap


@dataclass(frozen=True)
class PlannedCells:
    """All are ``(studies, findings)``, with every study of the tables."""

    labels: Cells
    """NaN outside the filled cells."""
    chance: Cells
    """Each filled cell's probability of having been drawn."""
    unreached: NDArray[np.bool_]
    """The cells that are not annotated, and that the plan could not draw."""


class PredictionPowered:
    """The model of the truth for one pair of tables. ``truth`` holds the earlier annotations, and NaN elsewhere."""

    def __init__(self, first: Cells, second: Cells, truth: Cells, planned: PlannedCells) -> None:
        drawn = ~np.isnan(planned.labels)
        fair = (planned.chance > 0) & (planned.chance <= 1) & np.isin(planned.labels, (0, 1)) & np.isnan(truth)
        if not drawn.any() or not fair[drawn].all():
            raise LabError("Give planned cells that are new, labelled 0 or 1, and have a chance above 0.")
        known = np.fmax(truth, planned.labels)
        self._is_open, self._unreached, self._filled = np.isnan(truth), planned.unreached, int(drawn.sum())
        self._chance, self._unknown_share = np.where(drawn, planned.chance, 1), np.isnan(known).mean(0)
        self._model = OutcomeModel().fit(table_ranks(np.array([first, second])), known, enriched=~self._is_open)
        self._best_guess = np.where(~np.isnan(known) & (self._chance == 1), known, self._model.probabilities_)

    def gaps(self, earlier: Gaps, first: Cells, second: Cells) -> Gaps:
        """Between these two tables, or cuts of them. ``earlier`` are their gaps on the earlier annotations."""
        ranks = table_ranks(np.array([first, second]))
        disputed = ranks[0] - ranks[1]
        planned = self._from_plan(disputed)
        # Only the earlier annotations tell of cells that the plan could not draw, so their share of that error stays.
        dispute = disputed**2
        shares = (dispute * self._unreached).sum(0) / np.where(dispute.any(0), dispute.sum(0), 1)
        olds, news = [earlier.macro, *earlier.findings], [planned.macro, *planned.findings]
        news = [
            replace(new, variance=new.variance + share * old.variance)
            for old, new, share in zip(olds, news, [shares.mean(), *shares], strict=True)
        ]
        weight = share_of_earlier(olds[0], news[0], int((~self._is_open).sum()), self._filled)
        macro, *findings = (pooled(old, new, weight) for old, new in zip(olds, news, strict=True))
        return Gaps(macro, findings)

    def _from_plan(self, disputed: Cells) -> Gaps:
        """The gaps that the model gives, corrected by the planned cells."""
        prevalence, chance = self._best_guess.mean(0), self._chance
        stake = disputed / (len(disputed) * prevalence * (1 - prevalence))
        corrections = stake * self._model.residuals_ * (chance < 1) / chance
        values = (stake * self._best_guess + corrections).sum(0)
        influence = corrections * np.sqrt(1 - chance)
        expected, step = self._expected_error(stake)
        # The prevalence is itself estimated, and scales the gap. That matters only where the gap is wide.
        leverage = values * (1 - 2 * prevalence) / (prevalence * (1 - prevalence))
        scaling = leverage**2 * self._model.prevalence_variance_ * self._unknown_share

        def mean_over(columns: slice) -> Gap:
            count = len(values[columns])
            by_study = influence[:, columns].mean(1)  # a study's cells are skipped or filled together
            sampling = max((by_study**2).sum(), expected[columns].sum() / count**2)
            variance, reach = sampling + scaling[columns].sum() / count**2, step[columns].max() / count
            return Gap(values[columns].mean(), variance, (by_study**3).sum(), reach, reach)

        return Gaps(mean_over(slice(None)), [mean_over(slice(at, at + 1)) for at in range(len(values))])

    def _expected_error(self, stake: Cells) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """By finding, for the best plan of this size: its variance, and how far a surprise would move its gap."""
        f, chance = self._model.probabilities_, np.ones(stake.shape)
        worth = abs(stake) * np.sqrt(f * (1 - f))
        chance[self._is_open] = chances_by_worth(worth[self._is_open], self._filled)
        by_cell = worth**2 * (1 / chance - 1)
        variance, weight = by_cell.sum(0), abs(stake) * (1 / chance - 1)
        return variance, SURPRISE * (by_cell * weight).sum(0) / np.where(variance > 0, variance, 1)


def share_of_earlier(earlier: Gap, planned: Gap, earlier_cells: int, planned_cells: int) -> float:
    """The weight of the earlier annotations in the pool: by precision, but never over their share of the cells.

    Where they happen to hold few disputed cells, their interval is too narrow, and must not rule the pool.
    """
    old, new = (Difference.of(gap).half_width ** 2 for gap in (earlier, planned))
    return min(new / (new + old), earlier_cells / (earlier_cells + planned_cells))


def pooled(old: Gap, new: Gap, weight: float) -> Gap:
    """The mean of two independent estimates of one gap, of which ``old`` has this ``weight``."""
    rest = 1 - weight
    return Gap(
        value=weight * old.value + rest * new.value,
        variance=weight**2 * old.variance + rest**2 * new.variance,
        skew=weight**3 * old.skew + rest**3 * new.skew,
        fall=np.maximum(weight * old.fall, rest * new.fall),
        rise=np.maximum(weight * old.rise, rest * new.rise),
    )
