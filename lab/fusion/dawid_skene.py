"""Dawid and Skene (1979): each source's confusion matrix and each item's class, by expectation-maximisation."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import softmax

from lab.errors import LabError, check_range
from lab.fusion.votes import Votes, normalised


@dataclass(kw_only=True)
class DawidSkene:
    """Estimate each source's confusion matrix and each item's class from the votes alone.

    It assumes that the sources err independently, given the truth, and starts from the shares of the votes.

    Args:
        max_iterations: Of expectation-maximisation.
        tolerance: It has converged when no item's probability moves by more.
        smoothing: Added to every count, so that a mistake which a source has not yet made is not taken for impossible.

    Returns:
        An estimator. :meth:`fit` sets its ``probabilities_``, ``priors_``, ``confusion_`` and ``converged_``.

    Example:
        >>> lab.DawidSkene().fit(lab.Votes.from_scores([[1, 1, 0], [0, 0, 0], [1, 1, 1]])).probabilities_
    """

    max_iterations: int = 1000
    tolerance: float = 1e-5
    smoothing: float = 0.01

    probabilities_: NDArray[np.float64] = field(init=False, repr=False)
    """``(items, classes)``, NaN for an item with no vote."""
    priors_: NDArray[np.float64] = field(init=False, repr=False)
    """``(classes,)``"""
    confusion_: NDArray[np.float64] = field(init=False, repr=False)
    """``(sources, written, true)``"""
    converged_: bool = field(init=False, repr=False)

    def fit(self, votes: Votes) -> Self:
        check_range("The number of iterations", self.max_iterations, 1, 1_000_000)
        check_range("The smoothing", self.smoothing, 1e-12, 1000)
        check_range("The tolerance", self.tolerance, 0, 1)
        if not len(votes.item):
            raise LabError("There are no votes to fuse. Give at least one label.")
        sources, classes = len(votes.sources), len(votes.classes)
        voted, row = np.unique(votes.item, return_inverse=True)
        cells = (np.ones(len(row)), (row, votes.source * classes + votes.label))
        counts = sparse.csr_array(cells, shape=(len(voted), sources * classes))
        by_source = counts.T.tocsr()
        # Classes come first, since numpy reduces a long last axis far faster than a short one.
        belief = np.ascontiguousarray(normalised(votes.tally()[voted]).T)
        for _ in range(self.max_iterations):
            self.priors_ = normalised(belief.sum(1) + self.smoothing)
            written = (by_source @ belief.T).reshape(sources, classes, classes) + self.smoothing
            self.confusion_ = written / written.sum(1, keepdims=True)
            evidence = counts @ np.log(self.confusion_).reshape(-1, classes)
            before, belief = belief, softmax(np.ascontiguousarray(evidence.T) + np.log(self.priors_)[:, None], axis=0)
            self.converged_ = bool(abs(belief - before).max() <= self.tolerance)
            if self.converged_:
                break
        self.probabilities_ = np.full((len(votes.items), classes), np.nan)
        self.probabilities_[voted] = belief.T
        return self
