"""Thresholds: those that the user gives, and rules that choose one. A study is called positive above its threshold."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kneekit.errors import RecipeError, did_you_mean
from kneekit.findings import POSITIVE_ABOVE
from kneekit.scoring.ordering import Ordering
from kneekit.scoring.ranks import holds_ranks
from kneekit.tables.cells import matching_name
from kneekit.tables.labels import LabelTable

ThresholdLike: TypeAlias = float | str | Mapping[str, float] | Sequence[str] | None
"""A number, numbers by finding, or the words of ``--threshold``, such as ``ACL=0.2`` and ``sensitivity=0.9``."""

YOUDEN, SENSITIVITY, EVERY_FINDING = "youden", "sensitivity", "*"
_FOR_ALL = {YOUDEN, SENSITIVITY, EVERY_FINDING}
FEWEST_OF_A_CLASS = 5  # with fewer, the best threshold is wherever one study happens to lie
_ROUNDING = 1e-9
_FORMS = "Give a number from 0 to 1 with a decimal point, FINDING=NUMBER, youden, or sensitivity=0.9."


@dataclass(frozen=True)
class ThresholdChoice:
    """What ``--threshold`` says: a number for some findings or all, and perhaps a rule for the others."""

    given: dict[str, float]
    rule: str = ""
    """``youden``, ``sensitivity`` or none."""
    sensitivity: float = 0.0

    @classmethod
    def parse(cls, threshold: ThresholdLike, findings: Sequence[str]) -> Self:
        if isinstance(threshold, Mapping):
            threshold = [f"{name}={value}" for name, value in threshold.items()]
        texts = threshold if isinstance(threshold, list | tuple) else [] if threshold is None else [threshold]
        values: dict[str, float] = {}
        for text in dict.fromkeys(str(text).strip() for text in texts):
            name, value = (YOUDEN, 0.0) if text.casefold() == YOUDEN else _named_number(text, findings)
            if name in values or (name in _FOR_ALL and values.keys() & _FOR_ALL):
                raise RecipeError(f"--threshold {text}: another --threshold applies to the same findings. Keep one.")
            values[name] = value
        given = {finding: values[finding] for finding in findings if finding in values}
        if EVERY_FINDING in values:
            return cls(dict.fromkeys(findings, values[EVERY_FINDING]) | given)
        rule = next((name for name in (YOUDEN, SENSITIVITY) if name in values), "")
        return cls(given, rule, values.get(SENSITIVITY, 0.0))

    @property
    def rule_in_words(self) -> str:
        return "by Youden's index" if self.rule == YOUDEN else f"for a sensitivity of {100 * self.sensitivity:g}%"

    def choose(self, scores: pd.DataFrame, positive: pd.DataFrame) -> dict[str, float]:
        """By the rule, for each finding that has no given number and enough studies. NaN is left out."""
        chosen = {}
        for finding in scores.columns if self.rule else ():
            known = pd.concat([scores[finding], positive[finding]], axis=1).dropna().to_numpy(float)
            own, is_positive = known[:, 0], known[:, 1] == 1
            if finding not in self.given and min(is_positive.sum(), (~is_positive).sum()) >= FEWEST_OF_A_CLASS:
                is_youden = self.rule == YOUDEN
                found = youden(own, is_positive) if is_youden else for_sensitivity(own, is_positive, self.sensitivity)
                if found is not None:
                    chosen[finding] = found
        return chosen


def _named_number(text: str, findings: Sequence[str]) -> tuple[str, float]:
    name, _, number = (part.strip() for part in text.rpartition("="))
    try:
        value = float(number)
    except ValueError:
        value = math.nan
    if not 0 <= value <= 1 or (name.casefold() == SENSITIVITY and value in (0, 1)):
        raise RecipeError(f"--threshold is '{text}'. {_FORMS}")
    known = matching_name(name or EVERY_FINDING, [*findings, SENSITIVITY, EVERY_FINDING])
    if known is None:
        raise RecipeError(f"--threshold names '{name}', which is not a finding.{did_you_mean(name, findings)} {_FORMS}")
    return known, value


def standing_thresholds(table: LabelTable) -> tuple[dict[str, float], dict[str, str]]:
    """By finding, the thresholds that hold when none is asked for, and their origins. Ranks have none."""
    if holds_ranks(table):
        return {}, {}
    thresholds = dict.fromkeys(table.findings, POSITIVE_ABOVE)
    origins = dict.fromkeys(table.findings, f"left at the default of {POSITIVE_ABOVE}")
    for name, threshold in (table.sidecar.thresholds if table.sidecar else {}).items():
        finding = matching_name(name, table.findings)
        if table.sidecar and finding is not None:
            origin = table.sidecar.threshold_origins.get(name, "set at calibration")
            thresholds[finding] = threshold
            # The package may have been calibrated again since, of which the table knows nothing.
            origins[finding] = f"{origin}, and copied from the package when the predictions were last written"
    return thresholds, origins


def youden(scores: NDArray[np.float64], positive: NDArray[np.bool_]) -> float | None:
    """The threshold with the largest sum of sensitivity and specificity; None if all the scores are the same."""
    order = Ordering(scores)
    index = order.at_or_above(positive) / positive.sum() - order.at_or_above(~positive) / (~positive).sum()
    candidates = scores > scores.min()
    if not candidates.any():
        return None
    return _just_under(scores[candidates & (index > index[candidates].max() - _ROUNDING)].min(), scores)


def for_sensitivity(scores: NDArray[np.float64], positive: NDArray[np.bool_], wanted: float) -> float | None:
    """The highest threshold that is expected to find this share of new positives; None if there are too few to say.

    A new positive lies under the k-th lowest of n with a chance of k / (n + 1), so 90% takes at least nine.
    """
    rising = np.sort(scores[positive])
    rank = math.floor((len(rising) + 1) * (1 - wanted) + _ROUNDING)
    return _just_under(rising[rank - 1], scores) if rank and rising[rank - 1] > 0 else None


def _just_under(score: float, scores: NDArray[np.float64]) -> float:
    """Halfway down to the next score, so that rounding cannot move a study across it."""
    return float((score + scores[scores < score].max(initial=0)) / 2)
