"""Finding the knee, and the close-ups that are placed from it."""

import shutil

import numpy as np
import pydicom
import pytest
from scipy.ndimage import map_coordinates

import kneekit
from kneekit.errors import CacheError, RecipeError
from kneekit.imaging import knee_finder
from kneekit.imaging.fingerprint import pixel_fingerprint
from kneekit.imaging.study import prepare_study
from kneekit.notices import Code, Status
from kneekit.sources.selection import find_studies
from kneekit.stacks.study import read_study
from tests.series import ball, images_in, study_in, write_series
from tests.support import codes

BEST = kneekit.load_recipe("best", ["image.size=70"]).image


def best_of(folder):
    (source,) = find_studies(folder).studies
    return prepare_study(read_study(source), BEST)


def middle_of(images, name):
    """Where the middle of a volume lies in the patient."""
    source, middle_px = images.source_maps[name], (BEST.size - 1) / 2
    ends = [source.locate(index, middle_px, middle_px).lps_mm for index in (0, -1)]
    return np.mean(ends, axis=0)


def in_plane(offset_mm, name):
    return np.delete(offset_mm, ["SAG", "COR", "AX"].index(name.partition("_")[0]))


@pytest.mark.parametrize("seed", range(6))
def test_crops_are_centred_on_a_joint_that_lies_off_centre(make_study, seed):
    study = make_study(seed=seed, lesions="hard", side="LR"[seed % 2])
    images = best_of(study.folder)
    assert Code.KNEE_NOT_FOUND not in codes(images.notices) and images.status is Status.OK
    for name in images.slots:
        assert np.linalg.norm(in_plane(middle_of(images, name) - study.joint_lps_mm, name)) < 11
    lateral = 1 if study.side == "L" else -1
    for close_up in BEST.close_ups:
        wanted = np.add(
            study.joint_lps_mm, (lateral * close_up.lateral_mm, close_up.posterior_mm, close_up.superior_mm)
        )
        assert np.linalg.norm(middle_of(images, close_up.name) - wanted) < 14


@pytest.mark.parametrize("quirks", [(), ("transpose",), ("monochrome1",)])
def test_both_knees_and_any_storage_give_the_same_crops(make_study, quirks):
    left, right = best_of(make_study(side="L").folder), best_of(make_study(*quirks, side="R").folder)
    assert list(left.pixels) == list(right.pixels) and len(left.close_ups) == len(BEST.close_ups)
    for name, volume in left.pixels.items():
        assert np.abs(volume.astype(int) - right.pixels[name]).max() <= ("monochrome1" in quirks)


def leg(points):
    """Skin, muscle and one bone, the same at every height."""
    radius_mm = np.hypot(points[..., 0] - 12, points[..., 1] + 20)
    return np.select([radius_mm < 12, radius_mm < 45, radius_mm < 52], [700, 300, 900], 20)


def test_a_leg_without_a_joint_line_is_centred_only_across_and_says_so(tmp_path):
    write_series(tmp_path, shape=(80, 80), spacing_mm=(2, 2), scene=leg)
    images = images_in(tmp_path, centre="knee")
    (notice,) = (notice for notice in images.notices if notice.code == Code.KNEE_NOT_FOUND)
    assert "no clear joint line" in notice.detail
    assert images.slots["SAG_FLUID_FS"].centre_mm == pytest.approx((0, 0, -20), abs=1)


def two_legs(points):
    return 20 + 600 * (np.hypot(np.abs(points[..., 0]) - 75, points[..., 1]) < 50)


@pytest.mark.parametrize(
    ("plane", "scene"),
    [
        ("Sagittal", ball((10, 20, 30))),
        ("Coronal", lambda points: np.random.default_rng(int(abs(points.sum()))).rayleigh(50, points.shape[:2])),
        ("Coronal", two_legs),
    ],
)
def test_what_is_no_one_knee_falls_back_on_the_centre(tmp_path, plane, scene):
    write_series(tmp_path, plane, shape=(80, 130), spacing_mm=(2, 2), scene=scene)
    found, centred = images_in(tmp_path, centre="knee"), images_in(tmp_path)
    assert Code.KNEE_NOT_FOUND in codes(found.notices)
    assert np.array_equal(*found.pixels.values(), *centred.pixels.values())


def test_a_series_in_other_coordinates_goes_by_its_own_pixels(make_study):
    study = make_study(lesions="hard", side="L")
    before = best_of(study.folder)
    for path in study.folder.rglob("*.dcm"):
        dataset = pydicom.dcmread(path)
        if before.slots["COR_FLUID_FS"].stack_id.startswith(dataset.SeriesInstanceUID):
            dataset.ImagePositionPatient[2] = round(dataset.ImagePositionPatient[2] + 45, 3)
            dataset.save_as(path)
    after = best_of(study.folder)
    assert all(np.array_equal(before.pixels[name], after.pixels[name]) for name in before.slots)


@pytest.fixture(scope="module")
def real_scene(real_dicom):
    """One echo of the real knee, as a function of millimetres from the middle of its stack."""
    datasets = [
        own for own in map(pydicom.dcmread, (real_dicom / "knee-ge-multiecho").iterdir()) if own.EchoNumbers == 3
    ]
    datasets.sort(key=lambda dataset: float(dataset.ImagePositionPatient[0]))
    voxels = np.stack([dataset.pixel_array for dataset in datasets]).clip(0).astype(np.float32)
    middle, spacing_mm = (np.array(voxels.shape) - 1) / 2, (4, 0.625, 0.625)

    def scene(points):
        indices = points[..., [0, 2, 1]] * (1, -1, 1) / spacing_mm + middle
        return map_coordinates(voxels, np.moveaxis(indices, -1, 0), order=1)

    return scene


def test_the_real_knee_is_found_at_its_joint_line(real_dicom):
    """Model-labelled from the images: the joint line lies 13 mm below the centre, and the plateau is central."""
    images = best_of(real_dicom / "knee-ge-multiecho")
    assert images.slots["SAG_OTHER"].centre_mm == pytest.approx((0, 13, 0), abs=4)


@pytest.mark.parametrize("shift_mm", [(0, 20, 15), (15, -15, -30), (-20, 25, 0)])
def test_the_real_knee_is_found_in_every_plane_wherever_the_field_lies(real_scene, tmp_path, shift_mm):
    for number, plane in enumerate(("Sagittal", "Coronal", "Axial"), 1):
        geometry = {"centre_mm": np.add((-90, 0, 0), shift_mm), "offsets_mm": np.arange(-10, 11) * 5.0}
        size = {"shape": (120, 120), "spacing_mm": (1.4, 1.4)}
        write_series(tmp_path, plane, number=number, scene=lambda p: real_scene(p + shift_mm), **geometry, **size)
    images = prepare_study(study_in(tmp_path), BEST)
    for name in images.slots:
        assert np.linalg.norm(in_plane(middle_of(images, name) - (-90, 0, -13), name)) < 8
    assert images.pixels["AX_FLUID_FS"][:, :2].max() < 40  # air lies in front of the patella


BOX = {"name": "NEAR", "slot": "SAG_FLUID_FS", "crop_mm": 32.5, "depth_mm": 20, "posterior_mm": 50, "lateral_mm": 24}


def test_a_close_up_has_detail_that_its_slot_has_lost_and_changes_no_pixel_of_that(tmp_path):
    def stripes(points):
        return 500 + 4 * points[..., 2] + 200 * np.sign(np.sin(np.pi * (points[..., 1] + 0.01)))

    write_series(tmp_path, shape=(320, 320), spacing_mm=(0.5, 0.5), scene=stripes)
    plain, images = images_in(tmp_path), images_in(tmp_path, close_ups=[BOX])
    assert np.array_equal(images.pixels["SAG_FLUID_FS"], plain.pixels["SAG_FLUID_FS"])
    whole, near = (images.pixels[name][0, 32].std() for name in ("SAG_FLUID_FS", "NEAR"))
    assert near > 35 > 4 * whole
    first, past_last = images.close_ups["NEAR"]
    assert images.slots["SAG_FLUID_FS"].positions_mm[first:past_last] == [118, 110]


@pytest.mark.parametrize("change", [{"lateral_mm": 70}, {"superior_mm": 90}])
def test_a_close_up_outside_the_stack_is_absent_and_counted(tmp_path, change):
    write_series(tmp_path)
    images = images_in(tmp_path, close_ups=[BOX | change])
    assert list(images.pixels) == ["SAG_FLUID_FS"] and Code.NO_CLOSE_UP in codes(images.notices)


@pytest.mark.parametrize("sound", [1, 2])
def test_a_stack_that_moves_up_when_another_is_blank_has_the_close_ups_of_its_new_slot(tmp_path, sound):
    """Volumes of no stated contrast fill SAG_OTHER first and SAG_FLUID_FS next, the finest first."""
    rows = []
    for number in range(1 + sound):
        voxels = np.random.default_rng(number).integers(1, 900, (20, 40, 40), np.uint16)
        np.save(tmp_path / f"{number}.npy", voxels if number else 0 * voxels)
        rows.append(f"knee,{number}.npy,sagittal,L,{4 + number / 10},4.5")

    def prepared(rows):
        (tmp_path / "list.csv").write_text("\n".join(["StudyInstanceUID,path,plane,side,spacing_mm,step_mm", *rows]))
        return best_of(tmp_path / "list.csv")

    with_blank, without = prepared(rows), prepared(rows[1:])
    assert Code.STACK_LOST in codes(with_blank.notices) and len(without.slots) == sound
    assert with_blank.source_maps == without.source_maps
    assert all(np.array_equal(with_blank.pixels[name], volume) for name, volume in without.pixels.items())


def test_a_close_up_needs_its_slot_and_goes_with_it():
    with pytest.raises(RecipeError, match="NEAR is cut from SAG, which is not in"):
        kneekit.load_recipe(overrides={"image.close_ups": [BOX | {"slot": "SAG"}]})
    with pytest.raises(RecipeError, match="same name"):
        kneekit.load_recipe(overrides={"image.close_ups": [BOX | {"name": "COR_T1"}]})
    axial = kneekit.load_recipe("best", {"image.slots": [BEST.slots[2].model_dump(mode="json")]})
    assert axial.image.view_names == ("AX_FLUID_FS", "AX_PATELLA")


def test_the_fingerprint_moves_with_the_finder(monkeypatch):
    before = pixel_fingerprint.__wrapped__(BEST)
    monkeypatch.setattr(knee_finder, "SKIN_TO_JOINT_MM", 60.0)
    assert not before.matches(pixel_fingerprint.__wrapped__(BEST))


@pytest.mark.slow
def test_a_cache_keeps_close_ups_and_the_way_back_and_qc_shows_the_boxes(make_study, tmp_path):
    study = make_study(lesions="hard")
    shutil.copytree(study.folder, tmp_path / "data" / "knee")
    kneekit.build_cache(tmp_path / "data", tmp_path / "cache", recipe="best", overrides=["image.size=70"], workers=1)
    cache, fresh = kneekit.open_cache(tmp_path / "cache"), best_of(study.folder)
    assert tuple(cache[study.study_uid].pixels) == tuple(name for name in BEST.view_names if name in fresh.pixels)
    assert all(np.array_equal(cache[study.study_uid].pixels[name], volume) for name, volume in fresh.pixels.items())
    entry = cache.entries[study.study_uid]
    assert entry.source_maps() == fresh.source_maps and cache[study.study_uid].slots == fresh.slots

    kneekit.qc(cache, tmp_path / "qc.html")
    page = (tmp_path / "qc.html").read_text()
    assert "Where the crops lie" in page and "not found in some stack of 0 of 1 study" in page

    sop_uid = fresh.source_maps["AX_PATELLA"].sop_uids[0].encode()
    entry.path.write_bytes(entry.path.read_bytes().replace(sop_uid, sop_uid[::-1]))
    with pytest.raises(CacheError, match="damaged"):
        kneekit.open_cache(tmp_path / "cache")[study.study_uid]
