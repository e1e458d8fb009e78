"""Krippendorff's alpha: agreement beyond chance among any number of sources, each of which may abstain."""

import numpy as np
from numpy.typing import NDArray

from kneekit.scoring.intervals import Floats
from lab.fusion.beyond_chance import WithInterval, beyond_chance, nominal_distances, squared_distances


def krippendorff_alpha(counts: Floats, patient: NDArray[np.intp], *, ordered: bool = False) -> WithInterval | None:
    """From ``(items, classes)`` counts of labels, with the ordinal distance if the classes are ``ordered``.

    Items with under two labels say nothing. The result is None if no others are left, or they are all of one class.
    """
    paired = counts.sum(1) > 1
    counts, patient, classes = counts[paired], patient[paired], counts.shape[1]
    if not len(counts):
        return None
    totals = counts.sum(0)
    distances = squared_distances(totals.cumsum() - totals / 2) if ordered else nominal_distances(classes)

    def terms(own: Floats) -> Floats:
        return np.column_stack([((own @ distances) * own).sum(1) / (own.sum(1) - 1), own])

    def formula(sums: Floats) -> Floats:
        labels = sums[..., 1:]
        return np.asarray(1 - (labels.sum(-1) - 1) * sums[..., 0] / ((labels @ distances) * labels).sum(-1))

    # An item of the usual size, whose labels are split evenly between two classes or all of one.
    halves = np.eye(classes) * counts.sum(1).mean() / 2
    every_split = (halves[:, None] + halves).reshape(-1, classes)
    return beyond_chance(terms(counts), formula, terms(every_split), counts, patient)
