"""The paired bootstrap: both tables are scored on the same resampled patients.

The percentiles of the resampled gaps cover too little with few positives, as no resample holds a case that the sample
lacks. So the bootstrap gives only the variance, as a check on DeLong's. The interval is then made in the same way.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from kneekit.scoring.intervals import Patients
from lab.comparison.annotated import Cells, Gaps
from lab.errors import check_range, check_seed

CELLS_AT_ONCE = 2**18  # resamples times studies: small enough to stay in the processor's cache


@dataclass(frozen=True)
class PairedBootstrap:
    resamples: int = 2000
    seed: int = 0

    def __post_init__(self) -> None:
        check_range("The number of resamples", self.resamples, 100, 1_000_000)
        check_seed(self.seed)

    def gaps(self, annotated: Gaps, first: Cells, second: Cells, truth: Cells, patients: Patients) -> Gaps:
        """The ``annotated`` gaps of these cells, with the bootstrap's variances in place of DeLong's."""
        resampled = self._resampled_gaps(first, second, truth, patients)
        deviations = resampled - np.array([gap.value for gap in annotated.findings])[:, None]
        # A resample in which a finding loses a class says nothing of that finding.
        deviations = np.nan_to_num(deviations) / np.sqrt((~np.isnan(deviations)).mean(1, keepdims=True))
        findings = [replace(gap, variance=own.var()) for gap, own in zip(annotated.findings, deviations, strict=True)]
        return Gaps(replace(annotated.macro, variance=deviations.mean(0).var()), findings)

    def _resampled_gaps(self, first: Cells, second: Cells, truth: Cells, patients: Patients) -> NDArray[np.float64]:
        """``(findings, resamples)``"""
        rows = ~np.isnan(truth).all(1)
        drawn_from, rng = Patients.of(patients.number[rows]), np.random.default_rng(self.seed)
        columns = zip(first[rows].T, second[rows].T, truth[rows].T, strict=True)
        scorers = [(WeightedAuc(a, y), WeightedAuc(b, y)) for a, b, y in columns]
        at_once, parts = max(CELLS_AT_ONCE // int(rows.sum()), 1), []
        for done in range(0, self.resamples, at_once):
            draws = rng.integers(drawn_from.count, size=(min(at_once, self.resamples - done), drawn_from.count))
            by_patient = np.array([np.bincount(draw, minlength=drawn_from.count) for draw in draws])
            counts = by_patient[:, drawn_from.number]
            parts.append([a(counts) - b(counts) for a, b in scorers])
        return np.concatenate(parts, axis=1)


class WeightedAuc:
    """One column's AUC under many weightings of its studies, with the sorting done once."""

    def __init__(self, scores: NDArray[np.float64], truth: NDArray[np.float64]) -> None:
        self.positives, negatives = np.flatnonzero(truth == 1), np.flatnonzero(truth == 0)
        self.negatives = negatives[np.argsort(scores[negatives])]
        self.under = np.searchsorted(scores[self.negatives], scores[self.positives], "left")
        self.up_to = np.searchsorted(scores[self.negatives], scores[self.positives], "right")

    def __call__(self, counts: NDArray[np.int64]) -> NDArray[np.float64]:
        """``(resamples, studies)`` counts give ``(resamples,)`` AUCs, NaN where a class is missing."""
        below = np.zeros((len(counts), len(self.negatives) + 1), counts.dtype)
        np.cumsum(counts[:, self.negatives], axis=1, out=below[:, 1:])
        weights = counts[:, self.positives]
        pairs = weights.sum(1) * below[:, -1]
        twice_won = (weights * (below[:, self.under] + below[:, self.up_to])).sum(1)
        return np.asarray(twice_won / np.where(pairs > 0, 2 * pairs, np.nan))
