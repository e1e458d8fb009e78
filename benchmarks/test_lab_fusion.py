"""How the ways to fuse do on simulated crowds and label tables. Run with -s to see the figures."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.simulated_crowds import CROWDS, PANELS, accuracy, draw_crowd, draw_panel
from kneekit.scoring.auc import roc_auc
from kneekit.scoring.paired import FEWEST_FOR_A_VERDICT
from lab.fusion.annotations import Annotations
from lab.fusion.choice import choose_method
from lab.fusion.fused import fuse_votes
from lab.fusion.methods import Fits
from lab.fusion.source_votes import SourceVotes
from lab.fusion.votes import Votes
from lab.simulation.world import ANNOTATED

FIRST_SEED = 2000  # the rules and settings were chosen on lower seeds
TOO_LOW = 0.02  # under the majority's accuracy


def test_auto_on_crowds():
    rows = []
    for kind in CROWDS:
        for seed in range(FIRST_SEED, FIRST_SEED + 30):
            votes, truth = draw_crowd(kind, seed)
            fits = Fits({"": votes}, are_tables=False)
            methods = {fit.method: fit for fit in (fits.majority, fits.bwa, fits.dawid_skene)}
            methods["auto"] = choose_method(fits).fit
            rows.append(
                {"kind": kind} | {name: accuracy(fit.probabilities[""], truth) for name, fit in methods.items()}
            )
    found = pd.DataFrame(rows).set_index("kind")
    margins = found.sub(found.majority, axis=0)
    print(f"\nAccuracy\n{found.groupby('kind', sort=False).mean().round(3)}\n{found.mean().round(3).to_dict()}")
    print(f"Crowds over {TOO_LOW} under the majority\n{(margins < -TOO_LOW).groupby('kind', sort=False).sum()}")
    print(f"The worst margin\n{margins.groupby('kind', sort=False).min().round(3)}")
    assert found.auto.mean() > max(found.bwa.mean(), found.majority.mean() + 0.01)
    assert (margins.auto < -TOO_LOW).sum() < (margins.bwa < -TOO_LOW).sum()
    assert (margins.auto.drop("copiers") < -TOO_LOW).mean() < 0.05


def given(scores, truth):
    """The votes, and the annotations of the first 58 studies."""
    votes = {str(place): Votes.from_scores(scores[..., place]) for place in range(truth.shape[1])}
    read, known = SourceVotes(votes, {}, list(votes), "item", [], []), np.arange(len(truth)) < ANNOTATED
    classes = {name: np.where(known, own, -1).astype(int) for name, own in zip(votes, truth.T, strict=True)}
    return read, Annotations(classes, read.patients(), [])


def aucs(fit, truth):
    """By finding, on the studies that are not annotated. A blank counts as 0.5."""
    positive = np.nan_to_num([own[ANNOTATED:, 1] for own in fit.probabilities.values()], nan=0.5)
    return np.array(list(map(roc_auc, positive, truth[ANNOTATED:].T)))


@pytest.mark.parametrize("kind", PANELS)
def test_auto_on_label_tables(kind):
    rows = []
    for seed in range(FIRST_SEED, FIRST_SEED + 3):
        scores, truth = draw_panel(kind, seed)
        read, annotations = given(scores, truth)
        fits = Fits.of(read)
        methods = {"mean": fits.mean, "dawid-skene": fits.dawid_skene, "auto": choose_method(fits).fit}
        methods["auto, truth"] = fuse_votes(read, "auto", annotations)
        rows.append({name: aucs(fit, truth).mean() for name, fit in methods.items()})
    found = pd.DataFrame(rows)
    gains = found.sub(found["mean"], axis=0)
    worst = gains.min()[["auto", "auto, truth"]]
    print(f"\n{kind}: {found.mean().round(3).to_dict()}; worst gains {worst.round(3).to_dict()}", end="")
    assert gains.auto.min() >= 0
    nothing_to_gain = kind in ("decent", "one-report", "one report, never silent", "graded, alike")
    assert gains["auto, truth"].mean() > (-0.003 if nothing_to_gain else 0.02)


@pytest.mark.parametrize("kind", ["three, one a loose copy", "graded, unequal", "graded, alike"])
def test_the_interval_of_the_gain_covers(kind, runs=150):
    """The true gain is that of the very model that was fitted, on other studies. One finding has about 3 positives."""
    covered, errors = [], []
    for seed in range(FIRST_SEED, FIRST_SEED + runs):
        scores, truth = (each[..., [1, 6, 11]] for each in draw_panel(kind, seed, studies=2000))
        read, annotations = given(scores, truth)
        result = fuse_votes(read, "stack", annotations)
        counted = truth[:ANNOTATED].sum(0) >= FEWEST_FOR_A_VERDICT
        gain = (aucs(result, truth) - aucs(Fits.of(read).mean, truth))[counted].mean()
        errors.append(result.gain.value - gain)
        if result.gain.interval:
            covered.append(result.gain.interval[0] <= gain <= result.gain.interval[1])
    print(f"\n{kind}: covers {np.mean(covered):.1%} of {len(covered)}, bias {np.mean(errors):+.4f}", end="")
    assert np.mean(covered) >= 0.93
    assert abs(np.mean(errors)) < 0.01
