"""What the intervals of ``evaluate`` and ``lab`` cover, and how often their test errs, by simulation. Run with -s.

The true figures are scikit-learn's, on a large population. Each cell of a table is one design and one model.
"""

import functools
import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr
from sklearn import metrics

from benchmarks.simulated_scores import DESIGNS, MODELS, Design, graded, yes_or_no
from kneekit.scoring import measures
from kneekit.scoring.auc import hanley_mcneil_se
from kneekit.scoring.gaps import Gap
from kneekit.scoring.intervals import Z_95, mean_of
from kneekit.scoring.paired import holm

TRIALS = 2000
LEAST_COVERAGE = 0.93
THRESHOLD = 0.4
ROUNDING = 1e-9
POSITIVES_OF_58 = {
    "common findings": (24, 9, 26, 23, 15, 11, 21, 35, 27, 12, 19, 18),
    "four rare findings": (24, 9, 26, 23, 15, 11, 21, 35, 5, 3, 2, 1),
}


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


def test_auc_from_the_counts_alone():
    """As ``lab interval`` gives it. It is not told of patients, so the design that has them is left out."""
    cells = {}
    for cell, design, scores, positive in scored(Design.classes):
        if design.most_a_patient == 1:
            value = measures.auc(scores, positive, design.patients).value
            measure = measures.auc_from_counts(value, design.positives, design.studies - design.positives)
            cells[cell] = covered(measure.bounded, true_auc(cell[1]))
    check("AUC from the counts", cells)


def test_tables_of_0_and_1_at_any_sensitivity():
    """Their AUCs move in steps, so the coverage jumps about as the sensitivity and the count of positives change."""
    found = {"AUC": {}, "AUC from the counts": {}, "Gap between equal tables": {}}
    for positives, specificity in itertools.product((3, 5, 7, 9, 14, 20, 29), (0.9, 0.995)):
        design, rng = Design(58, positives), np.random.default_rng([3, positives])
        positive, noise = design.classes(rng, TRIALS), design.noise(rng, TRIALS)
        noises = noise, second_noise(design, rng, noise)
        for sensitivity in (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95):
            model, cell = yes_or_no(sensitivity, specificity), (positives, sensitivity, specificity)
            first, second = (measures.auc(model(own, positive), positive, design.patients) for own in noises)
            from_counts = measures.auc_from_counts(first.value, positives, 58 - positives)
            found["AUC"][cell] = covered(first.bounded, (sensitivity + specificity) / 2)
            found["AUC from the counts"][cell] = covered(from_counts.bounded, (sensitivity + specificity) / 2)
            found["Gap between equal tables"][cell] = covered(Gap.between(first, second).bounded, 0)
    for name, cells in found.items():
        check(f"{name}, for 0 and 1", cells)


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


@pytest.mark.parametrize("correlation", [0.5, 0.9])
def test_the_gap_between_two_aucs(correlation):
    """Of every pair of models. With equal ones, what the interval misses is how often the test errs."""
    equal, different = {}, {}
    for where, design in DESIGNS.items():
        rng = np.random.default_rng([1, design.studies, design.positives])
        positive, noise = design.classes(rng, 2 * TRIALS), design.noise(rng, 2 * TRIALS)
        firsts, seconds = (
            {name: measures.auc(model(own, positive), positive, design.patients) for name, model in MODELS.items()}
            for own in (noise, second_noise(design, rng, noise, correlation))
        )
        for first, second in itertools.combinations_with_replacement(MODELS, 2):
            gap, cells = Gap.between(firsts[first], seconds[second]), equal if first == second else different
            cells[where, first, second] = covered(gap.bounded, true_auc(first) - true_auc(second))
            assert ((gap.p_of_zero < 0.05) == ((gap.bounded.low > 0) | (gap.bounded.high < 0))).all()
    check(f"Gap between equal models, correlated by {correlation}", equal)
    check(f"Gap between different models, correlated by {correlation}", different)


def several_findings(models, counts, most_a_patient, rng):
    """For each of two models, its AUC for each finding, on 58 studies with these ``counts`` of positives."""
    shared = Design(58, 0, most_a_patient, 0.8).noise(rng, TRIALS)  # a poor scan is hard for every finding
    firsts, seconds = [], []
    for design in (Design(58, count, most_a_patient, 0.8) for count in counts):
        positive, noise = design.classes(rng, TRIALS), second_noise(design, rng, shared)
        firsts.append(measures.auc(models[0](noise, positive), positive, design.patients))
        seconds.append(measures.auc(models[1](second_noise(design, rng, noise), positive), positive, design.patients))
    return firsts, seconds


@pytest.mark.parametrize("mix", POSITIVES_OF_58)
def test_the_macro_auc_its_gap_and_holms_correction(mix):
    cells, gaps, families = {}, {}, {}
    for (place, (name, model)), most in itertools.product(enumerate(MODELS.items()), (1, 3)):
        rng = np.random.default_rng([2, place, most])
        firsts, seconds = several_findings((model, model), POSITIVES_OF_58[mix], most, rng)
        cells[name, most] = covered(mean_of(firsts).bounded, true_auc(name))
        gaps[name, most] = covered(Gap.between(mean_of(firsts), mean_of(seconds)).bounded, 0)
        p_values = np.transpose([Gap.between(*pair).p_of_zero for pair in zip(firsts, seconds, strict=True)])
        families[name, most] = np.mean([min(holm(row)) >= 0.05 for row in p_values])
    check(f"Macro AUC, {mix}", cells)
    check(f"Macro gap between equal models, {mix}", gaps)
    check(f"No finding gets a false verdict, {mix}", families)


def test_the_macro_gap_between_different_models_over_few_findings():
    cells, names = {}, list(MODELS)
    for counts, (place, first) in itertools.product([(9, 9, 9), (25, 5, 3, 2)], enumerate(names)):
        second, rng = names[place - 1], np.random.default_rng([5, place])
        gap = Gap.between(*map(mean_of, several_findings((MODELS[first], MODELS[second]), counts, 1, rng)))
        cells[str(counts), first, second] = covered(gap.bounded, true_auc(first) - true_auc(second))
    check("Macro gap between different models", cells)


@pytest.mark.parametrize("mix", POSITIVES_OF_58)
@pytest.mark.parametrize(("better", "worse"), [(0.95, 0.8), (0.88, 0.8)])
def test_a_real_gap_gets_a_verdict(mix, better, worse):
    """Findings with one or two positives cost the macro gap much power, so the smaller gap is often missed there."""
    aucs = several_findings((graded(better), graded(worse)), POSITIVES_OF_58[mix], 1, np.random.default_rng(4))
    gap = Gap.between(*map(mean_of, aucs))
    power, best_possible = (gap.bounded.low > 0).mean(), ndtr((better - worse) / gap.value.std() - Z_95)
    print(f"\n{better} against {worse}, {mix}: seen in {power:.1%}; with the true variance, {best_possible:.1%}")
    assert power >= (0.2 if (mix, better) == ("four rare findings", 0.88) else 0.95)
