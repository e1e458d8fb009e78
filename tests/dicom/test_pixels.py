import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom.data import get_testdata_file
from pydicom.encaps import encapsulate, generate_frames

from kneekit.dicom import pixels
from kneekit.dicom.headers import read_frames
from kneekit.notices import Notice
from kneekit.stacks.errors import FileError
from tests.series import write_series


def pixels_of(path, *rows):
    frames = read_frames(str(path))
    if isinstance(frames, Notice):
        raise FileError(frames.detail)
    return frames[0].handle.read(*rows)


@pytest.mark.parametrize(
    "suffix", ["", "_implicit", "_bigendian", "_expb", "_padded", "_RLE", "_jpeg_ls_lossless", "_jp2klossless"]
)
def test_every_encoding_of_one_image_gives_its_pixels_in_native_order(suffix):
    expected = pydicom.dcmread(get_testdata_file("MR_small.dcm")).pixel_array
    path = get_testdata_file(f"MR_small{suffix}.dcm")
    assert np.array_equal(pixels_of(path), expected) and pixels_of(path).dtype.isnative
    assert np.array_equal(pixels_of(path, slice(5, 20)), expected[5:20])


def test_nine_real_encodings_give_the_same_pixels(real_dicom):
    paths = sorted((real_dicom / "transfer-syntaxes").iterdir())
    expected = pydicom.dcmread(paths[0]).pixel_array
    assert [np.array_equal(pixels_of(path), expected) for path in paths] == [True] * 9


@pytest.mark.parametrize(
    ("signed", "bits", "word", "value"),
    [(1, 13, 8191, -1), (0, 12, 0xF005, 5), (1, 16, 0x8000, -32768), (0, 16, 65535, 65535)],
)
def test_only_the_stored_bits_count(tmp_path, signed, bits, word, value):
    (path,) = write_series(
        tmp_path,
        offsets_mm=[0],
        scene=lambda p: np.full(p.shape[:2], word),
        PixelRepresentation=signed,
        BitsStored=bits,
    )
    assert np.unique(pixels_of(path)).tolist() == [value]


@pytest.mark.parametrize("syntax", ["jpeg-lossless", "jpeg-ls", "jpeg-2000", "rle"])
def test_half_a_stream_in_a_well_formed_file_is_refused(make_study, syntax):
    path = make_study(syntax).stacks[0].files[3]
    dataset = pydicom.dcmread(path)
    stream = next(generate_frames(dataset.PixelData, number_of_frames=1))
    dataset.PixelData = encapsulate([stream[: len(stream) // 4 * 2]])
    dataset.save_as(path)
    with pytest.raises(FileError, match="is damaged"):
        pixels_of(path)


def test_a_stream_larger_than_its_header_says_is_refused(make_study):
    path = make_study("jpeg-ls").stacks[0].files[0]
    dataset = pydicom.dcmread(path)
    dataset.Rows = 8
    dataset.save_as(path)
    with pytest.raises(FileError, match="is damaged"):
        pixels_of(path)


def test_a_file_that_shrinks_after_its_header_was_read_is_refused(tmp_path):
    (path,) = write_series(tmp_path, offsets_mm=[0])
    (frame,) = read_frames(str(path))
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(FileError, match="cut short"):
        frame.handle.read()


@pytest.mark.parametrize("fragments", [1, 3])
@pytest.mark.parametrize(
    ("signed", "stored", "allocated"), [(0, 12, 16), (1, 12, 16), (1, 16, 16), (0, 8, 8), (1, 8, 8)]
)
def test_the_short_way_through_jpeg_lossless_agrees_with_pydicoms(
    make_study, monkeypatch, signed, stored, allocated, fragments
):
    path = make_study("jpeg-lossless").stacks[0].files[0]
    dataset = pydicom.dcmread(path)
    words = np.random.default_rng(0).integers(2**stored, size=(dataset.Rows, dataset.Columns))
    stream = imagecodecs.jpeg8_encode(words.astype(f"u{allocated // 8}"), lossless=True, bitspersample=stored)
    dataset.PixelData = encapsulate([bytes(stream)], fragments, has_bot=fragments > 1)
    dataset.PixelRepresentation, dataset.BitsStored, dataset.BitsAllocated = signed, stored, allocated
    dataset.save_as(path)
    short = pixels_of(path)
    assert np.array_equal(short, words - signed * 2**stored * (words >= 2 ** (stored - 1)))
    monkeypatch.setattr(pixels, "_JPEG_LOSSLESS", ())
    np.testing.assert_array_equal(short, pixels_of(path), strict=True)
