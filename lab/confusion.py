"""Confusion matrices, and the two ways to measure one: its trace and its HSIC.

Throughout ``lab``, a column is the truth and a row is what the source writes, so each column sums to 1.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lab.errors import LabError, check_share

SUMS_TO_ONE = 1e-6  # admits thirds typed to seven places
UNINFORMATIVE_J = 0.1  # a source with less is within a few points of a coin


@dataclass(frozen=True)
class Rates:
    """A source's two error rates.

    Args:
        fpr: The false-positive rate: how often it writes "yes" where the truth is "no".
        fnr: The false-negative rate.

    Returns:
        The rates, with their confusion ``matrix`` and Youden's J as ``youden``.

    Example:
        >>> lab.Rates(0.1, 0.2).matrix
    """

    fpr: float
    fnr: float

    def __post_init__(self) -> None:
        check_share("The false-positive rate", self.fpr)
        check_share("The false-negative rate", self.fnr)

    @property
    def matrix(self) -> NDArray[np.float64]:
        return np.array([[1 - self.fpr, self.fnr], [self.fpr, 1 - self.fnr]])

    @property
    def youden(self) -> float:
        """J, the trace less 1: it is 1 for a perfect source, 0 for one that ignores the truth, -1 for a liar."""
        return 1 - self.fpr - self.fnr

    def swapped(self) -> "Rates":
        """The source that writes "yes" wherever this one writes "no"."""
        return Rates(1 - self.fpr, 1 - self.fnr)


@dataclass(frozen=True)
class Dependence:
    """How a source's label depends on the truth."""

    matrix: NDArray[np.float64]
    covariance: NDArray[np.float64]
    """The cross-covariance of the one-hot label (rows) and the one-hot truth (columns)."""

    @property
    def trace(self) -> float:
        """Agreement. It changes when the labels are renamed."""
        return float(np.trace(self.matrix))

    @property
    def hsic(self) -> float:
        """Dependence, with delta kernels. It does not change when the labels are renamed."""
        return float((self.covariance**2).sum())

    def as_json(self) -> dict[str, object]:
        return {
            "trace": self.trace,
            "hsic": self.hsic,
            "covariance_trace": float(np.trace(self.covariance)),
            "matrix": self.matrix.tolist(),
            "covariance": self.covariance.tolist(),
        }


def dependence(matrix: ArrayLike, *, class_shares: ArrayLike | None = None) -> Dependence:
    """Measure how a source's label depends on the truth.

    Args:
        matrix: Its ``(classes, classes)`` confusion matrix, in which a column is the truth and sums to 1.
        class_shares: How common each true class is. By default they are equally common.

    Returns:
        The ``trace``, which changes when the labels are renamed, and the ``hsic``, which does not.

    Example:
        >>> lab.dependence([[0.9, 0.2], [0.1, 0.8]]).hsic
    """
    confusion = np.asarray(matrix, dtype=float)
    if confusion.ndim != 2 or confusion.shape[0] != confusion.shape[1] or len(confusion) < 2:
        raise LabError(f"The confusion matrix has the shape {confusion.shape}. Give a square one of 2 classes or more.")
    if not _are_distributions(confusion):
        raise LabError("Each column of a confusion matrix is a true class, and must hold probabilities that sum to 1.")
    classes = len(confusion)
    shares = np.full(classes, 1 / classes) if class_shares is None else np.asarray(class_shares, dtype=float)
    if shares.shape != (classes,) or not _are_distributions(shares):
        raise LabError(f"The class shares are {shares.tolist()}. Give {classes} numbers from 0 to 1 that sum to 1.")
    return Dependence(confusion, confusion * shares - np.outer(confusion @ shares, shares))


def binary_dependence(rates: Rates, prevalence: float) -> Dependence:
    check_share("The prevalence", prevalence)
    return dependence(rates.matrix, class_shares=[1 - prevalence, prevalence])


def _are_distributions(columns: NDArray[np.float64]) -> bool:
    return bool((columns >= 0).all() and (abs(columns.sum(0) - 1) <= SUMS_TO_ONE).all())
