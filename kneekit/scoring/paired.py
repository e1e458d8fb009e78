"""Whether one table's AUC is above another's, on the same studies."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kneekit.scoring import measures
from kneekit.scoring.gaps import Gap
from kneekit.scoring.intervals import LEVEL, Measure, Patients, mean_of
from kneekit.scoring.performance import ScoredStudies, Statistic

FEWEST_FOR_A_VERDICT = 5  # patients of each class; with fewer, a gap says more of those patients than of the models


@dataclass(frozen=True)
class AucGap:
    first: float
    second: float
    difference: Statistic
    """The first AUC less the second."""
    p: float | None
    """Two-sided, and for a finding adjusted by Holm's method. None where there are too few patients for a verdict."""

    @property
    def verdict(self) -> Literal["higher", "lower", "no clear difference"] | None:
        """Of the first AUC against the second."""
        if self.p is None:
            return None
        return "no clear difference" if self.p >= 1 - LEVEL else "higher" if self.difference.value > 0 else "lower"

    def as_json(self) -> dict[str, object]:
        gap = {"difference": self.difference.value, "low": self.difference.low, "high": self.difference.high}
        return {"auc": self.first, "auc_against": self.second, **gap, "p": self.p, "verdict": self.verdict}

    def shown(self) -> list[str]:
        """The cells under ``GAP_TITLES``."""
        p = "-" if self.p is None else "<0.001" if self.p < 0.001 else f"{self.p:.3f}"
        return [f"{self.first:.3f}", f"{self.second:.3f}", self.difference.shown("+.3f"), p, self.verdict or "too few"]


GAP_TITLES = ("AUC", "Other's AUC", "Difference", "p", "Verdict")


@dataclass(frozen=True)
class PairedComparison:
    studies: int
    findings: dict[str, AucGap]
    """Those that both tables score, and that have both classes."""
    macro: AucGap | None

    @property
    def gaps(self) -> list[tuple[str, AucGap]]:
        """Each finding's, and then the macro AUC's."""
        return [*self.findings.items(), *([("Macro", self.macro)] if self.macro else [])]

    def as_json(self) -> dict[str, object]:
        findings = {finding: gap.as_json() for finding, gap in self.findings.items()}
        return {"studies": self.studies, "findings": findings, "macro": self.macro.as_json() if self.macro else None}


def compare_aucs(studies: ScoredStudies, other: pd.DataFrame) -> PairedComparison:
    """``other`` has the second table's scores for the same studies. In each table, a column is full or all blank."""
    firsts: dict[str, Measure] = {}
    seconds: dict[str, Measure] = {}
    p_values = {}
    for finding in other.columns:
        first, second = studies.cells(studies.scores, finding), studies.cells(other, finding)
        if first.has_both_classes and second.has_both_classes:
            firsts[finding], seconds[finding] = measures.auc(*first), measures.auc(*second)
            if allows_a_verdict(first.positive, first.patients):
                p_values[finding] = float(Gap.between(firsts[finding], seconds[finding]).p_of_zero)
    if not firsts:
        return PairedComparison(len(other), {}, None)
    adjusted = dict(zip(p_values, holm(list(p_values.values())), strict=True))
    macros = mean_of(list(firsts.values())), mean_of(list(seconds.values()))
    return PairedComparison(
        len(other),
        {finding: _gap(firsts[finding], seconds[finding], adjusted.get(finding)) for finding in firsts},
        _gap(*macros, float(Gap.between(*macros).p_of_zero) if p_values else None),
    )


def allows_a_verdict(positive: NDArray[np.bool_], patients: Patients) -> bool:
    """Whether a finding's studies are of enough patients in each class."""
    return min(len(set(patients.number[members])) for members in (positive, ~positive)) >= FEWEST_FOR_A_VERDICT


def _gap(first: Measure, second: Measure, p: float | None) -> AucGap:
    difference = Statistic(*map(float, Gap.between(first, second).bounded))
    return AucGap(float(first.value), float(second.value), difference, p)


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjusted p-values, in the order given. They hold whatever the dependence between the tests."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return [min(float(value), 1.0) for value in adjusted]
