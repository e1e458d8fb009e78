"""A knee that someone else's converter turned into NIfTI is the same knee."""

import random
import subprocess

import dcm2niix
import nibabel as nib
import pydicom
import pytest

from kneekit.imaging.plan import plan_study
from kneekit.imaging.study import prepare_study
from kneekit.recipe import load_recipe
from kneekit.sources.selection import find_studies
from kneekit.stacks.study import read_study
from tests.series import image_settings
from tests.volumes.support import ORIENTATIONS, converted, largest_difference, listed, saved


def from_dicom(folder, settings):
    study = read_study(find_studies(folder, workers=1).studies[0])
    return plan_study(study, settings).slots, prepare_study(study, settings)


@pytest.mark.parametrize("converter", ["dcm2niix", "SimpleITK"])
def test_the_real_knee(real_dicom, tmp_path, converter):
    settings = load_recipe().image
    slots, expected = from_dicom(real_dicom / "knee-ge-multiecho", settings)
    paths = [frame.path for frame in slots["SAG_FLUID_NOFS"].frames]
    if converter == "SimpleITK":
        image = converted(paths, tmp_path / "converted.nii")
    else:
        command = [dcm2niix.bin, "-z", "n", "-f", "echo%e", "-o", tmp_path, real_dicom / "knee-ge-multiecho"]
        subprocess.run(command, check=True, capture_output=True)
        image = nib.load(next(tmp_path.glob(f"echo{pydicom.dcmread(paths[0]).EchoNumbers}*.nii")))
    for orientation in (ORIENTATIONS[0], *random.Random(0).sample(ORIENTATIONS, 4)):
        study = listed(saved(image.as_reoriented(orientation), tmp_path), settings, weighting="PD", fat_suppressed=0)
        assert (study.side, study.side_source, study.status) == ("R", "geometry", "ok")
        assert largest_difference(study, expected) <= 1


@pytest.mark.parametrize("side", ["L", "R"])
def test_the_phantom_in_drawn_axis_orders(make_study, tmp_path, side):
    settings, draw = image_settings(), random.Random(side)
    slots, expected = from_dicom(make_study(seed=5, side=side).folder, settings)
    assert {stack.plane for stack in slots.values()} == {"Sagittal", "Coronal", "Axial"}
    for name, stack in slots.items():
        image = converted([frame.path for frame in stack.frames], tmp_path / "converted.nii")
        contrast = {"weighting": stack.contrast.weighting, "fat_suppressed": stack.contrast.fat_suppressed}
        for orientation in draw.sample(ORIENTATIONS, 4):
            study = listed(saved(image.as_reoriented(orientation), tmp_path), settings, **contrast)
            assert study.side == side
            assert abs(study.pixels[name].astype(int) - expected.pixels[name]).max() <= 1
