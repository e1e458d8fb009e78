"""A picture that its header describes badly, or in rare elements, gives the right pixels or is refused."""

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import Dataset
from pydicom.encaps import encapsulate
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_sequence

from kneekit.dicom import fallback, tags
from kneekit.dicom.headers import frames_of, read_frames
from kneekit.dicom.scanner import scan_file
from kneekit.notices import Code, Status
from tests.series import compress, images_in, rewrite, study_in, volume_in, write_series
from tests.support import codes

JPEG_LOSSLESS, JPEG_LS, JPEG_2000, JPEG_XL = (f"1.2.840.10008.1.2.4.{number}" for number in (70, 80, 90, 110))
SIGNED = {"PixelRepresentation": 1}


def scene(points):
    """Even values up to 2,000, in a blob and on a slope."""
    blob = 900 * np.exp(-np.sum((points - (10, 20, 30)) ** 2, axis=-1) / 1500)
    return 2 * np.round(blob + 60 + points[..., 2] / 2)


def in_corners(points):
    return np.hypot(points[..., 1], points[..., 2]) > 75


def jpeg(pixels):
    return imagecodecs.jpeg8_encode(pixels, lossless=True, bitspersample=16)


def jpeg_2000(pixels):
    return imagecodecs.jpeg2k_encode(pixels, codecformat="j2k", reversible=True)


def item(**elements):
    dataset = Dataset()
    dataset.update(elements)
    return dataset


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    write_series(folder, scene=scene)
    return volume_in(folder).astype(int)


def assert_same(folder, expected):
    assert images_in(folder).status is Status.OK
    assert np.abs(volume_in(folder) - expected).max() <= 1


@pytest.mark.parametrize(
    ("stored", "header"),
    [
        (lambda v: v * 2.25, {"BitsStored": 12, "HighBit": 11}),
        (lambda v: v * 20, {"BitsStored": 12, "HighBit": 11}),
        (lambda v: v * 2.25, {"BitsStored": 12, "HighBit": 11} | SIGNED),
        (lambda v: v * 16, {"BitsStored": 12, "HighBit": 15}),
        (lambda v: v * 16 + np.random.default_rng(0).integers(16, size=v.shape), {"BitsStored": 12, "HighBit": 15}),
        (lambda v: v + 4096 * np.random.default_rng(0).integers(16, size=v.shape), {"BitsStored": 12, "HighBit": 11}),
        (lambda v: v + 4096 * np.random.default_rng(0).integers(16, size=v.shape), {"BitsStored": 12, "HighBit": 15}),
        (lambda v: v + 4096 * np.pad(np.ones((10, 10)), 15), {"BitsStored": 12, "HighBit": 11}),
        (lambda v: 4095 - v, {"PresentationLUTShape": "INVERSE"}),
        (lambda v: 4095 - v, {"PresentationLUTShape": "INVERSE", "PhotometricInterpretation": "MONOCHROME1"}),
    ],
    ids=["overflow", "far", "signed", "high", "high-junk", "junk", "junk-bit-15", "overlay", "inverse", "inverse-once"],
)
def test_bits_and_polarity(tmp_path, plain, stored, header):
    write_series(tmp_path, scene=lambda points: stored(scene(points)), **header)
    if header.get("PixelRepresentation"):  # where no value passes 4,095, those from 2,048 are negative by the standard
        frame = study_in(tmp_path).stacks[0].frames[7]
        assert frame.handle.read().max() > 4095 and frame.handle.read().min() > 0
    else:
        assert_same(tmp_path, plain)


@pytest.mark.parametrize(
    ("value", "stated", "header"),
    [(-32768, True, SIGNED), (-32768, False, SIGNED), (-2000, False, SIGNED), (65535, False, {}), (4095, True, {})],
)
@pytest.mark.parametrize("step_mm", [8, 1])
def test_padding_is_left_out_of_the_percentiles_and_is_black(tmp_path, value, stated, header, step_mm):
    offsets_mm = np.arange(12) * step_mm
    write_series(tmp_path / "plain", scene=scene, offsets_mm=offsets_mm)
    paths = write_series(
        tmp_path / "padded", scene=lambda p: np.where(in_corners(p), value, scene(p)), offsets_mm=offsets_mm, **header
    )
    if stated:
        rewrite(paths, lambda dataset: dataset.add_new("PixelPaddingValue", "SS" if header else "US", value))
    found, expected = volume_in(tmp_path / "padded"), volume_in(tmp_path / "plain").astype(int)
    assert np.abs(found - expected)[:, 12:-12, 12:-12].max() <= 4 and not found[:, 0, 0].any()


def test_a_padding_value_of_zero_changes_nothing(tmp_path):
    paths = write_series(tmp_path, scene=lambda points: scene(points) * ~in_corners(points))
    expected = volume_in(tmp_path)
    rewrite(paths, lambda dataset: dataset.add_new("PixelPaddingValue", "US", 0))
    assert np.array_equal(volume_in(tmp_path), expected)


@pytest.mark.parametrize("vr", ["OW", "US"])
def test_a_modality_lut_is_applied(tmp_path, plain, vr):
    entries = np.arange(2100, dtype="<u2")[::-1]
    table = item(LUTDescriptor=[len(entries), 50, 16])
    table["LUTDescriptor"].VR = "US"
    table.add_new("LUTData", vr, entries.tobytes() if vr == "OW" else entries.tolist())
    write_series(tmp_path, scene=lambda points: 50 + 2099 - scene(points), ModalityLUTSequence=[table])
    assert_same(tmp_path, plain)


@pytest.mark.parametrize("undefined_length", [False, True])
@pytest.mark.parametrize("syntax", [tags.EXPLICIT_LITTLE, tags.IMPLICIT_LITTLE])
def test_each_slices_real_world_slope_is_applied(tmp_path, plain, undefined_length, syntax):
    def halve_every_second(dataset):
        slope = 1 + dataset.InstanceNumber % 2
        dataset.PixelData = (dataset.pixel_array // slope).tobytes()
        dataset.RealWorldValueMappingSequence = [item(RealWorldValueIntercept=0.0, RealWorldValueSlope=float(slope))]
        dataset["RealWorldValueMappingSequence"].is_undefined_length = undefined_length
        dataset.file_meta.TransferSyntaxUID = syntax

    paths = write_series(tmp_path, scene=scene)
    rewrite(paths, halve_every_second)
    assert_same(tmp_path, plain)
    with paths[0].open("rb") as file:
        scan = scan_file(file, paths[0].stat().st_size)
    assert frames_of("", scan.raw) == frames_of("", fallback.parse_file(str(paths[0])))


@pytest.mark.parametrize(
    ("encode", "syntax"),
    [
        (lambda pixels: jpeg(pixels) + bytes(40), JPEG_LOSSLESS),
        (lambda pixels: jpeg_2000(pixels) + bytes(4000), JPEG_2000),
        (lambda pixels: imagecodecs.jpegls_encode(pixels) + bytes(100), JPEG_LS),
        (jpeg_2000, tags.EXPLICIT_LITTLE),
        (jpeg, tags.EXPLICIT_LITTLE),
        (jpeg_2000, JPEG_LOSSLESS),
        (lambda pixels: imagecodecs.jpegxl_encode(pixels, lossless=True, effort=1), JPEG_XL),
        (lambda pixels: imagecodecs.jpegxl_encode(pixels, lossless=True, effort=1, bitspersample=12), JPEG_XL),
    ],
)
def test_a_stream_is_decoded_as_what_it_is(tmp_path, plain, encode, syntax):
    compress(write_series(tmp_path, scene=scene), encode, syntax)
    assert_same(tmp_path, plain)


@pytest.mark.parametrize(
    ("header", "said"),
    [
        ({"Rows": 32, "Columns": 32}, "holds 3200 bytes of pixels"),
        ({"Columns": 39}, "call for 3120"),
        ({"BitsAllocated": 8, "BitsStored": 8}, "call for 1600"),
        ({"PixelData": bytes(jpeg_2000(np.zeros((40, 40), np.uint16)))}, "holds a compressed stream"),
    ],
)
def test_plain_pixels_of_another_size_are_refused(tmp_path, header, said):
    (path,) = write_series(tmp_path, offsets_mm=[0], **header)
    assert said in read_frames(str(path)).detail


@pytest.mark.parametrize(
    ("syntax", "fragments", "header", "said"),
    [
        ("1.2.840.10008.1.2.5", [bytes(64)], {"NumberOfFrames": 19_999}, "claims 19999 frames but holds at most 1"),
        ("1.2.840.10008.1.2.5", [bytes(64)], {"Rows": 8192, "Columns": 8192}, "of RLE cannot hold"),
        (JPEG_LOSSLESS, [bytes(jpeg(np.zeros((40, 40), np.uint16)))] * 2, {}, "claims 1 frames but holds 2"),
        (JPEG_LOSSLESS, [bytes(jpeg(np.zeros((20, 80), np.uint16)))], {}, "its stream holds 20 by 80"),
        (JPEG_2000, [bytes(jpeg_2000(np.zeros((50, 50), np.uint16)))], {}, "its stream holds 50 by 50"),
    ],
)
def test_streams_that_cannot_be_the_frames_are_refused_without_decoding(tmp_path, syntax, fragments, header, said):
    def change(dataset):
        dataset.file_meta.TransferSyntaxUID, dataset.PixelData = syntax, encapsulate(fragments)

    paths = write_series(tmp_path, offsets_mm=[0], **header)
    rewrite(paths, change)
    assert said in read_frames(str(paths[0])).detail


@pytest.mark.parametrize("sign", [1, -1])
def test_frames_under_one_position_follow_the_normal_and_are_flagged(tmp_path, plain, sign):
    # The sagittal row direction crossed with the column direction is -x.
    slices = [pydicom.dcmread(path) for path in write_series(tmp_path / "slices", scene=scene)][::-sign]
    whole = slices[0]
    whole.PixelData = b"".join(dataset.PixelData for dataset in slices)
    whole.NumberOfFrames, whole.SpacingBetweenSlices = 12, 8 * sign
    (tmp_path / "one").mkdir()
    whole.save_as(tmp_path / "one" / "frames.dcm")
    assert np.array_equal(volume_in(tmp_path / "one"), plain)
    assert codes(images_in(tmp_path / "one").notices) == [Code.NO_GEOMETRY]


@pytest.mark.parametrize("implicit", [True, False])
def test_long_functional_groups_of_unknown_type_are_read(make_study, implicit):
    path = make_study("enhanced").stacks[0].files[0]
    expected, dataset = read_frames(str(path)), pydicom.dcmread(path)
    groups, buffer = dataset["PerFrameFunctionalGroupsSequence"], DicomBytesIO()
    groups.value[0].add_new(0x52019999, "OB", bytes(70_000))
    buffer.is_little_endian, buffer.is_implicit_VR = True, implicit
    write_sequence(buffer, groups, ["ascii"])
    dataset.add_new(groups.tag, "UN", buffer.getvalue())
    dataset.save_as(path)
    assert b"\x00\x52\x30\x92UN" in path.read_bytes()
    assert [frame.corner_lps_mm for frame in read_frames(str(path))] == [frame.corner_lps_mm for frame in expected]


@pytest.mark.parametrize(
    ("maker", "value", "usable"),
    [("GE MEDICAL SYSTEMS", 0, True), ("GE MEDICAL SYSTEMS", 1, False), ("SIEMENS", 1, True)],
)
def test_ges_private_image_type_marks_a_phase_image(tmp_path, maker, value, usable):
    assert "phase" in pydicom.datadict.private_dictionary_description(tags.PRIVATE["GeImageType"], "GEMS_PARM_01")
    rewrite(write_series(tmp_path, Manufacturer=maker), lambda dataset: dataset.add_new(0x0043102F, "SS", value))
    assert study_in(tmp_path).stacks[0].usable is usable


@pytest.mark.parametrize("nested", [False, True])
def test_siemens_xa_keeps_its_scan_options_in_a_private_element(tmp_path, nested):
    def mark(dataset):
        if nested:
            dataset.add_new(tags.SIEMENS_SEQUENCE, "SQ", [Dataset()])
        (dataset[tags.SIEMENS_SEQUENCE][0] if nested else dataset).add_new(0x0021105C, "CS", ["PFP", "FS"])

    rewrite(write_series(tmp_path, Manufacturer="Siemens Healthineers", ScanOptions=None), mark)
    assert study_in(tmp_path).stacks[0].contrast.fat_suppressed


def test_an_enhanced_inversion_is_read_as_its_classic_twin(tmp_path):
    timing = {"RepetitionTime": 2000, "EchoTime": 12, "ScanningSequence": None, "EchoPulseSequence": "SPIN"}
    write_series(tmp_path, InversionRecovery="YES", InversionTimes=800.0, **timing)
    assert study_in(tmp_path).stacks[0].contrast.weighting == "T1"
