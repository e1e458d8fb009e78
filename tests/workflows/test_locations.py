"""``predict --locations`` and ``--explain``: a planted spot that a model has learned is found where it was put."""

import functools
import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pydicom
import pytest

import kneekit
from kneekit.errors import CacheError, OutputError, PackageError
from kneekit.inference.locations import LOCATION_COLUMNS
from kneekit.models.hotspots import find_hotspots
from kneekit.models.prediction import predict_studies
from kneekit.plots.directions import edge_names
from kneekit.plots.heat_maps import TableScores, heat_maps
from kneekit.vocabulary import Plane, Side
from tests.series import write_series
from tests.support import load_package, slow_but_the_first
from tests.volumes.support import PD_FS, converted

SPOTS_MM = {"Front": (22, -30, 20), "Back": (-22, 30, -25)}
"""In a left knee. Each study's spots lie up to 6 mm from there."""
SMALL = {
    "image.size": 32,
    "image.slices": 8,
    "image.percentiles": [0, 100],
    "model.window": 3,
    "model.hidden": 32,
    "train.batch_size": 4,
    "train.epochs": 20,
}


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """Studies with one sagittal series, of left and right knees, and a package for each head that is asked for."""
    root, rng, truth, places, files = tmp_path_factory.mktemp("planted"), np.random.default_rng(0), {}, {}, {}
    for number in range(24):
        uid, mirror = f"1.2.{number + 10}", np.array([(-1) ** (number // 4), 1, 1])
        truth[uid] = {"Front": number % 2, "Back": number // 2 % 2}
        spots = {name: (at + rng.uniform(-6, 6, 3)) * mirror for name, at in SPOTS_MM.items() if truth[uid][name]}
        places |= {(uid, name): spot + (90, 0, 0) * mirror for name, spot in spots.items()}

        def scene(points, spots=spots):
            balls = sum(np.linalg.norm(points - spot, axis=-1) < 10 for spot in spots.values())
            return rng.uniform(100, 140, points.shape[:2]) + 700 * balls + 900 * (points[..., 2] > 60)

        identity = {"StudyInstanceUID": uid, "SeriesInstanceUID": f"{uid}.1"}
        files[uid] = write_series(
            root / "data" / uid,
            centre_mm=(90, 0, 0) * mirror,
            offsets_mm=np.arange(-3.5, 4) * 11,
            scene=scene,
            each=lambda index, uid=uid: {"SOPInstanceUID": f"{uid}.1.{index}"},
            **identity,
        )
    labels = pd.DataFrame.from_dict(truth, orient="index").rename_axis("StudyInstanceUID").reset_index()
    kneekit.build_cache(root / "data", root / "cache", recipe="tiny", overrides=SMALL, workers=1)

    @functools.cache
    def package(head):
        settings = {"overrides": {"model.head": head}, "fold": "none", "device": "cpu"}
        kneekit.train(root / "cache", root / head, labels=labels, findings=list(SPOTS_MM), **settings)
        return root / head

    return SimpleNamespace(root=root, places=places, files=files, package=package)


def locate(data, planted, folder, **options):
    kneekit.predict(
        data, planted.package("spatial"), locations=folder / "where.csv", device="cpu", workers=1, **options
    )
    return pd.read_csv(folder / "where.csv", dtype=dict.fromkeys(LOCATION_COLUMNS[:4], str))


def test_the_top_location_is_the_spot_in_both_knees_and_names_its_image(planted, cli, tmp_path):
    root, where = planted.root, tmp_path / "where.csv"
    for _ in range(2):
        options = "--out", tmp_path / "out.csv", "--locations", where, "--workers", 1
        cli("predict", root / "data", "--package", planted.package("spatial"), *options)
    table = pd.read_csv(where, dtype=dict.fromkeys(LOCATION_COLUMNS[:4], str))
    groups = table.groupby(["StudyInstanceUID", "finding"])
    assert tuple(table) == LOCATION_COLUMNS and len(groups) == 48 and groups.size().max() <= 3
    assert all(rows.weight.is_monotonic_decreasing and 0 < rows.weight.sum() < 1.001 for _, rows in groups)
    hits = []
    for key, place_mm in planted.places.items():
        top = groups.get_group(key).iloc[0]
        is_near = np.linalg.norm(top[["x_mm", "y_mm", "z_mm"]].to_numpy(float) - place_mm) < 13
        file = pydicom.dcmread(planted.files[key[0]][int(top.SOPInstanceUID.rpartition(".")[2])])
        assert file.SeriesInstanceUID == top.SeriesInstanceUID
        hits.append(is_near and file.pixel_array[top.row, top.column] > 700)
    assert np.mean(hits) >= 0.8  # the bright band at the top can draw a place too
    pd.testing.assert_frame_equal(locate(root / "cache", planted, tmp_path), table)


def test_a_nifti_file_gives_the_same_place_and_no_dicom_image(planted, tmp_path):
    uid = "1.2.15"
    converted(planted.files[uid], tmp_path / "knee.nii")
    volumes = pd.DataFrame([{"StudyInstanceUID": uid, "path": tmp_path / "knee.nii", **PD_FS}])
    top = locate(volumes, planted, tmp_path).iloc[0]
    assert np.linalg.norm(top[["x_mm", "y_mm", "z_mm"]].to_numpy(float) - planted.places[uid, "Front"]) < 13
    assert top[["SOPInstanceUID", "frame", "row", "column"]].isna().all()


def test_a_failed_study_has_no_location(planted, tmp_path):
    for uid in ("1.2.11", "1.2.13"):
        shutil.copytree(planted.root / "data" / uid, tmp_path / "data" / uid)
    for path in (tmp_path / "data" / "1.2.13").iterdir():
        path.write_bytes(path.read_bytes()[:-900])
    assert set(locate(tmp_path / "data", planted, tmp_path).StudyInstanceUID) == {"1.2.11"}


@pytest.mark.slow
def test_what_cannot_give_locations_is_refused_before_any_work(planted, tmp_path, monkeypatch):
    root, where = planted.root, tmp_path / "where.csv"
    with pytest.raises(PackageError, match=r"model\.head=spatial"):
        kneekit.predict(root / "cache", planted.package("windows"), locations=where)
    with pytest.raises(OutputError):
        kneekit.predict(root / "cache", planted.package("spatial"), where, locations=where)
    cache = kneekit.open_cache(root / "cache")
    object.__setattr__(cache.entries["1.2.11"], "has_source_maps", False)
    with pytest.raises(CacheError, match="run `kneekit cache` again"):
        kneekit.predict(cache, planted.package("spatial"), locations=where)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("head", slow_but_the_first("spatial", "slots", "windows"))
def test_with_one_series_every_head_shows_each_finding_its_own_spot(planted, head):
    uid, cache = "1.2.17", kneekit.open_cache(planted.root / "cache")
    (loaded,), study = load_package(planted.package(head)), cache[uid]
    (prediction,) = predict_studies(loaded.model, [study.pixels])
    hotspots = find_hotspots(loaded.model, study.pixels, prediction)
    for finding, (top, *_) in hotspots.items():
        point = cache.entries[uid].source_maps()[top.view].locate(top.slice_index, top.down_px, top.across_px)
        assert np.linalg.norm(point.lps_mm - planted.places[uid, finding]) < 13
        assert top.heat[top.down_px, top.across_px] == 1 and top.heat.mean() < 0.1

    figure = heat_maps(study, cache.settings, prediction, hotspots, head, TableScores(prediction.probabilities))
    first = figure.subfigs[0].axes[0]
    assert "no proof" in figure.get_suptitle() and first.get_title().startswith("Sagittal, right knee")
    assert {text.get_text() for text in first.texts} == {"superior", "inferior", "anterior", "posterior"}


def test_a_knee_of_unknown_side_is_not_marked_medial():
    assert edge_names(Plane.CORONAL, Side.RIGHT)[2:] == ("medial", "lateral")
    assert edge_names(Plane.AXIAL, Side.UNKNOWN) == ("anterior", "posterior", "patient's right", "patient's left")
