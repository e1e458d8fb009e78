"""Volumes written with nibabel and SimpleITK, and lists of them."""

import itertools

import nibabel as nib
import numpy as np
import pandas as pd
import SimpleITK

from kneekit.imaging.study import prepare_study
from kneekit.sources.selection import find_studies
from kneekit.stacks.study import read_study
from tests.series import image_settings

ORIENTATIONS = [
    np.column_stack([order, signs])
    for order in itertools.permutations(range(3))
    for signs in itertools.product((1, -1), repeat=3)
]
PD_FS = {"weighting": "PD", "fat_suppressed": 1}


def converted(dicom_paths, path):
    """One stack's files, in their spatial order, as SimpleITK converts them."""
    SimpleITK.WriteImage(SimpleITK.ReadImage([str(own) for own in dicom_paths]), str(path))
    return nib.load(path)


def write_knee(path, seed, x_mm=90, spot=False):
    """A sagittal volume of noise, perhaps with a bright spot, whose voxels are 4 mm wide and 8 mm apart."""
    voxels = np.random.default_rng(seed).normal(300, 40, (8, 36, 36)).astype(np.int16)
    voxels[:, 6:12, 6:30] += 500
    voxels[2:6, 18:26, 14:22] += 500 * spot
    affine = np.array([[8.0, 0, 0, -x_mm - 28], [0, 4, 0, -70], [0, 0, 4, -70], [0, 0, 0, 1]])
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(voxels, affine), path)


def listed(path, settings=None, **cells):
    """The study whose only volume is this file."""
    (reader,) = find_studies(pd.DataFrame([{"StudyInstanceUID": "a", "path": path, **cells}])).studies
    return prepare_study(read_study(reader), settings or image_settings())


def saved(image, folder, name="knee.nii"):
    nib.save(image, folder / name)
    return folder / name


def largest_difference(one, other):
    assert one.pixels.keys() == other.pixels.keys()
    return max(np.abs(one.pixels[slot].astype(int) - other.pixels[slot]).max() for slot in one.pixels)


def found(study):
    return {notice.code for notice in study.notices}
