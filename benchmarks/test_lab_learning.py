"""How learning from several sources does over seeds, and on the phantom. Run with -s to see the figures."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logit

import lab
from benchmarks import noisy_phantom
from kneekit.workflows.cache import build_cache
from kneekit.workflows.synth import synthesise
from lab.simulation.methods import try_method
from lab.simulation.sources import SCENARIOS
from lab.simulation.world import CORPUS_PREVALENCE, draw_features, draw_truth

SEEDS = range(20)
REPORTED_SEEDS = (1, 2, 3, 4, 5)  # the settings were chosen with seeds from 100 up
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


def gaps(aucs):
    """Print and return the default's lead over each way of fusing first. ``aucs`` is by scenario, method and seed."""
    found = {}
    for scenario, own in aucs.items():
        print(f"\n{scenario}: " + ", ".join(f"{method} {np.mean(values):.3f}" for method, values in own.items()))
        for method in own.keys() & noisy_phantom.FUSED:
            paired = np.subtract(own["confusion"], own[method])
            reach = stats.t.ppf(0.975, len(paired) - 1) * stats.sem(paired)
            gap = found[scenario, method] = {"gap": paired.mean(), "high": paired.mean() + reach}
            print(f"  over {method}: {gap['gap']:+.4f} ({gap['gap'] - reach:+.4f} to {gap['high']:+.4f})")
    return pd.DataFrame(found).T


def test_the_default_against_fusing_first_in_simulation():
    found = lab.simulate(methods=["truth", *noisy_phantom.FUSED, *noisy_phantom.TRAINED, "joint"], seeds=REPORTED_SEEDS)
    gap = gaps({name: {method: each.aucs for method, each in own.items()} for name, own in found.items()}).gap
    assert gap.min() >= -0.002
    assert gap["unequal", "mean"] >= 0.015 and gap["shared-errors", "mean"] >= 0.015
    assert abs(gap["one-report", "mean"]) <= 0.005


def graded(truth, separations, shared, rng):
    """Calibrated scores, whose errors have the correlation ``shared``."""
    common, *own = rng.standard_normal((1 + len(separations), *truth.shape))
    apart = np.array(separations)[:, None, None]
    readings = np.sqrt(shared) * common + np.sqrt(1 - shared) * np.array(own) + apart * (truth - 0.5)
    return expit(apart * readings + logit(CORPUS_PREVALENCE)).swapaxes(0, 1)


def drawn(*sources):
    return lab.Scenario(sources).draw


HARDER = {
    "graded": lambda truth, rng: graded(truth, (2.5, 2, 1.5, 1), 0, rng),
    "graded, one report": lambda truth, rng: graded(truth, (2.2, 2, 2, 1.8), 0.8, rng),
    "two miss most": drawn(lab.Source(0.01, 0.7), lab.Source(0.02, 0.6), lab.Source(0.2, 0.2), lab.Source(0.3, 0.1)),
    "two sources": drawn(lab.Source(0.02, 0.02), lab.Source(0.4, 0.3)),
    "three, one a copy": drawn(lab.Source(0.02, 0.02), lab.Source(0.4, 0.3), lab.Source(0.02, 0.02, reads=2)),
    "rates differ by finding": lambda truth, rng: np.concatenate(
        [
            drawn(*(lab.Source(*rng.uniform((0.01, 0.02), (0.3, 0.6))) for _ in range(4)))(own[:, None], rng)
            for own in truth.T
        ],
        axis=2,
    ),
}


def test_the_default_with_few_studies_and_no_annotations():
    aucs = {name: {"mean": [], "dawid-skene": [], "confusion": []} for name in HARDER}
    for name, own in aucs.items():
        for seed in REPORTED_SEEDS:
            rng = np.random.default_rng(seed)
            truth = draw_truth(4600, CORPUS_PREVALENCE, rng)
            features, labels = draw_features(truth, rng), HARDER[name](truth[:600], rng)
            for method, values in own.items():
                values.append(try_method(method, features, truth, labels, annotated=0)[0])
    assert gaps(aucs).gap.min() >= -0.005


def test_the_default_against_fusing_first_on_the_hard_phantom(tmp_path):
    overrides = noisy_phantom.FROZEN | {"model.weights": str(noisy_phantom.make_encoder(tmp_path / "encoder"))}
    noisy_phantom.make_caches(tmp_path, seed=1)

    def aucs(scenario, method):
        return [noisy_phantom.trained_auc(tmp_path, overrides, scenario, method, seed) for seed in REPORTED_SEEDS]

    print(f"\ntrue labels: {np.mean(aucs('decent', 'truth')):.3f}")
    methods = (*noisy_phantom.FUSED, "confusion")
    found = gaps({scenario: {method: aucs(scenario, method) for method in methods} for scenario in SCENARIOS})
    assert found.gap.min() >= -0.005


def test_the_default_when_the_encoder_learns_too(tmp_path):
    """A short run from random weights, in which a method that starts slowly cannot catch up."""
    synthesise(tmp_path / "data", studies=600, test_studies=200, seed=1, workers=1)
    for split in ("train", "test"):
        build_cache(tmp_path / "data", tmp_path / split, split=split, recipe="tiny", workers=1)

    def aucs(scenario, method):
        run = (tmp_path, {"train.epochs": 8}, scenario, method)
        return [noisy_phantom.trained_auc(*run, seed, recipe="tiny") for seed in REPORTED_SEEDS]

    found = [
        gaps({scenario: {method: aucs(scenario, method) for method in ("mean", "dawid-skene", "confusion")}})
        for scenario in ("decent", "unequal")
    ]
    assert pd.concat(found).high.min() >= 0


@pytest.mark.parametrize("penalty", [None, "none"])
def test_training_on_the_phantom_recovers_planted_rates(tmp_path, penalty):
    synthesise(tmp_path / "data", studies=600)
    build_cache(tmp_path / "data", tmp_path / "cache", recipe="tiny")
    scenario = lab.Scenario(tuple(lab.Source(*rates, silence=0.1) for rates in PLANTED))
    written = lab.write_sources(tmp_path / "data/truth.csv", tmp_path / "sources", scenario=scenario)
    sources = [each.path for each in written]
    settings = lab.ConfusionSettings(penalty)
    result = lab.train_on_sources(
        tmp_path / "cache", tmp_path / "package", sources=sources, settings=settings, overrides={"train.epochs": 8}
    )
    learned = np.array(result.training.trained[0].member.objective["rates"])
    errors = learned - np.array(PLANTED)[:, None]
    print(f"\nmean error by finding {abs(errors).mean():.3f}; worst error of a source {abs(errors.mean(1)).max():.3f}")
    assert abs(errors).mean() <= 0.05
    assert abs(errors.mean(1)).max() <= 0.05
