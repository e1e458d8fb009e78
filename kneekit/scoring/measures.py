"""The figures of a diagnostic test, each as a :class:`~kneekit.scoring.intervals.Measure` with its interval.

Scores and classes are ``(..., studies)``, with no blanks. Leading axes hold many data sets at once.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from kneekit.scoring.intervals import Bounded, Floats, Measure, Patients, clopper_pearson
from kneekit.scoring.ordering import Ordering, placements

Flags: TypeAlias = NDArray[np.bool_]

# The share of an unseen patient that each interval allows for. With much less, some cover too little in simulation.
UNSEEN_FOR_AUC = 0.25
UNSEEN_FOR_TIES = 0.7  # for an AUC whose scores are all tied
UNSEEN_FOR_COUNTS = 0.2  # for an AUC of which only the class sizes are known
UNSEEN_FOR_PRECISION = 0.5
UNSEEN_FOR_BRIER = 0.5


def auc(scores: Floats, positive: Flags, patients: Patients) -> Measure:
    """The area under the ROC curve. Its variance is DeLong's, with Obuchowski's (1997) sums over patients."""
    placed = placements(scores, positive)
    value = _mean(placed, positive)
    influence = sum(_influence(placed - value[..., None], members, patients) for members in (positive, ~positive))
    unseen = _unseen_with_ties(scores, positive)
    room = np.minimum(patients.effective(positive), patients.effective(~positive)) + unseen
    return Measure(value, np.asarray(influence), value / room, (1 - value) / room, unseen)


def auc_from_counts(value: Floats, positives: int, negatives: int) -> Measure:
    """An AUC of which only the class sizes are known, and not the scores.

    Hanley and McNeil's variance assumes one shape of ROC curve, and is too small for a model that misses some cases
    outright. This is the variance for just such a model: it orders most of the smaller class perfectly, and the rest
    at random. Models whose scores are better behaved get an interval that is wider than they need.
    """
    fewer, more = sorted((positives, negatives))
    lost = np.minimum(value, 1 - value)
    variance = lost * (2 / 3 - lost) / fewer + lost**2 / 3 / more
    room = fewer + UNSEEN_FOR_COUNTS
    return Measure(value, np.sqrt(variance)[..., None], value / room, (1 - value) / room, UNSEEN_FOR_COUNTS)


def _unseen_with_ties(scores: Floats, positive: Flags) -> Floats:
    """Ties hide variance, as when a table of 0 and 1 misses all five positives, so they call for a larger share."""
    order = Ordering(scores)
    tied = _mean(order.at_or_below(~positive) - order.below(~positive), positive) / (~positive).sum(-1)
    return np.asarray(UNSEEN_FOR_AUC + (UNSEEN_FOR_TIES - UNSEEN_FOR_AUC) * tied)


def average_precision(scores: Floats, positive: Flags, patients: Patients) -> Measure:
    """The mean, over the positives, of the precision among the studies that score at least as high."""
    order = Ordering(scores)
    called, found = order.at_or_above(1), order.at_or_above(positive)
    precision = found / called
    value = _mean(precision, positive)
    # A study also moves the precision at every positive that scores no higher: up if it is positive, and else down.
    raises, lowers = (order.at_or_below(positive * part / called) for part in (1 - precision, precision))
    moved = np.where(positive, precision - value[..., None] + raises, -lowers)
    influence = patients.sums(moved * _per_member(positive, patients))
    room = patients.effective(positive) + UNSEEN_FOR_PRECISION
    return Measure(value, influence, value / room, (1 - value) / room, UNSEEN_FOR_PRECISION)


def brier(probabilities: Floats, positive: Flags, patients: Patients) -> Measure:
    """The mean squared error of probabilities."""
    errors = np.square(probabilities - positive)
    value, everyone = errors.mean(-1), np.ones(errors.shape, bool)
    # A table of 0 and 1 makes the score a proportion, which needs a whole unseen patient.
    unseen = UNSEEN_FOR_BRIER + (1 - UNSEEN_FOR_BRIER) * np.isin(probabilities, (0, 1)).mean(-1)
    room = patients.effective(everyone) + unseen
    influence = _influence(errors - value[..., None], everyone, patients)
    return Measure(value, influence, value / room, (1 - value) / room, unseen)


def proportion(hit: Flags, among: Flags, patients: Patients) -> Bounded:
    """The share of the studies in ``among`` that are a ``hit``, as a sensitivity is; NaN if there are none.

    The interval is Clopper and Pearson's, for as many separate studies as these are worth (Korn and Graubard, 1998).
    Where few go either way, the data cannot say how alike a patient's studies are, and they are taken to be all alike.
    """
    count, value = among.sum(-1), _mean(hit, among)
    if_all_alike = np.maximum(count / np.maximum(patients.effective(among), 1), 1)
    by_patient = np.square(patients.sums((hit - value[..., None]) * among)).sum(-1)
    design_effect = (by_patient + if_all_alike) / (count * value * (1 - value) + 1)
    return clopper_pearson(np.where(count > 0, value, np.nan), count / np.maximum(design_effect, 1))


def _mean(values: Floats | Flags, members: Flags) -> Floats:
    return np.asarray((values * members).sum(-1) / np.maximum(members.sum(-1), 1))


def _influence(deviations: Floats, members: Flags, patients: Patients) -> Floats:
    """Of each patient on the mean over ``members``."""
    return patients.sums(deviations * members * _per_member(members, patients))


def _per_member(members: Flags, patients: Patients) -> Floats:
    """One over their number, with Bessel's correction for the number of patients that they are worth."""
    size = patients.effective(members)
    return np.asarray(np.sqrt(size / np.maximum(size - 1, 1)) / np.maximum(members.sum(-1), 1))[..., None]
