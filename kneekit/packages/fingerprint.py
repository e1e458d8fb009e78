"""A model's answer to a fixed bag. Weights load whenever their shapes fit; this shows that they still mean the same."""

import torch

from kneekit.models.bag import make_bag
from kneekit.models.devices import true_fp32
from kneekit.models.network import KneeModel
from kneekit.packages.probe import PROBE_FEATURES, probe_rows


@torch.inference_mode()
def model_fingerprint(model: KneeModel) -> list[float]:
    """The logits for two closed-form studies, one with a masked slot, and a few of the encoder's features.

    The features are there because a barely trained head can give nearly the same logits for any input.
    """
    bag = make_bag(probe_rows(model.recipe)).to(model.device)
    model.eval()
    with true_fp32(model.device):
        features = model.encoder(bag.images)
        some = features.flatten(1)[:, :PROBE_FEATURES]
        answer = torch.cat([model.decide(features, bag).logits.flatten(), some.flatten()])
    return [round(value, 6) for value in answer.tolist()]
