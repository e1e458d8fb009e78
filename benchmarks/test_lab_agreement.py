"""How often the intervals of ``lab agree`` cover the true value, on simulated sources. Run with -s for the figures."""

import numpy as np
import pandas as pd
import pytest

from lab.fusion.alpha import krippendorff_alpha
from lab.fusion.counted_accuracy import _accuracies
from lab.fusion.estimated_accuracy import estimate_accuracy
from lab.fusion.kappa import cohen_kappa
from lab.fusion.methods import Fits
from lab.fusion.votes import Votes

STUDIES = 58
SEED = 1  # the settings were chosen on seed 0
LEAST = 0.93


def readings(rng, items, shares, errors, knees=1, slips=0.0):
    """``(items, sources)`` labels, 5% of them missing. An error is a step to the next class, and knees of one patient
    have the same truth and, half the time, the same errors. A slip is any class at all."""
    classes, patients = len(shares), items // knees
    truth = rng.choice(classes, patients, p=shares).repeat(knees)[:, None]
    chance = np.where(
        rng.random((patients, 1)).repeat(knees, 0) < 0.5,
        rng.random((patients, len(errors))).repeat(knees, 0),
        rng.random((items, len(errors))),
    )
    step = np.where(truth == 0, 1, np.where(truth == classes - 1, -1, rng.choice([-1, 1], chance.shape)))
    labels = truth + step * (chance < np.where(truth == 0, 0.4, 1) * errors)
    labels = np.where(rng.random(labels.shape) < slips, rng.integers(classes, size=labels.shape), labels)
    return np.where(rng.random(labels.shape) < 0.05, -1, labels).astype(np.int8), np.arange(items) // knees


def agreement(labels, patient, classes):
    counts = np.column_stack([(labels == label).sum(1) for label in range(classes)]).astype(float)
    kappa = cohen_kappa(labels[:, :2], classes, patient, ordered=True)
    figures = {"kappa": kappa.plain, "alpha": krippendorff_alpha(counts, patient)}
    if classes > 2:
        figures |= {"weighted": kappa.weighted_kappa, "ordinal": krippendorff_alpha(counts, patient, ordered=True)}
    return figures


PANELS = {
    "common, good": (STUDIES, [0.6, 0.4], [0.1, 0.1, 0.15]),
    "common, poor": (STUDIES, [0.6, 0.4], [0.3, 0.45, 0.4]),
    "9 of 58, good": (STUDIES, [0.845, 0.155], [0.1, 0.1, 0.15]),
    "9 of 58, nearly flawless": (STUDIES, [0.845, 0.155], [0.02, 0.03]),
    "3 of 58, good": (STUDIES, [0.95, 0.05], [0.05, 0.05, 0.1]),
    "3 of 58, poor": (STUDIES, [0.95, 0.05], [0.2, 0.3, 0.3, 0.2]),
    "grades, one rare": (STUDIES, [0.55, 0.3, 0.1, 0.05], [0.2, 0.3, 0.2]),
    "grades, with wild slips": (STUDIES, [0.55, 0.3, 0.1, 0.05], [0.1, 0.1, 0.2], 1, 0.04),
    "two knees each": (STUDIES, [0.75, 0.25], [0.15, 0.2, 0.2], 2),
    "500 studies": (500, [0.9, 0.1], [0.1, 0.2, 0.2]),
}


@pytest.mark.parametrize("name", PANELS)
def test_kappa_and_alpha_cover(name, runs=1500):
    rng, (items, shares, *rest) = np.random.default_rng(SEED), PANELS[name]
    true = agreement(*readings(rng, 200_000, shares, *rest), len(shares))
    found = [agreement(*readings(rng, items, shares, *rest), len(shares)) for _ in range(runs)]
    coverage = {}
    for key, figure in true.items():
        given = [each[key] for each in found if each[key] and each[key].low is not None]
        coverage[key] = np.mean([each.low <= figure.value <= each.high for each in given])
        print(
            f"\n{name}, {key} of {figure.value:.2f}: covers {coverage[key]:.1%}, given {len(given) / runs:.0%}", end=""
        )
    assert min(coverage.values()) >= LEAST


RATES = np.array([[0.95, 0.97], [0.85, 0.9], [0.9, 0.8], [0.6, 0.85]])  # each source's sensitivity and specificity


def votes_of(rng, studies, prevalence, sources):
    """``(sources, studies, findings)`` labels, and the truth."""
    truth = rng.random((studies, len(prevalence))) < prevalence
    right = rng.random((sources, *truth.shape)) < RATES[:sources, (~truth).astype(int)]
    return np.where(right, truth, ~truth), truth


def covered(accuracy, rates):
    figures = (accuracy.sensitivity, accuracy.specificity)
    return [
        each.low <= rate <= each.high if each and each.low is not None else np.nan
        for each, rate in zip(figures, rates, strict=True)
    ]


@pytest.mark.parametrize("prevalence", [[0.05], [0.155], np.linspace(0.05, 0.6, 12)], ids=["3", "9", "12 findings"])
def test_counted_rates_cover(prevalence, runs=1500):
    rng, hits = np.random.default_rng(SEED), []
    patient = np.arange(STUDIES).repeat(len(prevalence))
    for _ in range(runs):
        said, truth = votes_of(rng, STUDIES, prevalence, 4)
        found = _accuracies(said.reshape(4, -1), np.ones((4, truth.size), bool), truth.ravel(), patient)
        hits.append(list(map(covered, found, RATES)))
    coverage = np.nanmean(hits, axis=0)
    print(f"\ncounted, {len(prevalence)} findings: covers {coverage.min():.1%} to {coverage.max():.1%}", end="")
    assert coverage.min() >= LEAST


@pytest.mark.parametrize(
    ("studies", "prevalence", "sources", "runs"),
    [
        (STUDIES, [0.4], 3, 400),
        (STUDIES, [0.25], 4, 400),
        (STUDIES, [0.3, 0.4, 0.5, 0.35], 4, 150),
        (400, [0.05], 3, 300),
        (400, [0.3], 4, 400),
        (1000, [0.05, 0.1, 0.3], 4, 150),
    ],
)
def test_estimated_rates_cover(studies, prevalence, sources, runs):
    rng, hits, named = np.random.default_rng(SEED), [], []
    for _ in range(runs):
        said, _ = votes_of(rng, studies, prevalence, sources)
        votes = {str(place): Votes.from_scores(own) for place, own in enumerate(said.T)}
        items = list(votes["0"].items)
        found = estimate_accuracy(Fits(votes), pd.Series(items, items))
        hits.append([covered(own.overall, rates) for own, rates in zip(found.sources.values(), RATES, strict=False)])
        named.append(found.weakest == str(sources))
    coverage, given = np.nanmean(hits, axis=0), 1 - np.isnan(hits).mean()
    print(
        f"\nestimated, {studies} studies, {prevalence}, {sources} sources: covers {coverage.min():.1%} to "
        f"{coverage.max():.1%}, given {given:.0%}, names the weakest {np.mean(named):.0%}",
        end="",
    )
    assert coverage.min() >= LEAST
