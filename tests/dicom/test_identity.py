"""UIDs are checked against geometry, the patient and the pixels."""

import numpy as np
import pytest

import kneekit
from kneekit.errors import DataError
from kneekit.notices import Code, Status
from kneekit.tables.competition import SeriesHint
from tests.series import ORIENTATIONS, ball, images_in, study_in, volume_in, write_series
from tests.support import codes

OFFSETS_MM = np.arange(-5.5, 6) * 8


def lengths(folder):
    return [len(stack.frames) for stack in study_in(folder).stacks]


@pytest.mark.parametrize(
    "broken",
    [
        lambda index: {"SeriesInstanceUID": f"7.{index}", "SeriesNumber": 4},
        lambda index: {"SeriesInstanceUID": f"7.{index}"},
        lambda index: {"SeriesInstanceUID": f"7.{index}", "SeriesNumber": 10 + index},
        lambda index: {"SeriesInstanceUID": f"7.{index // 5}", "SeriesNumber": 4},
    ],
)
def test_a_series_under_several_uids_is_joined(tmp_path, broken):
    write_series(tmp_path / "plain")
    write_series(tmp_path / "broken", each=broken)
    write_series(tmp_path / "broken", "Coronal", number=2, SeriesNumber=2)
    study = images_in(tmp_path / "broken")
    assert (codes(study.notices), study.status) == ([Code.SERIES_JOINED], Status.OK)
    assert np.array_equal(study.pixels["SAG_FLUID_FS"], volume_in(tmp_path / "plain"))


def test_unnumbered_slices_of_three_planes_are_not_taken_for_a_localiser(tmp_path):
    for number, plane in enumerate(ORIENTATIONS):
        write_series(tmp_path, plane, each=lambda index, n=number: {"SeriesInstanceUID": f"7.{n}.{index}"})
    assert len(images_in(tmp_path).slots) == 3


@pytest.mark.parametrize("shift_mm", [0, 0.4, 4])
def test_a_series_that_was_scanned_twice_is_not_joined(tmp_path, shift_mm):
    for number in (1, 2):
        write_series(tmp_path, number=number, offsets_mm=OFFSETS_MM + number * shift_mm, SliceThickness=7)
    assert lengths(tmp_path) == [12, 12]


def test_a_study_uid_for_each_file_is_named_as_the_cause(tmp_path):
    write_series(tmp_path / "data", each=lambda index: {"StudyInstanceUID": f"8.{index}"})
    with pytest.raises(DataError, match="a StudyInstanceUID of its own"):
        study_in(tmp_path / "data")
    with pytest.raises(DataError, match="a StudyInstanceUID of its own"):
        kneekit.build_cache(tmp_path / "data", tmp_path / "cache", workers=1)


def test_slices_under_another_study_uid_are_missed(tmp_path):
    write_series(tmp_path, each=lambda index: {"StudyInstanceUID": "8.1"} if index > 9 else {})
    assert images_in(tmp_path).status is Status.DEGRADED


def test_a_listed_series_under_another_study_uid_is_missed(tmp_path):
    write_series(tmp_path / "1.2.3.1")
    write_series(tmp_path / "1.2.3.2", number=2, StudyInstanceUID="8.1")
    assert Code.STACK_LOST in codes(study_in(tmp_path, dict.fromkeys(("1.2.3.1", "1.2.3.2"), SeriesHint())).notices)


@pytest.mark.parametrize(
    ("tag", "values"),
    [("PatientID", ("A1", "A2")), ("PatientName", ("A^B", "C^D")), ("PatientBirthDate", ("19700101", "19810202"))],
)
def test_two_people_are_never_one_study(tmp_path, tag, values):
    for number, value in enumerate(values):
        write_series(tmp_path, number=number, **{tag: value})
    with pytest.raises(DataError, match=f"2 different values of {tag}"):
        study_in(tmp_path)


def test_one_person_spelt_in_two_ways_is_one_person(tmp_path):
    write_series(tmp_path, PatientID="0042", PatientName="DOE^JANE^^", PatientBirthDate="19700101")
    write_series(tmp_path, "Coronal", number=2, PatientID="42", PatientName="Doe^Jane")
    assert images_in(tmp_path).status is Status.OK


def test_two_visits_under_one_uid_are_flagged(tmp_path):
    write_series(tmp_path, StudyDate="20200101")
    write_series(tmp_path, "Coronal", number=2, StudyDate="20210101")
    assert codes(images_in(tmp_path).notices) == [Code.MIXED_STUDY]


@pytest.mark.parametrize(
    ("shift_mm", "second"),
    [
        (0.4, {"AcquisitionNumber": 2}),
        (-3, {"AcquisitionNumber": 2}),
        (4, {"AcquisitionNumber": 2}),
        (0.4, {"each": lambda index: {"InstanceNumber": 13 + index}}),
        (0, {"RepetitionTime": 500}),
        (0, {"RepetitionTime": 4500}),
        (0, {"ScanOptions": "PFP"}),
        (0.4, {"ScanOptions": None}),
        (96, {"RepetitionTime": 500}),
    ],
)
def test_two_stacks_in_one_series_are_told_apart(tmp_path, shift_mm, second):
    first = {"AcquisitionNumber": 1, "SliceThickness": 7}
    passes = [
        write_series(tmp_path, **first),
        write_series(tmp_path, offsets_mm=OFFSETS_MM + shift_mm, **first | second),
    ]
    found = [[frame.path for frame in stack.frames] for stack in study_in(tmp_path).stacks]
    assert sorted(found) == sorted(list(map(str, paths)) for paths in passes)


def test_interleaved_acquisitions_stay_one_stack_even_with_a_gap(tmp_path):
    paths = write_series(tmp_path, SliceThickness=7, each=lambda index: {"AcquisitionNumber": 1 + index % 2})
    assert lengths(tmp_path) == [12]
    paths[4].unlink()
    assert lengths(tmp_path) == [11]


@pytest.mark.parametrize(("scene", "status"), [(None, Status.OK), (ball((0, 0, 0), 30), Status.DEGRADED)])
def test_repeats_under_the_same_numbers_are_compared_by_their_pixels(tmp_path, scene, status):
    write_series(tmp_path)
    write_series(tmp_path, scene=scene)
    assert images_in(tmp_path).status is status
