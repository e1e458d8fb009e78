"""What earlier releases stored still opens, and still means the same."""

import shutil

import numpy as np
import pytest

import kneekit
from tests.support import REPOSITORY


@pytest.fixture(params=["v1"])
def stored(request):
    return REPOSITORY / "fixtures" / "stored" / request.param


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
