"""One knee gives the same pixels however a scanner stores it."""

import functools
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kneekit.imaging.fingerprint import pixel_fingerprint
from kneekit.testing import QUIRKS
from kneekit.testing.strategies import quirk_sets
from tests.series import image_settings, images_in

# These reach the same brightness through other floating-point numbers, which can round to the next grey level.
ONE_LEVEL = {"monochrome1", "signed", "signed-13-bit", "slice-slopes", "rescaled"}


@pytest.fixture(scope="module")
def plain(make_study):
    return functools.cache(lambda seed: images_in(make_study(seed=seed, side="L").folder).pixels)


def assert_same(found, expected, quirks=()):
    assert found.keys() == expected.keys() and len(found) == 6
    worst = max(np.abs(found[slot].astype(int) - expected[slot]).max() for slot in found)
    assert worst <= bool(ONE_LEVEL.intersection(quirks))


@pytest.mark.parametrize("quirk", [name for name, quirk in QUIRKS.items() if quirk.same_pixels])
def test_each_way_of_storing_it(shared_study, quirk, plain):
    assert_same(images_in(shared_study(quirk).folder).pixels, plain(0), [quirk])


@settings(max_examples=25)
@given(quirks=quirk_sets(same_pixels=True), seed=st.integers(0, 2), side=st.sampled_from("LR"))
def test_any_mixture_of_them_on_either_side_under_shuffled_names(make_study, plain, quirks, seed, side):
    folder = make_study(*quirks, seed=seed, side=side).folder
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    for name, path in zip(random.Random(seed).sample(range(len(paths)), len(paths)), paths, strict=True):
        path.rename(folder / f"{name}")
    assert_same(images_in(folder).pixels, plain(seed), quirks)


@pytest.mark.parametrize(
    "change", [{"crop_mm": 135}, {"percentiles": [2, 98]}, {"percentiles": [1, 99.5]}, {"band": [0.15, 0.9]}]
)
def test_the_fingerprint_moves_with_the_preprocessing(change):
    assert not pixel_fingerprint(image_settings()).matches(pixel_fingerprint(image_settings(**change)))
