"""An AUC against labels that are probabilities, which does not round them to two classes first."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from kneekit.scoring.auc import mid_ranks


def soft_auc(scores: ArrayLike, labels: ArrayLike) -> float | None:
    """The chance that a positive outscores a negative, if each study is positive with the probability of its label.

    Each ordered pair of two studies counts with the chance that the first is positive and the second is negative.
    With labels of 0 and 1, this is the ROC AUC. With softer ones, even the best order scores less than 1.

    Args:
        scores: One a study.
        labels: One a study, from 0 to 1.

    Returns:
        None if the labels are all alike.

    Example:
        >>> round(soft_auc([0.1, 0.7], [0.2, 0.8]), 3)
        0.941
    """
    positive = np.asarray(labels, dtype=float)
    if len(np.unique(positive)) < 2:
        return None
    both_positive = (positive.sum() ** 2 - positive @ positive) / 2
    in_order = positive @ (mid_ranks(scores) - 1) - both_positive
    pairs = positive.sum() * (len(positive) - 1) - 2 * both_positive
    return float(in_order / pairs)


def macro_soft_auc(scores: pd.DataFrame, labels: pd.DataFrame) -> float | None:
    """The mean of :func:`soft_auc` over the findings that have one. Cells that are blank in either are left out."""
    found = []
    for ours, theirs in zip(scores.to_numpy(float).T, labels.reindex_like(scores).to_numpy(float).T, strict=True):
        known = ~(np.isnan(ours) | np.isnan(theirs))
        found.append(soft_auc(ours[known], theirs[known]))
    defined = [auc for auc in found if auc is not None]
    return float(np.mean(defined)) if defined else None
