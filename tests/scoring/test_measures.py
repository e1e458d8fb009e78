import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from benchmarks.simulated_scores import MODELS, Design
from kneekit.errors import KneekitError
from kneekit.scoring import measures
from kneekit.scoring.calibration import fit_line, log_odds
from kneekit.scoring.gaps import Gap
from kneekit.scoring.intervals import Patients
from kneekit.scoring.thresholds import ThresholdChoice, for_sensitivity, youden

CASES = st.lists(st.tuples(st.integers(0, 5), st.booleans()), min_size=2, max_size=30).filter(
    lambda cases: len({positive for _, positive in cases}) == 2
)


def arrays(cases):
    scores, positive = map(np.array, zip(*cases, strict=True))
    return scores / 5, positive, Patients.of(range(len(cases)))


def everything(scores, positive, patients):
    figures = [each(scores, positive, patients) for each in (measures.auc, measures.average_precision, measures.brier)]
    figures.append(Gap.between(figures[0], measures.auc(scores.round(), positive, patients)))
    return np.array([*(each.bounded for each in figures), measures.proportion(scores > 0.5, positive, patients)])


@settings(max_examples=40)
@given(CASES)
def test_the_figures_are_scikit_learns_and_lie_in_intervals_of_some_width(cases):
    scores, positive, patients = arrays(cases)
    value, low, high = everything(scores, positive, patients).T
    expected = [
        metrics.roc_auc_score(positive, scores),
        metrics.average_precision_score(positive, scores),
        metrics.brier_score_loss(positive, scores),
        metrics.roc_auc_score(positive, scores) - metrics.roc_auc_score(positive, scores.round()),
        metrics.recall_score(positive, scores > 0.5),
    ]
    assert value == pytest.approx(expected)
    assert (low <= value).all() and (value <= high).all() and (high <= 1).all() and (high - low > 0.005).all()


@settings(max_examples=40)
@given(CASES)
def test_repeating_each_patients_study_narrows_nothing(cases):
    scores, positive, patients = arrays(cases)
    thrice = everything(np.tile(scores, 3), np.tile(positive, 3), Patients.of(np.tile(patients.number, 3)))
    once = everything(scores, positive, patients)
    assert thrice[:4] == pytest.approx(once[:4], abs=1e-9)
    assert np.ptp(thrice[4]) > 0.8 * np.ptp(once[4])


@pytest.mark.parametrize("hits", [0, 1, 5, 9])
def test_a_proportion_of_separate_patients_has_the_exact_interval(hits):
    _, *interval = measures.proportion(np.arange(9) < hits, np.ones(9, bool), Patients.of(range(9)))
    assert interval == pytest.approx(list(stats.binomtest(hits, 9).proportion_ci()))


def test_the_aucs_variance_is_delongs_on_hanley_and_mcneils_table():
    counts = [33, 6, 6, 11, 2, 3, 2, 2, 11, 33]
    scores, positive = np.repeat(np.tile(range(5), 2), counts), np.repeat([False] * 5 + [True] * 5, counts)
    auc = measures.auc(scores, positive, Patients.of(range(109)))
    assert (auc.value, np.linalg.norm(auc.influence)) == pytest.approx((0.893171, 0.030724), abs=1e-6)


@pytest.mark.parametrize("model", ["AUC 0.8", "AUC 0.97", "a tenth invisible", "0/1, .85 and .95"])
@pytest.mark.parametrize("design", [Design(58, 9), Design(120, 24, 4, 0.8)], ids=["9 of 58", "patients"])
def test_the_aucs_interval_covers_and_the_paired_test_holds_its_level(model, design):
    rng = np.random.default_rng(0)
    positive = design.classes(rng, 400)
    first, second = (
        measures.auc(MODELS[model](design.noise(rng, 400), positive), positive, design.patients) for _ in range(2)
    )
    truth = metrics.roc_auc_score(*design.population(MODELS[model])[::-1])
    from_counts = [measures.auc_from_counts(first.value, 9, 49)] if design.most_a_patient == 1 else []
    for _, low, high in (measure.bounded for measure in (first, *from_counts)):
        assert ((low <= truth) & (truth <= high)).mean() >= 0.93 and np.median(high - low) < 0.45
    assert np.median(first.bounded.high - first.bounded.low) < 0.4
    assert (Gap.between(first, second).p_of_zero < 0.05).mean() <= 0.07


@pytest.mark.parametrize(
    ("design", "models", "true_gap"),
    [(Design(58, 3), ("AUC 0.8", "AUC 0.8"), 0), (Design(58, 25), ("AUC 0.999", "a tenth invisible"), 0.049)],
    ids=["a rare class", "a few cases carry the gap"],
)
def test_the_gaps_interval_covers_where_delongs_does_not(design, models, true_gap):
    rng = np.random.default_rng(0)
    positive = design.classes(rng, 1000)
    scores = (MODELS[model](design.noise(rng, 1000), positive) for model in models)
    gap = Gap.between(*(measures.auc(own, positive, design.patients) for own in scores))
    _, low, high = gap.bounded
    assert (abs(gap.value - true_gap) <= 1.96 * np.sqrt(gap.variance)).mean() < 0.92
    assert ((low <= true_gap) & (true_gap <= high)).mean() >= 0.93
    assert ((gap.p_of_zero < 0.05) == ((low > 0) | (high < 0))).all()


def test_with_many_studies_the_gaps_interval_is_delongs():
    design, rng = Design(4000, 1000), np.random.default_rng(0)
    positive = design.classes(rng, 1)[0]
    scores = (MODELS["AUC 0.8"](design.noise(rng), positive) for _ in range(2))
    gap = Gap.between(*(measures.auc(own, positive, design.patients) for own in scores))
    assert np.diff(np.take(gap.bounded, [1, 0, 2])) == pytest.approx(1.96 * np.sqrt(gap.variance), rel=0.02)


@settings(max_examples=40)
@given(CASES)
def test_youdens_threshold_is_the_best_point_of_the_roc_curve(cases):
    scores, positive, _ = arrays(cases)
    threshold, (false, true, _) = youden(scores, positive), metrics.roc_curve(positive, scores, drop_intermediate=False)
    if len(set(scores)) == 1:
        assert threshold is None
    else:
        called = scores > threshold
        assert called[positive].mean() - called[~positive].mean() == pytest.approx((true - false)[1:-1].max())


def test_a_wanted_sensitivity_holds_on_new_studies_or_gets_no_threshold():
    rng, positive = np.random.default_rng(0), np.arange(100) < 25
    thresholds = [for_sensitivity(rng.random(100), positive, 0.9) for _ in range(300)]
    assert 0.9 <= 1 - np.mean(thresholds) < 0.94
    assert for_sensitivity(rng.random(100), np.arange(100) < 8, 0.9) is None


def test_thresholds_are_read_as_numbers_by_finding_or_a_rule():
    parse = ThresholdChoice.parse
    assert parse(["0.3", "acl = .2"], ["ACL", "MCL"]).given == {"ACL": 0.2, "MCL": 0.3}
    assert parse(["Sensitivity=0.9", "ACL=0"], ["ACL"]) == ThresholdChoice({"ACL": 0}, "sensitivity", 0.9)
    assert parse({"ACL": 0.1}, ["ACL", "MCL"]).given == {"ACL": 0.1} and parse(0, ["ACL"]).given == {"ACL": 0}
    for wrong in ("0,3", "30", "nan", "PCL=0.2", "sensitivity=1", ["0.3", "0.4"], ["0.3", "youden"]):
        with pytest.raises(KneekitError, match="--threshold"):
            parse(wrong, ["ACL"])


def test_with_many_studies_the_line_is_the_logistic_regression():
    rng = np.random.default_rng(0)
    logits = rng.normal(-1, 1.5, 5000)
    positive, too_sure = rng.random(5000) < expit(logits), expit(2 * logits + 1)
    plain = LogisticRegression(C=1e9).fit(log_odds(too_sure)[:, None], positive)
    assert fit_line(too_sure, positive) == pytest.approx((plain.coef_[0, 0], plain.intercept_[0]), abs=0.01)


def test_few_positives_give_no_certainty_and_never_reverse_the_order():
    scores = np.r_[np.linspace(0.1, 0.4, 55), 0.6, 0.62, 0.65]
    slope, intercept = fit_line(scores, np.arange(58) >= 55)
    assert 0.3 < expit(slope * log_odds(0.65) + intercept) < 0.9
    assert fit_line(scores, np.arange(58) < 3)[0] > 0
    assert fit_line(scores, np.arange(58) >= 56) is None
    assert np.isfinite(fit_line([0, 0, 0, 1, 1, 1, 1, 0], [0, 0, 0, 0, 1, 1, 1, 1])).all()
