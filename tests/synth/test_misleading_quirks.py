"""The quirks that mislead a reader hold just the evidence that they claim, as pydicom, ITK and dcm2niix find it."""

import json
import subprocess

import dcm2niix
import imagecodecs
import numpy as np
import pydicom
import pytest
import SimpleITK
from pydicom.encaps import generate_frames

import kneekit
from kneekit.testing import read_manifest
from tests.support import rows_of
from tests.synth import oracle


def headers(stack):
    return [pydicom.dcmread(file) for file in stack.files]


def axial(study):
    return next(stack for stack in study.stacks if stack.plane == "Axial")


def differing(first, second):
    """The keywords in which two stacks' first slices differ, apart from those in which any two slices do."""
    one, other = pydicom.dcmread(first.files[0]), pydicom.dcmread(second.files[0])
    keywords = {element.keyword for element in (*one, *other) if one.get(element.tag) != other.get(element.tag)}
    return keywords - {"SOPInstanceUID", "InstanceNumber", "PixelData"}


def itk_pixels(file):
    return SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(file))


def words(header):
    return np.frombuffer(header.PixelData, "<u2")


def test_scattered_uids_are_all_in_the_answers(make_study):
    stack = axial(make_study("series-uid-per-slice"))
    assert sorted(h.SeriesInstanceUID for h in headers(stack)) == sorted([stack.series_uid, *stack.other_series_uids])
    assert len({h.SeriesNumber for h in headers(stack)}) == 1
    study = make_study("study-uid-per-file")
    found = [header.StudyInstanceUID for stack in study.stacks for header in headers(stack)]
    assert sorted(found) == sorted(study.other_study_uids)


def test_two_patients_share_a_study_uid_and_nothing_else(make_study):
    study = make_study("two-patients")
    first, second = (stack for stack in study.stacks if stack.plane == "Axial")
    found = differing(first, second)
    assert {"PatientID", "PatientName", "AccessionNumber"} <= found and "StudyInstanceUID" not in found


@pytest.mark.parametrize(
    ("quirk", "evidence"),
    [
        ("repeat-in-series", {"AcquisitionNumber", "ImagePositionPatient"}),
        ("two-trs-in-series", {"RepetitionTime"}),
        ("two-suppressions-in-series", {"ScanOptions"}),
    ],
)
def test_what_tells_two_stacks_of_one_series_apart(make_study, quirk, evidence):
    assert differing(*make_study(quirk).stacks[-2:]) == evidence


def test_the_repeat_lies_a_little_along_the_normal(make_study):
    first, repeat = (oracle.slices_of(stack)[0] for stack in make_study("repeat-in-series").stacks[-2:])
    moved = repeat.position - first.position
    assert (np.linalg.norm(moved), abs(moved @ np.cross(*first.cosines))) == pytest.approx((0.4, 0.4), abs=1e-4)


@pytest.mark.parametrize(
    ("quirk", "numbers", "count"),
    [
        ("missing-end", range(1, 14), 24),
        ("missing-start", range(12, 25), None),
        ("missing-alternate", range(1, 25, 2), None),
        ("missing-most", range(1, 7), None),
    ],
)
def test_what_shows_that_slices_are_missing(make_study, quirk, numbers, count):
    found = headers(make_study(quirk).stacks[-1])
    assert [header.InstanceNumber for header in found] == list(numbers)
    assert {(header.get("ImagesInAcquisition"), header.SpacingBetweenSlices) for header in found} == {(count, 4.5)}


@pytest.mark.parametrize(("quirk", "flag"), [("missing-series", "required"), ("fewer-series", "never")])
def test_only_the_series_table_tells_a_loss_from_a_short_protocol(tmp_path, quirk, flag):
    (study,) = kneekit.synthesise(tmp_path, 1, test_studies=0, quirks=quirk)
    listed = {row["SeriesInstanceUID"] for row in rows_of(tmp_path / "train_series.csv")}
    absent = listed - {folder.name for folder in study.folder.iterdir()}
    assert (study.flag, bool(absent)) == (flag, flag == "required") and len(study.stacks) <= 3


def test_a_second_export_has_the_same_pixels_under_other_identifiers(tmp_path):
    first, second, third, in_test = kneekit.synthesise(tmp_path, 3, quirks="exported-twice")
    assert [study.same_scan_as for study in (first, second, third, in_test)] == [None, first.study_uid] * 2
    identifiers = {"StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID", "PatientID", "AccessionNumber"}
    for copy in (second, in_test):
        assert differing(first.stacks[0], copy.stacks[0]) == identifiers
        assert (copy.truth, copy.report != first.report) == (first.truth, True)
        for stack, original in zip(copy.stacks, first.stacks, strict=True):
            assert headers(stack)[3].PixelData == headers(original)[3].PixelData


def test_a_corpus_with_a_link_can_be_written_again(tmp_path):
    for _ in range(2):
        (study,) = kneekit.synthesise(tmp_path, 1, test_studies=0, quirks="folder-link")
    (link,) = (path for path in study.folder.glob("*/*") if path.is_symlink())
    assert link.resolve() == link.parent.resolve()


def test_a_fixed_orientation_contradicts_the_name(make_study):
    stack = make_study("fixed-orientation", side="L").stacks[-1]
    for header, right in zip(headers(stack), stack.pixels, strict=True):
        assert (header.ImageOrientationPatient, header.SeriesDescription) == ([1, 0, 0, 0, 1, 0], "SAG PD FS")
        assert stack.plane == "Sagittal" and np.array_equal(header.pixel_array, right)


@pytest.mark.parametrize("layout", ["siemens", "transpose", "flip-columns"])
def test_drifting_slices_go_backwards_in_their_own_plane(make_study, layout):
    slices = oracle.slices_of(make_study("drifting-slices", layout).stacks[-1])
    normal = np.cross(*slices[0].cosines)
    steps = np.diff([one.position - (one.position @ normal) * normal for one in slices], axis=0)
    assert np.allclose(np.linalg.norm(steps, axis=1), 1.25, atol=1e-4) and (steps[:, 1] > 1.2).all()


@pytest.mark.parametrize("side", "LR")
def test_itk_places_the_frames_of_a_classic_file_where_the_answers_do(make_study, side):
    stack = make_study("classic-multiframe", side=side).stacks[-1]
    (file,) = set(stack.files)
    image = SimpleITK.ReadImage(file)
    from_midline = [abs(image.TransformIndexToPhysicalPoint((0, 0, frame))[0]) for frame in stack.frames]
    assert np.allclose(np.diff(from_midline), -stack.step_mm, rtol=0.05)  # lateral to medial
    assert np.array_equal(SimpleITK.GetArrayFromImage(image)[list(stack.frames)], stack.pixels)


def test_the_groups_stored_as_unknown_are_too_long_for_pydicom_to_parse(make_study):
    groups = pydicom.dcmread(make_study("enhanced-unknown-vr").stacks[0].files[0])[0x52009230]
    assert groups.VR == "UN" and len(groups.value) > 2**16


@pytest.mark.parametrize(("quirk", "declared"), [("padding-declared", -32768), ("padding-undeclared", None)])
def test_padding_fills_the_corners(make_study, quirk, declared):
    stack = axial(make_study(quirk, side="L"))
    stored = np.stack([header.pixel_array for header in headers(stack)])
    assert headers(stack)[0].get("PixelPaddingValue") == declared
    assert (stored == -32768).mean() == pytest.approx(1 - np.pi / 4, abs=0.04)
    assert np.array_equal(stored.clip(0), stack.pixels)


def test_understated_bits_wrap_in_pydicom(make_study):
    stack = axial(make_study("bits-understated", side="L"))
    assert np.array_equal([words(header) for header in headers(stack)], stack.pixels.reshape(stack.n_slices, -1))
    wrapped = np.stack([header.pixel_array for header in headers(stack)]) != stack.pixels
    assert stack.pixels.max() == 4500 and wrapped.mean() == pytest.approx(0.01, abs=0.002)


def test_excess_pixel_data_is_a_larger_image(make_study):
    for file in make_study("excess-pixel-data").damaged_files:
        header = pydicom.dcmread(file)
        assert len(words(header)) == pytest.approx(1.25**2 * header.Rows * header.Columns, rel=0.03)


@pytest.mark.parametrize("quirk", ["jpeg-padded", "jpeg-2000-padded"])
def test_itk_reads_frames_with_zeros_after_the_end_marker(make_study, quirk):
    stack = axial(make_study(quirk, side="L"))
    (frame,) = generate_frames(headers(stack)[0].PixelData, number_of_frames=1)
    assert frame.endswith(bytes(8)) and frame.rstrip(b"\0").endswith(b"\xff\xd9")
    assert np.array_equal(itk_pixels(stack.files[0])[0], stack.pixels[0])


def test_undeclared_frames_are_jpeg_2000(make_study):
    stack = axial(make_study("jpeg-2000-undeclared", side="L"))
    header = headers(stack)[0]
    (frame,) = generate_frames(header.PixelData, number_of_frames=1)
    assert header.file_meta.TransferSyntaxUID == pydicom.uid.ExplicitVRLittleEndian
    assert np.array_equal(imagecodecs.jpeg2k_decode(frame), stack.pixels[0])


@pytest.mark.parametrize(("quirk", "series"), [("undecodable-series", 1), ("undecodable-study", 6)])
def test_a_private_syntax_has_a_readable_header(make_study, quirk, series):
    found = [pydicom.dcmread(stack.files[0]) for stack in make_study(quirk).stacks]
    assert sum(header.file_meta.TransferSyntaxUID.is_private for header in found) == series


def test_countless_frames_lie_in_a_tiny_file(make_study):
    (file,) = make_study("countless-frames").damaged_files
    header = pydicom.dcmread(file)
    assert (header.NumberOfFrames, header.file_meta.TransferSyntaxUID) == (19_999, pydicom.uid.RLELossless)
    assert file.stat().st_size < 2000


def test_noise_and_blank_series_show_no_knee(make_study):
    def likeness_of_neighbours(study):
        image = headers(axial(study))[5].pixel_array
        return np.corrcoef(image[1:].ravel(), image[:-1].ravel())[0, 1]

    assert abs(likeness_of_neighbours(make_study("noise-series"))) < 0.05 < 0.8 < likeness_of_neighbours(make_study())
    assert not any(header.pixel_array.any() for header in headers(axial(make_study("blank-series"))))


@pytest.mark.parametrize(
    ("quirk", "marks"),
    [("subtraction", ["SUB"]), ("t2-map", ["T2 MAP"]), ("adc-map", ["ADC"]), ("other-maps", ["T1 MAP", "FAT_FRAC"])],
)
def test_computed_images_are_marked_in_their_image_type(make_study, quirk, marks):
    computed = [stack for stack in make_study(quirk).stacks if not stack.may_fill_slot]
    assert all(mark in headers(stack)[0].ImageType for stack, mark in zip(computed, marks, strict=True))


@pytest.mark.parametrize("headers_in_full", [(), ("full-headers",)])
def test_only_a_private_element_marks_ge_phase(make_study, headers_in_full):
    phase, magnitude, real = make_study("ge-phase", *headers_in_full).stacks[-3:]
    kinds = [headers(stack)[0].private_block(0x0043, "GEMS_PARM_01")[0x2F] for stack in (magnitude, phase, real)]
    assert [(kind.VR, kind.value) for kind in kinds] == [("SS", 0), ("SS", 1), ("SS", 2)]
    assert "phase" in kinds[0].name  # by pydicom's dictionary of private elements
    assert headers(phase)[0].ImageType == headers(magnitude)[0].ImageType


def converted(stack, folder):
    """What dcm2niix says of each image in the stack's series, by the name that it gives it."""
    command = [dcm2niix.bin, "-b", "o", "-f", "series", "-o", folder, stack.files[0].parent]
    subprocess.run(command, check=True, capture_output=True)
    return {path.stem: json.loads(path.read_text()) for path in folder.glob("*.json")}


def test_dcm2niix_knows_the_phase_image(make_study, tmp_path):
    assert converted(make_study("ge-phase").stacks[-2], tmp_path).keys() == {"series", "series_ph"}


@pytest.mark.parametrize("quirk", ["siemens-xa-fat", "enhanced-siemens-xa-fat"])
def test_dcm2niix_finds_the_suppression_of_siemens_xa(make_study, tmp_path, quirk):
    stack = make_study(quirk).stacks[-1]
    header = headers(stack)[0]
    assert not header.get("ScanOptions") and "SpectrallySelectedSuppression" not in header
    assert converted(stack, tmp_path)["series"]["ScanOptions"] == "FS"


@pytest.mark.parametrize(
    ("quirk", "evidence"),
    [
        ("enhanced-t1-inversion", ("UNKNOWN", "YES", 800, 2000, 12)),
        ("enhanced-contrast-t1", ("T1", "NO", None, 1400, 12)),
        ("enhanced-contrast-pd", ("PROTON_DENSITY", "NO", None, None, None)),
    ],
)
def test_what_an_enhanced_file_says_of_its_weighting(make_study, quirk, evidence):
    frame = oracle.slices_of(make_study(quirk).stacks[-1])[0]
    assert evidence == (
        frame.get("AcquisitionContrast", "MRImageFrameTypeSequence"),
        frame.get("InversionRecovery", "MRModifierSequence"),
        frame.get("InversionTimes", "MRModifierSequence"),
        frame.get("RepetitionTime", "MRTimingAndRelatedParametersSequence"),
        frame.get("EffectiveEchoTime", "MREchoSequence"),
    )


def test_flags_and_scattered_uids_come_back_from_the_manifest(tmp_path):
    kneekit.synthesise(tmp_path, 1, test_studies=0, quirks=["series-uid-per-slice", "drifting-slices"])
    (study,) = read_manifest(tmp_path)
    assert (study.flag, study.stacks[-1].right_or_flagged) == ("optional", ("pixels",))
    listed = {row["SeriesInstanceUID"] for row in rows_of(tmp_path / "train_series.csv")}
    assert listed == {folder.name for folder in study.folder.iterdir()} > set(axial(study).other_series_uids) > set()
