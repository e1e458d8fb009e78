"""The three experiments on the trace, against their reference values.

The default run has all its 8,000 steps. The others stop once their result has settled.
"""

import numpy as np
import pytest

from kneekit.errors import KneekitError
from lab import Rates, dependence, pixel_minimum, sweep_toy, train_toy
from lab.confusion import binary_dependence
from lab.explorer.free_logits import FreeLogits
from lab.explorer.pixel import band
from lab.health import failure


def three_places(value):
    return pytest.approx(value, abs=5.01e-4)


@pytest.mark.parametrize(
    ("t", "constraint", "trace", "s", "fpr", "fnr"),
    [
        (0.8, "none", 0, 0.2, 1, 1),  # anti-diagonal, and inverted
        (0.8, "row", 1, 0.8, 0.8, 0.2),  # both columns equal the data
        (0.8, "column", 1.3, 1, 0.5, 0.2),  # the truth
        (0.3, "column", 1.2, 0, 0.3, 0.5),  # background, as the majority says
    ],
)
def test_where_the_trace_is_lowest(t, constraint, trace, s, fpr, fnr):
    best = pixel_minimum(t, constraint=constraint)
    assert (best.trace, best.s, best.fpr, best.fnr) == pytest.approx((trace, s, fpr, fnr))
    assert best.unique == (constraint != "row")


@pytest.mark.parametrize("constraint", ["none", "row", "column"])
@pytest.mark.parametrize("t", [0.1, 0.45, 0.5, 0.55, 0.9])
def test_the_band_and_its_minimum_match_a_search(t, constraint):
    s, b = np.linspace(0.005, 1, 200), np.linspace(0, 1, 401)[:, None]
    a, near = 1 - (t - (1 - s) * b) / s, 1e-9
    allowed = {"none": True, "row": 1 - b >= a - near, "column": (b <= 0.5) & (a <= 0.5 + near)}[constraint]
    fits = (a >= -near) & (a <= 1 + near) & allowed
    low, high = band(t, s, constraint)
    assert np.array_equal(fits, (low - near <= b) & (b <= high + near))
    # Two rates fit, for some s, when t lies between the two columns' chances of a "yes".
    b, a = np.meshgrid(*[np.linspace(0, 1, 201)] * 2)
    allowed = {"none": True, "row": a + b <= 1 + near, "column": (b <= 0.5) & (a <= 0.5)}[constraint]
    fits = ((t - b) * (t - (1 - a)) <= near) & allowed
    assert pixel_minimum(t, constraint=constraint).trace == pytest.approx((2 - a - b)[fits].min())


def test_without_a_penalty_the_model_is_the_majority_though_not_every_annotator_is_perfect():
    run = train_toy(lam=0, steps=1000)
    assert run.scene.truth.sum() == 514
    assert np.array_equal(run.model.probabilities_[-1] > 0.5, run.scene.majority)
    assert (run.summary.dice, run.summary.weighted_dice) == three_places((0.786, 0.974))
    assert run.model.rates_[-1].ravel() == pytest.approx([0, 0.48, 0, 0, 0, 0], abs=0.01)


def test_a_blank_annotator_drags_the_model_under_the_majority():
    summary = train_toy("blank", lam=0, steps=2500).summary
    assert (summary.dice, summary.majority_dice) == three_places((0.572, 0.959))


def test_the_warmed_up_trace_passes_through_the_answer_and_then_swaps():
    run = train_toy()
    steps, dice = run.model.steps_, run.dice_curve
    assert dice[(steps >= 2300) & (steps <= 3775)] == three_places(0.965)
    assert dice[steps >= 4000].max() < 0.1
    assert run.summary.outcome == "swapped"
    assert not any(run.failure_at(record) for record in np.flatnonzero(dice > 0.9))


@pytest.mark.parametrize(("start", "step"), [("identity", 175), ("uniform", 25)])
def test_without_the_warm_up_it_swaps_sooner(start, step):
    run = train_toy(start=start, steps=300)
    assert run.model.steps_[run.dice_curve < 0.1][0] == step


def test_with_equal_annotators_the_trace_only_harms():
    assert train_toy("equal", lam=0, steps=1000).summary.dice == three_places(0.932)
    assert train_toy("equal", steps=1500).summary.dice == three_places(0.684)


def test_column_dominance_keeps_the_answer():
    summary = train_toy(column_dominant=True, steps=4500).summary  # the free run has swapped by then
    assert (summary.dice, summary.outcome) == (three_places(0.965), "ok")


def test_hsic_neither_swaps_nor_beats_the_majority():
    summary = train_toy(objective="hsic", start="identity", steps=3000).summary
    assert 0.7 < summary.dice <= summary.majority_dice


@pytest.mark.parametrize("preset", ["sloppy", "blank", "equal"])
def test_the_joint_likelihood_is_as_good_as_knowing_the_rates(preset):
    runs = sweep_toy(preset, seeds=range(3), objective="joint", steps=1000)
    assert np.mean([run.weighted_dice - run.dice for run in runs]) < 0.01
    assert np.mean([run.rate_error for run in runs]) < 0.03


def test_a_seed_decides_a_run():
    first, again, other = (train_toy([Rates(0.1, 0.2)] * 2, steps=30, seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(first.model.probabilities_, again.model.probabilities_)
    assert not np.array_equal(first.scene.labels, other.scene.labels)
    assert first.model.steps_.tolist() == [0, 25, 30]


@pytest.mark.parametrize(("objective", "lam"), [("trace", 100), ("hsic", 100), ("joint", None)])
def test_extreme_annotators_stay_finite(objective, lam):
    run = train_toy([Rates(0, 0), Rates(1, 1), Rates(0, 1)], lam=lam, objective=objective, steps=1000)
    assert np.isfinite(run.model.rates_).all()
    assert run.summary.weighted_dice == 1


def test_the_unconstrained_trace_swaps_on_real_crowd_labels(real_labels):
    import pandas as pd

    labels = pd.read_csv(real_labels / "bluebirds_labels.csv").pivot(index="source", columns="item", values="label")
    truth = pd.read_csv(real_labels / "bluebirds_truth.csv", index_col="item").truth[labels.columns]
    model = FreeLogits(steps=4000).fit(labels.to_numpy(bool), np.random.default_rng(0))
    assert ((model.probabilities_[-1] > 0.5) == truth).mean() == pytest.approx(0.25, abs=0.01)


@pytest.mark.parametrize(
    ("rates", "spread", "agreement", "expected"),
    [
        ([[0.1, 0.1], [0.4, 0.3]], 0.3, 0.1, None),
        ([[0.0, 0.65], [0.8, 0.7], [0.8, 0.7]], 0.3, 0.1, None),
        ([[0.9, 0.9], [0.9, 0.9], [0.1, 0.1]], 0.3, -0.1, "swapped"),
        ([[0.5, 0.48], [0.2, 0.8]], 0.3, 0, "collapsed"),
        ([[0.1, 0.1]], 0.001, 0, "collapsed"),
    ],
)
def test_failures_are_told_without_the_truth(rates, spread, agreement, expected):
    assert failure(np.array(rates), spread, agreement) == expected


def test_a_swap_moves_the_trace_and_not_hsic():
    given, swapped = (binary_dependence(rates, 0.5) for rates in (Rates(0.1, 0.2), Rates(0.1, 0.2).swapped()))
    assert (given.trace, swapped.trace, given.hsic, swapped.hsic) == pytest.approx((1.7, 0.3, 0.1225, 0.1225))


def test_an_annotator_who_ignores_the_truth_has_no_hsic_and_a_trace_of_one():
    measured = binary_dependence(Rates(0.7, 0.3), 0.2)
    assert (measured.trace, measured.hsic) == pytest.approx((1, 0))


def test_for_any_number_of_classes():
    rng = np.random.default_rng(0)
    for classes in [2, 3, 4, 5, 6] * 20:
        matrix, shares = rng.dirichlet(np.ones(classes), classes).T, rng.dirichlet(np.ones(classes))
        uniform = dependence(matrix)
        assert uniform.trace == pytest.approx(1 + classes * np.trace(uniform.covariance))
        renamed = dependence(rng.permutation(matrix), class_shares=shares)
        assert renamed.hsic == pytest.approx(dependence(matrix, class_shares=shares).hsic)


def test_the_link_between_the_two_needs_equal_classes():
    measured = binary_dependence(Rates(0.1, 0.2), 0.2)
    assert 1 + 2 * np.trace(measured.covariance) == pytest.approx(1 + 4 * 0.16 * 0.7)  # and the trace is 1.7


def test_the_figures_label_their_axes_and_marks():
    from lab.plots.explorer import hsic_figure, pixel_figure, sweep_figure, toy_figure

    run = train_toy(steps=25)
    pixel = pixel_figure(pixel_minimum(0.3, constraint="column"))
    for figure in (pixel, hsic_figure(Rates(0.1, 0.2), 0.5), toy_figure(run), sweep_figure([run.summary])):
        for axes in figure.axes:
            assert axes.get_title() if axes.images else axes.get_xlabel() and axes.get_ylabel()
            if axes.lines:
                assert axes.get_legend() or figure.legends
            assert not [line for line in axes.lines if line.get_marker() != "None" and line.get_label()[0] == "_"]
    assert "lowest trace: 1.20, as s approaches 0" in [text.get_text() for text in pixel.legends[0].texts]
    assert {"0.5", "1", "1.5"} <= {text.get_text() for text in pixel.axes[0].texts}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dependence([[0.9, 0.1], [0.3, 0.7]]), "Each column"),
        (lambda: dependence([[1, 0, 0], [0, 1, 1]]), "square"),
        (lambda: dependence(np.eye(2), class_shares=[0.5, 0.6]), "sum to 1"),
        (lambda: train_toy("slopy"), "Did you mean 'sloppy'"),
        (lambda: pixel_minimum(constraint=None), "Did you mean 'none'"),
        (lambda: train_toy(start=None), "start is 'None'"),
        (lambda: train_toy(seed=-1), "seed is -1"),
        (lambda: train_toy(objective="joint", lam=0.5), "no penalty"),
        (lambda: sweep_toy(objective="joint", lams=[0, 1]), "no penalty"),
        (lambda: train_toy([]), "number of annotators"),
        (lambda: sweep_toy("equal", seeds=range(10**9)), "number of runs"),
    ],
)
def test_impossible_settings_are_refused(call, message):
    with pytest.raises(KneekitError, match=message):
        call()
