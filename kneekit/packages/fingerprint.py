"""A model's answer to a fixed bag. Weights load whenever their shapes fit; this shows that they still mean the same."""

import numpy as np
import torch

from kneekit.models.bag import Window, make_bag
from kneekit.models.devices import true_fp32
from kneekit.models.network import KneeModel

# In fp32, processors and library versions differ by about 1e-5, and a changed normalisation by 1e-1 or more.
MODEL_TOLERANCE = 2e-3
_FEATURES = 16


@torch.inference_mode()
def model_fingerprint(model: KneeModel) -> list[float]:
    """The logits for two closed-form studies, one with a masked slot, and a few of the encoder's features.

    The features are there because a barely trained head can give nearly the same logits for any input.
    """
    recipe = model.recipe
    length, size, last_slot = recipe.model.window, recipe.image.size, len(recipe.image.view_names) - 1
    depth, row, column = np.ogrid[: length + 2, 0 : 1 : size * 1j, 0 : 1 : size * 1j]
    waves = np.sin(9 * row + depth) * np.cos(14 * column * (1 + row) - 2 * depth) + row - column**2
    volume = np.round(127.5 + 63 * waves).astype(np.uint8)
    rows = [[Window(0, volume, 0, length), Window(last_slot, volume, 1, length)], [Window(0, volume, 2, length)]]
    bag = make_bag(rows).to(model.device)
    model.eval()
    with true_fp32(model.device):
        features = model.encoder(bag.images)
        some = features.flatten(1)[:, :_FEATURES]
        answer = torch.cat([model.decide(features, bag).logits.flatten(), some.flatten()])
    return [round(value, 6) for value in answer.tolist()]


def same_answer(first: list[float], second: list[float]) -> bool:
    return len(first) == len(second) and np.allclose(first, second, rtol=MODEL_TOLERANCE, atol=MODEL_TOLERANCE)
