from dataclasses import fields
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import kneekit
import lab
from kneekit.packages.manifest import read_members
from kneekit.packages.runs import out_of_fold_table
from kneekit.tables.label_files import read_labels, write_labels
from kneekit.tables.labels import LabelTable, findings_frame
from kneekit.tables.sidecar import Sidecar
from kneekit.training.objectives import SoftLabels
from kneekit.training.targets import make_targets
from lab.learning import objective as objective_module
from lab.learning import vote_fit
from lab.learning.learned_rates import health_notices, mean_rates
from lab.learning.objective import ConfusionObjective

SHORT = ("train.epochs=3", "train.batch_size=8")


@pytest.fixture(scope="module")
def sources(corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    return [each.path for each in lab.write_sources(corpus / "truth.csv", folder, scenario="decent")]


@pytest.fixture
def quick_start(monkeypatch):
    """For tests that do not look at the rates."""
    monkeypatch.setattr(vote_fit, "STEPS", 2)


def test_it_writes_an_ordinary_package_and_shows_the_rates(corpus, cache_dir, sources, tmp_path, cli, lab_json):
    scores = read_labels(sources[0]).scores
    sources = [tmp_path / "source-1.csv", *sources[1:]]
    write_labels(sources[0], LabelTable(scores.assign(MCL=np.nan)))
    arguments = ["train", cache_dir, *(f"--source={path}" for path in sources), *(f"--set={each}" for each in SHORT)]
    arguments += ["--studies", corpus / "train.csv", "--out", tmp_path / "package", "--fold=none", "--device=cpu"]
    result = lab_json(*arguments, "--seed=3")
    (member,) = read_members(tmp_path / "package")
    assert (member.objective["likelihood"], member.recipe.train.seed) == ("consensus", 3)
    assert "MCL" not in result["rates"]["source-1.csv"]["findings"]
    assert result["rates_identified"] is False
    assert not [path for path in tmp_path.glob("package*/**/*.json") if "source-1" in path.read_text()]
    assert result["rates"]["source-4.csv"]["fnr"] == pytest.approx(0.3, abs=0.12)  # as planted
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
    notices = list(
        health_notices(member, ["a", "b"], np.ones((2, 12), bool), lab.ConfusionSettings("trace", warmup=0.9))
    )
    assert [notice.code for notice in notices] == ["swapped", "collapsed", "rates-not-learned", *["rate-at-limit"] * 2]
    assert notices[0].detail.startswith("for ACL, the") and notices[1].detail.startswith("for MCL, the")


def test_rates_that_are_no_estimates_are_left_out(package_dir):
    rates, spread = np.full((2, 12, 2), 0.1), np.full(12, 0.2)
    rates[0, 0, 1], rates[1, 2, 1], spread[1] = 0.89, 0.7, 0.0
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
    assert mean_rates(*arguments, lab.ConfusionSettings("trace", warmup=0.9)) == {"a": {}, "b": {}}
    undecided = member.model_copy(update={"objective": learned | {"decided": False}})
    assert mean_rates([undecided], *arguments[1:], lab.ConfusionSettings()) == {"a": {}, "b": {}}
    notices = health_notices(undecided, *arguments[1:], lab.ConfusionSettings())
    assert ["camps" in notice.detail for notice in notices if notice.code == "rates-not-learned"] == [True]


def test_a_collapsed_run_stays_out_of_the_package(cache_dir, sources, tmp_path, monkeypatch, quick_start):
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
    rates, opinions = torch.full((2, 12, 2), 0.1), np.ones((1, 2, 12))
    rates[0, :2], opinions[0, 1, 0] = 0.49, np.nan
    monkeypatch.setattr(lab.ConfusionLoss, "rates", rates)
    assert ConfusionObjective(kneekit.FINDINGS, opinions).unlearned() == ["ACL"]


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


def test_grades_and_blanks_reach_the_tables_that_they_name(corpus, cache_dir, tmp_path, cli, quick_start):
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
@pytest.mark.parametrize(
    ("penalty", "per_study"), [(None, False), (None, True), ("trace", False), ("hsic", True), ("none", False)]
)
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


def test_own_findings_in_memory_and_what_makes_a_new_member(corpus, cache_dir, tmp_path, monkeypatch, quick_start):
    truth = read_labels(corpus / "truth.csv").scores[["Effusion", "ACL"]].set_axis(["Fluid", "$x$"], axis=1)
    rng = np.random.default_rng(0)
    a, b, c = (abs(truth - (rng.random(truth.shape) < 0.2)).rename_axis("Case").reset_index() for _ in range(3))
    options = {"findings": list(truth), "id_column": "Case", "fold": "none", "device": "cpu"}
    options |= {"overrides": ["train.epochs=1"], "studies": LabelTable(truth[:8])}
    options |= {"settings": lab.ConfusionSettings("trace")}  # the default gives no rates of so few votes

    def train(**sources):
        result = lab.train_on_sources(cache_dir, tmp_path / "package", sources=sources, **options)
        return result, result.training.trained[0]

    result, first = train(a=a, b=b)
    assert first.member.findings == result.findings == ("Fluid", "$x$")
    assert {name: list(own) for name, own in result.rates.items()} == {"a": ["Fluid", "$x$"], "b": ["Fluid", "$x$"]}
    monkeypatch.setattr(vote_fit, "FIRST_RATE", 0.31)  # as if another machine rounded the start otherwise
    assert train(renamed=a, b=b)[1].already_there
    assert not train(b=b, a=a)[1].already_there
    assert not train(b=b, a=a, c=c)[1].already_there


def test_every_setting_and_the_loss_itself_are_part_of_the_members_identity(monkeypatch):
    changes = {"penalty": "hsic", "lam": 0.02, "likelihood": "joint", "column_dominant": False, "warmup": 0.2}
    assert changes.keys() == {field.name for field in fields(lab.ConfusionSettings)}
    arguments = ["ACL"], np.ones((1, 2, 1))
    objectives = [ConfusionObjective(*arguments), ConfusionObjective(*arguments, features=4)]
    objectives += [ConfusionObjective(*arguments, lab.ConfusionSettings(**{key: changes[key]})) for key in changes]
    assert len({str(objective.settings()) for objective in objectives}) == len(objectives)
    now = objectives[0].settings()
    monkeypatch.setattr(objective_module, "LOSS_VERSION", 1)
    assert objectives[0].settings() != now


def test_the_loss_gets_the_tables_confidence_and_silence():
    """With one source, the default teaches just what `kneekit train` does."""
    uids, findings = list("abcd"), ["ACL"]
    scores, confidence = (findings_frame(uids, own, findings) for own in ([0.9, 0.1, 0.1, 0.2], [1, 1, 0.4, 0.05]))
    table = LabelTable(scores, confidence)
    annotations = findings_frame(["b"], [1.0], findings)
    targets = make_targets(uids, [table], annotations, kneekit.load_recipe("tiny").train)
    output = SimpleNamespace(logits=torch.ones(4, 1), context=torch.zeros(4, 1, 2))
    objective = ConfusionObjective(findings, table.opinions().to_numpy()[:, None]).train()
    assert objective(output, targets, 0.5).tolist() == pytest.approx(SoftLabels()(output, targets, 0.5).tolist(), 1e-4)


@pytest.mark.slow
def test_an_interrupted_run_ends_as_a_whole_one_does(cache_dir, sources, tmp_path, quick_start):
    def train(name, **more):
        options = {"sources": sources, "overrides": ["train.epochs=2"], "fold": "none", "device": "cpu"}
        return lab.train_on_sources(cache_dir, tmp_path / name, **options, **more).training.trained[0].member

    def interrupt(name, record):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train("resumed", on_epoch=interrupt)
    resumed, whole = train("resumed"), train("whole")
    assert (resumed.sha256, resumed.objective) == (whole.sha256, whole.objective)


def test_a_solved_head_gets_the_consensus_and_not_the_mean():
    rng, uids = np.random.default_rng(0), [str(row) for row in range(300)]
    truth = (rng.random((300, 12)) < 0.3) * 1.0
    labels = lab.Scenario([lab.Source(0.02, 0.02), lab.Source(0.4, 0.3)]).draw(truth, rng)
    tables = [LabelTable(findings_frame(uids, own)) for own in labels.swapaxes(0, 1)]
    targets = make_targets(uids, tables, findings_frame(uids[:58], truth[:58]), kneekit.load_recipe("tiny").train)
    scores, weights = ConfusionObjective(kneekit.FINDINGS, labels).merged(targets)
    assert np.corrcoef(scores[58:].flatten(), truth[58:].flatten())[0, 1] > 0.9
    assert (scores[:58].numpy() == truth[:58]).all() and weights.equal(targets.merged()[1])
