"""How a table of scores performs as a diagnostic test, by finding and overall."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kneekit.findings import BLANK_SCORE
from kneekit.scoring import measures
from kneekit.scoring.auc import Scorecard, scorecard
from kneekit.scoring.intervals import Bounded, Patients

AT_THRESHOLD = {"sensitivity": "Sensitivity", "specificity": "Specificity", "ppv": "PPV", "npv": "NPV"}
METRICS = {"auc": "AUC", "average_precision": "Average precision", "brier": "Brier score", **AT_THRESHOLD}
"""Each figure's key, and its title."""
OUTCOMES = ("true_positives", "false_negatives", "false_positives", "true_negatives")


class Statistic(NamedTuple):
    """A figure, and the ends of its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, bounded: Bounded) -> Self | None:
        return None if np.isnan(bounded.value) else cls(*map(float, bounded))

    def shown(self, form: str = ".3f") -> str:
        return f"{self.value:{form}} ({self.low:{form}} to {self.high:{form}})"


class FindingCells(NamedTuple):
    """The studies that have both a value and a label for one finding."""

    values: NDArray[np.float64]
    positive: NDArray[np.bool_]
    patients: Patients

    @property
    def has_both_classes(self) -> bool:
        return bool(self.positive.any() and not self.positive.all())


@dataclass(frozen=True)
class ScoredStudies:
    """Frames with the same studies and findings. Each figure leaves out the cells that are NaN in its frames."""

    scores: pd.DataFrame
    probabilities: pd.DataFrame
    """The scores that may be judged as probabilities, which ranks may not."""
    called: pd.DataFrame
    """1 above the threshold, and else 0."""
    positive: pd.DataFrame
    patient: pd.Series

    def only(self, uids: Collection[str]) -> "ScoredStudies":
        rows = self.scores.index.isin(uids)
        frames = (self.scores, self.probabilities, self.called, self.positive)
        scores, probabilities, called, positive = (frame[rows] for frame in frames)
        return ScoredStudies(scores, probabilities, called, positive, self.patient[rows])

    def cells(self, frame: pd.DataFrame, finding: str) -> FindingCells:
        known = (frame[finding].notna() & self.positive[finding].notna()).to_numpy()
        positive = self.positive[finding].to_numpy()[known] == 1
        return FindingCells(frame[finding].to_numpy(float)[known], positive, Patients.of(self.patient).among(known))


def with_blanks_filled(scores: pd.DataFrame) -> pd.DataFrame:
    """A table must gain nothing by skipping hard studies. A column that is all blank was not scored, and stays so."""
    return scores.fillna({finding: BLANK_SCORE for finding in scores.columns if scores[finding].notna().any()})


@dataclass(frozen=True)
class Performance:
    card: Scorecard
    """The AUCs, with the counts of studies."""
    patients: int
    figures: dict[str, dict[str, Statistic | None]]
    """By a key of ``METRICS``, and then by finding. None where the figure has no meaning."""
    outcomes: dict[str, dict[str, int] | None]
    """By finding: the counts of the four ``OUTCOMES`` at its threshold."""

    @property
    def macro(self) -> Statistic | None:
        return Statistic(self.card.macro.auc, *self.card.macro.interval) if self.card.macro else None

    def as_json(self) -> dict[str, object]:
        content = self.card.as_json() | {"patients": self.patients, "outcomes": self.outcomes}
        estimates = {finding: score.estimate for finding, score in self.card.findings.items()}
        content["se"] = {finding: own and own.se for finding, own in estimates.items()}
        content["hanley_mcneil_interval"] = {finding: own and own.plain_interval for finding, own in estimates.items()}
        for metric, figures in list(self.figures.items())[1:]:  # the card has the AUC
            content[metric] = {finding: own.value if own else None for finding, own in figures.items()}
            content[f"{metric}_interval"] = {finding: own[1:] if own else None for finding, own in figures.items()}
        return content

    def rows(self) -> Iterator[dict[str, object]]:
        """One for each finding and one for the macro AUC, as in a CSV file."""
        for finding, score in self.card.findings.items():
            row: dict[str, object] = {"finding": finding, "positives": score.positives, "negatives": score.negatives}
            for metric, figures in self.figures.items():
                row |= _cells(metric, figures[finding])
            yield row | (self.outcomes[finding] or dict.fromkeys(OUTCOMES))
        yield {"finding": "Macro", **_cells("auc", self.macro)}


def _cells(metric: str, figure: Statistic | None) -> dict[str, object]:
    return dict(zip((metric, f"{metric}_low", f"{metric}_high"), figure or (None, None, None), strict=True))


def measure_performance(studies: ScoredStudies) -> Performance:
    figures: dict[str, dict[str, Statistic | None]] = {name: dict.fromkeys(studies.scores.columns) for name in METRICS}
    card = scorecard(studies.scores, studies.positive, dict(studies.patient))
    outcomes: dict[str, dict[str, int] | None] = {}
    for finding in studies.scores.columns:
        ordered, probable, calls = (
            studies.cells(frame, finding) for frame in (studies.scores, studies.probabilities, studies.called)
        )
        found = _at_threshold(calls)
        estimate = card.findings[finding].estimate
        if estimate is not None:
            figures["auc"][finding] = Statistic(estimate.auc, *estimate.interval)
            found["average_precision"] = measures.average_precision(*ordered).bounded
        if len(probable.values):
            found["brier"] = measures.brier(*probable).bounded
        for metric, bounded in found.items():
            figures[metric][finding] = Statistic.of(bounded)
        outcomes[finding] = _outcomes(calls)
    return Performance(card, studies.patient.nunique(), figures, outcomes)


def _at_threshold(calls: FindingCells) -> dict[str, Bounded]:
    called, positive = calls.values == 1, calls.positive
    shares = [(called, positive), (~called, ~positive), (positive, called), (~positive, ~called)]
    return {name: measures.proportion(*share, calls.patients) for name, share in zip(AT_THRESHOLD, shares, strict=True)}


def _outcomes(calls: FindingCells) -> dict[str, int] | None:
    called, positive = calls.values == 1, calls.positive
    cells = (called & positive, ~called & positive, called & ~positive, ~called & ~positive)
    return {name: int(own.sum()) for name, own in zip(OUTCOMES, cells, strict=True)} if len(called) else None
