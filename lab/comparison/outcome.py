"""The chance that a finding is present, given what the tables say: a small logistic fit on the annotated cells."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, ndtri

from kneekit.scoring.ranks import as_ranks

# Prior standard deviations, in logits. A finding has few annotations, so it borrows its slopes from the others.
SHARED_SD, OWN_INTERCEPT_SD, OWN_SLOPE_SD = 3.0, 1.5, 0.5
NEWTON_STEPS = 50
SETTLED = 1e-8


def table_ranks(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    """``(tables, studies, findings)`` scores as mid-ranks between 0 and 1. NaN stays NaN."""
    return np.array([as_ranks(pd.DataFrame(table)).to_numpy() for table in scores])


@dataclass
class OutcomeModel:
    """It need not be right: a poor fit widens the prediction-powered interval, and hardly moves its centre."""

    probabilities_: NDArray[np.float64] = field(init=False, repr=False)
    """``(studies, findings)``, NaN where a table has no score."""
    residuals_: NDArray[np.float64] = field(init=False, repr=False)
    """The truth less what a fit without that cell would predict, and 0 where the truth is unknown."""

    def fit(self, ranks: NDArray[np.float64], truth: NDArray[np.float64]) -> Self:
        """``ranks`` is from :func:`table_ranks`, and ``truth`` is ``(studies, findings)``, NaN where unknown."""
        features = np.stack([np.ones(truth.shape), *ndtri(ranks)], axis=-1)
        findings, width = features.shape[1:]
        rows, columns = np.nonzero(~np.isnan(truth))
        known, y = features[rows, columns], truth[rows, columns]
        blocks = np.zeros((len(y), findings + 1, width))
        blocks[:, -1] = blocks[np.arange(len(y)), columns] = known
        design = blocks.reshape(len(y), -1)
        spread = np.array([[OWN_INTERCEPT_SD] + [OWN_SLOPE_SD] * (width - 1)] * findings + [[SHARED_SD] * width])
        precision, weights = spread.ravel() ** -2, np.zeros(design.shape[1])
        for _ in range(NEWTON_STEPS):
            fitted = expit(design @ weights)
            variance = fitted * (1 - fitted)
            covariance = np.linalg.inv((design.T * variance) @ design + np.diag(precision))
            step = covariance @ (design.T @ (y - fitted) - precision * weights)
            weights += step / max(1, abs(step).max())  # a full step can overshoot where the classes separate
            if abs(step).max() < SETTLED:
                break
        by_finding = weights.reshape(findings + 1, width)
        self.probabilities_ = expit((features * (by_finding[:-1] + by_finding[-1])).sum(-1))
        # One Newton step away from the fit is a close stand-in for fitting again without each cell.
        reach = ((design @ covariance) * design).sum(1)
        self.residuals_ = np.zeros(truth.shape)
        self.residuals_[rows, columns] = y - expit(design @ weights - reach * (y - fitted) / (1 - reach * variance))
        return self
