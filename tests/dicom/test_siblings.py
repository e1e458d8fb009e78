"""A header that is read by its likeness to another must give what pydicom gives."""

import io

import numpy as np
import pydicom
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kneekit.dicom import fallback, siblings, tags
from kneekit.dicom.headers import frames_of
from kneekit.dicom.scanner import scan_file
from kneekit.dicom.siblings import SiblingScanner
from kneekit.stacks.errors import FileError
from kneekit.testing.strategies import quirk_sets
from tests.series import rewrite, write_series

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydicom")

SYNTAXES = ["explicit", "implicit", "big-endian", "jpeg-lossless"]


def through(scanner, content):
    return scanner.read(io.BytesIO(content), len(content))


def outcome(path, read):
    """The frames in a file, or why it has none."""
    try:
        return frames_of(str(path), read())
    except FileError as error:
        return str(error)


def assert_like_pydicom(scanner, paths):
    """Returns how many of the files the scanner took."""
    taken = {path: raw for path in paths if (raw := through(scanner, path.read_bytes()))}
    for path, raw in taken.items():
        assert outcome(path, lambda raw=raw: raw) == outcome(path, lambda path=path: fallback.parse_file(str(path)))
    return len(taken)


@pytest.fixture
def scans(monkeypatch):
    """The files that have been scanned in full."""
    scanned = []
    monkeypatch.setattr(siblings, "scan_file", lambda file, size: scanned.append(file) or scan_file(file, size))
    return scanned


def full_study(make_study, syntax, *quirks):
    return make_study("full-headers", *quirks, *({syntax} - {"explicit"}))


@settings(max_examples=12)
@given(quirks=quirk_sets(), seed=st.integers(0, 99))
def test_files_in_any_order_agree_with_pydicom(make_study, quirks, seed):
    paths = sorted(path for path in make_study(*quirks).folder.rglob("*") if path.is_file())
    assert_like_pydicom(SiblingScanner(), np.random.default_rng(seed).permutation(paths)[:40])


@pytest.mark.parametrize("syntax", SYNTAXES)
def test_a_series_is_scanned_once_even_if_its_files_are_mixed_with_others(make_study, scans, syntax):
    study = full_study(make_study, syntax)
    paths = [path for files in zip(*(stack.files[:8] for stack in study.stacks), strict=True) for path in files]
    assert assert_like_pydicom(SiblingScanner(), paths) == len(paths)
    assert len(scans) <= 2 * len(study.stacks)  # the second file of each shows which values vary


def test_the_real_knee_agrees_with_pydicom_after_a_few_scans(real_dicom, scans):
    paths = sorted((real_dicom / "knee-ge-multiecho").iterdir())
    assert assert_like_pydicom(SiblingScanner(), paths) == 192
    assert len(scans) <= 4


@pytest.mark.parametrize("syntax", SYNTAXES)
@pytest.mark.parametrize("vendor", ["siemens", "philips"])
def test_a_damaged_sibling_is_read_as_it_would_be_alone(make_study, tmp_path, scans, syntax, vendor):
    first, second, third = (path.read_bytes() for path in full_study(make_study, syntax, vendor).stacks[0].files[:3])
    rng, path, fitted = np.random.default_rng(0), tmp_path / "mutant.dcm", 0
    header_bytes = through(SiblingScanner(), third).payload.offset
    for trial in range(150):
        scanner, content = SiblingScanner(), bytearray(third)
        assert through(scanner, first) and through(scanner, second)
        at = int(rng.integers(128, header_bytes if trial % 2 else 900))
        if trial % 10 == 0:
            del content[at:]
        else:
            content[at] = rng.choice([0, 2, 255, content[at] ^ 1])
        scans.clear()
        raw, alone = through(scanner, bytes(content)), scan_file(io.BytesIO(content), len(content))
        fitted += not scans
        if alone:
            assert raw._replace(kin=None) == alone.raw
        elif raw:  # only the length of the file meta group is wrong, and pydicom ignores that too
            path.write_bytes(content)
            assert frames_of("", raw) == frames_of("", fallback.parse_file(str(path)))
    assert 5 < fitted < 145


CHANGES = {
    "PatientID": "someone else",
    "StudyInstanceUID": "9.8.7",
    "Rows": 4,
    "PixelRepresentation": 1,
    "RescaleSlope": 2,
    "SeriesDescription": "x" * 64,
    "ImageType": ["LONG" * 4] * 40,
    "Laterality": "R",
}


@pytest.mark.parametrize("keyword", CHANGES)
@pytest.mark.parametrize("syntax", [tags.EXPLICIT_LITTLE, tags.IMPLICIT_LITTLE, tags.EXPLICIT_BIG])
def test_a_value_that_changes_within_a_series_is_seen_in_every_file(tmp_path, keyword, syntax):
    usual = {"PatientID": "one", "RescaleSlope": 1, "SeriesDescription": "sag", "ImageType": "M"}
    paths = write_series(
        tmp_path,
        offsets_mm=range(7),
        shape=(8, 8),
        each=lambda index: {keyword: CHANGES[keyword]} if index in (2, 4, 5) else {},
        **usual,
    )
    for path in paths:
        dataset = pydicom.dcmread(path)
        list(dataset.iterall())
        dataset.file_meta.TransferSyntaxUID = syntax
        coding = {"implicit_vr": syntax == tags.IMPLICIT_LITTLE, "little_endian": syntax != tags.EXPLICIT_BIG}
        pydicom.dcmwrite(path, dataset, force_encoding=True, **coding)
    assert assert_like_pydicom(SiblingScanner(), paths) == len(paths)


@pytest.mark.parametrize("undefined", [False, True])
def test_a_varying_tag_inside_a_sequence_is_not_the_images_own(tmp_path, scans, undefined):
    def add_reference(dataset):
        item = pydicom.Dataset()
        item.SOPInstanceUID, item.InstanceNumber = f"7.{dataset.InstanceNumber}", 1000 + dataset.InstanceNumber
        item.is_undefined_length_sequence_item = undefined
        dataset.RequestAttributesSequence = [item]
        dataset["RequestAttributesSequence"].is_undefined_length = undefined

    paths = write_series(tmp_path, shape=(8, 8))
    rewrite(paths, add_reference)
    assert assert_like_pydicom(SiblingScanner(), paths) == len(paths)
    assert len(scans) <= 2


@pytest.mark.parametrize("block_bytes", [*range(7000, 7800, 80), 100_000])
def test_a_vendors_block_of_any_length_is_stepped_over(tmp_path, scans, block_bytes):
    paths = write_series(tmp_path, shape=(8, 8))
    rewrite(paths, lambda dataset: dataset.add_new(0x00191010, "OB", bytes(block_bytes + 8 * dataset.InstanceNumber)))
    assert assert_like_pydicom(SiblingScanner(), paths) == len(paths)
    assert len(scans) == 1


def test_only_the_latest_series_are_remembered(tmp_path, monkeypatch):
    monkeypatch.setattr(siblings, "MAX_SERIES", 3)
    scanner = SiblingScanner()
    paths = write_series(tmp_path, shape=(8, 8), each=lambda index: {"SeriesInstanceUID": f"4.{index}"})
    assert assert_like_pydicom(scanner, paths) == len(paths)
    assert len(scanner._patterns) <= 3
