"""A mended misread reaches the entries that older rules made."""

import numpy as np
import pytest

import kneekit
from kneekit.cache import entry
from kneekit.notices import Status
from tests.series import STUDY, rewrite, write_series
from tests.support import MICRO

# Each is put on the axial series after it has been cached, as if the rules of that time had not seen it.
UNSEEN = {
    "incomplete": ({"ImagesInAcquisition": 24}, Status.DEGRADED, 2),
    "subtraction": ({"ImageType": ["DERIVED", "PRIMARY", "SUB"]}, Status.OK, 1),
    "stripes": ({"Rows": 32, "Columns": 32}, Status.DEGRADED, 1),
}


def build(folder):
    return kneekit.build_cache(folder / "data", folder / "cache", recipe="tiny", overrides=MICRO, workers=1)


@pytest.fixture
def axial_files(tmp_path, monkeypatch):
    """Of one of two studies that were cached under older rules."""
    write_series(tmp_path / "data" / "other", StudyInstanceUID="2.2")
    write_series(tmp_path / "data" / "own", PatientID="A")
    paths = write_series(tmp_path / "data" / "own", "Axial", number=2)
    with monkeypatch.context() as earlier:
        earlier.setattr(entry, "READING_RULES", 0)
        build(tmp_path)
    return paths


def test_sound_files_are_read_once_more_to_the_same_pixels(tmp_path, axial_files):
    before = {name: np.array(pixels) for name, pixels in kneekit.open_cache(tmp_path / "cache")[STUDY].pixels.items()}
    assert [build(tmp_path).outcomes for _ in range(2)] == [{"rebuilt": 2}, {"reused": 2}]
    np.testing.assert_equal(dict(kneekit.open_cache(tmp_path / "cache")[STUDY].pixels), before)


@pytest.mark.parametrize("fault", UNSEEN)
def test_a_new_doubt_is_no_reason_to_keep_the_misread(tmp_path, axial_files, fault):
    header, status, slots = UNSEEN[fault]
    rewrite(axial_files, lambda dataset: dataset.update(header))
    assert build(tmp_path).outcomes == {"rebuilt": 2}
    study = kneekit.open_cache(tmp_path / "cache")[STUDY]
    assert (study.status, len(study.slots)) == (status, slots)


def test_a_study_that_is_now_refused_leaves_the_cache_for_good(tmp_path, axial_files):
    rewrite(axial_files, lambda dataset: dataset.update({"PatientID": "B"}))
    for _ in range(2):
        assert build(tmp_path).tally.status[STUDY] is Status.FAILED
        assert list(kneekit.open_cache(tmp_path / "cache")) == ["2.2"]
