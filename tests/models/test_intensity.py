import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter

import kneekit
from kneekit.errors import ModelError
from kneekit.models.augmentations.intensity import TISSUE_GREY, Intensity

SETTINGS = kneekit.load_recipe().augment
NOTHING = dict.fromkeys(("gain", "contrast", "bias_field", "blur", "noise"), 0)


def changed(images, **limits):
    """With only these changes, each of which is always made. Returns the draws too."""
    part = Intensity(SETTINGS, **(NOTHING | limits), chance=1)
    draws = torch.tensor(part.draw(len(images), np.random.default_rng(0)), dtype=torch.float32)
    return part.apply(images, draws), draws


def textured(count=40):
    return torch.tensor(np.random.default_rng(1).uniform(60, 140, (count, 3, 32, 32)), dtype=torch.float32)


def test_gain_and_contrast_are_factors_within_their_limits():
    images = textured()
    for limits, pivot in (({"gain": 0.3}, 0), ({"contrast": 0.3}, TISSUE_GREY)):
        found, draws = changed(images, **limits)
        logs = draws[:, :2].sum(1)
        torch.testing.assert_close(found, pivot + (images - pivot) * logs.exp().view(-1, 1, 1, 1))
        assert -0.3 <= logs.min() < -0.2 and 0.2 < logs.max() <= 0.3


def test_a_bias_field_is_smooth_within_its_limit_and_the_same_on_every_slice():
    field = (changed(textured(), bias_field=0.4)[0] / textured()).log()
    torch.testing.assert_close(field[:, 0], field[:, 2])
    assert 0.2 < field.abs().max() <= 0.4 and max(field.diff(dim=axis).abs().max() for axis in (2, 3)) < 0.03


def test_the_blur_is_scipys_and_does_not_darken_the_edge():
    found, draws = changed(textured(), blur=0.05)
    for image, blurred, share in zip(textured(), found, draws[:, 2].tolist(), strict=True):
        expected = gaussian_filter(image, (0, 32 * share, 32 * share))
        np.testing.assert_allclose(blurred[:, 7:-7, 7:-7], expected[:, 7:-7, 7:-7], atol=0.1)
    torch.testing.assert_close(
        changed(torch.full((4, 1, 32, 32), 80.0), blur=0.05)[0], torch.full((4, 1, 32, 32), 80.0)
    )


def test_noise_has_its_drawn_strength_and_differs_between_slices_and_series():
    found, draws = changed(textured(), noise=0.04)
    noise = (found - textured()) / (255 * draws[:, 3].view(-1, 1, 1, 1))
    assert (noise.std((1, 2, 3)) - 1).abs().max() < 0.06
    assert (noise.view(120, -1).corrcoef() - torch.eye(120)).abs().max() < 0.2


def test_an_image_depends_on_its_own_draw_alone_and_stays_in_range():
    part, images = Intensity(SETTINGS, gain=1, contrast=1, blur=0.03, noise=0.3), textured()
    draws = torch.tensor(part.draw(40, np.random.default_rng(0)), dtype=torch.float32)
    together = part.apply(images, draws)
    torch.manual_seed(5)
    torch.testing.assert_close(part.apply(images[7:9], draws[7:9]), together[7:9])
    assert together.min() >= 0 and together.max() == 255 and torch.equal(images, textured())


def test_it_reads_nothing_back_from_the_device():
    """A tensor on the meta device has no values, so any look at one would fail."""
    images, draws = torch.empty(2, 3, 336, 336, device="meta"), torch.empty(2, 10, device="meta")
    assert Intensity(SETTINGS).apply(images, draws).shape == images.shape


@pytest.mark.parametrize("options", [{"blur": 1.0}, {"gain": -0.1}, {"noise": "some"}, {"chance": True}])
def test_a_senseless_limit_is_refused(options):
    with pytest.raises(ModelError, match=rf"augment\.options\.intensity\.{next(iter(options))} is"):
        Intensity(SETTINGS, **options)
