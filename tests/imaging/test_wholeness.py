"""``ok`` means whole, in ``scan`` and ``cache`` alike."""

import numpy as np
import pytest

import kneekit
from kneekit.notices import Code, Status
from kneekit.tables.competition import SeriesHint
from kneekit.vocabulary import Plane
from tests.series import STUDY, ball, compress, images_in, study_in, write_series
from tests.support import MICRO, codes

OFFSETS_MM = np.arange(-11.5, 12) * 4
NO_GEOMETRY = {"ImagePositionPatient": None, "ImageOrientationPatient": None}
UNDECODABLE = "1.2.840.10008.1.2.4.100"  # MPEG-2


def write_part(folder, kept, **header):
    paths = write_series(folder, offsets_mm=OFFSETS_MM, **header)
    for path in set(paths) - set(paths[kept]):
        path.unlink()


def noise(points):
    return np.random.default_rng(int(abs(points[0, 0].sum()))).rayleigh(200, points.shape[:2])


def outcome(folder):
    """The study's status and notices, on which the two commands must agree."""
    settings = {"recipe": "tiny", "overrides": MICRO, "workers": 1}
    scanned = kneekit.scan(folder, **settings).tally
    cached = kneekit.build_cache(folder, folder.with_name(f"{folder.name}-cache"), **settings).tally
    own = [[n for n in t.notices if Status.of([n]) is not Status.OK] for t in (scanned, cached)]
    assert (scanned.status, own[0]) == (cached.status, own[1])
    return cached.status[STUDY], own[1]


@pytest.mark.parametrize(
    ("kept", "header", "said"),
    [
        (slice(13), {"ImagesInAcquisition": 24}, "13 of the 24 images"),
        (slice(23), {"NumberOfSeriesRelatedInstances": 24}, "23 of the 24 images"),
        (slice(11, None), {}, "numbers start at 12"),
        (slice(0, None, 2), {"SpacingBetweenSlices": 4, "InstanceNumber": None}, "headers say 4.0 mm"),
        (slice(0, None, 2), {"SliceThickness": 3}, "instance numbers skip"),
    ],
)
def test_a_stack_is_held_to_what_its_headers_claim(tmp_path, kept, header, said):
    write_part(tmp_path / "data", kept, **header)
    status, (notice,) = outcome(tmp_path / "data")
    assert (status, notice.code) == (Status.DEGRADED, Code.INCOMPLETE) and said in notice.detail


@pytest.mark.parametrize(
    "header",
    [
        {"ImagesInAcquisition": 12},
        {"ImagesInAcquisition": 1},
        {"ImagesInAcquisition": 160, "ImageType": ["DERIVED", "SECONDARY", "REFORMATTED"]},
        {"offsets_mm": np.arange(5) * 4, "SliceThickness": 3},
        {"offsets_mm": np.arange(5) * 4, "each": lambda index: {"InstanceNumber": 101 + index}},
        {"SliceThickness": 3, "each": lambda index: {"InstanceNumber": 10 * index}},
        {"SliceThickness": 7, "SpacingBetweenSlices": 1},
        {"offsets_mm": np.round(np.arange(20) * 3.3)},
        {"scene": lambda points: ball((0, 0, 0), 40)(points) + 3 * noise(points)},
        {"SeriesDescription": "SAG DIZ PD", "plane": "Coronal"},
        {"SeriesDescription": "pd_space_sag", "plane": "Coronal", "ImageType": ["DERIVED", "PRIMARY", "MPR"]},
    ],
)
def test_what_is_only_unusual_is_whole(tmp_path, header):
    write_series(tmp_path, **header)
    assert images_in(tmp_path).status is Status.OK


def test_one_acquisition_may_be_exported_as_a_series_an_echo(tmp_path):
    for number, te_ms in enumerate((20, 80)):
        write_series(tmp_path, number=number, EchoTime=te_ms, ImagesInAcquisition=24)
    assert images_in(tmp_path).status is Status.OK


def test_a_stack_far_shallower_than_the_others_is_partial(tmp_path):
    write_part(tmp_path, slice(13))
    write_series(tmp_path, "Coronal", number=2)
    assert codes(images_in(tmp_path).notices) == [Code.INCOMPLETE]


@pytest.mark.parametrize(("slices", "status"), [(15, Status.OK), (14, Status.DEGRADED)])
def test_an_axial_stack_may_cover_only_the_joint(tmp_path, slices, status):
    offsets_mm = (np.arange(slices) - slices / 2) * 4
    write_series(tmp_path, "Axial", offsets_mm=offsets_mm, scene=ball((0, 0, 0), radius_mm=40))
    write_series(tmp_path, "Coronal", number=2, offsets_mm=np.arange(-14, 14) * 4)
    assert images_in(tmp_path).status is status


@pytest.mark.parametrize(("rival_step_mm", "status"), [(1.5, Status.DEGRADED), (8, Status.OK)])
def test_a_short_stack_is_partial_only_if_a_stand_in_took_its_slot(tmp_path, rival_step_mm, status):
    write_part(tmp_path, slice(6))
    write_series(tmp_path, number=2, offsets_mm=np.arange(-44, 45, rival_step_mm))
    assert images_in(tmp_path).status is status


@pytest.mark.parametrize(
    "rest",
    [{"EchoTime": 90, "offsets_mm": np.arange(-5.5, 0) * 8}, {"shape": (44, 44), "offsets_mm": np.arange(6.5, 12) * 8}],
)
def test_the_stacks_of_one_series_are_compared(tmp_path, rest):
    write_series(tmp_path)
    write_series(tmp_path, **rest)
    assert Code.INCOMPLETE in codes(images_in(tmp_path).notices)


@pytest.mark.parametrize(
    ("header", "code"),
    [
        ({"offsets_mm": [0, 4]}, Code.SLOT_LOST),
        (NO_GEOMETRY, Code.SLOT_LOST),
        (NO_GEOMETRY | {"InstanceNumber": 1, "SeriesDescription": "cor"}, Code.SLOT_LOST),
        (NO_GEOMETRY | {"SeriesDescription": "sag"}, Code.NO_GEOMETRY),
        ({"ImagePositionPatient": [90, 0, 0]}, Code.SLOT_LOST),
        ({"plane": "Sagittal", "offsets_mm": [0, 4, 8, 20]}, Code.GAP),
        ({"scene": lambda points: np.zeros(points.shape[:2])}, Code.STACK_LOST),
        ({"scene": noise}, Code.NO_ANATOMY),
        ({"Rows": 32, "Columns": 32}, Code.BAD_FILE),
        ({"shape": (40, 56), "Rows": 56, "Columns": 40, "scene": ball((0, 0, 0), 50)}, Code.NO_ANATOMY),
    ],
)
def test_a_stack_that_is_spoilt_or_loses_its_slot_degrades_its_study(tmp_path, header, code):
    write_series(tmp_path / "data")
    write_series(tmp_path / "data", number=2, **{"plane": "Coronal"} | header)
    status, notices = outcome(tmp_path / "data")
    assert status is Status.DEGRADED and code in codes(notices)


def test_a_screenshot_and_a_localiser_with_gaps_are_no_loss(tmp_path):
    write_series(tmp_path / "data")
    write_series(tmp_path / "data", "Axial", number=2, offsets_mm=[0, 4, 8, 40], SeriesDescription="scout")
    write_series(tmp_path / "data", number=3, offsets_mm=[0], ImageType=["DERIVED", "SECONDARY"], **NO_GEOMETRY)
    assert outcome(tmp_path / "data") == (Status.OK, [])


@pytest.mark.parametrize("cause", ["localiser", "transfer syntax that cannot be decoded"])
def test_a_study_that_gives_no_pixels_fails_with_its_cause(tmp_path, cause):
    write_series(tmp_path / "data", number=2, StudyInstanceUID="2.2")
    paths = write_series(tmp_path / "data", SeriesDescription="localizer" if cause == "localiser" else "")
    if cause != "localiser":
        compress(paths, lambda pixels: bytes(64), UNDECODABLE)
    status, (notice,) = outcome(tmp_path / "data")
    assert status is Status.FAILED and cause in notice.detail and UNDECODABLE not in notice.detail


def test_a_converters_orientation_that_the_description_denies_fills_no_slot(tmp_path):
    write_series(tmp_path, "Axial", SeriesDescription="SAG PD FS")
    write_series(tmp_path, "Coronal", number=2)
    study = images_in(tmp_path)
    assert (list(study.slots), study.status) == (["COR_FLUID_FS"], Status.DEGRADED)


def test_a_measured_orientation_outweighs_the_description_and_the_table_but_is_flagged(tmp_path):
    write_series(tmp_path / "named", orientation=(1, 0, 0, 0, 0.995, 0.0998), SeriesDescription="SAG PD FS")
    write_series(tmp_path / "listed", "Axial")
    for study in (
        study_in(tmp_path / "named"),
        study_in(tmp_path / "listed", {f"{STUDY}.1": SeriesHint(Plane.CORONAL)}),
    ):
        (stack,) = study.stacks
        assert (stack.plane, stack.usable, codes(stack.notices)) == (Plane.AXIAL, True, [Code.PLANE_CONFLICT])


@pytest.mark.parametrize(
    "header",
    [
        {"each": lambda index: {"ImagePositionPatient": [50 + 8 * index, 1.25 * index, 0]}},
        {"each": lambda index: {"ImagePositionPatient": [50 + 8 * index, 0, 10 * (index == 5)]}},
        {"offsets_mm": [0, 8, 16, 16.4, 24, 32, 40]},
    ],
)
def test_slices_that_do_not_line_up_are_flagged(tmp_path, header):
    write_series(tmp_path, **header)
    study = images_in(tmp_path)
    assert Code.MISPLACED_SLICES in codes(study.notices) and study.status is Status.DEGRADED


def test_the_real_knee_is_whole(real_dicom, tmp_path):
    tally = kneekit.scan(real_dicom / "knee-ge-multiecho", workers=1).tally
    assert list(tally.status.values()) == [Status.OK] and not tally.notices
    (study,) = tally.status
    cached = kneekit.build_cache(real_dicom / "knee-ge-multiecho", tmp_path / "cache", workers=1).tally
    assert cached.status == {study: Status.OK} and not cached.notices
