"""The Bayesian weighted average of Li, Rubinstein and Cohn (2019), which learns one weight for each source."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lab.errors import LabError, check_range
from lab.fusion.votes import Votes, normalised, tied

LEAST_ERROR = 1e-6  # sources that never disagree would otherwise get an infinite weight


@dataclass(kw_only=True)
class BayesianWeightedAverage:
    """Average the votes, with more weight for a source whose votes lie close to that average.

    Each class is set against the rest, and a vote is taken for the truth plus noise, whose size is the source's own.
    With so little to learn about a source, it suits crowds in which many give few labels. Graded scores stay graded.

    Args:
        prior_votes: How many votes of average quality every source starts with (the paper's a_v).
        class_weight: The weight, in each item's average, of how common the class is (the paper's lambda).
        max_iterations: Of expectation-maximisation.
        tolerance: It has converged when no item's average moves by more.

    Returns:
        An estimator. :meth:`fit` sets its ``probabilities_``, ``weights_`` and ``converged_``.

    Example:
        >>> lab.BayesianWeightedAverage().fit(lab.Votes.from_scores([[1, 1, 0], [0, 0, 0], [1, 1, 1]])).weights_
    """

    prior_votes: float = 15
    class_weight: float = 1
    max_iterations: int = 500
    tolerance: float = 1e-5

    probabilities_: NDArray[np.float64] = field(init=False, repr=False)
    """``(items, classes)``, NaN for an item with no vote. They are weighted shares of the vote, and not calibrated."""
    weights_: NDArray[np.float64] = field(init=False, repr=False)
    """``(sources, classes)``: one over the source's mean squared error. NaN for a source with no vote."""
    converged_: bool = field(init=False, repr=False)

    def fit(self, votes: Votes) -> Self:
        check_range("The number of prior votes", self.prior_votes, 1e-6, 1_000_000)
        check_range("The weight of the class", self.class_weight, 0, 1_000_000)
        check_range("The number of iterations", self.max_iterations, 1, 1_000_000)
        check_range("The tolerance", self.tolerance, 0, 1)
        if not len(votes.item):
            raise LabError("There are no votes to fuse. Give at least one label.")
        voted, row = np.unique(votes.item, return_inverse=True)
        classes, weight = len(votes.classes), votes.weights()

        def by_item_and_source(values: NDArray[np.float64]) -> sparse.csr_array:
            matrix = sparse.csr_array((weight * values, (row, votes.source)), shape=(len(voted), len(votes.sources)))
            matrix.eliminate_zeros()
            return matrix

        spoke = by_item_and_source(np.ones(len(row)))
        averages, shares = np.empty((2, len(voted), classes))
        self.weights_ = np.empty((len(votes.sources), classes))
        self.converged_ = True
        for label in range(classes):
            for_it = votes.shares_for(label)
            said, squares = by_item_and_source(for_it), by_item_and_source(for_it**2).sum(0)
            averages[:, label], weights = self._against_the_rest(spoke, said, squares, classes)
            self.weights_[:, label], shares[:, label] = weights, said @ weights / (spoke @ weights)
        self.probabilities_ = np.full((len(votes.items), classes), np.nan)
        # How common a class is must not turn a tied vote into an opinion.
        self.probabilities_[voted] = normalised(np.where(tied(shares)[:, None], shares, averages))
        self.weights_[spoke.sum(0) == 0] = np.nan
        return self

    def _against_the_rest(
        self, spoke: sparse.csr_array, said: sparse.csr_array, squares: NDArray[np.float64], classes: int
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Each item's average and each source's weight, for one class.

        ``spoke`` and ``said`` are ``(items, sources)``. ``squares`` is the sum of each source's squared votes.
        """
        labelled = spoke.sum(0)

        def squared_errors(average: NDArray[np.float64]) -> NDArray[np.float64]:
            return np.asarray(np.maximum(squares - 2 * (average @ said) + average**2 @ spoke, 0))

        average = said.sum(1) / spoke.sum(1)
        # Votes lie closer to their own mean than to the truth, and the paper scales their spread to make up for that.
        prior_error = max(squared_errors(average).sum() / labelled.sum() * 4 * (1 - 1 / classes), LEAST_ERROR)
        for _ in range(self.max_iterations):
            weights = (self.prior_votes + labelled) / (self.prior_votes * prior_error + squared_errors(average))
            before = average
            average = (self.class_weight * average.mean() + said @ weights) / (self.class_weight + spoke @ weights)
            if abs(average - before).max() <= self.tolerance:
                return average, weights
        self.converged_ = False
        return average, weights
