import numpy as np
import pytest

import kneekit
import lab
from kneekit.models.manifest import read_members
from kneekit.scoring.label_files import read_labels, write_labels
from kneekit.scoring.labels import LabelTable
from lab.workflows.train import _health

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
    notices = list(_health(member, ["a", "b"], np.ones((2, 12), bool), lab.ConfusionSettings(warmup=0.9)))
    assert [notice.code for notice in notices] == ["swapped", "collapsed", "rates-not-learned", *["rate-at-limit"] * 2]
    assert notices[0].detail.startswith("for ACL, the") and notices[1].detail.startswith("for MCL, the")


def test_a_source_of_other_studies_is_refused_before_training(cache_dir, table, tmp_path):
    with pytest.raises(lab.LabError, match="no opinion on any of the 30 cached"):
        lab.train_on_sources(cache_dir, tmp_path / "package", sources=[table("a.csv", [0, 1])])
    assert not (tmp_path / "package").exists()


def test_it_has_the_options_of_kneekit_train():
    from kneekit.cli.commands import train
    from lab.cli import train as lab_train

    own, plain = ({flag for each in module.command.params for flag in each.opts} for module in (lab_train, train))
    assert plain - own == {"--labels"}


def test_grades_and_blanks_reach_the_sources_and_a_stale_sidecar_is_named_once(cache_dir, sources, tmp_path, lab_json):
    graded = read_labels(sources[0]).scores.replace({0: np.nan, 1: 3})
    graded.to_csv(sources[0])
    options = ["--out", tmp_path / "package", "--set=train.epochs=1", "--fold=none", "--device=cpu"]
    result = lab_json("train", cache_dir, "--source", sources[0], "--grades=3=1", "--blank=0", *options)
    codes = [notice["code"] for notice in result["notices"]]
    assert (codes.count("stale-sidecar"), codes.count("no-negatives")) == (1, 0)


def test_kneekit_train_takes_a_seed_too(corpus, cache_dir, tmp_path, cli):
    options = ["--out", tmp_path / "package", "--set=train.epochs=1", "--device=cpu"]
    cli("train", cache_dir, "--labels", corpus / "truth.csv", "--seed=5", *options)
    assert read_members(tmp_path / "package")[0].recipe.train.seed == 5


@pytest.mark.gpu
@pytest.mark.parametrize(("penalty", "per_study"), [("trace", False), ("hsic", True), ("none", False)])
def test_on_a_gpu(corpus, cache_dir, sources, tmp_path, monkeypatch, penalty, per_study):
    import torch

    from lab.learning.objective import ConfusionObjective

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
