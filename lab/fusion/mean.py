"""The mean of the sources."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lab.fusion.votes import Votes, normalised


@dataclass
class MeanVote:
    """The mean score of the sources that spoke or, where labels are classes, each class's share of the votes."""

    probabilities_: NDArray[np.float64] = field(init=False, repr=False)
    """``(items, classes)``, NaN for an item with no vote."""

    def fit(self, votes: Votes) -> Self:
        if votes.score is None:
            counts = votes.tally()
        else:
            parts = np.array([1 - votes.score, votes.score]) * votes.weights()
            sums = [np.bincount(votes.item, part, len(votes.items)) for part in parts]
            counts = np.column_stack(sums)
        self.probabilities_ = normalised(counts)
        return self
