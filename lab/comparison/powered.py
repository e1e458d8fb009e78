"""The prediction-powered difference between two tables' macro AUCs, over all their studies.

With R a table's mid-rank between 0 and 1 and p the prevalence, AUC = 1/2 + mean((R - 1/2) y) / (p (1 - p)). So with
D = R_first - R_second, the gap is mean(D y) / (p (1 - p)). A model f of y gives mean(D f) over every study, and the
annotated cells correct it by their D (y - f), each weighted by the inverse of its chance of having been annotated.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lab.comparison.delong import check_cells
from lab.comparison.difference import Difference
from lab.comparison.outcome import OutcomeModel, table_ranks
from lab.errors import LabError


@dataclass
class PredictionPowered:
    findings_: list[Difference] = field(init=False, repr=False)
    macro_: Difference = field(init=False, repr=False)

    def fit(
        self,
        first: NDArray[np.float64],
        second: NDArray[np.float64],
        truth: NDArray[np.float64],
        chance: NDArray[np.float64],
    ) -> Self:
        """All are ``(studies, findings)``, with every study of the tables. ``truth`` is NaN where unknown.

        ``chance`` is each annotated cell's probability of having been drawn, and 1 if it was known beforehand.
        """
        check_cells(first, second, truth)
        known = ~np.isnan(truth)
        if chance.shape != truth.shape or not ((chance[known] > 0) & (chance[known] <= 1)).all():
            raise LabError("Give each annotated cell's chance of having been drawn, above 0 and at most 1.")
        scored = ~np.isnan(first + second)
        ranks = table_ranks(np.where(scored, [first, second], np.nan))
        model = OutcomeModel().fit(ranks, truth)
        f, disputed, chance = model.probabilities_, np.nan_to_num(ranks[0] - ranks[1]), np.where(known, chance, 1)
        best_guess = np.where(known & (chance == 1), truth, f)
        prevalence = np.nanmean(best_guess, axis=0)
        scale = scored.sum(0) * prevalence * (1 - prevalence)
        corrections = disputed * model.residuals_ * (chance < 1) / chance / scale
        gaps = np.nansum(disputed * best_guess, axis=0) / scale + corrections.sum(0)

        sampling = corrections * np.sqrt(1 - chance)
        # The prevalence is itself estimated, and scales the gap. That matters only where the gap is wide.
        prevalence_variance = np.nanmean(f * (1 - f), axis=0) * (1 / known.sum(0) - 1 / scored.sum(0))
        scaling = (gaps * (1 - 2 * prevalence) / (prevalence * (1 - prevalence))) ** 2 * prevalence_variance
        errors = np.sqrt((sampling**2).sum(0) + scaling)
        self.findings_ = [Difference(float(gap), float(se)) for gap, se in zip(gaps, errors, strict=True)]
        # Summed within a study first, in case its cells were drawn together.
        macro_variance = (sampling.sum(1) ** 2).sum() + scaling.sum()
        self.macro_ = Difference(float(gaps.mean()), float(np.sqrt(macro_variance)) / len(gaps))
        return self
