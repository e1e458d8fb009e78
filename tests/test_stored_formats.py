"""What earlier releases stored still opens, and still means the same."""

import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file

import kneekit
from tests.support import REPOSITORY
from tests.synth.folders import digests


@pytest.fixture(params=["v1"])
def stored(request):
    """A stored folder, in which and beside which the test must change and add nothing."""
    folder = REPOSITORY / "fixtures" / "stored"
    before = sorted(folder.rglob("*")), digests(folder)
    yield folder / request.param
    assert (sorted(folder.rglob("*")), digests(folder)) == before


def assert_predicts(stored, package, table):
    found = kneekit.predict(stored / "cache", package, device="cpu").table.scores
    np.testing.assert_allclose(found, kneekit.read_labels(stored / table).scores, atol=1e-4)


def test_a_stored_cache_and_label_table_open_whole(stored):
    cache, labels = kneekit.open_cache(stored / "cache"), kneekit.read_labels(stored / "labels.csv")
    assert kneekit.verify(stored / "cache").problems == [] and cache.recipe.name == "tiny"
    assert {volume.shape for study in cache.values() for volume in study.pixels.values()} == {(4, 24, 24)}
    assert (sorted(labels.uids), labels.sidecar.made_by, labels.states.shape) == (list(cache), "labels", (4, 12))


def test_a_stored_package_gives_its_stored_answer(stored):
    assert kneekit.verify(stored / "package").problems == []
    assert_predicts(stored, stored / "package", "predictions.csv")


def test_a_stored_checkpoint_resumes(stored, tmp_path):
    package, epochs = shutil.copytree(stored / "unfinished", tmp_path / "package"), []
    options = {
        "labels": stored / "labels.csv",
        "fold": "none",
        "overrides": ["model.trained_blocks=0"],
        "device": "cpu",
    }
    kneekit.train(stored / "cache", package, on_epoch=lambda name, record: epochs.append(record.epoch), **options)
    assert epochs == [2]
    assert_predicts(stored, package, "finished.csv")


def test_a_stored_package_blends_by_its_out_of_fold_table(cli, stored, tmp_path):
    """One member held a study out. The other trained on all four, and so has no part in that table."""
    cli("blend", stored / "labels.csv", stored / "package", "--out", tmp_path / "blended.csv")
    expected = kneekit.read_labels(stored / "labels.csv").scores.copy()
    held_out = kneekit.read_labels(stored / "package" / "oof.csv").scores
    assert len(held_out) == 1
    expected.loc[held_out.index] = (expected.loc[held_out.index] + held_out) / 2
    blended = kneekit.read_labels(tmp_path / "blended.csv").scores
    np.testing.assert_allclose(blended.loc[expected.index], expected, atol=1e-6)


def test_stored_predictions_keep_their_in_sample_marks(cli, stored, tmp_path):
    inputs = (stored / "labels.csv", stored / "predictions.csv")
    assert "trained on" in cli("blend", *inputs, "--out", tmp_path / "blended.csv", status=1).stderr
    assert not (tmp_path / "blended.csv").exists()


def members_of(package):
    return {member["name"]: member for member in json.loads((package / "manifest.json").read_text())["members"]}


def train_on(cli, stored, out, *options):
    cli("train", stored / "cache", "--labels", stored / "labels.csv", "--out", out, "--device", "cpu", *options)


def test_a_stored_package_gains_a_member_and_keeps_its_own(cli, stored, tmp_path):
    package = shutil.copytree(stored / "package", tmp_path / "package")
    train_on(cli, stored, package, "--fold", "none", "--set", "train.seed=1")
    before, after = members_of(stored / "package"), members_of(package)
    assert len(after) == 3 and all(after[name]["sha256"] == member["sha256"] for name, member in before.items())
    assert kneekit.verify(package).problems == []
    assert kneekit.predict(stored / "cache", package, device="cpu").table.scores.notna().all(axis=None)
    cli("blend", stored / "labels.csv", package, "--out", tmp_path / "blended.csv")


def test_a_stored_package_is_fine_tuned(cli, stored, tmp_path):
    """With rates near zero, the tuned model must still have the weights of one of the stored members."""
    still = ("--set", "train.head_rate=1e-12", "--set", "train.encoder_rate=1e-12", "--set", "train.epochs=1")
    train_on(cli, stored, tmp_path / "tuned", "--fold", "none", "--init", stored / "package", *still)
    (tuned,) = members_of(tmp_path / "tuned").values()
    weights = load_file(tmp_path / "tuned" / tuned["weights"])
    starts = [load_file(stored / "package" / member["weights"]) for member in members_of(stored / "package").values()]
    learned = [name for name in weights if name.endswith(".weight")]
    assert learned and any(
        all(name in start and np.allclose(weights[name], start[name], atol=1e-6) for name in learned)
        for start in starts
    )
    assert kneekit.predict(stored / "cache", tmp_path / "tuned", device="cpu").table.scores.notna().all(axis=None)


def test_a_stored_package_is_bundled(cli, stored, tmp_path):
    cli("bundle", stored / "package", "--out", tmp_path / "bundle", "--skip-wheel", "all")
    assert_predicts(stored, tmp_path / "bundle" / "package", "predictions.csv")
