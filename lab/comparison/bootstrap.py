"""The paired bootstrap: both tables are scored on the same resampled studies."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lab.comparison.delong import check_cells
from lab.errors import check_range, check_seed

CELLS_AT_ONCE = 2**18  # resamples times studies: small enough to stay in the processor's cache


@dataclass
class PairedBootstrap:
    """Percentile intervals at 95%. A resample in which a finding loses a class leaves that finding out."""

    resamples: int = 2000
    seed: int = 0

    findings_: list[tuple[float, float]] = field(init=False, repr=False)
    macro_: tuple[float, float] = field(init=False, repr=False)

    def fit(self, first: NDArray[np.float64], second: NDArray[np.float64], truth: NDArray[np.float64]) -> Self:
        """All are ``(studies, findings)``. ``truth`` is 0 or 1, or NaN for a cell that is left out."""
        check_range("The number of resamples", self.resamples, 100, 1_000_000)
        check_seed(self.seed)
        check_cells(first, second, truth)
        rng, studies = np.random.default_rng(self.seed), len(truth)
        scorers = [(WeightedAuc(a, y), WeightedAuc(b, y)) for a, b, y in zip(first.T, second.T, truth.T, strict=True)]
        at_once, parts = max(CELLS_AT_ONCE // studies, 1), []
        for done in range(0, self.resamples, at_once):
            draws = rng.integers(studies, size=(min(at_once, self.resamples - done), studies))
            counts = np.array([np.bincount(draw, minlength=studies) for draw in draws])
            parts.append([a(counts) - b(counts) for a, b in scorers])
        gaps = np.concatenate(parts, axis=1)
        self.findings_ = [_middle(row) for row in gaps]
        self.macro_ = _middle(np.nanmean(gaps[:, ~np.isnan(gaps).all(0)], axis=0))
        return self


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


def _middle(values: NDArray[np.float64]) -> tuple[float, float]:
    low, high = np.nanpercentile(values, [2.5, 97.5])
    return float(low), float(high)
