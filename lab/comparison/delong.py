"""DeLong's test for two AUCs on the same studies, carried over to the mean of several findings."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from kneekit.scoring.auc import placements
from lab.comparison.difference import Difference
from lab.errors import LabError

FEWEST_OF_A_CLASS = 2  # one case has no variance


@dataclass
class PairedDeLong:
    """Each study's influence is averaged over the findings before it is squared, which keeps their correlation."""

    findings_: list[Difference] = field(init=False, repr=False)
    macro_: Difference = field(init=False, repr=False)

    def fit(self, first: NDArray[np.float64], second: NDArray[np.float64], truth: NDArray[np.float64]) -> Self:
        """All are ``(studies, findings)``. ``truth`` is 0 or 1, or NaN for a cell that is left out."""
        check_cells(first, second, truth)
        influence, gaps = np.zeros(truth.shape), []
        for column in range(truth.shape[1]):
            rows = ~np.isnan(truth[:, column])
            positive = truth[rows, column] == 1
            moved = placements(first[rows, column], positive) - placements(second[rows, column], positive)
            gaps.append(float(moved[positive].mean()))
            class_size = np.where(positive, positive.sum(), (~positive).sum())
            influence[rows, column] = (moved - gaps[-1]) / np.sqrt(class_size * (class_size - 1))
        errors = np.linalg.norm(influence, axis=0)
        self.findings_ = [Difference(gap, float(se)) for gap, se in zip(gaps, errors, strict=True)]
        self.macro_ = Difference(float(np.mean(gaps)), float(np.linalg.norm(influence.mean(1))))
        return self


def has_both_classes(truth: NDArray[np.float64], fewest: int = FEWEST_OF_A_CLASS) -> NDArray[np.bool_]:
    """``(findings,)``: whether there are enough of each class; by default, enough for a variance."""
    return np.asarray(np.minimum((truth == 1).sum(0), (truth == 0).sum(0)) >= fewest)


def check_cells(first: NDArray[np.float64], second: NDArray[np.float64], truth: NDArray[np.float64]) -> None:
    if truth.ndim != 2 or not truth.size or not first.shape == second.shape == truth.shape:
        raise LabError(
            f"The shapes are {first.shape}, {second.shape} and {truth.shape}. Give (studies, findings) alike."
        )
    known = ~np.isnan(truth)
    if not np.isin(truth[known], (0, 1)).all() or np.isnan(first + second)[known].any():
        raise LabError("Give the truth as 0 or 1, and as NaN wherever it is unknown or a table has no score.")
    if not has_both_classes(truth).all():
        raise LabError(f"A finding has under {FEWEST_OF_A_CLASS} positives or negatives. Leave its column out.")
