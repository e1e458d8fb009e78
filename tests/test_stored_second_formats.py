"""What release 0.2.0 stored still opens, and still means the same. See fixtures/stored/README.md."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import kneekit
from kneekit.testing import read_manifest
from tests.support import REPOSITORY
from tests.synth.folders import digests

STORED = REPOSITORY / "fixtures" / "stored" / "v2"
CACHE, PACKAGE = STORED / "cache", STORED / "package"


@pytest.fixture(autouse=True)
def unchanged():
    before = sorted(STORED.rglob("*")), digests(STORED)
    yield
    assert (sorted(STORED.rglob("*")), digests(STORED)) == before


def assert_same_scores(found, table):
    stored = kneekit.read_labels(STORED / table).scores
    pd.testing.assert_frame_equal(found.scores, stored, atol=2e-4, check_index_type=False)


def test_the_cache_opens_with_its_close_ups():
    cache = kneekit.open_cache(CACHE)
    assert kneekit.verify(CACHE).problems == [] and (len(cache), cache.recipe.image.centre) == (20, "knee")
    assert all(
        study.pixels["SAG_FLUID_FS"].shape == (8, 16, 16) for study in cache.values() if "SAG_FLUID_FS" in study.slots
    )
    assert any("AX_PATELLA" in study.pixels for study in cache.values())


@pytest.mark.parametrize("runtime", ["torch", "onnx"])
def test_the_package_and_its_export_give_the_stored_calibrated_answer(runtime):
    found = kneekit.predict(CACHE, PACKAGE, device="cpu", runtime=runtime).table
    assert_same_scores(found, "predictions.csv")
    stored = json.loads((STORED / "predictions.csv.json").read_text())
    assert found.sidecar.thresholds == stored["thresholds"] != {}
    assert (found.sidecar.in_sample, found.sidecar.test_set) == (stored["in_sample"], stored["test_set"])


def test_the_cache_still_leads_back_to_the_patient(tmp_path):
    kneekit.predict(CACHE, PACKAGE, device="cpu", runtime="torch", locations=tmp_path / "where.csv")
    found, stored = (
        pd.read_csv(path).groupby(["StudyInstanceUID", "finding"]).first()
        for path in (tmp_path / "where.csv", STORED / "locations.csv")
    )
    axes = ["x_mm", "y_mm", "z_mm"]
    is_same = np.isclose(found[axes], stored[axes], atol=0.1).all(axis=1) & (
        found.SOPInstanceUID == stored.SOPInstanceUID
    )
    assert is_same.mean() >= 0.9  # another processor's rounding may turn a near tie between two places


def test_the_runs_folder_gives_the_out_of_fold_table(cli, tmp_path):
    assert kneekit.verify(PACKAGE).problems == []
    by_package, by_table = (
        json.loads(cli("evaluate", given, "--truth", STORED / "truth.csv", "--json").stdout)
        for given in (PACKAGE, STORED / "package.runs" / "oof.csv")
    )
    assert by_package["brier"] == by_table["brier"] and set(by_package["brier"]) == {"ACL", "Effusion"}


def test_the_sidecars_keep_their_marks(cli, tmp_path):
    labels = kneekit.read_labels(STORED / "labels.csv")
    assert (labels.sidecar.made_by, labels.states.shape) == ("labels", (20, 12))
    folds = pd.read_csv(STORED / "folds.csv", index_col=0).fold
    predictions = kneekit.read_labels(STORED / "predictions.csv")
    assert set(predictions.sidecar.in_sample) == set(folds.index[folds != "test"])


def test_the_package_gains_a_member_only_with_its_test_set_locked(cli, tmp_path):
    for name in ("package", "package.runs"):
        shutil.copytree(STORED / name, tmp_path / name)
    train = ("train", CACHE, "--labels", STORED / "labels.csv", "--out", tmp_path / "package", "--fold", "none")
    options = ("--finding", "Effusion", "--finding", "ACL", "--set", "train.epochs=2", "--device", "cpu")
    assert "locked test set" in cli(*train, *options, status=1).stderr
    cli(*train, *options, "--folds", STORED / "folds.csv")
    assert len(json.loads((tmp_path / "package" / "manifest.json").read_text())["members"]) == 3


def test_the_checkpoint_resumes(tmp_path):
    shutil.copytree(STORED / "unfinished.runs", tmp_path / "package.runs")
    options = {"labels": STORED / "labels.csv", "fold": "none", "device": "cpu"}
    epochs = []
    kneekit.train(CACHE, tmp_path / "package", on_epoch=lambda name, record: epochs.append(record.epoch), **options)
    assert epochs == [3]
    assert_same_scores(kneekit.predict(CACHE, tmp_path / "package", device="cpu").table, "finished.csv")


def test_the_phantoms_manifest_gives_its_findings_and_their_places():
    (study,) = read_manifest(STORED / "phantom")
    truth = pd.read_csv(STORED / "phantom" / "truth.csv", index_col=0).loc[study.study_uid]
    assert study.truth | {"site": study.site} == truth.to_dict() and len(study.joint_lps_mm) == 3
    assert set(truth.index[truth == 1]) <= {lesion.finding for lesion in study.lesions} != set()
