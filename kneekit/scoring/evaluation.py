"""All that ``evaluate`` finds: what it returns, prints, and shows in its report."""

from collections import Counter
from dataclasses import dataclass

import pandas as pd

from kneekit.notices import Code, Notice, by_code
from kneekit.scoring.auc import Scorecard
from kneekit.scoring.paired import PairedComparison
from kneekit.scoring.performance import Performance, ScoredStudies


@dataclass(frozen=True)
class OperatingPoints:
    """The thresholds, and what they call each study."""

    called: pd.DataFrame
    """1 above the threshold, and else 0. NaN where no threshold may judge the cell."""
    thresholds: dict[str, float | None]
    """By finding. None where there is none, or where each fold has its own."""
    origins: dict[str, str]
    """By each finding that has a threshold: where it came from, in words that follow "The threshold was"."""
    notices: list[Notice]

    @property
    def in_words(self) -> str:
        """Sentences on where the thresholds came from."""
        if not self.origins:
            return "No threshold was applied."
        usual, *others = (origin for origin, _ in Counter(self.origins.values()).most_common())
        sentences = [f"The thresholds were {usual}."]
        for origin in others:
            findings = ", ".join(finding for finding, own in self.origins.items() if own == origin)
            sentences.append(f"For {findings}, the threshold was instead {origin}.")
        return " ".join(sentences)

    def shown(self, finding: str) -> str:
        threshold = self.thresholds[finding]
        return f"{threshold:.3g}" if threshold is not None else "by fold" if finding in self.origins else "-"


@dataclass(frozen=True)
class Evaluation:
    overall: Performance
    by: dict[str, Performance]
    """For each value of the column that ``by`` names."""
    comparison: PairedComparison | None
    points: OperatingPoints
    studies: ScoredStudies
    blank: pd.DataFrame
    """True for the cells of ``studies`` that had no score."""
    left_out: dict[str, int]
    """How many studies were left out, by reason."""
    methods: str
    """A paragraph for a paper, on the model and on this evaluation."""
    notices: list[Notice]
    compared: tuple[str, ...] = ()
    """With a comparison: the first table and the other, each by its name and its model."""

    @property
    def card(self) -> Scorecard:
        return self.overall.card

    @property
    def macro_auc(self) -> float | None:
        return self.card.macro_auc

    @property
    def auc(self) -> dict[str, float | None]:
        return self.card.auc

    @property
    def table(self) -> pd.DataFrame:
        """A row for each finding, with its figures, their intervals and its threshold; then one for the macro AUC."""
        frame = pd.DataFrame(self.overall.rows()).set_index("finding")
        return frame.assign(threshold=pd.Series(self.points.thresholds, dtype=float))

    def as_json(self) -> dict[str, object]:
        """What ``--json`` prints."""
        counts = {code: len(group) for code, group in by_code(self.notices).items()}
        content = self.overall.as_json() | {
            "threshold": self.points.thresholds,
            "threshold_origin": self.points.origins,
            "left_out": self.left_out,
            "in_sample": counts.get(Code.IN_SAMPLE, 0),
            "notices": counts,
        }
        if self.by:
            content["by"] = {value: performance.as_json() for value, performance in self.by.items()}
        if self.comparison:
            content["comparison"] = self.comparison.as_json()
        return content
