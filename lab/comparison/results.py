"""What a comparison found, and its verdicts in words."""

from dataclasses import asdict, dataclass
from typing import Literal

from kneekit.notices import Notice
from kneekit.scoring.auc import Scorecard
from lab.comparison.difference import Difference
from lab.comparison.grading import CutBy

CANNOT_TELL = "cannot tell"
SIGNIFICANT_BELOW = 0.05  # a p-value
ROUNDING = 1e-12

_ESTIMATES = ("bootstrap", "prediction_powered", "like_for_like", "from_grading")
_UNMEASURED = dict.fromkeys(("difference", "low", "high", "se", "p", *_ESTIMATES, "p_adjusted"))


@dataclass(frozen=True)
class MeasuredGap:
    """The first table's AUC less the second's, on one finding or on their mean, in each way that it was measured."""

    delong: Difference
    """On the annotated studies."""
    bootstrap: Difference
    powered: Difference | None
    """Prediction-powered: on all the studies, with the help of a worklist. None without one."""
    like_for_like: Difference | None
    """With the finer table cut to the other's levels, and with any worklist. None if the two are graded alike."""
    p_adjusted: float = 1.0
    """Holm's, of ``deciding``: over all pairs for the macro AUC, and over all pairs and findings for a finding."""

    @property
    def as_given(self) -> Difference:
        """The best estimate for the tables as they are."""
        return self.powered or self.delong

    @property
    def from_grading(self) -> float | None:
        """The part of that difference which goes when the tables are cut to the same levels."""
        return None if self.like_for_like is None else self.as_given.difference - self.like_for_like.difference

    @property
    def deciding(self) -> Difference:
        """What a verdict rests on."""
        return self.like_for_like or self.as_given

    def as_json(self) -> dict[str, object]:
        return self.delong.as_json() | {
            "bootstrap": {"low": self.bootstrap.low, "high": self.bootstrap.high},
            "prediction_powered": self.powered.as_json() if self.powered else None,
            "like_for_like": self.like_for_like.as_json() if self.like_for_like else None,
            "from_grading": self.from_grading,
            "p_adjusted": self.p_adjusted,
        }


@dataclass(frozen=True)
class Regrading:
    """How two tables were brought to the same levels."""

    finer: dict[str, str]
    """By each finding that was cut, the name of the table that was."""
    by: CutBy


@dataclass(frozen=True)
class Pair:
    first: str
    second: str
    macro: MeasuredGap | None
    """None, and ``findings`` is empty, where one of the two shares its content with the truth."""
    findings: dict[str, MeasuredGap]
    obstacle: str | None
    """Why no verdict can be given, whatever the figures say."""
    cut: Regrading | None = None
    """None if the tables are graded alike."""

    @property
    def better(self) -> str | None:
        if self.obstacle or self.macro is None or self.macro.p_adjusted >= SIGNIFICANT_BELOW:
            return None
        return self.first if self.macro.deciding.difference > 0 else self.second

    @property
    def is_a_tie(self) -> bool:
        """Whether no annotated study speaks for either table."""
        return self.macro is not None and max(self.macro.deciding.se, abs(self.macro.deciding.difference)) < ROUNDING

    @property
    def verdict(self) -> str:
        return f"{self.better} is better" if self.better else CANNOT_TELL

    @property
    def reason(self) -> str:
        if self.obstacle or self.macro is None:
            return self.obstacle or "they were not measured"
        gap = self.macro.deciding
        kind = "like-for-like difference" if self.cut else "difference"
        interval = f"the 95% interval of the {kind}, {gap.low:+.3f} to {gap.high:+.3f},"
        if self.better:
            return f"{interval} excludes 0"
        if self.is_a_tie:
            when = " once they are graded alike" if self.cut else ""
            return f"the tables order the annotated studies equally well{when}"
        if gap.p < SIGNIFICANT_BELOW:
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
            "cut": asdict(self.cut) if self.cut else None,
            "findings": {finding: gap.as_json() for finding, gap in self.findings.items()},
        }


@dataclass(frozen=True)
class Comparison:
    studies: int
    """The annotated ones that were compared."""
    patients: int
    """How many those are of."""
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
            "patients": self.patients,
            "measures": self.measures,
            "tables": {name: card.as_json() for name, card in self.tables.items()},
            "pairs": [pair.as_json() for pair in self.pairs],
            "dropped_findings": self.dropped,
            "worklist_cells": self.worklist_cells,
        }
