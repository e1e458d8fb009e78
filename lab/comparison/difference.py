"""A difference between two AUCs, as a result reports it."""

import math
from dataclasses import asdict, dataclass
from typing import Self

from kneekit.scoring.gaps import Gap


@dataclass(frozen=True)
class Difference:
    """The first table's AUC less the second's, with its 95% interval."""

    difference: float
    low: float
    high: float
    se: float
    """The standard error. With few cases, the interval reaches further than 1.96 of these."""
    p: float
    """Two-sided, and under 0.05 just when the interval leaves out zero."""

    @classmethod
    def of(cls, gap: Gap) -> Self:
        value, low, high = map(float, gap.bounded)
        return cls(value, low, high, math.sqrt(gap.variance), float(gap.p_of_zero))

    @property
    def half_width(self) -> float:
        return (self.high - self.low) / 2

    def as_json(self) -> dict[str, object]:
        return asdict(self)
