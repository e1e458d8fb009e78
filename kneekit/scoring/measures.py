"""The figures of a diagnostic test, each as a :class:`~kneekit.scoring.intervals.Measure` with its interval.

Scores and classes are ``(..., studies)``, with no blanks. Leading axes hold many data sets at once.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from kneekit.scoring.auc import placements
from kneekit.scoring.intervals import Bounded, Floats, Measure, Patients, clopper_pearson
from kneekit.scoring.ordering import Ordering

Flags: TypeAlias = NDArray[np.bool_]

# The share of an unseen patient that each interval allows for. With much less, some cover too little in simulation.
UNSEEN_FOR_AUC = 0.25
UNSEEN_FOR_PRECISION = 0.5
UNSEEN_FOR_BRIER = 0.5
GAP_REACH = 0.7  # of the way to a patient whom one model orders quite rightly, and the other quite wrongly


def auc(scores: Floats, positive: Flags, patients: Patients) -> Measure:
    """The area under the ROC curve. Its variance is DeLong's, with Obuchowski's (1997) sums over patients."""
    value, influence, fewest = _over_both_classes(placements(scores, positive), positive, patients)
    unseen = _unseen_with_ties(scores, positive)
    return Measure(value, influence, value / (fewest + unseen), (1 - value) / (fewest + unseen), unseen)


def auc_gap(first: Floats, second: Floats, positive: Flags, patients: Patients) -> Measure:
    """The first AUC less the second, on the same studies."""
    moved = placements(first, positive) - placements(second, positive)
    value, influence, fewest = _over_both_classes(moved, positive, patients)
    unseen = (_unseen_with_ties(first, positive) + _unseen_with_ties(second, positive)) / 2
    room = (fewest + unseen) / GAP_REACH
    return Measure(value, influence, (1 + value) / room, (1 - value) / room, unseen, least=-1)


def _unseen_with_ties(scores: Floats, positive: Flags) -> Floats:
    """Ties hide variance, as when a table of 0 and 1 misses all five positives, so they call for up to a whole one."""
    order = Ordering(scores)
    tied = _mean(order.at_or_below(~positive) - order.below(~positive), positive) / (~positive).sum(-1)
    return np.asarray(UNSEEN_FOR_AUC + (1 - UNSEEN_FOR_AUC) * tied)


def _over_both_classes(placed: Floats, positive: Flags, patients: Patients) -> tuple[Floats, Floats, Floats]:
    """The mean of placements, each patient's influence on it, and the effective size of the smaller class."""
    value = _mean(placed, positive)
    influence = sum(_influence(placed - value[..., None], members, patients) for members in (positive, ~positive))
    return value, np.asarray(influence), np.minimum(patients.effective(positive), patients.effective(~positive))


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
