"""What a comparison found, and its verdicts in words."""

from dataclasses import dataclass
from typing import Literal

from kneekit.notices import Notice
from kneekit.scoring.auc import Scorecard
from lab.comparison.difference import Difference

CANNOT_TELL = "cannot tell"
LEVEL = 0.05

_UNMEASURED = dict.fromkeys(("difference", "se", "low", "high", "p", "bootstrap", "prediction_powered", "p_adjusted"))


@dataclass(frozen=True)
class Gap:
    """The first table less the second, on one finding or on their mean."""

    delong: Difference
    bootstrap: tuple[float, float]
    powered: Difference | None
    """Prediction-powered; None without a worklist."""
    p_adjusted: float
    """Holm's, of ``deciding``: over all pairs for the macro AUC, and over all pairs and findings for a finding."""

    @property
    def deciding(self) -> Difference:
        return self.powered or self.delong

    def as_json(self) -> dict[str, object]:
        return self.delong.as_json() | {
            "bootstrap": {"low": self.bootstrap[0], "high": self.bootstrap[1]},
            "prediction_powered": self.powered.as_json() if self.powered else None,
            "p_adjusted": self.p_adjusted,
        }


@dataclass(frozen=True)
class Pair:
    first: str
    second: str
    macro: Gap | None
    """None, and ``findings`` is empty, where one of the two shares its content with the truth."""
    findings: dict[str, Gap]
    obstacle: str | None
    """Why no verdict can be given, whatever the figures say."""

    @property
    def better(self) -> str | None:
        if self.obstacle or self.macro is None or self.macro.p_adjusted >= LEVEL:
            return None
        return self.first if self.macro.deciding.difference > 0 else self.second

    @property
    def verdict(self) -> str:
        return f"{self.better} is better" if self.better else CANNOT_TELL

    @property
    def reason(self) -> str:
        if self.obstacle or self.macro is None:
            return self.obstacle or "they were not measured"
        gap = self.macro.deciding
        interval = f"the 95% interval of the difference, {gap.low:+.3f} to {gap.high:+.3f},"
        if self.better:
            return f"{interval} excludes 0"
        if gap.se == 0:
            return "the tables order the annotated studies equally well"
        if gap.p < LEVEL:
            return f"{interval} excludes 0, but not once the number of comparisons is allowed for"
        return f"{interval} includes 0"

    def as_json(self) -> dict[str, object]:
        return {
            "first": self.first,
            "second": self.second,
            **(self.macro.as_json() if self.macro else _UNMEASURED),
            "verdict": self.verdict,
            "better": self.better,
            "reason": self.reason,
            "decided_by": "prediction-powered" if self.macro and self.macro.powered else "delong",
            "findings": {finding: gap.as_json() for finding, gap in self.findings.items()},
        }


@dataclass(frozen=True)
class Comparison:
    studies: int
    """The annotated ones that were compared."""
    tables: dict[str, Scorecard]
    pairs: list[Pair]
    dropped: list[str]
    """Findings that could not be scored."""
    worklist_cells: int
    measures: Literal["accuracy", "agreement"]
    """Agreement, where the truth is itself a reader's or a model's table."""
    notices: list[Notice]

    def as_json(self) -> dict[str, object]:
        return {
            "studies": self.studies,
            "measures": self.measures,
            "tables": {name: card.as_json() for name, card in self.tables.items()},
            "pairs": [pair.as_json() for pair in self.pairs],
            "dropped_findings": self.dropped,
            "worklist_cells": self.worklist_cells,
        }
