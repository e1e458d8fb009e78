"""The gap between two AUCs on the same studies, with a 95% interval and a test that hold for small counts.

The variance is DeLong's, summed over patients. An interval of 1.96 standard errors is too narrow where a few patients
carry the gap, because a sample that happens to lack such patients shows a smaller gap and a smaller variance at once.
So, as in Wilson's interval for a proportion, each end uses the variance that the gap would have if it lay at that end.
How fast the variance grows on the way is read from the skew of the patients' influences, and from a share of one unseen
patient on whom the two tables disagree. With many patients this comes to DeLong's own interval.
``benchmarks/test_intervals.py`` measures the coverage.

Every array may have leading axes, for many data sets at once.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr

from kneekit.scoring.intervals import Z_95, Bounded, Floats, Measure

# Both were chosen by simulation. With less of either, some intervals cover under 93%.
UNSEEN = 0.6  # the share of an unseen patient that each end allows for
REACH = 0.42  # of the way to a patient whom one table orders quite rightly, and the other quite wrongly
_TINY = 1e-30  # keeps 0 / 0 away where a gap is known exactly


@dataclass(frozen=True)
class Gap:
    """A difference between two AUCs, with all that its interval is made from."""

    value: Floats
    variance: Floats
    skew: Floats
    """The third moment: the sum of the cubes of the patients' influences."""
    fall: Floats
    """How far the unseen patient would lower the gap."""
    rise: Floats

    @classmethod
    def between(cls, first: Measure, second: Measure) -> Self:
        """The first AUC less the second. Both are of the same patients, and may be means over findings."""
        value, influence = first.value - second.value, first.influence - second.influence
        squares = np.square(influence)
        step = REACH * (first.fall + first.rise + second.fall + second.rise) / 2
        return cls(value, squares.sum(-1), (squares * influence).sum(-1), step * (1 + value), step * (1 - value))

    @classmethod
    def foreseen(cls, value: float, variance: float, fewest: float = np.inf) -> Self:
        """The gap that a study yet to be made might find, with ``fewest`` patients in its smaller class."""
        step = REACH / fewest
        return cls(*map(np.array, (value, variance, 0.0, step * (1 + value), step * (1 - value))))

    @property
    def bounded(self) -> Bounded:
        low, high = self.value - self._distance_to_end(-1), self.value + self._distance_to_end(1)
        return Bounded(self.value, np.maximum(low, -1), np.minimum(high, 1))

    @property
    def p_of_zero(self) -> Floats:
        """Two-sided. It is under 0.05 just when the interval leaves out zero."""
        distance = abs(self.value)
        growth = np.where(self.value > 0, self._growth(-1), self._growth(1))
        variance_at_zero = self._cautious_variance + distance * growth
        return np.asarray(2 * ndtr(-distance / np.sqrt(variance_at_zero + _TINY)))

    @property
    def _cautious_variance(self) -> Floats:
        """Larger by about one part in the size of the smaller class, since the variance is only an estimate too."""
        return self.variance * (1 + (self.fall + self.rise) / (2 * REACH))

    def _distance_to_end(self, side: int) -> Floats:
        """The d for which d ** 2 = 1.96 ** 2 * (variance + growth * d)."""
        half = Z_95**2 * self._growth(side) / 2
        return np.asarray(half + np.sqrt(half**2 + Z_95**2 * self._cautious_variance))

    def _growth(self, side: int) -> Floats:
        """What the variance gains for each unit that the gap moves down (-1) or up (1). It is never taken to shrink."""
        step = self.rise if side > 0 else self.fall
        third_moment = np.maximum(side * self.skew, 0) + UNSEEN * step**3
        return np.asarray(third_moment / (self.variance + UNSEEN * step**2 + _TINY))
