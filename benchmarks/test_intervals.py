"""What the intervals of ``evaluate`` cover, and how often its test errs, by seeded simulation. Run with -s.

The true figures are scikit-learn's, on a large population. Each cell of a table is one design and one model.
"""

import functools
import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from benchmarks.simulated_scores import DESIGNS, MODELS, Design
from kneekit.scoring import measures
from kneekit.scoring.auc import Z_95, hanley_mcneil_se
from kneekit.scoring.intervals import mean_of

TRIALS = 2000
LEAST_COVERAGE = 0.93
THRESHOLD = 0.4
ROUNDING = 1e-9
POSITIVES_OF_58 = (24, 9, 26, 23, 15, 11, 21, 35, 5, 3, 2, 1)


@functools.cache
def true_auc(model):
    scores, positive = Design(2, 1).population(MODELS[model])
    return metrics.roc_auc_score(positive, scores)


def covered(bounded, truth):
    defined = ~np.isnan(bounded.value)
    assert (bounded.high > bounded.low)[defined].all()
    return ((bounded.low <= truth + ROUNDING) & (truth - ROUNDING <= bounded.high))[defined].mean()


def check(title, cells):
    coverage = pd.Series(cells)
    print(f"\n{title}: least {coverage.min():.1%}, median {coverage.median():.1%}, of {len(coverage)} cells")
    print((100 * coverage).round(1).nsmallest(3).to_string())
    assert coverage.min() >= LEAST_COVERAGE


def scored(classes):
    for (where, design), (name, model) in itertools.product(DESIGNS.items(), MODELS.items()):
        rng = np.random.default_rng([design.studies, design.positives, list(MODELS).index(name)])
        positive = classes(design, rng, TRIALS)
        yield (where, name), design, model(design.noise(rng, len(positive)), positive), positive


def second_noise(design, rng, first, correlation=0.5):
    return correlation * first + (1 - correlation**2) ** 0.5 * design.noise(rng, *first.shape[:-1])


def test_auc():
    cells, plain, widths = {}, {}, {}
    for cell, design, scores, positive in scored(Design.classes):
        bounded, truth = measures.auc(scores, positive, design.patients).bounded, true_auc(cell[1])
        counts = design.positives, design.studies - design.positives
        errors = np.array([hanley_mcneil_se(value, *counts) for value in bounded.value])
        cells[cell], plain[cell] = covered(bounded, truth), (abs(bounded.value - truth) <= Z_95 * errors).mean()
        widths[cell] = (bounded.high - bounded.low).mean() / (2 * Z_95 * bounded.value.std())
    check("AUC", cells)
    print(f"Hanley and McNeil's: least {min(plain.values()):.1%}, median {np.median(list(plain.values())):.1%}")
    print(f"Median width, over that of a normal interval with the true spread: {np.median(list(widths.values())):.2f}")
    assert np.median(list(widths.values())) < 1.35


def test_figures_that_depend_on_the_prevalence_or_a_threshold():
    found = {}
    for cell, design, scores, positive in scored(Design.sampled_classes):
        everyone, truly = design.population(MODELS[cell[1]])
        patients, called, calls = design.patients, scores > THRESHOLD, everyone > THRESHOLD
        figures = {
            "Average precision": (
                measures.average_precision(scores, positive, patients).bounded,
                metrics.average_precision_score(truly, everyone),
            ),
            "Brier score": (
                measures.brier(scores, positive, patients).bounded,
                metrics.brier_score_loss(truly, everyone),
            ),
            "Sensitivity": (measures.proportion(called, positive, patients), calls[truly].mean()),
            "Specificity": (measures.proportion(~called, ~positive, patients), 1 - calls[~truly].mean()),
            "PPV": (measures.proportion(positive, called, patients), truly[calls].mean()),
            "NPV": (measures.proportion(~positive, ~called, patients), 1 - truly[~calls].mean()),
        }
        for name, (bounded, truth) in figures.items():
            found.setdefault(name, {})[cell] = covered(bounded, truth)
    for name, cells in found.items():
        check(name, cells)


@pytest.mark.parametrize("equal", [True, False], ids=["equal models", "different models"])
def test_the_gap_between_two_aucs(equal):
    """With equal models, what the interval misses is the share of true nulls that the test rejects."""
    cells, names = {}, list(MODELS)
    for (where, design), (place, first) in itertools.product(DESIGNS.items(), enumerate(names)):
        second, rng = first if equal else names[place - 3], np.random.default_rng([1, design.studies, place])
        positive, noise = design.classes(rng, TRIALS), design.noise(rng, TRIALS)
        scores = MODELS[first](noise, positive), MODELS[second](second_noise(design, rng, noise), positive)
        gap = measures.auc_gap(*scores, positive, design.patients)
        cells[where, first, second] = covered(gap.bounded, true_auc(first) - true_auc(second))
        assert ((gap.p_of_zero < 0.05) == ((gap.bounded.low > 0) | (gap.bounded.high < 0))).all()
    check(f"Gap between {'equal' if equal else 'different'} models", cells)


def test_the_macro_auc_and_its_gap_over_common_and_rare_findings():
    cells, gaps = {}, {}
    for (place, (name, model)), most in itertools.product(enumerate(MODELS.items()), (1, 3)):
        rng, each, each_gap = np.random.default_rng([2, place, most]), [], []
        shared = Design(58, 0, most, 0.8).noise(rng, TRIALS)  # a poor scan is hard for every finding
        for design in (Design(58, count, most, 0.8) for count in POSITIVES_OF_58):
            positive, noise = design.classes(rng, TRIALS), second_noise(design, rng, shared)
            scores = model(noise, positive), model(second_noise(design, rng, noise), positive)
            each.append(measures.auc(scores[0], positive, design.patients))
            each_gap.append(measures.auc_gap(*scores, positive, design.patients))
        cells[name, most] = covered(mean_of(each).bounded, true_auc(name))
        gaps[name, most] = covered(mean_of(each_gap).bounded, 0)
    check("Macro AUC", cells)
    check("Macro gap between equal models", gaps)
