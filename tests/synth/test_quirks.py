"""Every quirk writes what it says, and the right answers agree with the files as pydicom reads them."""

import tempfile
from dataclasses import replace

import numpy as np
import pydicom
import pytest
from hypothesis import given, settings
from pydicom.fileset import FileSet

from kneekit.errors import OutputError, RecipeError
from kneekit.testing import QUIRKS, assert_conforms, write_study
from kneekit.testing.strategies import quirk_sets, studies
from tests.synth import oracle

SLOW = ("large-matrix",)
# Their headers are missing or untrue, or their codec is private. test_misleading_quirks.py reads them by other means.
BEYOND_THE_STANDARD = {
    "no-geometry",
    "bad-study",
    "fixed-orientation",
    "undecodable-series",
    "undecodable-study",
    "padding-undeclared",
    "bits-understated",
    "jpeg-2000-undeclared",
}


def check(study, stacks):
    exact = [replace(stack, needs_aligning=False) for stack in stacks]
    assert_conforms(replace(study, stacks=exact), [oracle.measure(stack) for stack in stacks])


def check_every_file_is_accounted_for(study):
    listed = {file for stack in study.stacks for file in stack.files} | {*study.damaged_files, *study.other_files}
    assert listed == {path for path in study.folder.rglob("*") if path.is_file()}


def contents(study):
    return {path.relative_to(study.folder): path.is_file() and path.read_bytes() for path in study.folder.rglob("*")}


def first_headers(study):
    return [pydicom.dcmread(stack.files[0]) for stack in study.stacks]


def axial(study):
    return next(stack for stack in study.stacks if stack.plane == "Axial")


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return write_study(tmp_path_factory.mktemp("plain"))


@pytest.mark.parametrize("quirk", [pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW)) for name in QUIRKS])
def test_a_quirk_agrees_with_its_answers(shared_study, plain, quirk):
    study = shared_study(quirk)
    check_every_file_is_accounted_for(study)
    if quirk not in BEYOND_THE_STANDARD:  # the series that quirks change are the axial one and those they add
        routine = {stack.series_uid for stack in plain.stacks} - {axial(plain).series_uid}
        check(study, [stack for stack in study.stacks if stack.series_uid not in routine])
    if QUIRKS[quirk].same_pixels:
        for stack, original in zip(study.stacks, plain.stacks, strict=True):
            assert np.array_equal(stack.pixels, original.pixels)
    if quirk not in (first_headers(plain)[0].Manufacturer.lower().split()[0], "flags-differ", "side-untagged"):
        assert (contents(study), study.report) != (contents(plain), plain.report), "the quirk changed nothing"


def check_combination(write):
    with tempfile.TemporaryDirectory() as folder:
        study = write(folder)
        check_every_file_is_accounted_for(study)
        if BEYOND_THE_STANDARD.isdisjoint(study.quirks):
            check(study, study.stacks)


COMBINATIONS = studies(quirk_sets([name for name in QUIRKS if name not in SLOW], max_size=8))


@pytest.mark.slow
@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(COMBINATIONS)
def test_quirks_combine(write):
    check_combination(write)


@pytest.mark.parametrize("side", "LR")
def test_the_flips_and_the_transposition_give_eight_layouts(tmp_path, side):
    layouts = set()
    for number in range(8):
        quirks = [name for bit, name in enumerate(("flip-rows", "flip-columns", "transpose")) if number >> bit & 1]
        study = write_study(tmp_path / str(number), [*quirks, "unequal-spacing", "enhanced"], side=side)
        check(study, study.stacks[:3])
        layouts.add(tuple(oracle.slices_of(axial(study))[0].cosines.round().ravel()))
    assert len(layouts) == 8


def test_the_mirror_image_has_the_same_pixels_at_opposite_x(tmp_path, plain):
    mirrored = write_study(tmp_path, "mirrored")
    assert {mirrored.side, plain.side} == {"L", "R"}
    for stack, original in zip(mirrored.stacks, plain.stacks, strict=True):
        assert oracle.centre_x(stack) == pytest.approx(-oracle.centre_x(original), abs=1e-4)
        assert (oracle.centre_x(stack) > 20) == (stack.side == "L")
        assert np.array_equal(oracle.measure(stack)["pixels"], oracle.measure(original)["pixels"])


@pytest.mark.parametrize(
    ("quirk", "added"),
    [
        ("multi-echo", [("PD", False, True), ("T2", False, True)]),
        ("dixon", [("PD", True, True), ("PD", False, False), ("PD", False, True), ("PD", False, False)]),
        ("stir", [("T2", True, True)] * 3),
        ("water-excitation", [("GRE", True, True)] * 2),
        ("localiser", [("T2", False, False)] * 3),
        ("negated-fat-words", [("PD", False, True)] * 2),
    ],
)
def test_answers_follow_the_conventions(tmp_path, quirk, added):
    stacks = write_study(tmp_path, quirk).stacks[-len(added) :]
    assert [(stack.weighting, stack.fat_suppressed, stack.may_fill_slot) for stack in stacks] == added


@pytest.mark.parametrize(
    ("quirk", "lost"), [("gap", 1), ("stray-slice", 0), ("duplicate-positions", 0), ("empty-file", 1)]
)
def test_only_sound_distinct_slices_are_counted(tmp_path, plain, quirk, lost):
    stack = axial(write_study(tmp_path, quirk))
    assert (stack.n_slices, stack.step_mm) == (axial(plain).n_slices - lost, axial(plain).step_mm)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "quirk", ["truncated-file", "truncated-header", "empty-file", "half-pixel-data", "absurd-size"]
)
def test_pydicom_gets_no_pixels_from_a_damaged_file(tmp_path, quirk):
    (damaged,) = write_study(tmp_path, quirk).damaged_files
    with pytest.raises((ValueError, AttributeError, EOFError, OSError, pydicom.errors.InvalidDicomError)):
        _ = pydicom.dcmread(damaged).pixel_array


def test_spare_bits_really_differ_from_the_values(tmp_path):
    def words(quirk):
        return np.frombuffer(first_headers(write_study(tmp_path / quirk, quirk))[0].PixelData, "<u2")

    assert 4096 < words("signed-13-bit").max() <= 8191
    assert words("dirty-high-bits").max() > 0xF000


@pytest.mark.parametrize(
    ("language", "side", "words"), [("tr", "R", "SAĞ DİZ"), ("bg", "L", "ляво"), ("el", "R", "ΔΕΞΙ")]
)
def test_side_words_are_the_only_evidence(tmp_path, language, side, words):
    study = write_study(tmp_path, f"side-words-{language}", side=side)
    assert all(words in header.SeriesDescription and "Laterality" not in header for header in first_headers(study))
    assert abs(oracle.centre_x(axial(study))) < 10


@pytest.mark.parametrize("vendor", ["canon", "ge"])
@pytest.mark.parametrize("quirk", ["no-description", "dummy-description", "localiser-labelled"])
def test_suppression_is_unsettled_just_where_no_header_speaks_of_it(tmp_path, vendor, quirk):
    study = write_study(tmp_path, [vendor, quirk])
    for stack, header in zip(study.stacks, first_headers(study), strict=True):
        silent = not header.ScanOptions and header.SeriesDescription in ("", "DummySeriesDesc!", "3-Plane Loc")
        assert ("fat_suppressed" in stack.unsettled) == silent


def test_two_knees_lie_apart_and_differ(tmp_path):
    study = write_study(tmp_path, "two-knees", side="R", findings=["Effusion"])
    right, left = (stack for stack in study.stacks if stack.plane == "Axial")
    assert (right.side, left.side) == ("R", "L")
    assert 190 < oracle.centre_x(left) - oracle.centre_x(right) < 240
    assert not np.array_equal(left.pixels, right.pixels)


def test_pydicom_follows_the_dicomdir_to_every_file(tmp_path):
    study = write_study(tmp_path, "dicomdir")
    listed = {instance.path for instance in FileSet(tmp_path / "DICOMDIR")}
    assert listed == {str(file) for stack in study.stacks for file in stack.files}


@pytest.mark.parametrize("vendor", ["siemens", "philips", "ge", "canon"])
def test_full_headers_are_valid_and_of_real_size(tmp_path, monkeypatch, vendor):
    monkeypatch.setattr(pydicom.config.settings, "reading_validation_mode", pydicom.config.RAISE)
    file = write_study(tmp_path, [vendor, "full-headers"]).stacks[0].files[0]
    header = pydicom.dcmread(file)
    assert len(list(header.iterall())) > len(header) > 100
    assert any(element.is_private for element in header)
    assert 4000 < file.stat().st_size - len(header.PixelData) < 12000


def test_bad_requests_are_refused_before_anything_is_written(tmp_path):
    with pytest.raises(RecipeError, match="Did you mean 'localiser'"):
        write_study(tmp_path, "localizer")
    with pytest.raises(RecipeError, match="'implicit' and 'rle' cannot hold"):
        write_study(tmp_path, ["rle", "implicit"])
    with pytest.raises(RecipeError, match="Did you mean 'Effusion'"):
        write_study(tmp_path, findings=["effusion"])
    with pytest.raises(RecipeError, match="side"):
        write_study(tmp_path, side="unknown")
    assert not list(tmp_path.iterdir())
    (tmp_path / "mine.txt").write_text("keep")
    with pytest.raises(OutputError, match="holds other files"):
        write_study(tmp_path)
