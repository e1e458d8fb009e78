"""The chance that each label is wrong, from other opinions whose scale and quality are unknown.

For each finding, a logistic model turns the opinions into the chance that the finding is present. The labels are
taken to be the truth with two rates of error, one for each class, and the model and the rates are fitted to the
labels together. Bayes' rule then gives the chance that a label is one of the errors.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, logit, ndtri
from scipy.stats import rankdata

from kneekit.findings import POSITIVE_ABOVE

Floats: TypeAlias = NDArray[np.float64]
Flags: TypeAlias = NDArray[np.bool_]

# The priors are normal, in log-odds. They decide a fit to a few dozen studies, and hardly move one to a thousand.
USUAL_ERROR = 0.15  # the rate at which a class is given in error, as a share of the rate at which it is given
ERROR_SPREAD = 0.8
USUAL_SLOPE = 2.5  # for one standard deviation of the opinions, as of a model with an AUC near 0.95
SLOPE_SPREAD = 1.5
OFFSET_SPREAD = 4.0

LEAST_SLOPE = 1e-3  # above 0, so that a useless opinion still breaks ties in its own direction
FARTHEST_SCORE = 1.0  # standard deviations. Beyond it only the rank counts, or a long tail would pass for certainty
FIRMNESS_STEPS = (0.15, 0.3, 0.42)  # distances of a graded label from 0.5, which part it into four kinds
KIND_PRIOR_CELLS = 30  # so many imagined errors are spread over the kinds of label as all the labels are
KIND_ROUNDS = 20


@dataclass(frozen=True)
class Scores:
    """What one table says, as two ``(studies, findings)`` arrays."""

    values: Floats
    """NaN where the table is blank."""
    silent: Flags
    """True where the value is only a prior, because a report does not address the finding."""


def chance_wrong(labels: Scores, opinions: Sequence[Scores]) -> Floats:
    """For each cell, the chance that the truth is on the other side of 0.5 from its label.

    It is NaN where the label is blank, or every opinion is. Several opinions are fitted together and each alone, and
    the highest chance counts: a second reader of the same reports shares the labels' errors, so in a fit together it
    would drown out an image model that sees them.
    """
    groups = [opinions, *([opinion] for opinion in opinions)] if len(opinions) > 1 else [opinions]
    return np.asarray(np.fmax.reduce([_chance_wrong_by(labels, group) for group in groups]))


def _chance_wrong_by(labels: Scores, opinions: Sequence[Scores]) -> Floats:
    judged = ~np.isnan(labels.values) & np.any([~np.isnan(opinion.values) for opinion in opinions], axis=0)
    positive = labels.values > POSITIVE_ABOVE
    log_odds = np.full(judged.shape, np.nan)
    for finding in np.flatnonzero(judged.any(axis=0)):
        cells = judged[:, finding], finding
        own = [Scores(opinion.values[cells], opinion.silent[cells]) for opinion in opinions]
        log_odds[cells] = _log_odds_wrong(positive[cells], *_features(own))
    firmness = np.digitize(np.abs(labels.values - POSITIVE_ABOVE), FIRMNESS_STEPS)
    kinds = np.where(labels.silent, len(FIRMNESS_STEPS) + 1, firmness)
    for one_class in (judged & positive, judged & ~positive):
        if one_class.any():
            log_odds[one_class] += _evidence_of_kind(kinds[one_class], log_odds[one_class])
    return np.asarray(expit(log_odds))


def _features(opinions: Sequence[Scores]) -> tuple[Floats, Floats]:
    """Columns that can only raise the chance of a finding, and columns that may move it either way.

    An opinion counts by its rank, which no miscalibration changes, and by its value, which shows a gap between two
    groups of scores: two columns, in that order. Its silence and its blanks each get an offset, so the labels tell
    what they are worth.
    """
    rising, free = [], [np.ones(len(opinions[0].values))]
    for opinion in opinions:
        blank = np.isnan(opinion.values)
        spoken = ~blank & ~opinion.silent
        values = opinion.values[spoken]
        if len(np.unique(values)) > 1:
            ranks, standard = np.zeros((2, len(spoken)))
            ranks[spoken] = ndtri((rankdata(values) - 0.5) / len(values))
            standard[spoken] = np.clip((values - values.mean()) / values.std(), -FARTHEST_SCORE, FARTHEST_SCORE)
            rising += [ranks, standard]
        free += [mask.astype(float) for mask in (blank, opinion.silent & ~blank) if mask.any()]
    return np.reshape(rising, (-1, len(free[0]))).T, np.column_stack(free)


def _log_odds_wrong(positive: Flags, rising: Floats, free: Floats) -> Floats:
    """Fit one finding. The parameters are the two shares of error in log-odds, the slopes, and the offsets."""
    features, slopes, offsets = np.hstack([rising, free]), rising.shape[1], free.shape[1]
    positive_share = (positive.sum() + 1) / (len(positive) + 2)
    class_shares = np.array([positive_share, 1 - positive_share])
    usual_slopes = np.resize([USUAL_SLOPE, 0.0], slopes) / max(slopes // 2, 1)  # a value counts only once it helps
    usual = np.r_[[logit(USUAL_ERROR)] * 2, usual_slopes, logit(positive_share), np.zeros(offsets - 1)]
    spread = np.r_[[ERROR_SPREAD] * 2, [SLOPE_SPREAD] * slopes, [OFFSET_SPREAD] * offsets]
    sign = np.where(positive, 1.0, -1.0)

    def loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
        shares = expit(parameters[:2])
        false_alarm, miss = shares * class_shares
        present = expit(features @ parameters[2:])
        says_present = false_alarm * (1 - present) + (1 - miss) * present
        likelihood = np.maximum(np.where(positive, says_present, 1 - says_present), np.finfo(float).eps)
        by_says_present = -sign / likelihood
        by_rates = np.array([by_says_present @ (1 - present), -by_says_present @ present])
        by_weights = (by_says_present * (1 - miss - false_alarm) * present * (1 - present)) @ features
        gradient = np.r_[by_rates * class_shares * shares * (1 - shares), by_weights]
        distance = (parameters - usual) / spread
        return distance @ distance / 2 - np.log(likelihood).sum(), gradient + distance / spread

    bounds = [(None, None)] * 2 + [(LEAST_SLOPE, None)] * slopes + [(None, None)] * offsets
    fitted = minimize(loss_and_gradient, usual, jac=True, method="L-BFGS-B", bounds=bounds).x
    false_alarm, miss = expit(fitted[:2]) * class_shares
    error_odds = np.where(positive, false_alarm / (1 - miss), miss / (1 - false_alarm))
    return np.asarray(np.log(error_odds) - sign * (features @ fitted[2:]))


def _evidence_of_kind(kinds: NDArray[np.int64], log_odds: Floats) -> Floats:
    """What it adds to the log-odds of an error that a label is firm, hedged or silent.

    How common each kind is among wrong and among right labels is learned by expectation-maximisation, so a hedged
    label is doubted more only in a table whose hedges go with disagreement.
    """
    _, kind, counts = np.unique(kinds, return_inverse=True, return_counts=True)
    imagined = KIND_PRIOR_CELLS * counts / counts.sum()
    evidence = np.zeros(len(counts))
    for _ in range(KIND_ROUNDS):
        errors = np.bincount(kind, expit(log_odds + evidence[kind]))
        wrong, right = errors + imagined, counts - errors + imagined
        evidence = np.log(wrong / wrong.sum()) - np.log(right / right.sum())
    return np.asarray(evidence[kind])
