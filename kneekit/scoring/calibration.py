"""Platt's calibration: a straight line in log-odds. Its slope is positive, so it keeps the studies' order."""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from kneekit.tables.cells import matching_name

Line: TypeAlias = tuple[float, float]
"""The slope and the intercept."""

UNCHANGED: Line = (1.0, 0.0)
LOG_ODDS_RANGE = (-80.0, 17.0)  # beyond these, a probability in single precision is 0 or 1
FEWEST_TO_CALIBRATE = 3  # of each class; with fewer, the line would be the prior's and one study's
# Standard deviations of the prior, which is centred on leaving the probabilities as they are.
SLOPE_PRIOR = 0.75  # of the slope's logarithm: a model is seldom over four times too sure or too timid
SHIFT_PRIOR = 1.5  # of the shift in log-odds at the mean score


def log_odds(probabilities: ArrayLike) -> NDArray[np.float64]:
    values = np.asarray(probabilities, dtype=float)
    with np.errstate(divide="ignore"):
        return np.asarray(np.clip(np.log(values) - np.log1p(-values), *LOG_ODDS_RANGE))


def _sigmoid(logits: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.exp(-np.logaddexp(0, -logits))


def calibrated(scores: pd.DataFrame, lines: Mapping[str, Line]) -> pd.DataFrame:
    """Blanks stay blank, and a finding that has no line stays as it is."""
    mapped = scores.copy()
    for name, (slope, intercept) in lines.items():
        finding = matching_name(name, list(scores.columns))
        if finding is not None:
            with np.errstate(invalid="ignore"):  # of blanks
                mapped[finding] = _sigmoid(slope * log_odds(scores[finding]) + intercept)
    return mapped


def uncalibrated(scores: pd.DataFrame, lines: Mapping[str, Line]) -> pd.DataFrame:
    """What :func:`calibrated` was given."""
    return calibrated(scores, {name: (1 / slope, -intercept / slope) for name, (slope, intercept) in lines.items()})


def fit_line(probabilities: ArrayLike, positive: ArrayLike) -> Line | None:
    """The most probable line; None if a class has too few studies.

    Two things keep a few positives from giving certainty: the prior, and Platt's (1999) targets, which are a little
    inside 0 and 1.
    """
    from scipy.optimize import minimize  # scipy takes long to import, and `predict` does without it

    logits, is_positive = log_odds(probabilities), np.asarray(positive, dtype=bool)
    positives, negatives = is_positive.sum(), (~is_positive).sum()
    if min(positives, negatives) < FEWEST_TO_CALIBRATE:
        return None
    targets = np.where(is_positive, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    centre, precision = logits.mean(), np.array([SLOPE_PRIOR, SHIFT_PRIOR]) ** -2

    def loss_and_gradient(point: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        stretched = np.exp(point[0]) * (logits - centre)
        mapped = stretched + centre + point[1]
        errors = _sigmoid(mapped) - targets
        loss = (np.logaddexp(0, mapped) - targets * mapped).sum() + precision @ point**2 / 2
        return loss, np.array([errors @ stretched, errors.sum()]) + precision * point

    log_slope, shift = minimize(loss_and_gradient, np.zeros(2), jac=True, bounds=[(-7, 7), (None, None)]).x
    slope = float(np.exp(log_slope))
    return slope, float(centre + shift - slope * centre)


def fit_lines(scores: pd.DataFrame, positive: pd.DataFrame) -> dict[str, Line]:
    """For each finding that has enough studies. NaN in either frame is left out."""
    lines = {}
    for finding in scores.columns:
        known = pd.concat([scores[finding], positive[finding]], axis=1).dropna().to_numpy(float)
        line = fit_line(known[:, 0], known[:, 1] == 1)
        if line is not None:
            lines[finding] = line
    return lines
