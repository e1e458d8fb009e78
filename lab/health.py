"""The two ways in which training through confusion matrices fails while its loss goes on falling."""

import numpy as np
from numpy.typing import NDArray

from kneekit.notices import Code
from lab.confusion import UNINFORMATIVE_J

CONSTANT_SPREAD = 0.01  # a standard deviation of probabilities under which a model tells nothing apart

EXPLANATIONS = {
    Code.SWAPPED: "the labels have swapped: the sources are taken for liars, and the model is inverted",
    Code.COLLAPSED: "the run has collapsed: the model tells nothing apart, or takes the sources for coins",
}


def takes_all_for_coins(rates: NDArray[np.float64]) -> bool:
    """Whether ``(sources, 2)`` learned rates say that no source tells anything, so that none can teach the model."""
    return bool((abs(1 - rates.sum(1)) < UNINFORMATIVE_J).all())


def failure(rates: NDArray[np.float64], spread: float, agreement: float) -> Code | None:
    """Judge a run with no truth at hand, from its ``(sources, 2)`` learned rates and the model's probabilities.

    ``spread`` is their standard deviation, and ``agreement`` their covariance with the sources' votes. The rates alone
    cannot tell a swap: a penalty can push them past chance while the model is still right.
    """
    youden = 1 - rates.sum(1)
    if spread < CONSTANT_SPREAD or takes_all_for_coins(rates):
        return Code.COLLAPSED
    return Code.SWAPPED if youden.sum() < 0 and agreement < 0 else None
