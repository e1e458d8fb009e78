"""The prediction-powered difference between two tables' macro AUCs, over all their studies.

With R a table's mid-rank between 0 and 1 and p the prevalence, AUC = 1/2 + mean((R - 1/2) y) / (p (1 - p)). So with
D = R_first - R_second, the gap is mean(D y) / (p (1 - p)). A model f of y gives mean(D f) over every study, and the
planned cells correct it by their D (y - f), each weighted by the inverse of its chance of having been drawn.

The earlier annotations cannot correct it in that way, since they are often enriched with positives. But an AUC does
not depend on the prevalence, so their own DeLong estimate is sound, and the two estimates are pooled.
"""

import math
from dataclasses import dataclass, field
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lab.comparison.delong import PairedDeLong
from lab.comparison.difference import Difference
from lab.comparison.outcome import OutcomeModel, table_ranks
from lab.errors import LabError

Cells: TypeAlias = NDArray[np.float64]


@dataclass
class PredictionPowered:
    findings_: list[Difference] = field(init=False, repr=False)
    macro_: Difference = field(init=False, repr=False)

    def fit(
        self,
        first: Cells,
        second: Cells,
        truth: Cells,
        planned: Cells,
        chance: Cells,
        unreached: NDArray[np.bool_] | None = None,
    ) -> Self:
        """All are ``(studies, findings)``, with every study of the tables.

        ``truth`` holds the earlier annotations and ``planned`` the new ones, each NaN elsewhere. ``chance`` is each
        planned cell's probability of having been drawn. ``unreached`` marks the cells that the plan could not draw.
        """
        earlier, drawn = PairedDeLong().fit(first, second, truth), ~np.isnan(planned)
        fair = (chance > 0) & (chance <= 1) & np.isin(planned, (0, 1)) & np.isnan(truth) & ~np.isnan(first + second)
        if not drawn.any() or not fair[drawn].all():
            raise LabError("Give planned cells that are scored, new, labelled 0 or 1, and have a chance above 0.")
        findings, macro = _from_plan(first, second, truth, planned, np.where(drawn, chance, 1))
        if unreached is not None:
            shares = _share_of_dispute(first, second, unreached)
            findings = [_widened(*each) for each in zip(findings, earlier.findings_, shares, strict=True)]
            macro = _widened(macro, earlier.macro_, float(shares.mean()))
        weight = share_of_earlier(earlier.macro_.se, macro.se, int((~np.isnan(truth)).sum()), int(drawn.sum()))
        self.findings_ = [_pooled(old, new, weight) for old, new in zip(earlier.findings_, findings, strict=True)]
        self.macro_ = _pooled(earlier.macro_, macro, weight)
        return self


def share_of_earlier(earlier_se: float, planned_se: float, earlier_cells: int, planned_cells: int) -> float:
    """The weight of the earlier annotations in the pool: by precision, but never over their share of the cells.

    Where they happen to hold few disputed cells, their standard error is too small, and must not rule the pool.
    """
    by_precision = planned_se**2 / (planned_se**2 + earlier_se**2) if planned_se else 0.0
    return min(by_precision, earlier_cells / (earlier_cells + planned_cells))


def _share_of_dispute(first: Cells, second: Cells, cells: NDArray[np.bool_]) -> NDArray[np.float64]:
    """By finding, the share of the squared differences in rank that lies in these cells."""
    ranks = table_ranks(np.array([first, second]))
    dispute = np.nan_to_num(ranks[0] - ranks[1]) ** 2
    return np.asarray((dispute * cells).sum(0) / np.where(dispute.any(0), dispute.sum(0), 1))


def _widened(planned: Difference, earlier: Difference, share: float) -> Difference:
    """Only the earlier annotations tell of cells that the plan could not draw, so their share of that error stays."""
    return Difference(planned.difference, math.hypot(planned.se, math.sqrt(share) * earlier.se))


def _pooled(old: Difference, new: Difference, weight: float) -> Difference:
    difference = weight * old.difference + (1 - weight) * new.difference
    return Difference(difference, math.hypot(weight * old.se, (1 - weight) * new.se))


def _from_plan(
    first: Cells, second: Cells, truth: Cells, planned: Cells, chance: Cells
) -> tuple[list[Difference], Difference]:
    scored, known = ~np.isnan(first + second), np.fmax(truth, planned)
    ranks = table_ranks(np.where(scored, [first, second], np.nan))
    model = OutcomeModel().fit(ranks, known, enriched=~np.isnan(truth))
    disputed = np.nan_to_num(ranks[0] - ranks[1])
    best_guess = np.where(~np.isnan(known) & (chance == 1), known, model.probabilities_)
    prevalence = np.nanmean(best_guess, axis=0)
    scale = scored.sum(0) * prevalence * (1 - prevalence)
    corrections = disputed * model.residuals_ * (chance < 1) / chance / scale
    gaps = np.nansum(disputed * best_guess, axis=0) / scale + corrections.sum(0)

    sampling = corrections * np.sqrt(1 - chance)
    # The prevalence is itself estimated, and scales the gap. That matters only where the gap is wide.
    unknown_share = (scored & np.isnan(known)).sum(0) / scored.sum(0)
    leverage = gaps * (1 - 2 * prevalence) / (prevalence * (1 - prevalence))
    scaling = leverage**2 * model.prevalence_variance_ * unknown_share
    errors = np.sqrt((sampling**2).sum(0) + scaling)
    macro_variance = (sampling.sum(1) ** 2).sum() + scaling.sum()  # a study's cells are skipped or filled together
    findings = [Difference(float(gap), float(se)) for gap, se in zip(gaps, errors, strict=True)]
    return findings, Difference(float(gaps.mean()), math.sqrt(macro_variance) / len(gaps))
