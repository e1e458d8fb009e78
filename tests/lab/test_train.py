from dataclasses import fields

import numpy as np
import pytest
import torch

import kneekit
import lab
from kneekit.packages.manifest import read_members
from kneekit.packages.runs import out_of_fold_table
from kneekit.tables.label_files import read_labels, write_labels
from kneekit.tables.labels import LabelTable
from kneekit.tables.sidecar import Sidecar
from lab.learning.learned_rates import health_notices, mean_rates
from lab.learning.objective import ConfusionObjective

SHORT = ("train.epochs=3", "train.batch_size=8")


@pytest.fixture
def sources(corpus, tmp_path):
    return [each.path for each in lab.write_sources(corpus / "truth.csv", tmp_path / "sources", scenario="decent")]


def test_it_writes_an_ordinary_package_and_shows_the_rates(corpus, cache_dir, sources, tmp_path, cli, lab_json):
    scores = read_labels(sources[0]).scores
    write_labels(sources[0], LabelTable(scores.assign(MCL=np.nan)))
    arguments = ["train", cache_dir, *(f"--source={path}" for path in sources), *(f"--set={each}" for each in SHORT)]
    arguments += ["--studies", corpus / "train.csv", "--out", tmp_path / "package", "--fold=none", "--device=cpu"]
    result = lab_json(*arguments, "--seed=3")
    (member,) = read_members(tmp_path / "package")
    assert (member.objective["penalty"], member.recipe.train.seed) == ("trace", 3)
    assert "MCL" not in result["rates"]["source-1.csv"]["findings"]
    assert result["rates_identified"] is False
    assert not [path for path in tmp_path.glob("package*/**/*.json") if "source-1" in path.read_text()]
    assert result["rates"]["source-4.csv"]["fnr"] > 0.06  # it starts at 0.05, and 0.3 is planted
    again = cli("lab", *arguments, "--seed=3", "--plot", tmp_path / "rates.png")
    assert "already trained" in again.stdout and f"{result['rates']['source-4.csv']['fnr']:.3f}" in again.stdout
    kneekit.predict(corpus, tmp_path / "package", tmp_path / "submission.csv", device="cpu", workers=1)
    assert read_labels(tmp_path / "submission.csv").scores.notna().all(axis=None)


@pytest.mark.slow
def test_matrices_from_the_images_and_too_few_sources(cache_dir, sources, tmp_path):
    settings = lab.ConfusionSettings("none")
    result = lab.train_on_sources(
        cache_dir,
        tmp_path / "package",
        sources=sources[:2],
        settings=settings,
        per_study=True,
        overrides=SHORT,
        device="cpu",
    )
    objective = result.training.trained[0].member.objective
    assert (objective["likelihood"], objective["per_study"]) == ("joint", True)
    assert "too-few" in [notice.code for notice in result.notices]
    assert all(0 < rates.fpr < 0.5 for own in result.rates.values() for rates in own.values())


def test_a_run_that_went_wrong_says_so(package_dir):
    rates, spread = np.full((2, 12, 2), 0.1), np.full(12, 0.2)
    rates[:, 0], spread[1] = 0.9, 0.0
    learned = {"rates": rates.tolist(), "spread": spread.tolist(), "agreement": [-0.1] * 12}
    member = read_members(package_dir)[0].model_copy(update={"objective": learned, "epoch": 1})
    notices = list(health_notices(member, ["a", "b"], np.ones((2, 12), bool), lab.ConfusionSettings(warmup=0.9)))
    assert [notice.code for notice in notices] == ["swapped", "collapsed", "rates-not-learned", *["rate-at-limit"] * 2]
    assert notices[0].detail.startswith("for ACL, the") and notices[1].detail.startswith("for MCL, the")


def test_rates_that_are_no_estimates_are_left_out(package_dir):
    rates, spread = np.full((2, 12, 2), 0.1), np.full(12, 0.2)
    rates[0, 0, 1], spread[1] = 0.49, 0.0
    learned = {"rates": rates.tolist(), "spread": spread.tolist(), "agreement": [0.1] * 12}
    member = read_members(package_dir)[0].model_copy(
        update={"objective": learned, "epoch": 1, "unlearned": ["Fracture"]}
    )
    arguments = [member], ["a", "b"], np.ones((2, 12), bool)
    kept = mean_rates(*arguments, lab.ConfusionSettings(warmup=0))
    assert [set(kneekit.FINDINGS) - set(own) for own in kept.values()] == [
        {"ACL", "MCL", "Fracture"},
        {"MCL", "Fracture"},
    ]
    assert mean_rates(*arguments, lab.ConfusionSettings(warmup=0.9)) == {"a": {}, "b": {}}


def test_a_collapsed_run_stays_out_of_the_package(cache_dir, sources, tmp_path, monkeypatch):
    monkeypatch.setattr(ConfusionObjective, "rate", 5.0)  # so that the penalty has its way in a few steps
    settings = lab.ConfusionSettings(lam=100, warmup=0)
    with pytest.raises(lab.LabError, match="has collapsed"):
        lab.train_on_sources(
            cache_dir,
            tmp_path / "package",
            sources=sources,
            settings=settings,
            overrides=SHORT,
            fold="none",
            device="cpu",
        )
    assert not (tmp_path / "package" / "manifest.json").exists()


def test_a_finding_whose_sources_are_all_taken_for_coins_is_unlearned(monkeypatch):
    rates, spoke = torch.full((2, 12, 2), 0.1), np.ones((2, 12), bool)
    rates[0, :2], spoke[1, 0] = 0.49, False
    monkeypatch.setattr(lab.ConfusionLoss, "rates", rates)
    assert ConfusionObjective(kneekit.FINDINGS, spoke).unlearned() == ["ACL"]


def test_in_sample_predictions_teach_nothing(cache_dir, sources, tmp_path):
    scores = read_labels(sources[0]).scores
    sidecar = Sidecar(made_by="predict", holds_predictions=True, in_sample=list(scores.index))
    write_labels(tmp_path / "seen.csv", LabelTable(scores, sidecar=sidecar))
    with pytest.raises(lab.LabError, match="is in-sample"):
        lab.train_on_sources(cache_dir, tmp_path / "package", sources=[tmp_path / "seen.csv", sources[1]])


def test_a_source_of_other_studies_is_refused_before_training(cache_dir, table, tmp_path):
    with pytest.raises(lab.LabError, match="no opinion on any of the 30 cached"):
        lab.train_on_sources(cache_dir, tmp_path / "package", sources=[table("a.csv", [0, 1])])
    assert not (tmp_path / "package").exists()


def test_it_has_the_options_of_kneekit_train():
    from kneekit.cli.commands import train
    from lab.cli import train as lab_train

    own, plain = ({flag for each in module.command.params for flag in each.opts} for module in (lab_train, train))
    assert plain - own == {"--labels"}


def test_grades_and_blanks_reach_the_tables_that_they_name(corpus, cache_dir, tmp_path, cli):
    truth = read_labels(corpus / "truth.csv").scores
    for name, grade in (("a.csv", 3), ("anchors.csv", 2)):
        truth.replace({0: np.nan, 1: grade}).to_csv(tmp_path / name)
    command = ["lab", "train", cache_dir, "--source", tmp_path / "a.csv", "--studies", tmp_path / "anchors.csv"]
    command += ["--out", tmp_path / "package", "--set=train.epochs=1", "--fold=none", "--device=cpu"]
    command += ["--grades=a.csv:3=1", "--grades=anchors.csv:2=1"]
    assert "no negatives" in cli(*command, status=1).stderr
    cli(*command, "--blank=a.csv:0", "--blank=anchors.csv:0", "--empty-rows=fill")
    assert "ACL" not in read_members(tmp_path / "package")[0].unlearned


def test_a_package_stands_for_its_out_of_fold_table(corpus, package_dir, tmp_path):
    held_out, truth = read_labels(out_of_fold_table(package_dir)), corpus / "truth.csv"
    guesses = tmp_path / "guesses.csv"
    scores = read_labels(truth).scores
    (0 * scores + np.random.default_rng(0).random(scores.shape)).to_csv(guesses)
    assert lab.compare([package_dir, guesses], truth, resamples=100).studies == len(held_out.uids)
    assert lab.fuse([package_dir, guesses]).labels.sidecar.holds_predictions
    with pytest.raises(kneekit.KneekitError, match="is the input"):
        lab.fuse([package_dir, guesses], out_of_fold_table(package_dir))


def test_kneekit_train_takes_a_seed_too(corpus, cache_dir, tmp_path, cli):
    options = ["--out", tmp_path / "package", "--set=train.epochs=1", "--device=cpu"]
    cli("train", cache_dir, "--labels", corpus / "truth.csv", "--seed=5", *options)
    assert read_members(tmp_path / "package")[0].recipe.train.seed == 5


@pytest.mark.gpu
@pytest.mark.parametrize(("penalty", "per_study"), [("trace", False), ("hsic", True), ("none", False)])
def test_on_a_gpu(corpus, cache_dir, sources, tmp_path, monkeypatch, penalty, per_study):
    forward, dtypes = ConfusionObjective.forward, set()

    def without_waiting(*arguments):
        torch.cuda.set_sync_debug_mode("error")
        try:
            losses = forward(*arguments)
        finally:
            torch.cuda.set_sync_debug_mode("default")
        dtypes.add(losses.dtype)
        return losses

    monkeypatch.setattr(ConfusionObjective, "forward", without_waiting)
    options = {"studies": corpus / "train.csv", "overrides": SHORT, "fold": "none", "device": "cuda"}
    result = lab.train_on_sources(
        cache_dir,
        tmp_path / "package",
        sources=sources,
        settings=lab.ConfusionSettings(penalty),
        per_study=per_study,
        **options,
    )
    assert result.training.device.startswith("cuda")
    assert dtypes == {torch.float32}
    assert 0.05 < np.mean([rates.fnr for rates in result.rates["source-4.csv"].values()]) < 0.5


def test_own_findings_in_memory_and_what_makes_a_new_member(corpus, cache_dir, tmp_path):
    truth = read_labels(corpus / "truth.csv").scores[["Effusion", "ACL"]].set_axis(["Fluid", "$x$"], axis=1)
    rng = np.random.default_rng(0)
    a, b, c = (abs(truth - (rng.random(truth.shape) < 0.2)).rename_axis("Case").reset_index() for _ in range(3))
    options = {"findings": list(truth), "id_column": "Case", "fold": "none", "device": "cpu"}
    options |= {"overrides": ["train.epochs=1"], "studies": LabelTable(truth[:8])}

    def train(**sources):
        result = lab.train_on_sources(cache_dir, tmp_path / "package", sources=sources, **options)
        return result, result.training.trained[0]

    result, first = train(a=a, b=b)
    assert first.member.findings == result.findings == ("Fluid", "$x$")
    assert {name: list(own) for name, own in result.rates.items()} == {"a": ["Fluid", "$x$"], "b": ["Fluid", "$x$"]}
    assert train(renamed=a, b=b)[1].already_there
    assert not train(b=b, a=a)[1].already_there
    assert not train(b=b, a=a, c=c)[1].already_there


def test_every_setting_is_part_of_the_members_identity():
    changes = {"penalty": "hsic", "lam": 0.02, "likelihood": "joint", "column_dominant": False, "warmup": 0.2}
    assert changes.keys() == {field.name for field in fields(lab.ConfusionSettings)}
    arguments = ["ACL"], np.ones((2, 1), bool)
    objectives = [ConfusionObjective(*arguments), ConfusionObjective(*arguments, features=4)]
    objectives += [ConfusionObjective(*arguments, lab.ConfusionSettings(**{key: changes[key]})) for key in changes]
    assert len({str(objective.settings()) for objective in objectives}) == len(objectives)
