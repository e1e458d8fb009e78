import cv2
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import ndimage

from kneekit.errors import DataError
from kneekit.imaging import intensity
from kneekit.imaging.brightness import windowed
from kneekit.imaging.intensity import Histogram, stack_percentiles
from kneekit.imaging.resample import Resampler
from kneekit.imaging.slices import choose_slabs
from kneekit.imaging.study import settings_notices
from kneekit.notices import Code, Status
from tests.series import ORIENTATIONS, ball, image_settings, images_in, study_in, volume_in, write_series
from tests.support import codes


def layouts(plane):
    first, second = np.reshape(ORIENTATIONS[plane], (2, 3))
    return [(*a * i, *b * j) for a, b in ((first, second), (second, first)) for i in (1, -1) for j in (1, -1)]


@pytest.mark.parametrize("layout", range(8))
@pytest.mark.parametrize("left", [True, False])
@pytest.mark.parametrize(
    ("plane", "expected"),
    # 20 mm medial, 28 mm anterior, 12 mm superior. A pixel is 2 mm from centre 32; a slice is 8 mm from centre 5.5.
    [("Sagittal", (8, 26, 18)), ("Coronal", (2, 26, 22)), ("Axial", (7, 18, 22))],
)
def test_a_landmark_lands_where_it_was_worked_out_on_paper(tmp_path, plane, expected, left, layout):
    lateral = 1 if left else -1

    def scene(points):
        return 1000 * np.exp(-np.sum((points - (-20 * lateral, -28, 12)) ** 2, axis=-1) / 100)

    write_series(
        tmp_path, orientation=layouts(plane)[layout], centre_mm=(90 * lateral, 0, 0), scene=scene, shape=(40, 46)
    )
    volume = volume_in(tmp_path, percentiles=[1, 100])
    assert ndimage.center_of_mass(volume) == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize(
    ("shape", "spacing", "padded"),
    [
        ((200, 400), (0.8, 0.4), False),
        ((64, 64), (5, 5), False),
        ((100, 100), (0.7, 0.7), True),
        ((61, 200), (1, 1), True),
    ],
)
def test_a_disc_keeps_its_size_and_stays_round_in_any_field(tmp_path, shape, spacing, padded):
    write_series(tmp_path, offsets_mm=[-1, 0, 1], shape=shape, spacing_mm=spacing, scene=ball((0, 0, 0), 25))
    study = images_in(tmp_path, slab_mm=0, slices=3)
    disc = study.pixels["SAG_FLUID_FS"][1] > 128
    assert (disc[32].sum(), disc[:, 32].sum()) == pytest.approx((25, 25), abs=1)
    assert ndimage.center_of_mass(disc) == pytest.approx((32, 32), abs=0.2)
    assert (Code.PADDED in codes(study.notices)) == padded


def test_detail_finer_than_the_output_does_not_alias(tmp_path):
    stripes = np.tile(128 + 120 * np.cos(np.arange(520) * 2 * np.pi / 3.1), (520, 1))
    out = np.zeros((130, 130), np.uint8)
    Resampler(stripes.shape, (0.25, 0.25), 130, 130).render(stripes, 0, 255, out)
    assert out[:, 3:-3].std() < 2 < 30 < ndimage.zoom(stripes, 0.25, order=1).std()


@settings(max_examples=25)
@given(
    shape=st.tuples(*[st.integers(30, 120)] * 2), spacing=st.tuples(*[st.floats(0.6, 3)] * 2), size=st.integers(16, 90)
)
def test_the_resampler_matches_its_plain_version(shape, spacing, size):
    image, crop_mm = np.random.default_rng(0).uniform(0, 1000, shape), 100
    out = np.zeros((size, size), np.uint8)
    Resampler(shape, spacing, crop_mm, size).render(image, 100, 900, out)

    ratios = crop_mm / size / np.array(spacing)
    blurred = ndimage.gaussian_filter(image, np.sqrt(np.maximum(ratios**2 - 1, 0)) / 2, mode="nearest")
    at = [(n - 1) / 2 + (np.arange(size) - (size - 1) / 2) * ratio for n, ratio in zip(shape, ratios, strict=True)]
    beyond = [(np.abs(axis - (n - 1) / 2) - n / 2) / ratio for axis, n, ratio in zip(at, shape, ratios, strict=True)]
    assume(all(np.abs(pixels - 1e-3).min() > 1e-9 for pixels in beyond))  # a tie with the allowance for rounding
    inside = np.outer(*(pixels <= 1e-3 for pixels in beyond))
    values = ndimage.map_coordinates(blurred, np.meshgrid(*at, indexing="ij"), order=1, mode="nearest")
    error = np.abs(out - np.clip((values - 100) / 800, 0, 1) * 255 * inside)
    # OpenCV 4 may round positions to 1/32 pixel: on each axis, 1/64 of the greatest step between neighbours.
    # On average the offset is half of that, and the step a third.
    rounding = 2 * (1000 / 64) * (255 / 800) if cv2.__version__.startswith("4.") else 0
    assert error.max() < 4 + rounding and error.mean() < 1 + rounding / 6


@given(
    dtype=st.sampled_from(["u1", "i1", "u2", "i2", "i4", "f4"]),
    span=st.floats(0, 1),
    percents=st.tuples(st.floats(0, 100), st.floats(0, 100)),
)
def test_counted_percentiles_are_numpys(dtype, span, percents):
    limits = np.iinfo(dtype if dtype != "f4" else "i2")
    images = np.random.default_rng(0).uniform(limits.min * span, limits.max * span, (3, 9, 11)).astype(dtype)
    expected = np.percentile(images.astype(float), percents)
    assert stack_percentiles(list(images[:, :, ::1]), percents) == pytest.approx(expected, rel=1e-4, abs=1e-2)


@given(dtype=st.sampled_from(["u1", "i1", "u2", "i2"]), data=st.data())
def test_a_histogram_counts_what_lies_beyond_the_middle_slices_range(dtype, data):
    values = st.integers(np.iinfo(dtype).min, np.iinfo(dtype).max)
    images = np.array(data.draw(st.lists(values, min_size=6, max_size=6)), dtype).reshape(3, 1, 2)
    histogram = Histogram(list(images))
    assert histogram.value_range() == (images.min(), images.max())
    assert histogram.percentiles((30, 70)) == pytest.approx(np.percentile(images.astype(float), (30, 70)), abs=1e-6)


@pytest.mark.parametrize("spacing_mm", [0.3, 0.1])
def test_blurring_in_place_changes_no_pixel(monkeypatch, spacing_mm):
    image = np.random.default_rng(0).integers(0, 1000, (450, 440)).astype(np.float32)
    resampler, before, blur = Resampler(image.shape, (spacing_mm,) * 2, 130, 336), image.copy(), cv2.sepFilter2D
    in_place, plain = np.full((2, 336, 336), 7, np.uint8)
    resampler.render(image, 0, 1000, in_place)
    monkeypatch.setattr(cv2, "sepFilter2D", lambda *arguments, dst, **options: blur(*arguments, **options))
    resampler.render(image, 0, 1000, plain)
    assert np.array_equal(in_place, plain) and np.array_equal(image, before)
    assert (in_place[0, 0] == 0) == (spacing_mm == 0.1)  # what the field does not reach is black


@given(
    dtype=st.sampled_from(["i4", "u4", "f4", "f8"]),
    levels=st.sampled_from([1, 3, 10**6]),
    shape=st.sampled_from([(1, 1, 1), (1, 1, 5000), (3, 9, 11), (4, 200, 150)]),
    percents=st.sampled_from([(1, 99), (99, 1), (0, 100), (0.5, 50)]) | st.tuples(st.floats(0, 100), st.floats(0, 100)),
    twist=st.sampled_from(["", "", "sample misleads", "no number"]),
)
def test_percentiles_of_wide_values_are_numpys_to_the_last_bit(dtype, levels, shape, percents, twist):
    images = (np.random.default_rng(0).integers(0, levels, shape) / 3 + 1).astype(dtype)
    if twist == "sample misleads":
        images[:, ::19, ::11] = 0
    elif twist and images.dtype.kind == "f":
        images[-1, -1, -1] = np.nan
    np.testing.assert_array_equal(stack_percentiles(list(images), percents), np.percentile(images, percents))


def test_slabs_are_the_plain_means_and_only_their_tails_are_ordered(tmp_path, monkeypatch):
    def scene(points):
        return ball((0, 10, 10), 40)(points) + np.random.default_rng(int(points[0, 0, 0]) + 9).integers(0, 99, (90, 90))

    write_series(tmp_path, offsets_mm=range(-4, 5), scene=scene, shape=(90, 90))
    frames = study_in(tmp_path).stacks[0].frames
    crops, slabs = dict(enumerate(frame.handle.read() for frame in frames)), [[0, 1, 2], [3, 4, 5], [6, 7, 8]]
    means = np.array([sum(crops[index].astype(np.float32) for index in slab) / 3 for slab in slabs])
    expected = np.percentile(means, (1, 99)).tolist()
    ordered, at_rank = [], intensity._at_rank
    monkeypatch.setattr(
        intensity, "_at_rank", lambda values, rank: ordered.append(len(values)) or at_rank(values, rank)
    )
    images, *levels = windowed(frames, slabs, crops, (1, 99))
    assert np.array_equal(images, means) and levels == expected
    assert 0 < max(ordered) < means.size / 5


def test_each_slice_is_rescaled_before_the_percentiles(tmp_path):
    def scene(points):
        return 2 * np.round(ball((0, 10, 10), 40)(points))

    write_series(tmp_path / "plain", scene=scene)
    write_series(tmp_path / "mixed", offsets_mm=np.arange(-5.5, 0) * 8, scene=scene)
    write_series(
        tmp_path / "mixed",
        offsets_mm=np.arange(0.5, 6) * 8,
        scene=lambda p: scene(p) / 2 + 50,
        RescaleSlope=2,
        RescaleIntercept=-100,
    )
    assert np.array_equal(volume_in(tmp_path / "plain"), volume_in(tmp_path / "mixed"))


@pytest.mark.parametrize("header", [{"PhotometricInterpretation": "MONOCHROME1"}, {"RescaleSlope": -1}])
def test_inverted_values_come_out_the_right_way_up(tmp_path, header):
    write_series(tmp_path / "plain", scene=ball((0, 0, 0), 30))
    write_series(tmp_path / "inverted", scene=lambda points: 4000 - np.round(ball((0, 0, 0), 30)(points)), **header)
    assert np.abs(volume_in(tmp_path / "plain").astype(int) - volume_in(tmp_path / "inverted")).max() <= 1


@pytest.mark.parametrize(
    ("distances", "changes", "expected"),
    [
        (np.arange(21) * 3, {"slices": 5}, [2, 6, 10, 14, 18]),
        (np.arange(21) * 3, {"slices": 3, "band": [0, 0.5]}, [0, 5, 10]),
        (np.arange(21) * 3, {"slices": 1}, [10]),
        (np.arange(13) * 3, {"slices": 12}, list(range(1, 13))),
        (np.arange(3) * 3, {"slices": 5}, [0, 1, 1, 2, 2]),
        (np.r_[0:4, 8:21] * 3, {"slices": 5}, [2, 4, 6, 10, 14]),
        (np.arange(7) * 3, {"slices": 40, "keep": "all"}, list(range(7))),
        (np.arange(9) * 3, {"slices": 5, "keep": "all"}, [0, 2, 4, 6, 8]),
    ],
)
def test_which_slices_are_kept(distances, changes, expected):
    assert choose_slabs(distances.tolist(), image_settings(**changes)) == [[index] for index in expected]


def test_thin_slices_are_merged_by_millimetres():
    assert choose_slabs((np.arange(11) * 1.0).tolist(), image_settings(keep="all")) == [[1, 2, 3], [4, 5, 6], [7, 8, 9]]
    assert {len(slab) for slab in choose_slabs((np.arange(320) * 0.5).tolist(), image_settings())} == {6}


def test_a_lesion_on_one_thin_slice_survives_in_its_slab(tmp_path):
    def scene(points):
        return 100 + 900 * (points[..., 0] == 3) * (points[..., 1] > 0)

    write_series(tmp_path, offsets_mm=np.arange(12.0), shape=(8, 8), spacing_mm=(20, 20), scene=scene)
    study = images_in(tmp_path, keep="all")
    assert study.pixels["SAG_FLUID_FS"].max((1, 2)).tolist() == [0, 0, 255, 0]
    assert study.slots["SAG_FLUID_FS"].positions_mm == [100, 97, 94, 91]
    assert Code.SLABS in codes(study.notices)


def test_a_frame_that_cannot_be_decoded_costs_that_slice_alone(make_study):
    study = make_study("jpeg-ls")
    path = study.stacks[0].files[5]
    content = bytearray(path.read_bytes())
    start = content.index(b"\xff\xd8\xff")
    content[start : start + 60] = bytes(60)
    path.write_bytes(content)
    damaged = images_in(study.folder)
    path.unlink()
    without = images_in(study.folder)
    assert [(n.code, n.where) for n in damaged.notices if n.code == Code.BAD_FILE] == [(Code.BAD_FILE, str(path))]
    assert damaged.status is Status.DEGRADED
    assert all(np.array_equal(damaged.pixels[slot], volume) for slot, volume in without.pixels.items())


def test_a_blank_stack_gives_way_to_the_next_and_is_never_cached(tmp_path):
    write_series(tmp_path, scene=lambda points: np.zeros(points.shape[:2]))
    with pytest.raises(DataError, match="is blank"):
        images_in(tmp_path)
    write_series(tmp_path, number=2, EchoTime=90)
    study = images_in(tmp_path)
    assert (study.slots["SAG_FLUID_FS"].stack_id, codes(study.notices)) == ("1.2.3.2#1", [Code.STACK_LOST])


@pytest.mark.parametrize(
    ("header", "code", "status"),
    [
        ({"PixelSpacing": None, "Laterality": "L"}, Code.NO_SPACING, Status.DEGRADED),
        ({"centre_mm": (0, 0, 0)}, Code.SIDE_UNKNOWN, Status.SIDE_UNKNOWN),
        ({"offsets_mm": [0, 9, 18]}, Code.SLICES_REPEATED, Status.OK),
        ({"plane": "Coronal", "spacing_mm": (8, 8)}, Code.WIDE_FIELD, Status.DEGRADED),
        ({"each": lambda index: {"PixelData": bytes(3200)} if index == 5 else {}}, Code.BLANK_SLICE, Status.DEGRADED),
    ],
)
def test_every_fallback_leaves_a_notice(tmp_path, header, code, status):
    write_series(tmp_path, **header)
    study = images_in(tmp_path)
    assert (codes(study.notices), study.status) == ([code], status)


@pytest.mark.parametrize(("size", "expected"), [(336, []), (260, []), (224, [Code.COARSE_PITCH])])
def test_a_pitch_over_half_a_millimetre_gets_a_notice(size, expected):
    assert codes(settings_notices(image_settings(size=size))) == expected


@pytest.mark.parametrize(
    ("centres_mm", "whole"), [([0], True), ([-100, 100], False), ([-60, 60], False), ([90], False)]
)
def test_a_wide_field_degrades_unless_one_knee_lies_in_its_middle(tmp_path, centres_mm, whole):
    def legs(points):
        return 20 + sum((np.abs(points[..., 0] - x) < 59) * (800 + points[..., 2]) for x in centres_mm)

    write_series(tmp_path, "Coronal", spacing_mm=(8, 8), scene=legs)
    assert images_in(tmp_path).status is (Status.OK if whole else Status.DEGRADED)


def test_a_gap_degrades(tmp_path):
    write_series(tmp_path, offsets_mm=[3 * step for step in range(13) if step != 6])
    assert images_in(tmp_path).status is Status.DEGRADED
