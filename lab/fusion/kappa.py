"""Agreement between two sources, beyond what chance would give."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from lab.fusion.votes import ABSTAINED


@dataclass(frozen=True)
class Kappa:
    items: int
    """Those that both sources labelled."""
    disagreements: int
    kappa: float | None
    """None where they share no item, or both only ever give the one label."""


def cohen_kappa(first: ArrayLike, second: ArrayLike) -> Kappa:
    """Cohen's kappa of two rows of class numbers, in which -1 is an abstention.

    scikit-learn's gives the same, but takes milliseconds a call, and a crowd has thousands of pairs for each finding.
    """
    labels = np.array([first, second], dtype=np.intp)
    labels = labels[:, (labels != ABSTAINED).all(0)]
    items, disagreements = labels.shape[1], int((labels[0] != labels[1]).sum())
    margins = [np.bincount(row, minlength=labels.max(initial=0) + 1) for row in labels]
    by_chance = items * items - int(margins[0] @ margins[1])
    return Kappa(items, disagreements, 1 - items * disagreements / by_chance if by_chance else None)
