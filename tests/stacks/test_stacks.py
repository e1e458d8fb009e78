import shutil

import numpy as np
import pytest

from kneekit.notices import Code
from kneekit.tables.competition import SeriesHint
from kneekit.vocabulary import Plane
from tests.series import ORIENTATIONS, STUDY, study_in, write_series
from tests.support import codes

NO_GEOMETRY = {"ImagePositionPatient": None, "ImageOrientationPatient": None}


def paths_of(stack):
    return [frame.path for frame in stack.frames]


@pytest.mark.parametrize("number", [lambda i: None, lambda i: 1, lambda i: 20 - i, lambda i: i * 7 % 12])
@pytest.mark.parametrize("plane", ORIENTATIONS)
def test_order_comes_from_position_whatever_the_numbers(tmp_path, plane, number):
    paths = write_series(tmp_path, plane, each=lambda index: {"InstanceNumber": number(index), "SliceLocation": -index})
    (stack,) = study_in(tmp_path).stacks
    assert paths != sorted(paths)
    assert (paths_of(stack), stack.plane, stack.notices) == (list(map(str, paths)), plane, ())


def test_the_step_comes_from_the_positions(tmp_path):
    write_series(tmp_path, offsets_mm=np.arange(6) * 3.8, SliceThickness=3, SpacingBetweenSlices=-3)
    assert study_in(tmp_path).stacks[0].step_mm == pytest.approx(3.8)


def test_a_gap_is_reported_and_does_not_change_the_step(tmp_path):
    write_series(tmp_path, offsets_mm=[0, 3, 9, 12])
    (stack,) = study_in(tmp_path).stacks
    assert (stack.step_mm, codes(stack.notices)) == (3, [Code.GAP])


def test_rounding_noise_does_not_split_a_stack(tmp_path):
    jitter = {"EchoTime": 35.2, "ImageOrientationPatient": [1e-6, 1, 0, 0, 1e-6, -1], "ImageType": ["ORIGINAL", "NORM"]}
    write_series(tmp_path, each=lambda index: jitter if index % 2 else {"AcquisitionNumber": 2})
    (stack,) = study_in(tmp_path).stacks
    assert (len(stack.frames), stack.notices) == (12, ())


@pytest.mark.parametrize(
    "second", [{"EchoTime": 90}, {"EchoNumbers": 1}, {"AcquisitionNumber": 2}, {"TemporalPositionIdentifier": 2}]
)
def test_two_passes_that_can_be_told_apart_are_two_stacks(tmp_path, second):
    first = {"EchoNumbers": 0, "AcquisitionNumber": 1, "TemporalPositionIdentifier": 1}
    passes = [write_series(tmp_path, **first), write_series(tmp_path, **first | second)]
    assert [paths_of(stack) for stack in study_in(tmp_path).stacks] == [list(map(str, own)) for own in passes]


def test_repeats_that_cannot_be_told_apart_are_reported_and_never_interleaved(tmp_path):
    first = write_series(tmp_path)
    write_series(tmp_path, each=lambda index: {"InstanceNumber": 13 + index})
    (stack,) = study_in(tmp_path).stacks
    assert (paths_of(stack), codes(stack.notices)) == (list(map(str, first)), [Code.DUPLICATE_SLICE])


@pytest.mark.parametrize("stray", [{"plane": "Axial"}, {"shape": (20, 20)}, {"centre_mm": (400, 0, 0)}, NO_GEOMETRY])
def test_a_stray_is_named_and_left_out(tmp_path, stray):
    write_series(tmp_path)
    (path,) = write_series(tmp_path, offsets_mm=[0], **stray)
    (stack,) = study_in(tmp_path).stacks
    assert (len(stack.frames), [(n.code, n.where) for n in stack.notices]) == (12, [(Code.STRAY_SLICE, str(path))])


@pytest.mark.parametrize(("planes", "slices", "usable"), [(3, 3, False), (3, 15, False), (2, 5, False), (2, 12, True)])
def test_several_short_planes_in_one_series_are_a_localiser(tmp_path, planes, slices, usable):
    for plane in list(ORIENTATIONS)[:planes]:
        write_series(tmp_path, plane, offsets_mm=np.arange(slices) * 5, shape=(8, 8))
    assert [stack.usable for stack in study_in(tmp_path).stacks] == [usable] * planes


def test_the_nearest_plane_is_taken_and_a_strong_tilt_is_reported(tmp_path):
    cos, sin = np.cos(np.radians(40)), np.sin(np.radians(40))
    write_series(tmp_path, orientation=(-sin, cos, 0, 0, 0, -1), SeriesDescription="cor")
    (stack,) = study_in(tmp_path).stacks
    assert (stack.plane, codes(stack.notices), round(stack.step_mm, 3)) == (Plane.SAGITTAL, [Code.STRONG_TILT], 8)


def test_without_geometry_numbers_order_the_slices_and_the_table_gives_the_plane(tmp_path):
    paths = write_series(tmp_path, **NO_GEOMETRY)
    (stack,) = study_in(tmp_path, {f"{STUDY}.1": SeriesHint(Plane.CORONAL)}).stacks
    assert (paths_of(stack), stack.plane, stack.step_mm) == (list(map(str, paths)), Plane.CORONAL, None)
    assert codes(stack.notices) == [Code.NO_GEOMETRY, Code.SERIES_TABLE_USED]
    assert codes(study_in(tmp_path).stacks[0].notices)[0] == Code.NO_PLANE


def test_slices_that_nothing_orders_fill_no_slot(tmp_path):
    write_series(tmp_path, InstanceNumber=1, SeriesDescription="sag pd", **NO_GEOMETRY)
    assert not study_in(tmp_path).stacks[0].usable


def test_stack_ids_survive_renaming(tmp_path):
    write_series(tmp_path / "a", EchoTime=90)
    write_series(tmp_path / "a", EchoTime=15)
    (tmp_path / "b").mkdir()
    for index, path in enumerate(sorted((tmp_path / "a").iterdir(), reverse=True)):
        shutil.copy(path, tmp_path / "b" / f"IM{index}")
    for folder in "ab":
        found = [(stack.id, stack.acquisition.te_ms) for stack in study_in(tmp_path / folder).stacks]
        assert found == [("1.2.3.1#1", 15), ("1.2.3.1#2", 90)]


def test_another_studys_file_is_left_out(tmp_path):
    write_series(tmp_path)
    write_series(tmp_path, number=2, offsets_mm=[0], StudyInstanceUID="9.9")
    study = study_in(tmp_path)
    assert (len(study.stacks), codes(study.notices)) == (1, [Code.FOREIGN_FILE])
