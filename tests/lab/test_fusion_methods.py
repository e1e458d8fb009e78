"""The estimators, the choice that ``auto`` makes among them, and the stack."""

import json

import numpy as np
import pandas as pd
import pytest

import lab
from kneekit.errors import KneekitError
from kneekit.packages.manifest import uid_hash
from kneekit.scoring.auc import roc_auc
from kneekit.tables.labels import LabelTable, findings_frame
from kneekit.tables.sidecar import Sidecar, read_sidecar
from lab import BayesianWeightedAverage, DawidSkene, Scenario, Source, Votes, fuse
from lab.fusion.choice import choose_method
from lab.fusion.methods import Fits
from lab.simulation.sources import SCENARIOS

NAN = np.nan
CAREFUL, POOR = Source(0.03, 0.05), Source(0.25, 0.3)
A_COPY = Scenario([CAREFUL, POOR, Source(0.05, 0.05, reads=2)])
FINDINGS = ["ACL", "MCL", "Effusion"]


def codes(result):
    return [notice.code for notice in result.notices]


def draw(scenario, studies=400, prevalence=(0.3, 0.06, 0.4)):
    rng = np.random.default_rng(0)
    truth = (rng.random((studies, len(prevalence))) < prevalence) * 1.0
    return scenario.draw(truth, rng), truth


def as_table(values, **marks):
    frame = findings_frame([f"s{row:03}" for row in range(len(values))], values, FINDINGS)
    return LabelTable(frame, sidecar=Sidecar(made_by="labels", **marks) if marks else None)


def as_tables(labels, **marks):
    return [as_table(own, **marks) for own in labels.swapaxes(0, 1)]


def macro_auc(fused, truth, rows):
    return np.mean([roc_auc(fused.labels.scores[name][rows], truth[rows, f]) for f, name in enumerate(FINDINGS)])


def crowd(items, workers, per_item, classes, seed=0):
    rng = np.random.default_rng(seed)
    truth, skill = rng.integers(classes, size=items), rng.uniform(0.1, 0.9, workers)
    item, source = np.arange(items).repeat(per_item), rng.random((items, workers)).argsort(1)[:, :per_item].ravel()
    label = np.where(rng.random(len(item)) < skill[source], truth[item], rng.integers(classes, size=len(item)))
    return Votes(*([str(n) for n in range(count)] for count in (items, workers, classes)), item, source, label), truth


def test_the_weighted_average_solves_the_papers_equations():
    votes, _ = crowd(60, 8, 4, 3)
    model = BayesianWeightedAverage(tolerance=1e-12).fit(votes)
    grid, averages = votes.grid(range(8)), []
    for label in range(3):
        said, weights = np.where(grid < 0, NAN, grid == label), model.weights_[:, label]
        shares = np.nanmean(said, axis=1)
        b_v = 15 * np.mean(shares * (1 - shares)) * 4 * (1 - 1 / 3)
        totals, sums = (grid >= 0) @ weights, np.nansum(said * weights, axis=1)
        z = np.linalg.solve(np.diag(1 + totals) - 1 / 60, sums)  # z = (mean z + sums) / (1 + totals)
        errors = np.nansum((z[:, None] - said) ** 2, axis=0)
        assert weights == pytest.approx((15 + (grid >= 0).sum(0)) / (b_v + errors))
        averages.append(z)
    assert model.probabilities_ == pytest.approx((averages / np.sum(averages, axis=0)).T)


def test_the_weighted_average_keeps_grades_and_bears_unanimous_votes():
    graded = BayesianWeightedAverage().fit(Votes.from_scores([[0.6, 0.7], [0.9, 0.8], [0.1, 0.2], [NAN, NAN]]))
    assert graded.probabilities_[2, 1] < 0.5 < graded.probabilities_[0, 1] < graded.probabilities_[1, 1]
    assert np.isnan(graded.probabilities_[3]).all()
    unanimous = BayesianWeightedAverage().fit(Votes.from_scores([[1, 1], [0, 0]]))
    assert unanimous.probabilities_[:, 1] == pytest.approx([1, 0], abs=1e-5)


def test_equal_weights_on_both_sides_stay_a_tie():
    model = BayesianWeightedAverage().fit(Votes.from_scores([[1, 0], [0, 1], [0, 0], [0, 0]]))
    assert model.probabilities_[:2] == pytest.approx(0.5, abs=1e-12)


def test_a_rate_with_no_data_behind_it_is_unknown(table, cli, tmp_path):
    labels, truth = draw(Scenario([CAREFUL] * 4), 200, [0.3])
    labels[truth[:, 0] == 1, 3] = NAN  # the last source never sees a positive
    tables = [table(f"{n}.csv", own) for n, own in enumerate(labels.swapaxes(0, 1))]
    command = ["lab", "fuse", *tables, "--method=dawid-skene", "--out", tmp_path / "fused.csv"]
    result = json.loads(cli(*command, "--json").stdout)
    assert result["rates"]["3.csv"]["fnr"] is None and result["rates"]["3.csv"]["fpr"] < 0.1
    assert [row[1] for row in result["confusion"]["3.csv"]["ACL"]] == [None, None]
    assert cli(*command).stdout.count("unknown") == 1


def test_dawid_skene_is_not_overconfident_on_few_labels_a_source():
    votes, truth = crowd(1500, 600, 4, 3)
    probabilities = DawidSkene(tolerance=1e-3).fit(votes).probabilities_
    assert probabilities.max(1).mean() < (probabilities.argmax(1) == truth).mean() + 0.05


@pytest.mark.parametrize("method", ["auto", "mean", "majority", "bwa", "dawid-skene"])
def test_a_score_of_one_half_is_no_vote(method):
    labels, _ = draw(SCENARIOS["decent"], 20)
    labels[0] = NAN
    blanks, halves = (fuse(as_tables(each), method=method).labels for each in (labels, np.nan_to_num(labels, nan=0.5)))
    assert halves.opinions().equals(blanks.opinions())
    assert halves.confidence.iloc[0].tolist() == [0.05] * 3
    long = pd.DataFrame({"item": 1, "source": list("abc"), "label": [0.5, 0.5, 1]})
    assert fuse(long, method=method).votes[""].label.tolist() == [1]


@pytest.mark.parametrize(
    ("scenario", "method", "reason"),
    [
        (SCENARIOS["unequal"], "dawid-skene", "much weaker than the best"),
        (SCENARIOS["decent"], "mean", "No source is much weaker"),
        (SCENARIOS["shared-errors"], "mean", "share errors"),
        (SCENARIOS["one-report"], "mean", "share errors"),
        (A_COPY, "mean", "only 3 sources"),
        (Scenario([CAREFUL, POOR, *[Source(0.1, 0.1, reads=2)] * 2]), "mean", "the only one that does not copy"),
    ],
)
def test_auto_leaves_the_mean_of_label_tables_only_for_good_reason(scenario, method, reason):
    labels, _ = draw(scenario, 1000, [0.3])
    choice = choose_method(Fits({"ACL": Votes.from_scores(labels[..., 0])}))
    assert choice.fit.method == method and reason in choice.reason


def test_auto_keeps_graded_scores_and_says_so(table, cli, tmp_path):
    labels, _ = draw(Scenario([CAREFUL, POOR, POOR, POOR]), 100, [0.3])
    scores = abs(labels[..., 0] - np.random.default_rng(0).uniform(0, 0.4, (100, 4)))
    tables = [table(f"{n}.csv", own) for n, own in enumerate(scores.T)]
    shown = cli("lab", "fuse", *tables, "--out", tmp_path / "fused.csv", "--json")
    result = json.loads(shown.stdout)
    assert (result["method"], "graded" in result["reason"]) == ("mean", True)
    assert f"Chose mean. {result['reason']}" in shown.stderr
    assert pd.read_csv(tmp_path / "fused.csv").ACL.to_numpy() == pytest.approx(scores.mean(1), abs=1e-5)


@pytest.mark.parametrize(("workers", "method"), [(200, "bwa"), (15, "dawid-skene")])
def test_auto_beats_the_majority_of_a_crowd(workers, method):
    votes, truth = crowd(800, workers, 6, 4)
    fits = Fits({"": votes}, are_tables=False)
    fit = choose_method(fits).fit
    auto, majority = ((each.probabilities[""].argmax(1) == truth).mean() for each in (fit, fits.majority))
    assert fit.method == method and auto > majority + 0.02


def test_members_of_a_crowd_who_copy_each_other_vote_once():
    labels, truth = draw(Scenario([Source(0.25, 0.25)] * 9 + [Source(0.4, 0.4), *[Source(0, 0, reads=10)] * 3]))
    choice = choose_method(Fits({"": Votes.from_scores(labels[..., 0])}, are_tables=False))
    assert "Among 4 sources that copy" in choice.reason
    assert (choice.fit.probabilities[""].argmax(1) == truth[:, 0]).mean() > 0.9


def test_the_stack_beats_the_mean_and_compare_finds_its_gain():
    labels, truth = draw(A_COPY)
    labels[..., 0, :] = 0.02 + 0.05 * labels[..., 0, :] + np.linspace(0, 0.02, 400)[:, None]  # the best never says yes
    tables, annotations = as_tables(labels), as_table(truth[:58])
    stack, mean = fuse(tables, truth=annotations), fuse(tables, method="mean")
    assert stack.method == "stack" and stack.gain.interval[0] > 0
    assert macro_auc(stack, truth, slice(58, None)) > macro_auc(mean, truth, slice(58, None)) + 0.05
    assert stack.gain.findings == 2  # MCL has under five annotated positives
    compared = lab.compare([stack.labels, mean.labels], annotations, resamples=100, findings=["ACL", "Effusion"])
    assert compared.tables["table 1"].macro_auc == pytest.approx(stack.gain.aucs.first)
    assert {"copied-annotations", "in-sample"}.isdisjoint(codes(compared))


@pytest.mark.slow
def test_the_stack_cannot_learn_noise_or_a_patients_other_knee():
    """Twenty sources of noise could fit the annotations well, and both knees of a patient have the same cells."""
    rng = np.random.default_rng(0)
    labels, truth = rng.random((40, 20, 3)).repeat(2, 0), (rng.random((40, 3)) < 0.5).repeat(2, 0) * 1.0
    groups = {f"s{row:03}": f"s{row - row % 2:03}" for row in range(80)}
    apart, together = (
        fuse(as_tables(labels, patient_groups=known), truth=as_table(truth), method="stack") for known in ({}, groups)
    )
    assert macro_auc(together, truth, slice(None)) < 0.55 < 0.6 < macro_auc(apart, truth, slice(None))


def test_studies_with_the_same_votes_stay_level_across_folds():
    labels, truth = draw(Scenario([POOR, Source(0, 0, reads=1)]))
    fused = fuse(as_tables(labels), truth=as_table(truth[:58]), method="stack")
    assert fused.gain.value == pytest.approx(0) and fused.labels.scores.nunique().tolist() == [2, 2, 2]
    assert fuse(as_tables(labels), truth=as_table(truth[:58])).method == "mean"


def test_a_locked_test_set_does_not_shape_the_stack(tmp_path):
    labels, truth = draw(A_COPY, 80)
    flipped = np.concatenate([1 - truth[:10], truth[10:]])
    locked = [f"s{row:03}" for row in range(9)]
    tables = as_tables(labels, test_set=locked, patient_groups={"s000": "s000", "s009": "s000"})
    first, second = (fuse(tables, tmp_path / "a.csv", truth=as_table(own), method="stack") for own in (truth, flipped))
    assert first.labels.scores.equals(second.labels.scores) and "test-set" in codes(first)
    sidecar = read_sidecar(tmp_path / "a.csv")
    assert sidecar.calibrated_on == as_table(truth).uids[10:] and not sidecar.in_sample
    assert set(sidecar.trained_on) == set(map(uid_hash, sidecar.calibrated_on))
    folds = pd.DataFrame({"StudyInstanceUID": as_table(truth).uids, "fold": ["test"] * 10 + [0, 1] * 35})
    assert fuse(as_tables(labels), truth=as_table(flipped), folds=folds, method="stack").fitted_on == first.fitted_on


def test_the_stack_places_silence_and_leaves_it_silent():
    """These sources are silent only on negatives, but give silence a high score."""
    labels, truth = draw(Scenario([POOR, POOR]))
    silent = (truth == 0) & (np.arange(400) % 2 == 0)[:, None]
    confidence = as_table(np.where(silent, 0.05, 1)).scores
    tables = [LabelTable(as_table(np.where(silent, 0.8, own)).scores, confidence) for own in labels.swapaxes(0, 1)]
    fused = fuse(tables, truth=as_table(truth[:58]))
    assert fused.labels.confidence.equals(confidence) and fused.labels.scores.to_numpy()[silent].max() < 0.3


def test_what_the_stack_cannot_be_fitted_on():
    labels, truth = draw(A_COPY, 100)
    tables, annotations = as_tables(labels), as_table(truth[:58])
    copied = as_table(np.concatenate([truth[:58], 0.2 + 0.6 * labels[58:, 1]]))
    obstacles = {
        "only 8 can be used": (tables, as_table(truth[:8])),
        "enough annotated positives": (tables, as_table(0 * truth[:58])),
        "copied into it": ([*tables, copied], annotations),
    }
    for message, (sources, given) in obstacles.items():
        with pytest.raises(KneekitError, match=message):
            fuse(sources, truth=given, method="stack")
        fallen_back = fuse(sources, truth=given)
        assert fallen_back.method == "mean" and message in fallen_back.reason and "unused-truth" in codes(fallen_back)
    refusals = {
        "Give them with --truth": {"method": "stack"},
        "both a source and the truth": {"truth": tables[0]},
        "was fused from these sources": {"truth": fuse(tables).labels},
        "label other items": {"truth": annotations.scores.rename(index=str.upper)},
        "needs --truth": {"folds": "folds.csv"},
    }
    for message, arguments in refusals.items():
        with pytest.raises(KneekitError, match=message):
            fuse(tables, **arguments)


def test_a_long_table_of_named_classes_is_stacked_on_a_long_truth(tmp_path):
    rng, names = np.random.default_rng(0), np.array(["none", "mild", "severe"])
    truth = rng.integers(3, size=200)
    good, poor = (np.where(rng.random(200) < skill, truth, rng.integers(3, size=200)) for skill in (0.9, 0.3))
    rows = [
        (item, who, own[item]) for who, own in zip("abc", names[[good, poor, poor]], strict=True) for item in range(200)
    ]
    long = pd.DataFrame(rows, columns=["item", "source", "label"])
    annotations = pd.DataFrame({"item": range(58), "Truth": np.char.upper(names[truth[:58]])})
    assert fuse(long, tmp_path / "fused.csv", truth=annotations).method == "stack"
    assert (pd.read_csv(tmp_path / "fused.csv").label == names[truth]).mean() > 0.85
    for message, rows in {"no source gives": [(1, "torn")], "another 'label'": [(1, "mild"), (1, "none")]}.items():
        with pytest.raises(KneekitError, match=f"line {len(rows)}: .*{message}"):
            fuse(long, truth=pd.DataFrame(rows, columns=["item", "label"]))
