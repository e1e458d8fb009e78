import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch

import kneekit
from kneekit.bundling.package import copy_for_prediction
from kneekit.notices import Code
from kneekit.packages.calibration import read_calibration
from kneekit.packages.manifest import read_members, uid_hash
from kneekit.scoring.calibration import calibrated
from kneekit.scoring.thresholds import youden
from tests.series import ball, write_series
from tests.support import codes, flip_bit


@pytest.fixture(scope="module")
def trained(corpus, cache_dir, tmp_path_factory):
    """A folder with a package of two folds, its folds file, and its uncalibrated predictions for the cache."""
    folder = tmp_path_factory.mktemp("calibrate")
    kneekit.split(cache_dir, folder / "folds.csv", labels=corpus / "truth.csv", test=0.1, folds=2)
    kneekit.train(cache_dir, folder / "package", labels=corpus / "truth.csv", folds=folder / "folds.csv", fold="all")
    kneekit.predict(cache_dir, folder / "package", folder / "raw.csv")
    return folder


@pytest.fixture
def package(trained, corpus, tmp_path):
    shutil.copytree(trained, tmp_path, dirs_exist_ok=True)
    kneekit.calibrate(tmp_path / "package", corpus / "truth.csv")
    return tmp_path / "package"


def test_predict_applies_it_and_evaluate_takes_its_thresholds(package, corpus, cache_dir, cli, tmp_path):
    printed = cli("calibrate", package, "--truth", corpus / "truth.csv", "--threshold", "MCL=0.25")
    assert "Slope" in printed.stdout and "until you run `kneekit predict` on them again" in printed.stderr
    stored, raw = read_calibration(package), kneekit.read_labels(tmp_path / "raw.csv")
    table = kneekit.predict(cache_dir, package, tmp_path / "p.csv").table
    assert stored.studies == 27 and not np.allclose(table.scores, raw.scores, equal_nan=True)
    assert np.allclose(table.scores, calibrated(raw.scores, stored.lines), atol=1e-6, equal_nan=True)
    assert json.loads((tmp_path / "p.csv.json").read_text())["thresholds"] == stored.thresholds
    result = kneekit.evaluate(tmp_path / "p.csv", corpus / "truth.csv", folds=tmp_path / "folds.csv")
    assert len(stored.thresholds) > 1 and stored.thresholds.items() <= result.points.thresholds.items()
    assert "All of these were in a test set" in result.methods and "Platt" in result.methods
    assert "when the predictions were last written" in result.methods and "stored in the package" not in result.methods
    chosen = kneekit.evaluate(tmp_path / "p.csv", corpus / "truth.csv", threshold="youden", threshold_from=package)
    finding = next(iter(stored.thresholds))
    assert chosen.points.thresholds[finding] == pytest.approx(stored.thresholds[finding])


def test_a_package_that_has_not_scored_the_studies_is_sent_to_predict(trained, corpus):
    package, folds = trained / "package", trained / "folds.csv"
    with pytest.raises(kneekit.KneekitError, match=r"3 evaluated studies.*Run `kneekit predict` with that package"):
        kneekit.evaluate(trained / "raw.csv", corpus / "truth.csv", folds=folds, against=package)
    with pytest.raises(kneekit.KneekitError, match="Run `kneekit predict` with that package"):
        kneekit.evaluate(package, pd.DataFrame({"StudyInstanceUID": ["1.1", "1.2"], "ACL": [0, 1]}), findings="ACL")


def test_it_stores_nothing_of_single_studies_and_travels_with_a_bundle(package, cache_dir, tmp_path):
    text = (package / "calibration.json").read_text()
    assert not any(uid in text or uid_hash(uid) in text for uid in kneekit.open_cache(cache_dir))
    copy_for_prediction(package, read_members(package), {}, tmp_path / "copy")
    assert read_calibration(tmp_path / "copy").is_for(read_members(tmp_path / "copy"))
    flip_bit(package / "calibration.json", text.index('"studies": ') + 11)
    assert "calibration.json" in kneekit.verify(package).problems[0]
    with pytest.raises(kneekit.KneekitError, match="calibrate` again"):
        kneekit.predict(cache_dir, package)


def test_load_model_agrees_with_predict_until_it_is_trained(package, cache_dir):
    model, dataset = kneekit.load_model(package), kneekit.StudyDataset(cache_dir)
    batch = dataset.collate([dataset[0], dataset[1]])
    with torch.no_grad():
        expected = kneekit.predict(cache_dir, package, only=batch.uids).table.scores
        assert np.allclose(model(batch).logits.sigmoid(), expected, atol=1e-4, equal_nan=True)
        model.train()(batch)
    one = kneekit.load_model(package, members=read_members(package)[0].name)
    for plain in (model, one, kneekit.load_model(package, calibrated=False)):
        assert plain.calibration.tolist() == [[1, 0]] * 12


@pytest.mark.slow
def test_it_is_not_applied_to_ranks_other_windows_or_other_members(package, package_dir, corpus, cache_dir, tmp_path):
    only = list(kneekit.open_cache(cache_dir))[:2]

    def is_applied(packages=package, **options):
        result = kneekit.predict(cache_dir, packages, only=only, **options)
        sidecar = result.table.sidecar
        assert bool(sidecar.calibration) == bool(sidecar.thresholds) != (Code.UNCALIBRATED in codes(sidecar.notices))
        return bool(sidecar.calibration)

    assert kneekit.predict(corpus, package, workers=1).combine == "probability"
    assert not is_applied(combine="rank") and not is_applied(groups="middle") and not is_applied([package, package_dir])
    result = kneekit.train(cache_dir, package, labels=corpus / "truth.csv", folds=tmp_path / "folds.csv", fold="none")
    assert Code.UNCALIBRATED in codes(result.notices) and not is_applied()
    with pytest.raises(kneekit.KneekitError, match="no out-of-fold predictions to calibrate on"):
        kneekit.calibrate(package, corpus / "truth.csv")
    with pytest.raises(kneekit.KneekitError, match="not known to come from the models"):
        kneekit.calibrate(package, corpus / "truth.csv", predictions=tmp_path / "raw.csv")


def test_neither_training_studies_nor_the_test_set_are_fitted_on(package, corpus, tmp_path):
    with pytest.raises(kneekit.KneekitError, match="its 3 unseen studies are all of the locked test set"):
        kneekit.calibrate(package, corpus / "truth.csv", predictions=tmp_path / "raw.csv")


@pytest.mark.slow
def test_a_calibrated_table_is_not_calibrated_twice_nor_judged_by_its_own_thresholds(corpus, cache_dir, tmp_path):
    package, truth, cache = tmp_path / "package", corpus / "truth.csv", kneekit.open_cache(cache_dir)
    kneekit.train(cache.only(list(cache)[:8]), package, labels=truth, fold="none")
    first, second = (
        kneekit.calibrate(package, truth, predictions=kneekit.predict(cache, package).table).table for _ in range(2)
    )
    pd.testing.assert_frame_equal(first, second, atol=1e-3)
    result = kneekit.evaluate(kneekit.predict(cache, package).table, truth)
    assert result.macro_auc is not None and result.table[["brier", "sensitivity"]].isna().all(axis=None)
    assert codes(result.notices).count(Code.CALIBRATED_ON) == result.card.studies


def test_out_of_fold_scores_get_each_folds_threshold_from_the_others(corpus, package, package_dir, tmp_path):
    scores = kneekit.read_labels(tmp_path / "package.runs" / "oof.csv").scores
    fold = pd.read_csv(tmp_path / "folds.csv", index_col=0).fold[scores.index]
    truth = pd.DataFrame({"ACL": fold.groupby(fold).cumcount() % 2})
    result = kneekit.evaluate(package, truth, findings="ACL", threshold="youden")
    for number in "01":
        others = youden(scores.ACL[fold != number].to_numpy(), truth.ACL[fold != number].to_numpy() == 1)
        assert (result.points.called.ACL[fold == number] == (scores.ACL[fold == number] > others)).all()
    assert kneekit.evaluate(package, truth, findings="ACL").points.thresholds == {"ACL": 0.5}
    with pytest.raises(kneekit.KneekitError, match="only one fold"):
        kneekit.evaluate(package_dir, corpus / "truth.csv", threshold="youden")
    with pytest.raises(kneekit.KneekitError, match="not known to have made the scores"):
        kneekit.evaluate(scores, truth, threshold="youden", threshold_from=package)


def test_predict_tells_evaluate_which_studies_are_of_one_patient(package_dir, tmp_path):
    for number, patient in enumerate(["A", "A", "B", ""]):
        tags = {"StudyInstanceUID": f"1.{number}", "PatientID": patient}
        write_series(tmp_path / "dicom" / str(number), number=number, scene=ball((0, 9 * number, 0)), **tags)
    table = kneekit.predict(tmp_path / "dicom", package_dir, workers=1).table
    assert table.sidecar.patient_groups == {"1.0": "1.0", "1.1": "1.0"}
    assert kneekit.evaluate(table, pd.DataFrame({"ACL": [0, 1, 0, 1]}, table.uids)).overall.patients == 3
