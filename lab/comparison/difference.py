"""A difference between two AUCs with its uncertainty, and the correction for looking at many."""

import math
from dataclasses import dataclass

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
