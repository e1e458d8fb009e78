import shutil

import numpy as np
import pydicom
import pytest
from pydicom.uid import RLELossless

import kneekit
from kneekit.cache.entry import StudyFile
from kneekit.imaging.content import content_keys
from tests.support import MICRO, REPOSITORY


def test_a_scan_is_known_under_new_identifiers_another_encoding_and_with_a_series_missing(own_corpus, tmp_path):
    original = sorted((own_corpus / "test_series").iterdir())[0]
    data = shutil.copytree(own_corpus / "test_series", tmp_path / "export")
    first = kneekit.scan(original, workers=1).stacks
    left_out = next(stack.series_uid for stack in first if stack.slot)
    for number, path in enumerate(path for path in original.rglob("*") if path.is_file()):
        file = pydicom.dcmread(path)
        if file.SeriesInstanceUID != left_out:
            file.StudyInstanceUID, file.PatientID = "9.9", "another"
            file.SeriesInstanceUID = f"9.9.{file.SeriesInstanceUID[-20:].replace('.', '1').lstrip('0')}"
            file.compress(RLELossless, file.pixel_array)
            file.save_as(data / f"{number}.dcm")
    kneekit.build_cache(data, tmp_path / "cache", recipe="tiny", overrides=MICRO, workers=1)
    cache = kneekit.open_cache(tmp_path / "cache")
    assert [uid for uid in cache if set(cache.content_keys(uid)) & set(cache.content_keys("9.9"))] == sorted(
        [original.name, "9.9"]
    )


def test_different_scans_share_no_key_and_no_pixel_is_read_for_them(cache_dir, monkeypatch):
    cache = kneekit.open_cache(cache_dir)
    decoded = {uid: study.content_keys for uid, study in cache.items()}
    monkeypatch.setattr(StudyFile, "load", None)
    assert {uid: cache.content_keys(uid) for uid in cache} == decoded
    keys = [key for own in decoded.values() for key in own]
    assert len(set(keys)) == len(keys) == sum(len(cache.facts(uid).slots) for uid in cache)


def test_a_cache_of_format_1_has_keys_too():
    cache = kneekit.open_cache(REPOSITORY / "fixtures" / "stored" / "v1" / "cache")
    assert all(len(cache.content_keys(uid)) == len(study.pixels) for uid, study in cache.items())


@pytest.mark.parametrize("square", [0, 255])
def test_a_blank_or_a_placeholder_has_no_key(square):
    volume = np.zeros((4, 32, 32), np.uint8)
    volume[:, 8:20, 8:20] = square
    assert content_keys([volume]) == ()
