"""95% intervals that hold for small counts, and for several studies of one patient.

A figure's variance comes from the influence of each patient on it. That alone fails in a small sample, which has often
met none of the cases that the model gets wrong: nine positives, all found, have no variance. So each end of an interval
also allows for a share of one unseen patient, who is as bad, or as good, as a patient can be. The end is then a
quantile of the beta distribution with that mean and variance. Clopper and Pearson's interval for a proportion does the
same, with a whole unseen patient. ``benchmarks/test_intervals.py`` measures the coverage.

Every array may have leading axes, for many data sets at once.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betaincinv

Floats: TypeAlias = NDArray[np.float64]

LEVEL = 0.95
Z_95 = 1.959963984540054
_TAIL = (1 - LEVEL) / 2
_LEAST_SIZE = 0.1  # of a beta distribution: a variance that its range cannot hold gives nearly the whole range
_TINY = 1e-12  # keeps a beta distribution's shapes above zero at the ends of its range


class Bounded(NamedTuple):
    """A figure, and the ends of its 95% interval."""

    value: Floats
    low: Floats
    high: Floats


@dataclass(frozen=True)
class Patients:
    """Whose each study is. Studies of one patient may err together, so they count for less than separate ones."""

    number: NDArray[np.intp]
    """``(studies,)``: from 0 to under ``count``."""
    count: int

    @classmethod
    def of(cls, keys: ArrayLike) -> Self:
        """From any key for each study. ``range(studies)`` says that no two are of one patient."""
        distinct, number = np.unique(np.asarray(keys), return_inverse=True)
        return cls(number, len(distinct))

    def among(self, studies: NDArray[np.bool_]) -> "Patients":
        """Of some of the studies. The patients keep their numbers, so that figures can be combined."""
        return Patients(self.number[studies], self.count)

    def sums(self, values: ArrayLike) -> Floats:
        """``(..., studies)`` values, added up to ``(..., patients)``."""
        given = np.asarray(values, dtype=float)
        rows = math.prod(given.shape[:-1])
        places = self.number + self.count * np.arange(rows)[:, None]
        sums = np.bincount(places.ravel(), given.ravel(), rows * self.count)
        return sums.astype(float).reshape(*given.shape[:-1], self.count)

    def effective(self, counted: ArrayLike) -> Floats:
        """How many separate studies the ``counted`` ones are worth if a patient's are all alike (Kish, 1965)."""
        sizes = self.sums(counted)
        return np.asarray(sizes.sum(-1) ** 2 / np.maximum(np.square(sizes).sum(-1), 1))


@dataclass(frozen=True)
class Measure:
    """A figure between 0 and 1, with all that its interval is made from."""

    value: Floats
    influence: Floats
    """``(..., patients)``. Their squares add up to the figure's variance."""
    fall: Floats
    """How far one more patient could lower it."""
    rise: Floats
    unseen: Floats | float
    """The share of such a patient that each end of the interval allows for."""

    @cached_property
    def bounded(self) -> Bounded:
        low = betaincinv(*self._beta(-self.fall), _TAIL)
        high = betaincinv(*self._beta(self.rise), 1 - _TAIL)
        return Bounded(self.value, np.minimum(low, self.value), np.maximum(high, self.value))

    @property
    def ends(self) -> tuple[float, float]:
        """The interval of a figure from one data set."""
        return float(self.bounded.low), float(self.bounded.high)

    def _beta(self, step: Floats) -> tuple[Floats, Floats]:
        """The shapes of the figure's distribution, once the unseen patient has moved it by ``step``."""
        mean = np.clip(self.value + self.unseen * step, _TINY, 1 - _TINY)
        variance = np.square(self.influence).sum(-1) + self.unseen * step**2
        size = np.maximum(mean * (1 - mean) / np.maximum(variance, _TINY**2) - 1, _LEAST_SIZE)
        return mean * size, (1 - mean) * size


def mean_of(measures: Sequence[Measure]) -> Measure:
    """Over findings. They are read on the same patients, so a patient's influences add up before being squared."""
    count = len(measures)
    return Measure(
        np.mean([each.value for each in measures], axis=0),
        np.mean([each.influence for each in measures], axis=0),
        np.max([each.fall for each in measures], axis=0) / count,
        np.max([each.rise for each in measures], axis=0) / count,
        np.array([each.unseen for each in measures]).mean(0),
    )


def clopper_pearson(share: Floats, size: Floats) -> Bounded:
    """The exact interval of a ``share`` of ``size`` independent trials, which need not be a whole number."""
    hits, misses = share * size, (1 - share) * size
    low = np.where(hits > 0, betaincinv(hits + _TINY, misses + 1, _TAIL), 0.0)
    high = np.where(misses > 0, betaincinv(hits + 1, misses + _TINY, 1 - _TAIL), 1.0)
    return Bounded(share, low, high)
