"""The knee is where anatomy says, as an independent library reads the files, and its findings can be seen."""

import numpy as np
import pytest

from kneekit.findings import FINDINGS
from kneekit.synth.plan import draw_study
from kneekit.synth.scanner import canonical_pixels
from kneekit.testing import write_study

sitk = pytest.importorskip("SimpleITK")

# Ranges of (lateral, posterior, superior) mm from the centre of the field, which is about 9 mm above the joint line.
PLACES = {
    "ACL": ((-8, 8), (-8, 12), (-5, 12)),
    "MCL": ((-50, -33), (-12, 12), (-10, 20)),
    "Medial Meniscus": ((-35, -15), (5, 30), (-16, -4)),
    "Lateral Meniscus": ((22, 45), (-15, 10), (-16, -4)),
    "Medial OA": ((-30, -12), (-15, 10), (-20, 0)),
    "Lateral OA": ((12, 30), (-15, 10), (-20, 0)),
    "PF OA": ((-8, 12), (-50, -30), (15, 35)),
    "Effusion": ((-10, 12), (-40, -15), (25, 55)),
    "Synovitis": ((-10, 10), (-40, -22), (-18, 0)),
    "Baker's": ((-32, -10), (33, 55), (-10, 12)),
    "Contusion": ((10, 30), (-8, 15), (10, 30)),
    "Fracture": ((-10, 10), (-12, 10), (-48, -30)),
}


def read(stack):
    return sitk.ReadImage([str(file) for file in stack.files] if len(set(stack.files)) > 1 else str(stack.files[0]))


def by_itk_order(stack):
    """ITK lists and sorts the folder itself."""
    return sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(stack.files[0].parent)))


def offset_mm(image, weights, side):
    """From the image's centre to the weights' centroid, with x made lateral."""
    centroid = (np.indices(weights.shape) * weights).sum(axis=(1, 2, 3)) / weights.sum()
    at, centre = (
        np.array(image.TransformContinuousIndexToPhysicalPoint(index[::-1].tolist()))
        for index in (centroid, (np.array(weights.shape) - 1) / 2)
    )
    return (at - centre) * (1 if side == "L" else -1, 1, 1)


def change(sick, healthy):
    difference = np.abs(sitk.GetArrayFromImage(sick).astype(float) - sitk.GetArrayFromImage(healthy))
    return np.where(difference > 0.3 * difference.max(), difference, 0)


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    return {side: write_study(tmp_path_factory.mktemp(side), findings=[], side=side) for side in "LR"}


@pytest.mark.parametrize(("finding", "side"), list(zip(FINDINGS, "LRRL" * 3, strict=True)))
def test_a_finding_is_bold_and_in_its_place_in_all_three_planes(tmp_path, healthy, finding, side):
    study = write_study(tmp_path, findings=[finding], side=side)
    for stack, without in zip(study.stacks[:3], healthy[side].stacks, strict=False):
        image = by_itk_order(stack)
        offset = offset_mm(image, change(image, by_itk_order(without)), side)
        assert all(low <= mm <= high for mm, (low, high) in zip(offset, PLACES[finding], strict=True)), offset
        central = slice(round(0.1 * stack.n_slices), round(0.9 * stack.n_slices))
        difference = np.abs(stack.pixels.astype(int) - without.pixels)[central]
        assert (difference > 1.5 * np.median(without.pixels[:, 25:-25, 25:-25])).sum() >= 20


@pytest.mark.parametrize(
    "quirks", [["transpose", "flip-rows", "unequal-spacing"], ["flip-columns", "shuffled-numbering"]]
)
def test_itk_finds_the_cyst_medial_and_posterior_however_it_is_stored(tmp_path, quirks):
    sick, well = (write_study(tmp_path / str(len(f)), quirks, findings=f, side="R") for f in (["Baker's"], []))
    for stack, without in zip(sick.stacks[:3], well.stacks, strict=False):
        image, other = (by_itk_order(one) for one in (stack, without))
        assert image.GetSpacing()[2] == pytest.approx(stack.step_mm, abs=1e-3)
        lateral, posterior, _ = offset_mm(image, change(image, other), "R")
        assert lateral < -10 and posterior > 33


@pytest.mark.parametrize(
    "syntax", ["implicit", "big-endian", "deflated", "rle", "jpeg-lossless", "jpeg-ls", "jpeg-2000"]
)
def test_itk_decodes_every_syntax_to_the_same_pixels(tmp_path, healthy, syntax):
    stack = write_study(tmp_path, syntax, findings=[], side="L").stacks[0]
    assert np.array_equal(sitk.GetArrayFromImage(read(stack)), healthy["L"].stacks[0].pixels)


def test_itk_reads_an_enhanced_file_as_the_classic_series(tmp_path, healthy):
    study = write_study(tmp_path, "enhanced", findings=[], side="L")
    for stack, classic in zip(study.stacks, healthy["L"].stacks, strict=True):
        image = read(stack)
        for index in (0, stack.n_slices - 1):
            reference = sitk.ReadImage(str(classic.files[index]))
            point = image.TransformIndexToPhysicalPoint((9, 50, stack.frames[index]))
            assert point == pytest.approx(reference.TransformIndexToPhysicalPoint((9, 50, 0)), abs=1e-2)
        assert np.array_equal(sitk.GetArrayFromImage(image)[list(stack.frames)], classic.pixels)


def test_fat_suppression_darkens_fat_and_t1_darkens_fluid(tmp_path):
    sick, well = (write_study(tmp_path / str(len(f)), findings=f, seed=1).stacks for f in (["Baker's"], []))
    for stack, without in zip(sick, well, strict=True):
        difference = np.abs(stack.pixels.astype(int) - without.pixels)
        cyst = difference >= 0.9 * difference.max()
        if stack.fat_suppressed:
            assert stack.pixels[cyst].mean() > 3 * without.pixels[cyst].mean()
        elif stack.weighting == "T1":
            assert stack.pixels[cyst].mean() < 0.4 * without.pixels[cyst].mean()


def test_focal_lesions_span_few_slices_at_places_that_vary():
    places = []
    for seed in range(6):
        plan = draw_study((seed, 0, 0), lesions="focal", complete=True)
        stacks = []
        for severity in (0.0, 0.8):
            plan.subject = plan.subject._replace(
                severities=tuple(severity * (name == "Contusion") for name in FINDINGS)
            )
            stacks.append(canonical_pixels(plan, plan.series[0], 0).astype(int))
        difference = np.abs(stacks[1] - stacks[0]).max(axis=(1, 2))
        assert len(difference) >= 24
        assert 2 <= np.count_nonzero(difference > 0.1 * difference.max()) <= 3
        places.append(difference.argmax())
    assert np.ptp(places) >= 8
