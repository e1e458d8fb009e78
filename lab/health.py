"""The two ways in which training through confusion matrices fails while its loss goes on falling."""

import numpy as np
from numpy.typing import NDArray

from lab.confusion import UNINFORMATIVE_J
from lab.errors import Caution

CONSTANT_SPREAD = 0.01  # a standard deviation of probabilities under which a model tells nothing apart

EXPLANATIONS = {
    Caution.SWAPPED: "the labels have swapped: the sources are taken for liars, and the model is inverted",
    Caution.COLLAPSED: "the run has collapsed: the model tells nothing apart, or takes the sources for coins",
}


def failure(rates: NDArray[np.float64], spread: float, agreement: float) -> Caution | None:
    """Judge a run with no truth at hand, from its ``(sources, 2)`` learned rates and the model's probabilities.

    ``spread`` is their standard deviation, and ``agreement`` their covariance with the sources' votes. The rates alone
    cannot tell a swap: a penalty can push them past chance while the model is still right.
    """
    youden = 1 - rates.sum(1)
    if spread < CONSTANT_SPREAD or (abs(youden) < UNINFORMATIVE_J).all():
        return Caution.COLLAPSED
    return Caution.SWAPPED if youden.sum() < 0 and agreement < 0 else None
