"""Dawid and Skene (1979): each source's confusion matrix and each item's class, by expectation-maximisation."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import softmax

from lab.errors import LabError, check_range
from lab.fusion.votes import Votes, normalised

FEWEST_FOR_A_RATE = 3  # items of a class; with fewer, a source's rate on it is mostly the prior's
PRIOR_ITEMS = 0.1  # of each class, so that none is impossible
PRIOR_ACCURACY = 0.7  # of a crowd about which nothing is known yet


@dataclass(kw_only=True)
class DawidSkene:
    """Estimate each source's confusion matrix and each item's class from the votes alone.

    It assumes that the sources err independently, given the truth. Each source starts as an average one, so a few
    votes cannot make it look flawless or hopeless. An item's probabilities come from what the *other* items show
    about its sources, since a vote that vouched for itself would make them overconfident.

    Args:
        prior_votes: How many votes of the average source every source starts with, for each true class.
        max_iterations: Of expectation-maximisation.
        tolerance: It has converged when no item's probability moves by more.
        leave_out_rounds: How often each item's probabilities are then worked out anew from the other items.

    Returns:
        An estimator. :meth:`fit` sets its ``probabilities_``, ``priors_``, ``confusion_`` and ``converged_``.

    Example:
        >>> lab.DawidSkene().fit(lab.Votes.from_scores([[1, 1, 0], [0, 0, 0], [1, 1, 1]])).probabilities_
    """

    prior_votes: float = 5
    max_iterations: int = 1000
    tolerance: float = 1e-5
    leave_out_rounds: int = 3

    probabilities_: NDArray[np.float64] = field(init=False, repr=False)
    """``(items, classes)``, NaN for an item with no vote."""
    priors_: NDArray[np.float64] = field(init=False, repr=False)
    """``(classes,)``: how common each class is."""
    confusion_: NDArray[np.float64] = field(init=False, repr=False)
    """``(sources, written, true)``. A column is NaN, for unknown, if the source saw under three items of that class."""
    assumed_confusion_: NDArray[np.float64] = field(init=False, repr=False)
    """The same, with the prior's guess in the unknown columns."""
    converged_: bool = field(init=False, repr=False)

    def fit(self, votes: Votes) -> Self:
        check_range("The number of prior votes", self.prior_votes, 1e-6, 1_000_000)
        check_range("The number of iterations", self.max_iterations, 1, 1_000_000)
        check_range("The number of rounds", self.leave_out_rounds, 0, 1000)
        check_range("The tolerance", self.tolerance, 0, 1)
        if not len(votes.item):
            raise LabError("There are no votes to fuse. Give at least one label.")
        sources, classes = len(votes.sources), len(votes.classes)
        voted, row = np.unique(votes.item, return_inverse=True)
        once = np.ones(len(row))
        counts = sparse.csr_array((once, (row, votes.source * classes + votes.label)), (len(voted), sources * classes))
        by_source = counts.T.tocsr()
        # Classes come first, since numpy reduces a long last axis far faster than a short one.
        belief = np.ascontiguousarray(normalised(votes.tally()[voted]).T)
        for _ in range(self.max_iterations):
            self.priors_ = normalised(belief.sum(1) + PRIOR_ITEMS)
            written = self._with_prior((by_source @ belief.T).reshape(sources, classes, classes))
            self.assumed_confusion_ = written / written.sum(1, keepdims=True)
            evidence = counts @ np.log(self.assumed_confusion_).reshape(-1, classes)
            before, belief = belief, softmax(np.ascontiguousarray(evidence.T) + np.log(self.priors_)[:, None], axis=0)
            self.converged_ = bool(abs(belief - before).max() <= self.tolerance)
            if self.converged_:
                break

        spoke = sparse.csr_array((once, (row, votes.source)), (len(voted), sources))
        seen = (spoke > 0).T @ np.eye(classes)[belief.argmax(0)]
        self.confusion_ = np.where(seen[:, None] >= FEWEST_FOR_A_RATE, self.assumed_confusion_, np.nan)

        for _ in range(self.leave_out_rounds):
            written = self._with_prior((by_source @ belief.T).reshape(sources, classes, classes))
            belief = _judged_by_the_others(counts, spoke, written, belief, self.priors_)
        self.probabilities_ = np.full((len(votes.items), classes), np.nan)
        self.probabilities_[voted] = belief.T
        return self

    def _with_prior(self, written: NDArray[np.float64]) -> NDArray[np.float64]:
        """``(sources, written, true)`` counts, with ``prior_votes`` of the average source added to each column."""
        classes = written.shape[1]
        unknown_crowd = np.where(np.eye(classes), PRIOR_ACCURACY, (1 - PRIOR_ACCURACY) / max(classes - 1, 1))
        crowd = written.sum(0) + self.prior_votes * unknown_crowd
        return np.asarray(written + self.prior_votes * crowd / crowd.sum(0))


def _judged_by_the_others(
    counts: sparse.csr_array,
    spoke: sparse.csr_array,
    written: NDArray[np.float64],
    belief: NDArray[np.float64],
    priors: NDArray[np.float64],
) -> NDArray[np.float64]:
    """The new ``(classes, items)`` belief, with each item's own share taken out of the counts in ``written``."""
    labels, readings = counts.tocoo(), spoke.tocoo()
    evidence = np.empty_like(belief)
    for true, own in enumerate(belief):
        evidence[true] = np.log(priors[true])
        for cells, totals, sign in ((labels, written[..., true].ravel(), 1), (readings, written[..., true].sum(1), -1)):
            others = np.maximum(totals[cells.col] - cells.data * own[cells.row], np.finfo(float).tiny)
            evidence[true] += sign * np.bincount(cells.row, cells.data * np.log(others), len(own))
    return np.asarray(softmax(evidence, axis=0))
