"""Agreement between two sources, beyond what chance would give."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kneekit.scoring.intervals import Floats
from lab.fusion.beyond_chance import WithInterval, beyond_chance, nominal_distances, squared_distances
from lab.fusion.votes import ABSTAINED


@dataclass(frozen=True)
class Kappa:
    items: int
    """Those that both sources labelled."""
    disagreements: int
    kappa: float | None
    """Cohen's. None where they share no item, or both only ever give the one label."""
    low: float | None
    high: float | None
    """The ends of its 95% interval; None where there are too few items, or too few outside one class."""
    weighted_kappa: WithInterval | None
    """With quadratic weights. For two classes it is the plain kappa, and more classes need an order to have one."""

    @property
    def plain(self) -> WithInterval | None:
        return None if self.kappa is None else WithInterval(self.kappa, self.low, self.high)


def cohen_kappa(labels: NDArray[np.int8], classes: int, patient: NDArray[np.intp], *, ordered: bool = False) -> Kappa:
    """``labels`` is ``(items, 2)``, with -1 for an abstention. ``patient`` has a number for each item's patient.

    scikit-learn's gives the same values, but no interval.
    """
    both = (labels != ABSTAINED).all(1)
    (first, second), patient = labels[both].T, patient[both]
    plain = _kappa(first, second, nominal_distances(classes), patient)
    weighted = plain if classes <= 2 else None
    if ordered and classes > 2:
        weighted = _kappa(first, second, squared_distances(np.arange(classes, dtype=float)), patient)
    value, low, high = (plain.value, plain.low, plain.high) if plain else (None, None, None)
    return Kappa(len(first), int((first != second).sum()), value, low, high, weighted)


def _kappa(
    first: NDArray[np.int8], second: NDArray[np.int8], distances: Floats, patient: NDArray[np.intp]
) -> WithInterval | None:
    """One less the mean distance between the two labels of an item, over that between labels of any two items."""
    classes = len(distances)
    one_hot = np.eye(classes)

    def terms(a: NDArray[np.integer], b: NDArray[np.integer]) -> Floats:
        return np.column_stack([distances[a, b], one_hot[a], one_hot[b]])

    def formula(sums: Floats) -> Floats:
        margin_a, margin_b = sums[..., 1 : classes + 1], sums[..., classes + 1 :]
        return np.asarray(1 - margin_a.sum(-1) * sums[..., 0] / ((margin_a @ distances) * margin_b).sum(-1))

    every_pair = terms(*np.divmod(np.arange(classes**2), classes))
    return beyond_chance(terms(first, second), formula, every_pair, one_hot[first] + one_hot[second], patient)
