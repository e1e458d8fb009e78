"""Agreement between two sources, beyond what chance would give."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import cohen_kappa_score

from lab.fusion.votes import ABSTAINED


@dataclass(frozen=True)
class Kappa:
    items: int
    """Those that both sources labelled."""
    disagreements: int
    kappa: float | None
    """None where they share no item, or both only ever give the one label."""


def cohen_kappa(first: ArrayLike, second: ArrayLike) -> Kappa:
    """Cohen's kappa of two rows of class numbers, in which -1 is an abstention."""
    labels = np.array([first, second], dtype=np.intp)
    labels = labels[:, (labels != ABSTAINED).all(0)]
    kappa = float(cohen_kappa_score(*labels)) if len(np.unique(labels)) > 1 else None
    return Kappa(labels.shape[1], int((labels[0] != labels[1]).sum()), kappa)
