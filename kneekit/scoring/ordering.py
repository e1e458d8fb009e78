"""Sums over the studies that score lower or higher than each study, for many data sets at once."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Ordering:
    """The order of ``(..., studies)`` scores along their last axis, with ties. Each sum has the scores' shape."""

    def __init__(self, scores: ArrayLike) -> None:
        values = np.asarray(scores, dtype=float)
        self._order = values.argsort(-1)
        rising, places = np.take_along_axis(values, self._order, -1), np.arange(values.shape[-1])
        starts_a_tie = np.diff(rising, prepend=np.nan) != 0
        ends_a_tie = np.diff(rising, append=np.nan) != 0
        first = np.maximum.accumulate(np.where(starts_a_tie, places, 0), -1)
        last = np.minimum.accumulate(np.where(ends_a_tie, places, len(places))[..., ::-1], -1)[..., ::-1]
        back = self._order.argsort(-1)
        self._lower, self._lower_or_equal = np.take_along_axis(first, back, -1), np.take_along_axis(last + 1, back, -1)

    def below(self, values: ArrayLike) -> NDArray[np.float64]:
        """For each study, the sum of ``values`` over those with a lower score."""
        return np.take_along_axis(self._running_sums(values), self._lower, -1)

    def at_or_below(self, values: ArrayLike) -> NDArray[np.float64]:
        return np.take_along_axis(self._running_sums(values), self._lower_or_equal, -1)

    def at_or_above(self, values: ArrayLike) -> NDArray[np.float64]:
        sums = self._running_sums(values)
        return sums[..., -1:] - np.take_along_axis(sums, self._lower, -1)

    def _running_sums(self, values: ArrayLike) -> NDArray[np.float64]:
        spread = np.broadcast_to(np.asarray(values, dtype=float), self._order.shape)
        return np.insert(np.take_along_axis(spread, self._order, -1).cumsum(-1), 0, 0, axis=-1)


def placements(scores: ArrayLike, positive: ArrayLike) -> NDArray[np.float64]:
    """DeLong's placements: for each case, the share of the other class that it is rightly ordered against.

    Their mean over either class is the AUC. Both classes must occur. Leading axes hold many data sets at once.
    """
    order, is_positive = Ordering(scores), np.asarray(positive, dtype=bool)

    def share_below(members: NDArray[np.bool_]) -> NDArray[np.float64]:
        return np.asarray((order.below(members) + order.at_or_below(members)) / (2 * members.sum(-1, keepdims=True)))

    return np.where(is_positive, share_below(~is_positive), 1 - share_below(is_positive))
