"""A difference between two AUCs with its uncertainty, and the correction for looking at many."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kneekit.scoring.auc import Z_95

ROUNDING = 1e-12


@dataclass(frozen=True)
class Difference:
    """The first table's AUC less the second's."""

    difference: float
    se: float

    @property
    def low(self) -> float:
        return self.difference - Z_95 * self.se

    @property
    def high(self) -> float:
        return self.difference + Z_95 * self.se

    @property
    def p(self) -> float:
        """Two-sided."""
        if self.se < ROUNDING:
            return float(abs(self.difference) < ROUNDING)
        return math.erfc(abs(self.difference) / self.se / math.sqrt(2))

    def as_json(self) -> dict[str, object]:
        return {"difference": self.difference, "low": self.low, "high": self.high, "se": self.se, "p": self.p}


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjusted p-values, in the order given. They hold whatever the dependence between the tests."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return [min(float(value), 1.0) for value in adjusted]
