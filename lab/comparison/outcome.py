"""The chance that a finding is present, given what the tables say: a small logistic fit on the annotated cells."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, ndtri

from kneekit.scoring.ranks import as_ranks

# Prior standard deviations, in logits: of what the findings share, and of what each has for itself.
# A finding has few annotations, so it borrows most of its slopes from the others.
INTERCEPT_SD, SLOPE_SD, ENRICHMENT_SD = (3.0, 1.5), (3.0, 0.5), (2.0, 0.7)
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
    prevalence_variance_: NDArray[np.float64] = field(init=False, repr=False)
    """``(findings,)``: of the mean of ``probabilities_``."""

    def fit(
        self, ranks: NDArray[np.float64], truth: NDArray[np.float64], enriched: NDArray[np.bool_] | None = None
    ) -> Self:
        """``ranks`` is from :func:`table_ranks`, and ``truth`` is ``(studies, findings)``, NaN where unknown.

        ``enriched`` marks cells that may have been picked for being positive. They get an intercept of their own.
        """
        features = np.stack([np.ones(truth.shape), *ndtri(ranks), np.zeros(truth.shape)], axis=-1)
        findings, width = features.shape[1:]
        rows, columns = np.nonzero(~np.isnan(truth))
        known, y = features[rows, columns], truth[rows, columns]
        if enriched is not None:
            known[:, -1] = enriched[rows, columns]
        design = _shared_and_own(known, columns, findings)
        shared, own = np.transpose([INTERCEPT_SD, *[SLOPE_SD] * len(ranks), ENRICHMENT_SD])
        precision, weights = np.concatenate([shared, *[own] * findings]) ** -2, np.zeros(design.shape[1])
        for _ in range(NEWTON_STEPS):
            fitted = expit(design @ weights)
            variance = fitted * (1 - fitted)
            covariance = np.linalg.inv((design.T * variance) @ design + np.diag(precision))
            step = covariance @ (design.T @ (y - fitted) - precision * weights)
            weights += step / max(1, abs(step).max())  # a full step can overshoot where the classes separate
            if abs(step).max() < SETTLED:
                break
        by_finding = weights.reshape(findings + 1, width)
        self.probabilities_ = f = expit(np.einsum("sfw,fw->sf", features, by_finding[0] + by_finding[1:]))
        # One Newton step away from the fit is a close stand-in for fitting again without each cell.
        reach = ((design @ covariance) * design).sum(1)
        self.residuals_ = np.zeros(truth.shape)
        self.residuals_[rows, columns] = y - expit(design @ weights - reach * (y - fitted) / (1 - reach * variance))
        slopes = _shared_and_own(np.nanmean(features * (f * (1 - f))[..., None], axis=0), np.arange(findings), findings)
        self.prevalence_variance_ = ((slopes @ covariance) * slopes).sum(1)
        return self


def _shared_and_own(features: NDArray[np.float64], finding: NDArray[np.intp], findings: int) -> NDArray[np.float64]:
    """Each row's features twice: in the first block of columns, and in its finding's."""
    blocks = np.zeros((len(features), findings + 1, features.shape[1]))
    blocks[:, 0] = blocks[np.arange(len(features)), finding + 1] = features
    return blocks.reshape(len(features), -1)
