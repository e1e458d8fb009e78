"""The majority vote."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lab.fusion.votes import Votes, leaders, normalised


@dataclass
class MajorityVote:
    """All the probability goes to the class with most votes. Tied classes share it."""

    probabilities_: NDArray[np.float64] = field(init=False, repr=False)
    """``(items, classes)``, NaN for an item with no vote."""

    def fit(self, votes: Votes) -> Self:
        counts = votes.tally()
        self.probabilities_ = normalised(counts * leaders(counts))
        return self
