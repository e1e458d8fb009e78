"""What kappa and alpha share: the distances between classes, and a 95% interval that holds for a rare class.

Each is a function of sums over the items, so its variance comes from leaving out one patient at a time. As in
:mod:`kneekit.scoring.intervals`, each end also allows for a share of one unseen item, on which the sources agree on the
rarest class, or disagree. ``benchmarks/test_lab_agreement.py`` measures the coverage.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kneekit.scoring.intervals import Floats, Measure, Patients

# Both were chosen by simulation.
UNSEEN = 0.25  # the share of an unseen item that each end allows for
MORE_UNSEEN = 0.5  # where the sample shows no variance beside what that one item would bring
FEWEST_PATIENTS = 10
FEWEST_OUTSIDE_THE_COMMONEST = 3  # patients with a label of any other class
_ROUNDING = 1e-12


@dataclass(frozen=True)
class WithInterval:
    """A figure, and the ends of its 95% interval where one can be given that holds."""

    value: float
    low: float | None = None
    high: float | None = None

    def shown(self) -> str:
        return f"{self.value:.2f}" + ("" if self.low is None else f" ({self.low:.2f} to {self.high:.2f})")


def nominal_distances(classes: int) -> Floats:
    """Any two different classes are equally far apart."""
    return 1 - np.eye(classes)


def squared_distances(positions: Floats) -> Floats:
    return np.asarray(np.square(positions[:, None] - positions))


def beyond_chance(
    terms: Floats, formula: Callable[[Floats], Floats], extremes: Floats, counts: Floats, patient: NDArray[np.intp]
) -> WithInterval | None:
    """The figure that ``formula`` makes of the summed ``terms``; None if it has none, as with only one class.

    Args:
        terms: ``(items, terms)``.
        formula: From ``(..., terms)`` sums to ``(...)`` figures.
        extremes: The terms of items that could be added, among them the best and the worst.
        counts: ``(items, classes)``: how many labels of each class the item has.
        patient: ``(items,)``: a number for each item's patient.
    """
    total, patients = terms.sum(0), Patients.of(patient)
    with np.errstate(divide="ignore", invalid="ignore"):
        value = formula(total)
        if not np.isfinite(value):
            return None
        uncommon = counts.sum(1) > counts[:, counts.sum(0).argmax()]
        if patients.count < FEWEST_PATIENTS or len(set(patient[uncommon])) < FEWEST_OUTSIDE_THE_COMMONEST:
            return WithInterval(float(value))
        without_one = formula(total - patients.sums(terms.T).T)
    if not np.isfinite(without_one).all():
        return WithInterval(float(value))
    influence = (without_one.mean() - without_one) * np.sqrt(1 - 1 / patients.count)
    moved = formula(total + extremes) - value
    fall = np.sqrt(np.square(np.minimum(moved, 0)).sum() / max((moved < -_ROUNDING).sum(), 1))
    steps = np.array([fall, moved.max()])
    unseen = UNSEEN + MORE_UNSEEN * steps**2 / (steps**2 + np.square(influence).sum() + _ROUNDING)
    # A Measure lies between 0 and 1, and these figures between -1 and 1. Each end has its own share of the unseen.
    _, low, high = Measure((value + 1) / 2, influence / 2, steps[0] / 2, steps[1] / 2, unseen).bounded
    return WithInterval(float(value), float(2 * low[0] - 1), float(2 * high[1] - 1))
