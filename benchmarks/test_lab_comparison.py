"""What ``lab compare`` adds to the intervals of ``test_intervals.py``, by seeded simulation. Run with -s.

That is the bootstrap, the like-for-like gap, the gap with planned cells, and the studies that a gap is said to need.
"""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy.special import expit, logit

from benchmarks.simulated_scores import DESIGNS, MODELS, Design, graded
from benchmarks.test_intervals import LEAST_COVERAGE, ROUNDING, check, second_noise, true_auc
from kneekit.scoring import measures
from kneekit.scoring.auc import roc_auc
from kneekit.scoring.gaps import Gap
from kneekit.scoring.intervals import Patients
from lab import SampleSize
from lab.comparison.annotated import annotated_gaps, has_both_classes
from lab.comparison.bootstrap import PairedBootstrap
from lab.comparison.difference import Difference
from lab.comparison.grading import like_for_like
from lab.comparison.planning import Planner
from lab.comparison.powered import PlannedCells, PredictionPowered
from lab.simulation.world import ANNOTATED, ANNOTATED_PREVALENCE, STUDIES, RivalTables, draw_truth

SEPARATE = Patients.of(range(ANNOTATED))
FIRST_SEED = 10_000  # the settings were chosen on lower ones


def holds(gap, truth):
    _, low, high = gap.bounded
    return bool(low - ROUNDING <= truth <= high + ROUNDING)


def annotated_set(seed, tables=RivalTables()):  # noqa: B008
    rng = np.random.default_rng(FIRST_SEED + seed)
    truth = draw_truth(ANNOTATED, ANNOTATED_PREVALENCE, rng)
    usable = has_both_classes(truth)
    return tables.draw(truth, rng)[..., usable], truth[:, usable]


def test_a_gap_of_two_hundredths_on_58_studies():
    gaps, resampled = [], []
    for seed in range(1000):
        scores, truth = annotated_set(seed)
        own = annotated_gaps(*scores, truth, SEPARATE)
        gaps.append(Difference.of(own.macro))
        resampled.append(holds(PairedBootstrap(200, seed).gaps(own, *scores, truth, SEPARATE).macro, 0.02))
    rows = [(gap.low < 0.02 < gap.high, gap.difference > 0, gap.low > 0, gap.half_width) for gap in gaps]
    covered, picked, decided, width = np.mean(rows, axis=0)
    print(f"\ncovers {covered:.1%}, picks {picked:.1%}, decides {decided:.1%}, ±{width:.3f}")
    print(f"the bootstrap covers {np.mean(resampled):.1%}")
    assert 0.93 <= covered <= 0.97 and 0.93 <= np.mean(resampled) <= 0.97
    assert width < 0.045


def test_the_bootstrap_of_one_finding():
    pairs = [("AUC 0.5", "AUC 0.5"), ("AUC 0.999", "a tenth invisible"), ("0/1, .85 and .95", "five grades")]
    designs = [
        "58, 2 positive",
        "58, 5 positive",
        "58, 9 positive",
        "58, 25 positive",
        "120 of 48 patients, 24 positive",
    ]
    cells = {}
    for where, names in ((where, names) for where in designs for names in pairs):
        design, rng = DESIGNS[where], np.random.default_rng(FIRST_SEED)
        positive, noise, patients = design.classes(rng, 1000), design.noise(rng, 1000), design.patients
        scores = MODELS[names[0]](noise, positive), MODELS[names[1]](second_noise(design, rng, noise), positive)
        gaps = [
            PairedBootstrap(200, seed).gaps(annotated_gaps(*trial, patients), *trial, patients).macro
            for seed, trial in enumerate(np.stack([*scores, positive], axis=1)[..., None])
        ]
        cells[where, *names] = np.mean([holds(gap, true_auc(names[0]) - true_auc(names[1])) for gap in gaps])
    check("Bootstrap", cells)


COARSENINGS = {
    "0 and 1": lambda first, second: (first, 1.0 * (second > 0.5)),
    "three levels": lambda first, second: (first, np.round(2 * second) / 2),
    "five levels against two": lambda first, second: (
        0.1 + np.digitize(first, [0.2, 0.4, 0.5, 0.7]) / 6,
        second.round(),
    ),
    "0 and 1, against scores that are too low": lambda first, second: (expit(logit(first) - 3), 1.0 * (second > 0.5)),
}


@pytest.mark.parametrize("coarsening", COARSENINGS)
def test_grading_alone_wins_no_verdict(coarsening):
    """Two readers of the same skill, of which the second gives fewer levels."""
    rows = []
    for seed in range(1000):
        scores, truth = annotated_set(seed, RivalTables(0.85, 0.85))
        scores = np.array(COARSENINGS[coarsening](*scores))
        cut = like_for_like(scores, np.zeros(scores.shape, bool), truth)
        gaps = [annotated_gaps(*both, truth, SEPARATE).macro for both in (scores, cut.scores)]
        rows.append([gap.value for gap in gaps] + [not holds(gap, 0) for gap in gaps])
    as_given, alike, wins_as_given, wins_alike = np.mean(rows, axis=0)
    print(f"\n{coarsening}: {as_given:+.3f} as given, with a verdict in {wins_as_given:.1%}")
    print(f"like for like {alike:+.3f}, with a verdict in {wins_alike:.1%}")
    assert wins_alike <= 1 - LEAST_COVERAGE and abs(alike) < 0.01


def test_grading_alone_wins_no_verdict_on_one_finding():
    cells = {}
    for where in ("58, 5 positive", "58, 9 positive", "58, 25 positive", "300, 60 positive"):
        design, rng = DESIGNS[where], np.random.default_rng(FIRST_SEED)
        positive, noise = design.classes(rng, 1000), design.noise(rng, 1000)
        first, second = (expit(own + 2 * positive - 1) for own in (noise, second_noise(design, rng, noise)))
        trials = zip(np.stack([first, second.round()], axis=1)[..., None], 1.0 * positive[..., None], strict=True)
        cuts = np.array([like_for_like(own, np.zeros(own.shape, bool), truth).scores for own, truth in trials])
        gap = Gap.between(*(measures.auc(cuts[:, table, :, 0], positive, design.patients) for table in (0, 1)))
        cells[where] = (gap.p_of_zero >= 0.05).mean()
    check("No verdict like for like", cells)


@dataclass(frozen=True)
class Corpus:
    budget: int
    trials: int = 600
    studies: int = 800
    findings: int = 3
    prevalence: float | None = None
    """Of every finding. The default is that of the competition's annotated studies."""
    tables: RivalTables = RivalTables()  # noqa: RUF009
    hard: bool = False
    half_hard: bool = False
    """Whether only the second table is of 0 and 1. The gap is then the like-for-like one."""
    enriched: bool = False
    missed: float = 0.0
    """The share of the positives that the second table takes for negatives, which the outcome model cannot foresee."""

    def draw(self, rng):
        """The tables' scores, the truth and the earlier annotations, of the findings that can be compared."""
        prevalence = np.full(12, self.prevalence) if self.prevalence else ANNOTATED_PREVALENCE
        truth = draw_truth(self.studies, prevalence / (2 if self.enriched else 1), rng)
        scores = self.tables.draw(truth, rng)
        if self.missed:
            scores[1] = np.where(rng.random(truth.shape) < self.missed, self.tables.draw(0 * truth, rng)[1], scores[1])
        if self.half_hard:
            scores[1] = scores[1].round()
        odds = 1.5 ** truth.sum(1) if self.enriched else np.ones(self.studies)
        annotated = np.isin(
            range(self.studies), rng.choice(self.studies, ANNOTATED, replace=False, p=odds / odds.sum())
        )
        gold = np.where(annotated[:, None], truth, np.nan)
        usable = np.flatnonzero(has_both_classes(gold))[: self.findings]
        return (scores.round() if self.hard else scores)[..., usable], truth[:, usable], gold[:, usable]

    def planned_gaps(self, first_seed=FIRST_SEED):
        """For each trial, the estimated gaps and each finding's true gap on the corpus."""
        patients = Patients.of(range(self.studies))
        for seed in range(first_seed, first_seed + self.trials):
            scores, truth, gold = self.draw(np.random.default_rng(seed))
            if gold.size:
                cut = like_for_like(scores, np.zeros(scores.shape, bool), gold)
                plan = Planner(self.budget, seed).fit(scores, gold, [cut.scores] if cut else [])
                cells = PlannedCells(np.where(plan.chosen_, truth, np.nan), plan.chance_, np.zeros(gold.shape, bool))
                model, scores = PredictionPowered(*scores, gold, cells), cut.scores if cut else scores
                gaps = model.gaps(annotated_gaps(*scores, gold, patients), *scores)
                aucs = measures.auc(scores.swapaxes(1, 2), np.broadcast_to(truth.T == 1, (2, *truth.T.shape)), patients)
                yield gaps, aucs.value[0] - aucs.value[1]


CORPORA = {
    "696 cells": Corpus(696, trials=400, studies=STUDIES, findings=12),
    "60 cells": Corpus(60, findings=12),
    "10 cells": Corpus(10),
    "60 cells, 0 and 1": Corpus(60, hard=True),
    "60 cells, one rare finding": Corpus(60, findings=1, prevalence=0.03),
    "300 cells, rare findings, 0 and 1": Corpus(300, prevalence=0.04, hard=True),
    "300 cells, rare findings, a wide gap": Corpus(300, prevalence=0.04, tables=RivalTables(0.95, 0.75)),
    "200 cells, like for like": Corpus(200, half_hard=True),
    "150 cells, 4,407 studies, one finding of 2%": Corpus(150, 800, STUDIES, findings=1, prevalence=0.02, hard=True),
    "60 cells, AUCs near 1": Corpus(60, tables=RivalTables(0.995, 0.98)),
    "200 cells, a tenth missed": Corpus(200, tables=RivalTables(0.99, 0.99), missed=0.1),
    "200 cells, enriched annotations": Corpus(200, enriched=True),
}


@pytest.mark.parametrize("name", CORPORA)
def test_the_gap_with_planned_cells(name):
    rows, by_finding = [], []
    for gaps, real in CORPORA[name].planned_gaps():
        macro = Difference.of(gaps.macro)
        rows.append((holds(gaps.macro, real.mean()), macro.difference > 0, macro.low > 0, macro.half_width))
        by_finding += [holds(gap, own) for gap, own in zip(gaps.findings, real, strict=True)]
    covered, picked, decided, width = np.mean(rows, axis=0)
    print(f"\n{name}: covers {covered:.1%}, by finding {np.mean(by_finding):.1%}", end="; ")
    print(f"picks {picked:.1%}, decides {decided:.1%}, ±{width:.3f}")
    assert min(covered, np.mean(by_finding)) >= LEAST_COVERAGE
    if name == "696 cells":
        assert picked >= 0.95 and covered <= 0.97


@pytest.mark.parametrize(
    ("auc", "gap", "prevalence"),
    [(0.8, 0.1, 0.15), (0.8, 0.1, 0.5), (0.95, 0.15, 0.15), (0.99, 0.3, 0.4), (0.9, 0.2, 0.8)],
)
def test_the_studies_that_a_gap_needs_show_it(auc, gap, prevalence):
    studies = SampleSize(auc, prevalence=prevalence).studies_for(gap)
    design, rng = Design(studies, round(studies * prevalence)), np.random.default_rng(FIRST_SEED)
    positive = design.classes(rng, 1000)
    scores = (graded(own)(design.noise(rng, 1000), positive) for own in (auc, auc - gap))
    power = (Gap.between(*(measures.auc(own, positive, design.patients) for own in scores)).bounded.low > 0).mean()
    print(f"\n{auc} against {auc - gap:.2f}: {studies} studies show it {power:.1%} of the time")
    assert power >= 0.78


@pytest.mark.benchmark(group="paired bootstrap, 100 resamples of 58 studies")
@pytest.mark.parametrize("tool", ["lab", "resampling loop"])
def test_bootstrap_speed(benchmark, tool):
    scores, truth = annotated_set(0)
    gaps = annotated_gaps(*scores, truth, SEPARATE)

    def loop():
        draws = np.random.default_rng(0).integers(ANNOTATED, size=(100, ANNOTATED))
        return [[roc_auc(s[rows, f], truth[rows, f]) for s in scores for f in range(12)] for rows in draws]

    def vectorised():
        return PairedBootstrap(100).gaps(gaps, *scores, truth, SEPARATE)

    assert benchmark.pedantic(vectorised if tool == "lab" else loop, rounds=3)
