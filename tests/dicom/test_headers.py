import struct
import tracemalloc
import zlib

import numpy as np
import pydicom
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom.data import get_testdata_file
from pydicom.datadict import dictionary_VR, tag_for_keyword

from kneekit.dicom import fallback, tags
from kneekit.dicom.elements import BLOCK_BYTES
from kneekit.dicom.headers import frames_of, read_frames
from kneekit.dicom.scanner import scan_file
from kneekit.notices import Code, Notice
from kneekit.stacks.errors import FileError
from kneekit.testing.strategies import quirk_sets
from tests.series import write_series

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydicom")


def scanned(path):
    with path.open("rb", buffering=0) as file:
        scan = scan_file(file, path.stat().st_size)
    return scan and scan.raw


def outcome(path, read):
    try:
        return frames_of(str(path), read())
    except FileError as error:
        return str(error)


def one_file(folder, **elements):
    return write_series(folder, offsets_mm=[0], shape=(8, 8), **elements)[0]


@pytest.fixture(scope="module")
def samples(make_study):
    quirks = [("full-headers", "siemens"), ("full-headers", "implicit"), ("full-headers", "jpeg-lossless")]
    quirks += [("big-endian",), ("deflated",), ("enhanced",)]
    return [make_study(*own).stacks[0].files[0].read_bytes() for own in quirks]


@pytest.mark.parametrize("keyword", [keyword for keyword in tags.WANTED if keyword not in tags.PRIVATE])
def test_each_wanted_tag_is_the_dictionarys(keyword):
    assert tags.WANTED[keyword] == tag_for_keyword(keyword)
    assert tags.BINARY.get(keyword) == {"US": "H", "US or SS": "H", "UL": "I", "FD": "d"}.get(dictionary_VR(keyword))


@settings(max_examples=12)
@given(quirks=quirk_sets(), implicit=st.booleans())
def test_the_scanner_agrees_with_pydicom_on_every_file_it_accepts(make_study, quirks, implicit):
    study = make_study(*(quirks or ("full-headers", "implicit" if implicit else "rle")))
    for path in sorted(path for path in study.folder.rglob("*") if path.is_file())[::5]:
        if (raw := scanned(path)) is not None:
            assert outcome(path, lambda raw=raw: raw) == outcome(path, lambda path=path: fallback.parse_file(str(path)))


def test_the_scanner_takes_plain_files_and_leaves_the_rest(samples, tmp_path):
    taken = []
    for content in samples:
        (tmp_path / "x").write_bytes(content)
        taken.append(scanned(tmp_path / "x") is not None)
    assert taken == [True, True, True, True, False, True]


@pytest.mark.parametrize("vendor", ["siemens", "philips"])  # which state their sequences' lengths, and do not
@pytest.mark.parametrize("syntax", [(), ("implicit",), ("big-endian",), ("jpeg-lossless",)], ids=str)
def test_enhanced_files_are_scanned_as_pydicom_reads_them(make_study, vendor, syntax):
    path = make_study("enhanced", vendor, *syntax).stacks[0].files[0]
    assert len(scanned(path).frames) > 1
    assert frames_of("", scanned(path)) == frames_of("", fallback.parse_file(str(path)))


@pytest.mark.parametrize("padding", range(BLOCK_BYTES - 700, BLOCK_BYTES - 300, 14))
def test_elements_that_straddle_a_block_are_read_whole(tmp_path, padding):
    path = one_file(tmp_path)
    dataset = pydicom.dcmread(path)
    dataset.add_new(0x00091010, "OB", bytes(padding))
    dataset.save_as(path)
    assert frames_of(str(path), scanned(path)) == frames_of(str(path), fallback.parse_file(str(path)))


@pytest.mark.parametrize("implicit", [False, True])
@pytest.mark.parametrize("undefined", [False, True])
def test_tags_inside_sequences_are_not_the_images_own(tmp_path, implicit, undefined):
    path = one_file(tmp_path)
    dataset, icon = pydicom.dcmread(path), pydicom.Dataset()
    icon.Rows, icon.Columns, icon.BitsAllocated, icon.SeriesInstanceUID, icon.PixelData = 2, 2, 8, "9.9", bytes(4)
    icon.is_undefined_length_sequence_item = undefined
    dataset.IconImageSequence = [icon]
    dataset["IconImageSequence"].is_undefined_length = undefined
    dataset.file_meta.TransferSyntaxUID = tags.IMPLICIT_LITTLE if implicit else tags.EXPLICIT_LITTLE
    dataset.save_as(path)
    assert frames_of(str(path), scanned(path)) == frames_of(str(path), fallback.parse_file(str(path)))
    (frame,) = read_frames(str(path))
    assert (frame.grid.rows, frame.acquisition.series_uid) == (8, "1.2.3.1")


def test_no_truncation_passes_for_a_whole_file(samples, tmp_path):
    path = tmp_path / "cut.dcm"
    for content in samples:
        for length in [*range(0, min(len(content), 3000) - 20, 41), len(content) // 2, len(content) - 9]:
            path.write_bytes(content[:length])
            result = read_frames(str(path))
            assert isinstance(result, Notice) and result.code == Code.BAD_FILE, (length, result)


@pytest.mark.slow
def test_mutated_files_give_frames_or_a_notice_within_bounded_memory(samples, tmp_path):
    rng, path, accepted = np.random.default_rng(0), tmp_path / "mutant.dcm", 0
    words = [b"\xff\xff\xff\xff", b"\xf0\xff\xff\x7f", b"\xfe\xff\x00\xe0", b"\xfe\xff\xdd\xe0", b"SQ\0\0", bytes(4)]
    path.write_bytes(samples[2])
    read_frames(str(path))[0].handle.read()  # the imports are not the file's doing
    tracemalloc.start()
    for trial in range(900):
        content = bytearray(samples[trial % 3 if trial % 10 else trial // 10 % len(samples)])
        header = max(content.rfind(b"\xe0\x7f\x10\x00"), 1500) + 60
        for at in rng.integers(128, header, rng.integers(1, 4)):
            content[at : at + 4] = words[rng.integers(len(words))] if rng.random() < 0.6 else rng.bytes(4)
        path.write_bytes(content)
        if not isinstance(frames := read_frames(str(path)), Notice):
            accepted += 1
            try:
                assert frames[0].handle.read().shape == (frames[0].grid.rows, frames[0].grid.columns)
            except FileError:
                accepted -= 1
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 100 < accepted < 850
    assert peak < 50 * 2**20


@pytest.mark.parametrize(
    ("elements", "said"),
    [
        ({"Rows": 65535, "Columns": 65535}, "the limit is 8192 a side"),
        ({"NumberOfFrames": 2_000_000_000}, "the limit is 20000"),
        ({"Rows": 8000, "Columns": 8000}, "holds 128 of its 128000000 bytes"),
        ({"PixelData": bytes(64)}, "holds 64 of its 128 bytes"),
        ({"SeriesInstanceUID": None}, "no series UID"),
        ({"BitsAllocated": 12}, "8, 16 and 32 bits can be read"),
    ],
)
def test_impossible_headers_are_refused(tmp_path, elements, said):
    notice = read_frames(str(one_file(tmp_path, **elements)))
    assert notice.code == Code.BAD_FILE and said in notice.detail


def test_a_file_that_inflates_past_the_limit_is_refused(samples, tmp_path, monkeypatch):
    monkeypatch.setattr(fallback, "MAX_INFLATED_BYTES", 2**20)
    body = 144 + struct.unpack_from("<I", samples[4], 140)[0]
    (tmp_path / "bomb").write_bytes(samples[4][:body] + zlib.compress(bytes(2**24), wbits=-15))
    assert "inflates past the limit of 1 MB" in read_frames(str(tmp_path / "bomb")).detail


@pytest.mark.parametrize(
    ("name", "content", "code"),
    [
        ("notes.txt", b"hello", Code.NOT_DICOM),
        ("._slice.dcm", b"\0\x05\x16\x07", Code.NOT_DICOM),
        ("slice.dcm", b"<html>404</html>", Code.BAD_FILE),
        ("IM0001", bytes(500), Code.BAD_FILE),
    ],
)
def test_other_files_are_told_from_damaged_slices(tmp_path, name, content, code):
    (tmp_path / name).write_bytes(content)
    assert read_frames(str(tmp_path / name)).code == code


@pytest.mark.parametrize("name", ["CT_small.dcm", "rtplan.dcm", "SC_rgb_small_odd.dcm"])
def test_sound_files_of_other_kinds_are_not_called_damaged(name):
    assert read_frames(get_testdata_file(name)).code == Code.NOT_MR


def test_a_file_without_a_preamble_is_read(tmp_path):
    path = one_file(tmp_path)
    expected, dataset = read_frames(str(path))[0].handle.read(), pydicom.dcmread(path)
    del dataset.file_meta
    dataset.preamble = None
    dataset.save_as(path, implicit_vr=True, little_endian=True)
    assert np.array_equal(read_frames(str(path))[0].handle.read(), expected)


@pytest.mark.parametrize(
    ("character_set", "description"),
    [("ISO_IR 192", "ΔΕΞΙ ΓΟΝΑΤΟ"), ("ISO_IR 126", "ΔΕΞΙ"), ("ISO_IR 144", "коляно"), ("ISO_IR 148", "SAĞ DİZ")],
)
def test_descriptions_follow_the_character_set(tmp_path, character_set, description):
    path = one_file(tmp_path, SpecificCharacterSet=character_set, SeriesDescription=description)
    assert read_frames(str(path))[0].acquisition.description == description


def test_an_empty_zero_or_impossible_value_is_a_missing_one(tmp_path):
    path = one_file(tmp_path, InversionTime=0, Laterality="", PixelSpacing=[0, 0], ImageOrientationPatient=[0] * 6)
    path.write_bytes(path.read_bytes().replace(b"3000", b"fast"))
    (frame,) = read_frames(str(path))
    assert (frame.acquisition.ti_ms, frame.acquisition.tr_ms, frame.grid.spacing_mm, frame.grid.axes_lps) == (None,) * 4
    assert not frame.acquisition.laterality
