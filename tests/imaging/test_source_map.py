"""A point that is planted in the patient is found in the canonical pixels, and mapped back to where it was."""

import itertools

import numpy as np
import pydicom
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from kneekit.imaging.oriented import Offset
from kneekit.imaging.volume import render_volume
from kneekit.recipe import CloseUp
from kneekit.vocabulary import Plane, Side
from tests.series import ORIENTATIONS, image_settings, images_in, study_in, write_series

LAYOUTS = list(itertools.product((False, True), (1, -1), (1, -1)))
"""Whether rows and columns are exchanged, and the direction of each."""


def near(most_mm):
    return st.tuples(*[st.integers(-most_mm, most_mm)] * 3)


@pytest.mark.parametrize("side", [Side.LEFT, Side.RIGHT])
@pytest.mark.parametrize(("transposed", "along_row", "along_column"), LAYOUTS)
@settings(max_examples=3)
@given(plane=st.sampled_from(Plane), spot=near(12), centre=near(9), tilt_deg=near(8), step_mm=st.sampled_from([1, 4]))
def test_there_and_back(
    tmp_path_factory, side, transposed, along_row, along_column, plane, spot, centre, tilt_deg, step_mm
):
    axes = np.reshape(ORIENTATIONS[plane], (2, 3))[:: -1 if transposed else 1] * [[along_row], [along_column]]
    axes = Rotation.from_rotvec(tilt_deg, degrees=True).apply(axes)
    middle_mm, folder = np.array([90 if side is Side.LEFT else -90, 11, -7]), tmp_path_factory.mktemp("series")
    paths = write_series(
        folder,
        orientation=tuple(axes.ravel()),
        centre_mm=middle_mm,
        shape=(50, 66),
        spacing_mm=(2.0, 1.5),
        offsets_mm=np.arange(-20, 21, step_mm),
        scene=lambda points: 100 + 3000 * np.exp(-((points - spot) ** 2).sum(-1) / 32),
    )
    box = CloseUp(name="NEAR", slot="any", crop_mm=76, depth_mm=100, lateral_mm=4, posterior_mm=-3, superior_mm=2)
    image = image_settings(keep="all", slices=40, percentiles=[0, 100])
    volume = render_volume(study_in(folder).stacks[0], plane, side, image, Offset(*centre), [box])

    for view in (volume, volume.close_ups["NEAR"]):
        index = int(view.pixels.max((1, 2)).argmax())
        weights = (view.pixels[index] - 60.0).clip(0)
        down_px, across_px = (np.indices(weights.shape) * weights).sum((1, 2)) / weights.sum()
        point = view.source_map.locate(index, down_px, across_px)
        error_mm = point.lps_mm - (middle_mm + spot)
        assert np.abs(axes @ error_mm).max() < 0.3 and np.linalg.norm(error_mm) < 2.3  # half a slice

        # The named file holds that point at the named pixel, by the standard's equation.
        file = next(own for own in map(pydicom.dcmread, paths) if own.SOPInstanceUID == point.sop_uid)
        in_file = file.ImagePositionPatient + point.column * 1.5 * axes[0] + point.row * 2.0 * axes[1]
        assert point.lps_mm == pytest.approx(in_file, abs=0.01) and point.series_uid == file.SeriesInstanceUID
        assert file.pixel_array[round(point.row), round(point.column)] > 2000


def test_without_positions_a_point_has_its_image_and_no_coordinates(tmp_path):
    write_series(tmp_path, ImagePositionPatient=None)
    point = images_in(tmp_path).source_maps["SAG_FLUID_FS"].locate(0, 32, 32)
    assert point.lps_mm is None and point.sop_uid and (point.row, point.column) == pytest.approx((19.5, 19.5))
