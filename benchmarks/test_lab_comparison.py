"""How the intervals and the planner do over many simulated corpora. Run with -s to see the figures."""

import numpy as np
import pytest

from kneekit.scoring.auc import Z_95, roc_auc, scorecard
from kneekit.tables.labels import findings_frame
from lab.comparison.bootstrap import PairedBootstrap
from lab.comparison.delong import PairedDeLong, has_both_classes
from lab.comparison.planning import Planner
from lab.comparison.powered import PredictionPowered
from lab.simulation.world import ANNOTATED, ANNOTATED_PREVALENCE, STUDIES, RivalTables, draw_truth

GAP = 0.02
BUDGET = 696


def annotated_set(seed):
    rng = np.random.default_rng(seed)
    truth = draw_truth(ANNOTATED, ANNOTATED_PREVALENCE, rng)
    return RivalTables().draw(truth, rng), truth


def test_the_paired_interval_covers_and_is_narrower_than_the_unpaired():
    gaps, unpaired = [], []
    for seed in range(2000):
        scores, truth = annotated_set(seed)
        usable = has_both_classes(truth)
        gaps.append(PairedDeLong().fit(*scores[..., usable], truth[:, usable]).macro_)
        if seed < 50:
            frames = [findings_frame(range(ANNOTATED), each) for each in (*scores, truth)]
            unpaired.append(np.hypot(*(scorecard(frame, frames[-1]).macro.se for frame in frames[:2])))
    coverage, se = np.mean([gap.low < GAP < gap.high for gap in gaps]), np.mean([gap.se for gap in gaps])
    picked = np.mean([gap.difference > 0 for gap in gaps])
    print(f"\npaired: covers {coverage:.1%}, picks {picked:.1%}, ±{Z_95 * se:.3f}")
    print(f"unpaired: ±{Z_95 * np.mean(unpaired):.3f}")
    assert 0.93 <= coverage <= 0.97
    assert se <= 0.7 * np.mean(unpaired)


def planned_trials(trials, *, hard=False, enriched=False):
    """The share that picks the better table, and the share whose interval holds the corpus's own gap."""
    rows = []
    for seed in range(trials):
        rng = np.random.default_rng(seed)
        truth = draw_truth(STUDIES, ANNOTATED_PREVALENCE / (2 if enriched else 1), rng)
        scores = RivalTables().draw(truth, rng)
        scores = (scores > 0.5) * 1.0 if hard else scores
        odds = 1.5 ** truth.sum(1) if enriched else np.ones(STUDIES)
        annotated = np.isin(np.arange(STUDIES), rng.choice(STUDIES, ANNOTATED, replace=False, p=odds / odds.sum()))
        gold = np.where(annotated[:, None], truth, np.nan)
        usable = has_both_classes(gold)
        scores, truth, gold = scores[..., usable], truth[:, usable], gold[:, usable]
        planner = Planner(BUDGET, seed).fit(scores, gold)
        gap = PredictionPowered().fit(*scores, gold, np.where(planner.chosen_, truth, np.nan), planner.chance_).macro_
        real = PairedDeLong().fit(*scores, truth).macro_.difference
        rows.append((gap.difference > 0, gap.low < real < gap.high, gap.low > 0, Z_95 * gap.se, gap.difference - real))
    picked, covered, decided, width, bias = np.mean(rows, axis=0)
    print(f"\nplanned: picks {picked:.1%}, covers {covered:.1%}, decides {decided:.1%}, ±{width:.3f}, bias {bias:+.4f}")
    return picked, covered


def test_696_planned_cells_pick_the_better_table():
    picked, covered = planned_trials(400)
    assert picked >= 0.95
    assert 0.93 <= covered <= 0.97


@pytest.mark.parametrize("case", ["hard", "enriched"])
def test_the_planned_interval_covers_for_hard_labels_and_enriched_annotations(case):
    assert planned_trials(200, **{case: True})[1] >= 0.92  # two standard errors of 200 trials under 95%


@pytest.mark.benchmark(group="paired bootstrap, 100 resamples of 58 studies")
@pytest.mark.parametrize("tool", ["lab", "resampling loop"])
def test_bootstrap_speed(benchmark, tool):
    scores, truth = annotated_set(0)

    def loop():
        draws = np.random.default_rng(0).integers(ANNOTATED, size=(100, ANNOTATED))
        return [[roc_auc(s[rows, f], truth[rows, f]) for s in scores for f in range(12)] for rows in draws]

    assert benchmark.pedantic(loop if tool != "lab" else lambda: PairedBootstrap(100).fit(*scores, truth), rounds=3)
