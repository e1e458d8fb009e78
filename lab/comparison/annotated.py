"""The gaps between two tables on the annotated cells, by the paired test of ``kneekit evaluate``."""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kneekit.scoring import measures
from kneekit.scoring.gaps import Gap
from kneekit.scoring.intervals import Measure, Patients, mean_of
from lab.errors import LabError

Cells: TypeAlias = NDArray[np.float64]
"""``(studies, findings)``"""

FEWEST_OF_A_CLASS = 2  # one case has no variance


class Gaps(NamedTuple):
    """The first table less the second."""

    macro: Gap
    findings: list[Gap]


def annotated_gaps(first: Cells, second: Cells, truth: Cells, patients: Patients) -> Gaps:
    """``truth`` is 0 or 1, or NaN for a cell that is left out."""
    _check_cells(first, second, truth)
    firsts, seconds = _aucs(first, truth, patients), _aucs(second, truth, patients)
    by_finding = [Gap.between(*pair) for pair in zip(firsts, seconds, strict=True)]
    return Gaps(Gap.between(mean_of(firsts), mean_of(seconds)), by_finding)


def _aucs(scores: Cells, truth: Cells, patients: Patients) -> list[Measure]:
    columns = zip(scores.T, truth.T, ~np.isnan(truth.T), strict=True)
    return [measures.auc(own[known], labels[known] == 1, patients.among(known)) for own, labels, known in columns]


def has_both_classes(truth: Cells) -> NDArray[np.bool_]:
    """``(findings,)``: whether there are enough of each class for a variance."""
    return np.asarray(np.minimum((truth == 1).sum(0), (truth == 0).sum(0)) >= FEWEST_OF_A_CLASS)


def _check_cells(first: Cells, second: Cells, truth: Cells) -> None:
    if truth.ndim != 2 or not truth.size or not first.shape == second.shape == truth.shape:
        raise LabError(
            f"The shapes are {first.shape}, {second.shape} and {truth.shape}. Give (studies, findings) alike."
        )
    known = ~np.isnan(truth)
    if not np.isin(truth[known], (0, 1)).all() or np.isnan(first + second)[known].any():
        raise LabError("Give the truth as 0 or 1, and as NaN wherever it is unknown or a table has no score.")
    if not has_both_classes(truth).all():
        raise LabError(f"A finding has under {FEWEST_OF_A_CLASS} positives or negatives. Leave its column out.")
