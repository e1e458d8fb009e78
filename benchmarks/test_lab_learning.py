"""How learning from several sources does over seeds, and on the phantom. Run with -s to see the figures."""

import numpy as np
import pytest

import lab
from kneekit.workflows.cache import build_cache
from kneekit.workflows.synth import synthesise

SEEDS = range(20)
PLANTED = ((0.05, 0.1), (0.3, 0.1), (0.1, 0.35), (0.2, 0.2))


def means(runs):
    found = {name: np.mean([getattr(run, name) for run in runs]) for name in ("dice", "weighted_dice", "rate_error")}
    found["swapped"] = sum(run.outcome == "swapped" for run in runs)
    print("\n" + ", ".join(f"{name} {value:.3f}" for name, value in found.items()))
    return found


@pytest.mark.parametrize("preset", ["sloppy", "blank", "equal"])
def test_the_joint_likelihood_matches_the_weighted_vote(preset):
    found = means(lab.sweep_toy(preset, seeds=SEEDS, objective="joint"))
    assert found["dice"] >= found["weighted_dice"] - 0.01


def test_the_trace_swaps_on_nearly_every_seed():
    assert means(lab.sweep_toy("sloppy", lams=[0.55], seeds=SEEDS))["swapped"] >= 19


def test_column_dominance_never_swaps_but_misjudges_the_rates():
    found = means(lab.sweep_toy("sloppy", lams=[0.55], seeds=SEEDS, column_dominant=True))
    assert found["swapped"] == 0
    assert (found["dice"], found["rate_error"]) == pytest.approx((0.955, 0.27), abs=0.005)


def test_confusion_training_helps_unequal_sources_and_not_readers_of_one_report():
    found = lab.simulate(["unequal", "one-report"], methods=["mean", "confusion"])
    gain = {name: own["confusion"].mean - own["mean"].mean for name, own in found.items()}
    print(f"\ngain over the mean: {gain}")
    assert gain["unequal"] >= 0.015
    assert abs(gain["one-report"]) <= 0.005


def test_training_on_the_phantom_recovers_planted_rates(tmp_path):
    synthesise(tmp_path / "data", studies=600)
    build_cache(tmp_path / "data", tmp_path / "cache", recipe="tiny")
    scenario = lab.Scenario(tuple(lab.Source(*rates, silence=0.1) for rates in PLANTED))
    written = lab.write_sources(tmp_path / "data/truth.csv", tmp_path / "sources", scenario=scenario)
    sources = [each.path for each in written]
    settings = lab.ConfusionSettings("none")
    result = lab.train_on_sources(
        tmp_path / "cache", tmp_path / "package", sources=sources, settings=settings, overrides={"train.epochs": 8}
    )
    learned = np.array(result.training.trained[0].member.objective["rates"])
    errors = learned - np.array(PLANTED)[:, None]
    print(f"\nmean error by finding {abs(errors).mean():.3f}; worst error of a source {abs(errors.mean(1)).max():.3f}")
    assert abs(errors).mean() <= 0.05
    assert abs(errors.mean(1)).max() <= 0.05
