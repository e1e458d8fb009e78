"""The sources' sensitivity and specificity without annotations, from Dawid and Skene's model.

A rate is known less well than if the truth had been counted. The model's information matrix says by how much, and the
interval is Clopper and Pearson's for that smaller number of items. ``benchmarks/test_lab_agreement.py`` measures the
coverage. No interval holds if the sources share errors.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import softmax

from kneekit.scoring.intervals import Floats, Patients, clopper_pearson
from lab.fusion.beyond_chance import WithInterval
from lab.fusion.choice import SOURCES_TO_CHECK
from lab.fusion.dawid_skene import DawidSkene
from lab.fusion.independence import ENOUGH_ITEMS, SOURCES_TO_IDENTIFY, items_that_identify
from lab.fusion.methods import LARGEST_PANEL, Fits
from lab.fusion.source_accuracy import Accuracies, Accuracy, SourceAccuracy, questions_of
from lab.fusion.votes import ABSTAINED, Votes

PRIOR_VOTES = 0.5  # a stronger prior would pull the rates together, which hides the weak source
FEWEST_OF_A_CLASS = 15  # estimated items; with fewer, the model cannot tell the class from the sources' slips
DOUBTFUL_ITEMS = 15  # the information matrix is too hopeful for a class of few items; chosen by simulation
MOST_CELLS = 5_000_000  # items times sources, for the information matrix
_LEAST_INFORMATION = 1e-6  # so that a rate about which nothing is known gets a huge variance, and no division by zero

_ESTIMATED = "Estimated from the votes alone, on the assumption that the sources err independently"


@dataclass(frozen=True)
class _Rates:
    """Of one question. Arrays end in ``(sources, 2)``, for the sensitivity and the specificity."""

    value: Floats
    """NaN where it is unknown."""
    support: Floats
    """The estimated number of items behind it."""
    variance: Floats | None = None
    influence: Floats | None = None
    """``(patients, sources, 2)``. Their squares add up to the variance, if a patient's items are not independent."""


def estimate_accuracy(fits: Fits, patient: pd.Series) -> Accuracies:
    """``patient`` has, for each item, a key that it shares with the other studies of its patient."""
    names, pairs = next(iter(fits.votes.values())).sources, fits.pairs
    identified = {name: votes for name, votes in fits.votes.items() if items_that_identify(votes) >= ENOUGH_ITEMS}
    if not identified or (pairs.clearly_share_errors and fits.sources <= LARGEST_PANEL):
        too_few = f"that takes {SOURCES_TO_IDENTIFY} sources with varying labels on each of {ENOUGH_ITEMS} items"
        why = "the sources seem to share errors, which would pass for accuracy" if identified else too_few
        unknown = {name: SourceAccuracy(Accuracy(), {}) for name in names}
        return Accuracies(
            "unknown", f"The votes cannot tell who is right: {why}. Give annotations with --truth", unknown
        )

    obstacle = _why_no_intervals(fits)
    patients, by_question = Patients.of(patient.to_numpy(str)), {}
    for finding, votes in identified.items():
        model = DawidSkene(prior_votes=PRIOR_VOTES).fit(votes)
        grid = votes.grid(range(len(names)))
        own = Patients(patients.number[patient.index.get_indexer(pd.Index(votes.items))], patients.count)
        for name, label in questions_of(finding, votes.classes).items():
            rates = _rates(model, grid, label)
            by_question[name] = rates if obstacle else _with_variance(rates, model, grid, own)
    overall, shown = _accuracies(_pooled(list(by_question.values()))), map(_accuracies, by_question.values())
    by_name = dict(zip(by_question, shown, strict=True))
    sources = {
        source: SourceAccuracy(overall[place], {name: own[place] for name, own in by_name.items()})
        for place, source in enumerate(names)
    }
    note = [_ESTIMATED]
    if fits.sources < SOURCES_TO_CHECK and fits.classes == 2:
        note.append("Three sources cannot test that: two that copy each other would make the third look weak")
    if obstacle:
        note.append(f"There are no intervals, as {obstacle}")
    return Accuracies("estimated", ". ".join([*note, "Annotations, given with --truth, would settle it"]), sources)


def _why_no_intervals(fits: Fits) -> str | None:
    if fits.pairs.silent_together.any():
        return "the sources seem to read one report, and the rates leave out the report's own errors"
    if fits.all_pairs.look_dependent:
        return "the sources agree more than independent ones would"
    if fits.classes > 2:
        return "none is known to hold for more than two classes"
    if any(_has_repeats(votes) or len(votes.items) * fits.sources > MOST_CELLS for votes in fits.votes.values()):
        return "a source labels an item more than once, or there are too many labels"
    return None


def _has_repeats(votes: Votes) -> bool:
    return bool((votes.weights() < 1).any())


def _rates(model: DawidSkene, grid: NDArray[np.int8], label: int) -> _Rates:
    """For one class against the rest."""
    is_it = np.arange(len(model.priors_)) == label
    written = model.assumed_confusion_[:, label]  # (sources, true)
    support = (grid != ABSTAINED).T @ np.nan_to_num(model.probabilities_)
    false_alarms = np.average(written[:, ~is_it], axis=1, weights=model.priors_[~is_it])
    unknown = np.isnan(model.confusion_[:, label])
    value = np.column_stack([written[:, label], 1 - false_alarms])
    value[np.column_stack([unknown[:, label], unknown[:, ~is_it].all(1)])] = np.nan
    return _Rates(value, np.column_stack([support[:, label], support[:, ~is_it].sum(1)]))


def _with_variance(rates: _Rates, model: DawidSkene, grid: NDArray[np.int8], patients: Patients) -> _Rates:
    """Of two classes, by Louis (1982): the information that the truth would give, less what is lost by not knowing it.

    The parameters are the rates, and then the prevalence. A slope is that of an item's log-likelihood in each.
    """
    true = np.array([1, 0])  # the class that the sensitivity is about, and then the specificity
    right, is_right, spoke = model.assumed_confusion_[:, true, true], grid[..., None] == true, grid != ABSTAINED
    # The model's own probabilities leave each item's votes out of the rates, so they do not lie at the fit's peak.
    evidence = (np.log(np.where(is_right, right, 1 - right)) * spoke[..., None]).sum(1)
    belief = softmax(evidence + np.log(model.priors_[true]), axis=1) * spoke.any(1, keepdims=True)
    if belief.sum(0).min() < FEWEST_OF_A_CLASS:
        return rates
    in_rates = (is_right - right) * spoke[..., None] / (right * (1 - right))
    in_prevalence = np.array([1, -1]) / model.priors_[true]

    def slopes(of_class: Floats) -> Floats:
        """``(items, parameters)``: the sum of the slopes under each true class, times these ``(items, 2)`` weights."""
        return np.column_stack([(of_class[:, None] * in_rates).reshape(len(grid), -1), of_class @ in_prevalence])

    with_truth = np.append(np.einsum("it,ist->st", belief, in_rates**2), belief.sum(0) @ in_prevalence**2)
    with_truth[:-1] += PRIOR_VOTES * (right.mean(0) / right**2 + (1 - right.mean(0)) / (1 - right) ** 2).ravel()
    lost = slopes(np.sqrt(belief.prod(1, keepdims=True)) * [1, -1])
    sizes, directions = np.linalg.eigh(np.diag(with_truth) - lost.T @ lost)
    covariance = directions / np.maximum(sizes, _LEAST_INFORMATION) @ directions.T
    scores = slopes(belief)
    influence = patients.sums((scores @ covariance).T[:-1]).T.reshape(patients.count, *right.shape)
    variance = np.diag(covariance)[:-1].reshape(right.shape) * (1 + DOUBTFUL_ITEMS / belief.sum(0))
    return _Rates(rates.value, rates.support, variance, influence)


def _pooled(questions: list[_Rates]) -> _Rates:
    """The mean over the questions whose rate is known, weighted by the items behind each.

    Those with too few of a class for an interval are left out, unless none has an interval.
    """
    questions = [each for each in questions if each.variance is not None] or questions
    support = np.array([np.where(np.isnan(each.value), 0, each.support) for each in questions])
    weights = support / np.where(support.sum(0) > 0, support.sum(0), np.nan)
    value = (weights * np.nan_to_num([each.value for each in questions])).sum(0)
    variances = [w**2 * each.variance for w, each in zip(weights, questions, strict=True) if each.variance is not None]
    influences = [w * each.influence for w, each in zip(weights, questions, strict=True) if each.influence is not None]
    if not variances:
        return _Rates(value, support.sum(0))
    return _Rates(value, support.sum(0), np.sum(variances, axis=0), np.sum(influences, axis=0))


def _accuracies(rates: _Rates) -> list[Accuracy]:
    """For each source."""
    ends = np.full((2, *rates.value.shape), np.nan)
    if rates.variance is not None and rates.influence is not None:
        variance = np.maximum(rates.variance, np.square(rates.influence).sum(0))
        with np.errstate(divide="ignore", invalid="ignore"):
            worth = np.minimum(rates.value * (1 - rates.value) / variance, rates.support)
        ends = np.where(np.isnan(worth), np.nan, clopper_pearson(rates.value, worth)[1:])

    def figure(value: float, low: float, high: float) -> WithInterval | None:
        if np.isnan(value):
            return None
        return WithInterval(value) if np.isnan(low) else WithInterval(value, low, high)

    return [Accuracy(figure(*own[0]), figure(*own[1])) for own in np.stack([rates.value, *ends], axis=-1).tolist()]
