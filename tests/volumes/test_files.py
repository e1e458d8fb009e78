import gzip

import nibabel as nib
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from kneekit.stacks.errors import StudyError
from tests.series import ORIENTATIONS as COSINES
from tests.series import image_settings, images_in, write_series
from tests.volumes.support import ORIENTATIONS, PD_FS, converted, found, largest_difference, listed, saved


@pytest.fixture(scope="module")
def knee(tmp_path_factory):
    """A right knee's coronal stack with oblong pixels: what its DICOM gives, and its voxels and affine as NIfTI."""
    folder = tmp_path_factory.mktemp("knee")
    paths = write_series(folder / "dicom", "Coronal", centre_mm=(-90, 5, 0), shape=(40, 48), spacing_mm=(4, 3.5))
    image = converted(paths, folder / "knee.nii")
    return images_in(folder / "dicom"), np.asarray(image.dataobj), image.affine


def with_header(voxels, affine, kind=nib.Nifti1Image, **fields):
    image = kind(voxels, affine, dtype=voxels.dtype)
    for name, value in fields.items():
        image.header[name] = value
    return image


def test_all_48_axis_orders_of_an_oblique_volume(tmp_path):
    cosines = Rotation.from_euler("xyz", [9, -14, 17], degrees=True).apply(np.reshape(COSINES["Sagittal"], (2, 3)))
    paths = write_series(tmp_path / "dicom", orientation=tuple(cosines.ravel()), shape=(40, 48), spacing_mm=(4, 3.5))
    image, expected = converted(paths, tmp_path / "converted.nii"), images_in(tmp_path / "dicom")
    for orientation in ORIENTATIONS:
        study = listed(saved(image.as_reoriented(orientation), tmp_path), **PD_FS)
        assert (study.side, study.status) == ("L", "ok")
        assert largest_difference(study, expected) <= 1


def only_qform(voxels, affine):
    image = nib.Nifti1Image(voxels, None)
    image.header.set_qform(affine, code=1)
    image.header.set_sform(np.eye(4), code=0)
    return image


def scaled(voxels, affine):
    image = nib.Nifti1Image((3000 - voxels).astype(np.int16), affine)
    image.header.set_slope_inter(-0.5, 7)
    return image


STORED_AS = {
    "NIfTI-2": lambda v, a: nib.Nifti2Image(v, a),
    "qform": only_qform,
    "metres": lambda v, a: with_header(v, np.diag([1e-3, 1e-3, 1e-3, 1]) @ a, xyzt_units=9),
    "microns": lambda v, a: with_header(v, np.diag([1e3, 1e3, 1e3, 1]) @ a, xyzt_units=3),
    "falling slope": scaled,
    "tiny floats": lambda v, a: nib.Nifti1Image(v * 1e-7, a),
    "int64": lambda v, a: with_header(v.astype(np.int64), a),
    "big endian": lambda v, a: nib.Nifti1Image(v, a, nib.Nifti1Header(endianness=">"), dtype=">u2"),
    "singleton axes": lambda v, a: nib.Nifti1Image(v[..., None, None], a),
}


@pytest.mark.parametrize("way", STORED_AS)
def test_the_way_of_storing_changes_nothing(knee, tmp_path, way):
    expected, voxels, affine = knee
    study = listed(saved(STORED_AS[way](voxels, affine), tmp_path, "knee.nii.gz"), **PD_FS)
    assert (study.side, found(study)) == ("R", found(expected))
    assert largest_difference(study, expected) <= 1


def test_of_several_echoes_the_first_is_used_and_nan_is_black(knee, tmp_path):
    expected, voxels, affine = knee
    echoes = np.stack([voxels, voxels[::-1]], axis=-1).astype(np.float32)
    echoes[0, 0] = np.nan  # outside the crop
    study = listed(saved(nib.Nifti1Image(echoes, affine), tmp_path), **PD_FS)
    assert found(study) - found(expected) == {"first-volume", "missing-voxels"}
    assert largest_difference(study, expected) <= 1


def test_the_sform_outranks_a_qform_that_mirrors_it_and_says_so(knee, tmp_path):
    expected, voxels, affine = knee
    image = nib.Nifti1Image(voxels, affine)
    image.header.set_qform(np.diag([-1, 1, 1, 1]) @ affine, code=1)
    study = listed(saved(image, tmp_path), **PD_FS)
    assert (study.side, study.status, largest_difference(study, expected)) == ("R", "degraded", 0)


@pytest.mark.parametrize(
    ("cells", "side", "code"),
    [
        ({"plane": "axial"}, "R", "geometry-conflict"),
        ({"step_mm": 3}, "R", "geometry-conflict"),
        ({"spacing_mm": 0.3}, "R", "geometry-conflict"),
        ({"side": "left"}, "L", "side-conflict"),
        ({"plane": "Coronal", "side": "R", "spacing_mm": "4x3,5", "step_mm": 8}, "R", None),
    ],
)
def test_a_list_that_contradicts_the_affine_is_noticed(knee, tmp_path, cells, side, code):
    expected, voxels, affine = knee
    study = listed(saved(nib.Nifti1Image(voxels, affine), tmp_path), **PD_FS, **cells)
    assert (study.side, list(study.slots)) == (side, ["COR_FLUID_FS"])
    assert found(study) - found(expected) == ({code} if code else set())


@pytest.mark.parametrize("orientation", ORIENTATIONS[::7])
@pytest.mark.parametrize("diagonal", [(1, 1, 1), (3.5, 4, 8), (-3.5, -4, 8)])
def test_an_affine_with_no_origin_gives_no_side_however_it_is_turned(knee, tmp_path, diagonal, orientation):
    image = nib.Nifti1Image(knee[1], np.diag([*diagonal, 1])).as_reoriented(orientation)
    study = listed(saved(image, tmp_path), **PD_FS)
    assert study.side == "unknown" and {"side-unknown", "layout-assumed"} <= found(study)
    assert ("no-spacing" in found(study)) == (diagonal == (1, 1, 1))


def test_a_templates_origin_gives_no_side(knee, tmp_path):
    assert listed(saved(with_header(*knee[1:], sform_code=4), tmp_path), **PD_FS).side == "unknown"


@pytest.mark.parametrize("wrap", ["no codes", "identity", "identity, slices first"])
def test_a_nifti_that_knows_nothing_is_an_array(knee, tmp_path, wrap):
    expected, voxels, _ = knee
    image = nib.Nifti1Image(voxels.T if "first" in wrap else voxels, None if wrap == "no codes" else np.eye(4))
    study = listed(saved(image, tmp_path), **PD_FS, plane="coronal", side="R", spacing_mm="4x3.5", step_mm=8)
    assert (study.status, largest_difference(study, expected)) == ("ok", 0)
    assert "layout-assumed" in found(study)


@pytest.mark.parametrize("plane", ["Sagittal", "Coronal", "Axial"])
def test_the_list_chooses_the_plane_of_an_isotropic_volume(tmp_path, plane):
    cube = {"offsets_mm": np.arange(-19.5, 20) * 4}
    image = converted(write_series(tmp_path / "source", "Coronal", **cube), tmp_path / "cube.nii")
    write_series(tmp_path / "dicom", plane, **cube)
    for orientation in ORIENTATIONS[::11]:
        path = saved(image.as_reoriented(orientation), tmp_path)
        assert largest_difference(listed(path, **PD_FS, plane=plane), images_in(tmp_path / "dicom")) <= 1
        unasked = listed(path, **PD_FS)
        assert list(unasked.slots) == ["SAG_FLUID_FS"] and "plane-assumed" in found(unasked)


@pytest.mark.parametrize("plane", ["Sagittal", "Coronal", "Axial"])
@pytest.mark.parametrize("side", ["L", "R"])
def test_an_array_in_the_documented_layout_is_its_dicom(tmp_path, plane, side):
    paths = write_series(tmp_path / "dicom", plane, Laterality=side, centre_mm=(0, 0, 0))
    np.save(tmp_path / "knee.npy", np.asarray(converted(paths, tmp_path / "converted.nii").dataobj).T)
    known = listed(tmp_path / "knee.npy", **PD_FS, plane=plane, side=side, spacing_mm=4, step_mm=8)
    expected = images_in(tmp_path / "dicom")
    assert (found(known) - found(expected), largest_difference(known, expected)) == ({"layout-assumed"}, 0)
    sided = listed(tmp_path / "knee.npy", **PD_FS, plane=plane, side=side)
    assert found(sided) - found(known) == {"no-spacing"} and largest_difference(sided, known) == 0
    bare = listed(tmp_path / "knee.npy", plane=plane)
    assumed = {"no-spacing", "no-geometry", "side-unknown", "weighting-assumed", "suppression-assumed"}
    assert bare.status == "degraded" and found(bare) - found(known) == assumed


def test_an_array_without_a_plane_or_with_its_slices_last_says_what_to_do(knee, tmp_path):
    np.save(tmp_path / "knee.npy", knee[1])
    with pytest.raises(StudyError, match="add the column plane"):
        listed(tmp_path / "knee.npy")
    assert "geometry-conflict" in found(listed(tmp_path / "knee.npy", plane="coronal"))


def test_a_volume_that_the_recipe_has_no_slot_for_names_the_slot_to_add(knee, tmp_path):
    path, cells = saved(nib.Nifti1Image(*knee[1:]), tmp_path), {"weighting": "PD", "fat_suppressed": "no"}
    with pytest.raises(StudyError, match=r'add \{name="Coronal_fluid", plane="Coronal", contrast="fluid"\} to image'):
        listed(path, **cells)
    settings = image_settings(slots=[{"name": "Coronal_fluid", "plane": "Coronal", "contrast": "fluid"}])
    assert list(listed(path, settings, **cells).slots) == ["Coronal_fluid"]
    assert list(listed(path, weighting="PD").slots) == ["COR_FLUID_FS"]


def patched(content, **fields):
    header = nib.Nifti1Header(content[:348])
    for name, value in fields.items():
        header[name] = value
    return header.binaryblock + content[348:]


def wrong_checksum(content):
    packed = gzip.compress(content)
    return packed[:-8] + bytes(4) + packed[-4:]


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda content: b"", "is empty"),
        (lambda content: b"<html>" * 100, "has no NIfTI header"),
        (lambda content: content[:-100], "is cut short"),
        (lambda content: gzip.compress(content)[:-100], "is cut short"),
        (wrong_checksum, "damaged compressed data"),
        (lambda content: patched(content, dim=[3, 8000, 8000, 8000, 1, 1, 1, 1]), "the limits are"),
        (lambda content: patched(content, dim=[3, 48, -40, 12, 1, 1, 1, 1]), "the limits are"),
        (lambda content: patched(content, dim=[3, 40, 40, 12, 1, 1, 1, 1]), "holds more than"),
        (lambda content: patched(content, datatype=32, bitpix=64), "complex numbers"),
        (lambda content: patched(content, datatype=999), "damaged NIfTI header"),
        (lambda content: patched(content, vox_offset=1e30), "damaged NIfTI header"),
    ],
)
def test_a_damaged_nifti_fails_with_its_cause(knee, tmp_path, harm, cause, capfd):
    path = tmp_path / "knee.nii.gz"
    path.write_bytes(harm(nib.Nifti1Image(*knee[1:]).to_bytes()))
    with pytest.raises(StudyError, match=cause) as caught:
        listed(path, **PD_FS)
    assert "knee.nii" not in caught.value.detail and not capfd.readouterr().err


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.array([{"a": 1}]), "pickled objects"),
        (np.ones((40, 40)), "has the shape"),
        (np.ones((5, 40, 40, 3)), "has the shape"),
        (np.full((5, 40, 40), np.nan), "nothing but NaN"),
        (np.zeros((5, 40, 40), np.uint8), "is blank"),
    ],
)
def test_an_array_that_is_no_volume_fails_with_its_cause(tmp_path, array, cause):
    np.save(tmp_path / "knee.npy", array)
    with pytest.raises(StudyError, match=cause):
        listed(tmp_path / "knee.npy", **PD_FS, plane="axial")
