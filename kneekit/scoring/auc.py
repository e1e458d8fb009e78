"""ROC AUC, for one finding and as the mean over findings, with 95% intervals."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from kneekit.findings import POSITIVE_ABOVE
from kneekit.scoring.ordering import Ordering

Z_95 = 1.959963984540054


def mid_ranks(values: ArrayLike) -> NDArray[np.float64]:
    """Ranks from 1, with ties sharing their mean rank."""
    return np.asarray(pd.Series(np.asarray(values, dtype=float)).rank(), dtype=np.float64)


def placements(scores: ArrayLike, positive: ArrayLike) -> NDArray[np.float64]:
    """DeLong's placements: for each case, the share of the other class that it is rightly ordered against.

    Their mean over either class is the AUC. Both classes must occur. Leading axes hold many data sets at once.
    """
    order, is_positive = Ordering(scores), np.asarray(positive, dtype=bool)

    def share_below(members: NDArray[np.bool_]) -> NDArray[np.float64]:
        return np.asarray((order.below(members) + order.at_or_below(members)) / (2 * members.sum(-1, keepdims=True)))

    return np.where(is_positive, share_below(~is_positive), 1 - share_below(is_positive))


def _scatter(where: NDArray[np.bool_], values: NDArray[np.float64]) -> NDArray[np.float64]:
    full = np.zeros(len(where))
    full[where] = values
    return full


def roc_auc(scores: ArrayLike, positive: ArrayLike) -> float | None:
    """The chance that a positive outscores a negative, a tie counting half; None if a class is missing."""
    is_positive = np.asarray(positive, dtype=bool)
    if is_positive.all() or not is_positive.any():
        return None
    return float(placements(scores, is_positive)[is_positive].mean())


def hanley_mcneil_se(auc: float, positives: int, negatives: int) -> float:
    """The standard error of an AUC (Hanley and McNeil, 1982, with their exponential approximation of Q1 and Q2)."""
    q1, q2 = auc / (2 - auc), 2 * auc**2 / (1 + auc)
    variance = auc * (1 - auc) + (positives - 1) * (q1 - auc**2) + (negatives - 1) * (q2 - auc**2)
    return math.sqrt(max(variance, 0.0) / (positives * negatives))


@dataclass(frozen=True)
class Estimate:
    """An AUC, with Hanley and McNeil's standard error."""

    auc: float
    se: float
    covering: tuple[float, float] | None = None
    """An interval from :mod:`kneekit.scoring.intervals`, where one was worked out."""

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval."""
        return self.covering or self.plain_interval

    @property
    def plain_interval(self) -> tuple[float, float]:
        """From the standard error alone, held inside [0, 1]. It is too narrow for few cases and near 1."""
        return max(0.0, self.auc - Z_95 * self.se), min(1.0, self.auc + Z_95 * self.se)


@dataclass(frozen=True)
class FindingScore:
    positives: int
    negatives: int
    estimate: Estimate | None
    """None where one class is missing."""


@dataclass(frozen=True)
class Scorecard:
    """How well scores order the studies, by finding and overall."""

    studies: int
    findings: dict[str, FindingScore]
    macro: Estimate | None
    """The mean over the findings that have both classes; None if none has."""

    @property
    def macro_auc(self) -> float | None:
        return self.macro.auc if self.macro else None

    @property
    def auc(self) -> dict[str, float | None]:
        return {name: score.estimate.auc if score.estimate else None for name, score in self.findings.items()}

    def with_intervals(self, by_finding: Mapping[str, tuple[float, float]], macro: tuple[float, float]) -> "Scorecard":
        findings = {
            name: replace(score, estimate=score.estimate and replace(score.estimate, covering=by_finding[name]))
            for name, score in self.findings.items()
        }
        return Scorecard(self.studies, findings, self.macro and replace(self.macro, covering=macro))

    def as_json(self) -> dict[str, object]:
        scores = self.findings.items()
        return {
            "macro_auc": self.macro_auc,
            "macro_interval": self.macro.interval if self.macro else None,
            "auc": self.auc,
            "interval": {name: score.estimate.interval if score.estimate else None for name, score in scores},
            "positives": {name: score.positives for name, score in scores},
            "negatives": {name: score.negatives for name, score in scores},
            "studies": self.studies,
        }


def scorecard(scores: pd.DataFrame, truth: pd.DataFrame) -> Scorecard:
    """Score the studies that both frames have, leaving out cells that are blank in either.

    Each finding's error is Hanley and McNeil's. The macro error combines them through the correlation of the
    findings' placements, because the findings are read on the same studies and do not err independently.
    """
    scores, truth = scores.align(truth, join="inner", axis=0)
    findings, errors = {}, []
    truth = truth.reindex(columns=scores.columns)
    for name in scores.columns:
        known = (scores[name].notna() & truth[name].notna()).to_numpy()
        positive = truth[name].to_numpy()[known] > POSITIVE_ABOVE
        positives, negatives = int(positive.sum()), int((~positive).sum())
        estimate = None
        if positives and negatives:
            placed = placements(scores[name].to_numpy()[known], positive)
            auc = float(placed[positive].mean())
            estimate = Estimate(auc, hanley_mcneil_se(auc, positives, negatives))
            influence = _scatter(known, (placed - auc) / np.where(positive, positives, negatives))
            errors.append((estimate, influence))
        findings[name] = FindingScore(positives, negatives, estimate)
    return Scorecard(len(scores), findings, _macro(errors) if errors else None)


def _macro(errors: list[tuple[Estimate, NDArray[np.float64]]]) -> Estimate:
    influences = np.array([influence for _, influence in errors])
    lengths = np.linalg.norm(influences, axis=1, keepdims=True)
    directions = np.divide(influences, lengths, out=np.zeros_like(influences), where=lengths > 1e-12)
    correlation = directions @ directions.T
    np.fill_diagonal(correlation, 1.0)
    ses = np.array([estimate.se for estimate, _ in errors])
    auc = float(np.mean([estimate.auc for estimate, _ in errors]))
    return Estimate(auc, math.sqrt(max(float(ses @ correlation @ ses), 0.0)) / len(errors))
