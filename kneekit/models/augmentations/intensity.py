"""The augmentation ``intensity``: how scanners and coils differ in brightness, sharpness and noise."""

from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from kneekit.errors import ModelError
from kneekit.models.augmentations import Augmentation
from kneekit.recipe import AugmentSettings

TISSUE_GREY = 90.0  # about the mean of a knee's pixels; a change of contrast leaves this grey where it is
BLUR_REACH = 4  # standard deviations, beyond which a pixel's weight is under a thousandth
MAX_BLUR = 0.05  # of the image's width. More is surely meant as pixels, and would leave nothing to see.
NOISE_STARTS = 2**20  # how many different patterns of noise there are; a float32 holds each of these numbers exactly
_FIELD_TERMS = 5


class Intensity(Augmentation):
    """Each of five changes is made to a series with the probability ``chance``, by a random amount up to its limit.

    Args:
        settings: The recipe's ``augment`` settings.
        gain: All pixels are multiplied by a factor between ``exp(-gain)`` and ``exp(gain)``.
        contrast: Their distance from the grey of tissue is multiplied by such a factor.
        bias_field: They are multiplied by a factor within such limits that varies smoothly across the image.
        blur: The standard deviation of a Gaussian blur, as a share of the image's width.
        noise: The standard deviation of added noise, as a share of the range from black to white.
        chance: The probability of each change.
    """

    def __init__(
        self,
        settings: AugmentSettings,
        gain: float = 0.15,
        contrast: float = 0.15,
        bias_field: float = 0.3,
        blur: float = 0.003,
        noise: float = 0.03,
        chance: float = 0.5,
    ) -> None:
        super().__init__(settings)
        given = {"gain": gain, "contrast": contrast, "bias_field": bias_field, "noise": noise, "chance": chance}
        for name, value in given.items():
            _check_option(name, value, 1)
        _check_option("blur", blur, MAX_BLUR)
        self.limits, self.chance = np.array([gain, contrast, bias_field, blur, noise]), chance
        self.blur, self.noise = blur, noise
        self.changes_pixels = bool(chance and self.limits.any())

    def draw(self, slots: int, rng: np.random.Generator) -> NDArray[np.floating]:
        """``(slots, 10)``: the logarithms of gain and contrast, the blur, the noise and its pattern, and the field."""
        is_made = rng.random((slots, len(self.limits))) < self.chance
        gain, contrast, field, blur, noise = (rng.uniform(-1, 1, is_made.shape) * self.limits * is_made).T
        terms = rng.uniform(-1, 1, (slots, _FIELD_TERMS))
        terms *= (field / np.abs(terms).sum(1))[:, None]  # no term exceeds 1, so their sum stays within the limit
        return np.column_stack([gain, contrast, abs(blur), abs(noise), rng.integers(NOISE_STARTS, size=slots), terms])

    def apply(self, images: Tensor, draws: Tensor) -> Tensor:
        size = images.shape[-1]
        gain, contrast, blur, noise, pattern, *terms = draws[:, :, None, None, None].unbind(1)
        if self.blur * size * BLUR_REACH >= 1:  # or else it does not reach the next pixel
            images = _blurred(images, blur * size)
        stretch = contrast.exp()
        images = torch.addcmul(TISSUE_GREY * (1 - stretch), images, stretch * (gain + _field(terms, size)).exp())
        if self.noise:
            # An MR image is a magnitude, so noise that would take a pixel below black makes it brighter.
            images = images.clamp_(min=0).addcmul_(_noise_like(images, pattern.flatten().long()), 255 * noise).abs_()
        return images.clamp_(0, 255)


def _check_option(name: str, value: object, most: float) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= most:
        raise ModelError(f"augment.options.intensity.{name} is {value!r}. Give a number from 0 to {most}.")


def _field(terms: list[Tensor], size: int) -> Tensor:
    """``(windows, 1, size, size)``: a polynomial of the second degree, which is 0 at the image's centre."""
    x = torch.linspace(-1, 1, size, device=terms[0].device)
    y = x[:, None]
    return (terms[0] * x + terms[1] * x**2) + (terms[2] * y + terms[3] * y**2) + terms[4] * x * y


def _blurred(images: Tensor, sigma_px: Tensor) -> Tensor:
    """Each image has its own kernel. As a matrix, that needs no padding, and no convolution to plan for each batch."""
    axis = torch.arange(images.shape[-1], device=images.device)
    distance = (axis - axis[:, None]).abs() / sigma_px.clamp(min=1 / (2 * BLUR_REACH))
    kernel = (-(distance**2) / 2).masked_fill_(distance > BLUR_REACH, -torch.inf).softmax(-1)
    return kernel @ images @ kernel.mT


def _noise_like(images: Tensor, starts: Tensor) -> Tensor:
    """Each image's noise is a stretch of one long table, so it depends on that image's draw and on no generator."""
    count = images[0].numel()
    return _noise_table(count + NOISE_STARTS, images.device).unfold(0, count, 1)[starts].view(images.shape)


@lru_cache(maxsize=2)
def _noise_table(length: int, device: torch.device) -> Tensor:
    return torch.from_numpy(np.random.default_rng(0).standard_normal(length, np.float32)).to(device)
