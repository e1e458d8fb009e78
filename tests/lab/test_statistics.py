import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from kneekit.scoring.gaps import Gap
from kneekit.scoring.intervals import Patients
from kneekit.scoring.paired import holm
from lab import LabError, SampleSize, auc_interval
from lab.comparison.annotated import annotated_gaps
from lab.comparison.bootstrap import PairedBootstrap, WeightedAuc
from lab.comparison.difference import Difference
from lab.comparison.outcome import OutcomeModel, table_ranks
from lab.comparison.planning import Planner, inclusion_chances, systematic_sample
from lab.comparison.powered import PlannedCells, PredictionPowered, share_of_earlier
from lab.simulation.world import ANNOTATED_PREVALENCE, RivalTables, draw_truth


def world(studies, annotated=58, findings=12, seed=0):
    rng = np.random.default_rng(seed)
    truth = draw_truth(studies, ANNOTATED_PREVALENCE, rng)
    scores = RivalTables().draw(truth, rng).round(2)[..., :findings]  # rounded, so that there are ties
    return scores, truth[:, :findings], np.where(np.arange(studies)[:, None] < annotated, truth[:, :findings], np.nan)


def gaps(first, second, truth):
    return annotated_gaps(first, second, truth, Patients.of(range(len(truth))))


def delong(first, second, truth):
    return Difference.of(gaps(first, second, truth).macro)


def planned(scores, truth, gold, budget, seed=0):
    """The macro gap once a plan of this size is filled in."""
    planner = Planner(budget, seed).fit(scores, gold)
    cells = PlannedCells(np.where(planner.chosen_, truth, np.nan), planner.chance_, np.zeros(gold.shape, bool))
    return Difference.of(PredictionPowered(*scores, gold, cells).gaps(gaps(*scores, gold), *scores).macro)


def test_the_worked_example_of_hanley_and_mcneil(real_labels):
    rating, *counts = np.loadtxt(real_labels / "hanley_mcneil_1982.csv", delimiter=",", skiprows=1, dtype=int).T
    scores = np.concatenate([np.repeat(rating, each) for each in counts]) * 1.0
    truth = np.repeat([0.0, 1.0], np.sum(counts, axis=1))
    against_a_coin = delong(scores[:, None], 0 * scores[:, None], truth[:, None])
    auc = 0.5 + against_a_coin.difference
    found = auc, auc_interval(auc, positives=51, negatives=58).se, against_a_coin.se
    assert found == pytest.approx((0.893171, 0.032487, 0.030724), abs=1e-6)


def test_a_rare_finding_among_58_studies():
    assert auc_interval(0.8, positives=9, negatives=49).se == pytest.approx(0.0927, abs=5e-5)


def test_a_perfect_auc_has_an_interval_that_narrows_with_more_studies():
    few, many = (auc_interval(1, positives=count, negatives=5 * count) for count in (9, 90))
    assert (few.se, few.plain_interval, few.interval[1]) == (0, (1, 1), 1)
    assert 0.75 < few.interval[0] < 0.9 < 0.97 < many.interval[0] < 0.99
    assert auc_interval(0, positives=45, negatives=9).interval == pytest.approx((0, 1 - few.interval[0]), abs=1e-9)


def test_no_gap_is_said_to_need_fewer_studies_than_a_verdict_does():
    assert SampleSize(1, prevalence=0.1, correlation=0.99).studies_for(0.5) >= 45


def test_the_studies_that_a_gap_needs():
    needed = SampleSize(0.8, prevalence=0.5).studies_for(0.05)
    halves = {"positives": needed // 2, "negatives": needed - needed // 2}
    error = np.hypot(*(auc_interval(auc, **halves).se for auc in (0.8, 0.75)))
    assert 0.05 / error == pytest.approx(1.96 + 0.8416, abs=0.005)
    assert SampleSize(0.8, prevalence=0.5, correlation=0.5).studies_for(0.05) == pytest.approx(needed / 2, rel=0.02)


def test_delong_matches_its_definition():
    scores, truth, _ = world(40, findings=1)
    sick, well = scores[:, truth[:, 0] == 1, 0], scores[:, truth[:, 0] == 0, 0]
    wins = (np.sign(sick[:, :, None] - well[:, None]) + 1) / 2
    covariance = np.cov(wins.mean(2)) / sick.shape[1] + np.cov(wins.mean(1)) / well.shape[1]
    gap = delong(*scores, truth)
    assert gap.difference == pytest.approx(roc_auc_score(truth, scores[0]) - roc_auc_score(truth, scores[1]))
    assert gap.se**2 == pytest.approx([1, -1] @ covariance @ [1, -1])


def test_a_repeated_finding_adds_no_certainty():
    scores, truth, _ = world(40, findings=1)
    once, thrice = (delong(*scores.repeat(n, 2), truth.repeat(n, 1)) for n in (1, 3))
    assert thrice.se == pytest.approx(once.se)


def test_weighted_auc_is_the_auc_of_the_resample():
    scores, _, truth = world(40, annotated=30, findings=1)
    counts = np.random.default_rng(0).integers(4, size=(5, 40))
    expected = [roc_auc_score(truth[:30, 0], scores[0, :30, 0], sample_weight=row[:30]) for row in counts]
    assert WeightedAuc(scores[0, :, 0], truth[:, 0])(counts) == pytest.approx(expected)


def test_the_bootstrap_agrees_with_delong():
    scores, truth, _ = world(300)
    for patients in (Patients.of(range(600)), Patients.of([*range(300)] * 2)):
        cells = *np.tile(scores, (1, 2, 1)), np.tile(truth, (2, 1)), patients
        own = annotated_gaps(*cells)
        assert PairedBootstrap(1000).gaps(own, *cells).macro.bounded == pytest.approx(own.macro.bounded, abs=0.002)
    assert own.macro.variance == pytest.approx(gaps(*scores, truth).macro.variance)


def test_holm():
    assert holm([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])


def test_cells_are_drawn_with_their_stated_chances():
    chance = inclusion_chances(np.array([100.0, 4, 3, 2, 1]), 3)
    assert chance == pytest.approx([1, 0.8, 0.6, 0.4, 0.2])
    rng = np.random.default_rng(0)
    draws = np.array([systematic_sample(chance, rng) for _ in range(3000)])
    assert (draws.sum(1) == 3).all()
    assert draws.mean(0) == pytest.approx(chance, abs=0.03)


def test_the_plan_favours_disputed_cells_and_can_reach_any():
    scores, _, gold = world(500)
    scores[1, :, 0] = scores[0, :, 0]
    planner = Planner(300).fit(scores, gold)
    assert planner.chosen_.sum() == 300
    assert not planner.chance_[:58].any()
    assert planner.chance_[58:, 0] == pytest.approx(0.1 * 300 / (442 * 12))
    assert planner.chance_[58:, 1:].mean() > 9 * planner.chance_[58, 0]


def test_annotating_everything_gives_the_exact_gap():
    scores, truth, gold = world(200)
    gap, exact = planned(scores, truth, gold, 142 * 12), delong(*scores, truth).difference
    assert (gap.low, gap.difference, gap.high, gap.se) == pytest.approx((exact, exact, exact, 0), abs=1e-8)


@pytest.mark.slow
def test_the_planned_estimate_is_centred_and_knows_its_error():
    errors = []
    for seed in range(60):
        scores, truth, gold = world(800, findings=3, seed=seed)
        gap = planned(scores, truth, gold, 200, seed)
        errors.append((gap.difference - delong(*scores, truth).difference) / gap.se)
    assert (np.mean(errors), np.std(errors)) == pytest.approx((0, 1), abs=0.3)


def test_planned_cells_that_hold_no_surprise_give_no_certainty():
    """The second table misses a tenth of the positives, and the few drawn cells seldom show one."""
    covered = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        truth = (np.arange(600)[:, None] % 25 == 0) * 1.0
        scores = rng.normal(size=(2, 600, 1)) + 3 * truth * (rng.random((2, 600, 1)) > [[[0]], [[0.1]]])
        gap = planned(scores, truth, np.where(np.arange(600)[:, None] < 58, truth, np.nan), 30, seed)
        covered.append(gap.low < delong(*scores, truth).difference < gap.high)
    assert sum(covered) >= 28


def test_enriched_annotations_do_not_raise_the_prevalence():
    scores, truth, _ = world(3000, findings=2)
    rows = np.arange(3000)[:, None]
    enriched = (rows < 200) | ((rows < 1000) & (truth == 1))
    model = OutcomeModel().fit(table_ranks(scores), np.where(enriched | (rows > 2500), truth, np.nan), enriched)
    assert model.probabilities_.mean(0) == pytest.approx(truth.mean(0), abs=0.04)


def test_annotations_with_no_disputed_cell_cannot_rule_the_pool():
    none, close, loose = (Gap.foreseen(0, se**2) for se in (0, 0.01, 0.03))
    assert share_of_earlier(none, close, 100, 300) == 0.25
    assert share_of_earlier(loose, close, 100, 300) == pytest.approx(0.1)


def test_arrays_that_cannot_be_compared_are_refused():
    scores, truth, gold = world(80)
    cases = [(scores[0], scores[1, :5], truth), (*scores, truth / 2), (*scores, 0 * truth), (scores[0], gold, truth)]
    for case in cases:
        with pytest.raises(LabError):
            gaps(*case)
    with pytest.raises(LabError, match="same order"):
        Planner(10).fit(scores[[0, 0]], gold)
