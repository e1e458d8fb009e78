"""ROC AUC, for one finding and as the mean over findings, with 95% intervals."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from kneekit.findings import POSITIVE_ABOVE
from kneekit.scoring import measures
from kneekit.scoring.intervals import Z_95, Measure, Patients, mean_of
from kneekit.scoring.ordering import placements


def mid_ranks(values: ArrayLike) -> NDArray[np.float64]:
    """Ranks from 1, with ties sharing their mean rank."""
    return np.asarray(pd.Series(np.asarray(values, dtype=float)).rank(), dtype=np.float64)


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
    """An AUC, with its uncertainty."""

    auc: float
    se: float
    """Hanley and McNeil's standard error. Their formula has none for a mean over findings, which gets DeLong's."""
    interval: tuple[float, float]
    """The 95% interval, which holds for few cases and near 1 too."""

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


def scorecard(scores: pd.DataFrame, truth: pd.DataFrame, patient_of: Mapping[str, str] | None = None) -> Scorecard:
    """Score the studies that both frames have, leaving out cells that are blank in either.

    ``patient_of`` gives the patient of any study. One patient's studies count for less than separate ones.
    """
    scores, truth = scores.align(truth, join="inner", axis=0)
    truth = truth.reindex(columns=scores.columns)
    patients = Patients.of([(patient_of or {}).get(uid, uid) for uid in scores.index])
    findings: dict[str, FindingScore] = {}
    aucs: list[Measure] = []
    for name in scores.columns:
        known = (scores[name].notna() & truth[name].notna()).to_numpy()
        positive = truth[name].to_numpy()[known] > POSITIVE_ABOVE
        positives, negatives = int(positive.sum()), int((~positive).sum())
        estimate = None
        if positives and negatives:
            aucs.append(measures.auc(scores[name].to_numpy(float)[known], positive, patients.among(known)))
            auc = float(aucs[-1].value)
            estimate = Estimate(auc, hanley_mcneil_se(auc, positives, negatives), aucs[-1].ends)
        findings[name] = FindingScore(positives, negatives, estimate)
    if not aucs:
        return Scorecard(len(scores), findings, None)
    macro = mean_of(aucs)
    se = float(np.linalg.norm(macro.influence))
    return Scorecard(len(scores), findings, Estimate(float(macro.value), se, macro.ends))
