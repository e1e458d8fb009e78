"""One pixel: all the models that fit its label perfectly, and the one among them that the trace picks.

The annotator writes "lesion" with probability t. A model says "lesion" with probability s and gives the annotator
the rates b (false positives) and a (false negatives). It fits when (1 - s) b + s (1 - a) = t, so s and b fix a.
"""

from dataclasses import asdict, dataclass
from typing import Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kneekit.errors import check_choice
from lab.errors import LabError

Constraint: TypeAlias = Literal["none", "row", "column"]
CONSTRAINTS: tuple[Constraint, ...] = get_args(Constraint)
CONSTRAINT_NAMES = {"none": "no constraint", "row": "row dominance", "column": "column dominance"}

ROUNDING = 1e-12


@dataclass(frozen=True)
class PixelMinimum:
    """The perfect fit with the smallest trace."""

    t: float
    constraint: Constraint
    trace: float
    s: float
    fpr: float
    fnr: float
    unique: bool
    """False where other values of s reach the same trace."""
    attained: bool
    """False where the minimum is a limit, as s approaches 0."""
    meaning: str

    @property
    def place(self) -> str:
        """Where the minimum lies, in words."""
        if not self.unique:
            return "at any s"
        return f"at s = {self.s:g}" if self.attained else "as s approaches 0"

    def as_json(self) -> dict[str, object]:
        s = np.linspace(0.05, 1, 20)
        low, high = band(self.t, s, self.constraint)
        edges = [{"s": x, "fpr_low": lo, "fpr_high": hi} for x, lo, hi in zip(s, low, high, strict=True) if lo <= hi]
        return asdict(self) | {"band": edges}


def trace_on_band(t: float, s: ArrayLike, fpr: ArrayLike) -> NDArray[np.float64]:
    return np.asarray(1 + np.subtract(t, fpr) / s)


def band(t: float, s: ArrayLike, constraint: Constraint = "none") -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """For each s in (0, 1], the lowest and highest b of a perfect fit. Where there is none, lowest > highest."""
    lesion = np.asarray(s, dtype=float)
    background = np.maximum(1 - lesion, ROUNDING)
    most_missed, most_false = (0.5, 0.5) if constraint == "column" else (1.0, t if constraint == "row" else 1.0)
    low = np.maximum((t - lesion) / background, 0)
    slack = t - lesion * (1 - most_missed)
    high = np.where((lesion >= 1) & (slack >= 0), most_false, np.clip(slack / background, -1, most_false))
    return low, high


def pixel_minimum(t: float = 0.8, *, constraint: Constraint = "none") -> PixelMinimum:
    """Find the lowest trace among all the perfect fits of one pixel's label.

    Args:
        t: How often the annotator writes "lesion", between 0 and 1.
        constraint: Which confusion matrices are allowed. ``"none"`` allows all. ``"row"`` (row dominance) keeps the sum
            of the two error rates at 1 or less. ``"column"`` (column dominance) keeps each rate at 1/2 or less.

    Returns:
        The ``trace``, the model's probability ``s`` and the rates ``fpr`` and ``fnr`` there, and their ``meaning``.

    Example:
        >>> lab.pixel_minimum(0.8, constraint="column").meaning
    """
    check_choice("constraint", constraint, CONSTRAINTS)
    if not 0 < t < 1:
        raise LabError(f"t, the annotator's chance of writing 'lesion', is {t:g}. Give a number above 0 and below 1.")
    if constraint == "none":
        meaning = "The model takes the annotator to be always wrong, and believes the opposite of the labels."
        return PixelMinimum(t, constraint, 0.0, 1 - t, 1.0, 1.0, True, True, meaning)
    if constraint == "row":
        meaning = "The model takes the annotator to ignore the truth, so every s is as good as any other."
        return PixelMinimum(t, constraint, 1.0, t, t, 1 - t, False, True, meaning)
    if t > 0.5:
        meaning = "The model calls the pixel lesion, which is the label that is written more often."
        return PixelMinimum(t, constraint, 0.5 + t, 1.0, 0.5, 1 - t, True, True, meaning)
    if t == 0.5:
        meaning = "Both labels are written equally often, so every s is as good as any other."
        return PixelMinimum(t, constraint, 1.0, 0.5, 0.5, 0.5, False, True, meaning)
    meaning = "The model calls the pixel background, which is the label that is written more often."
    return PixelMinimum(t, constraint, 1.5 - t, 0.0, t, 0.5, True, False, meaning)
