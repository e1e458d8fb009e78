"""The learning rate of each parameter, and how all of them change over a run."""

import math
from typing import Any

from torch import Tensor

from kneekit.models.encoders import Encoder
from kneekit.models.encoders.blocks import tensors_by_block
from kneekit.models.network import KneeModel
from kneekit.recipe import TrainSettings
from kneekit.training.objectives import Objective


def rate_factor(settings: TrainSettings, step: int, steps: int) -> float:
    """The share of the full learning rates at a step: a linear rise, then constant or a half cosine."""
    rising = round(settings.warmup * steps)
    if step < rising:
        return (step + 1) / rising
    return 1.0 if settings.schedule == "constant" else (1 + math.cos(math.pi * (step - rising) / (steps - rising))) / 2


def parameter_groups(model: KneeModel, objective: Objective) -> list[dict[str, Any]]:
    """For the optimiser. Biases, norms and the objective's parameters are not decayed."""
    settings, groups = model.recipe.train, []
    parts = [(own, rate, settings.weight_decay) for rate, own in _encoder_by_rate(model.encoder, settings).items()]
    parts.append((list(model.head.parameters()), settings.head_rate, settings.weight_decay))
    parts.append((list(objective.parameters()), objective.rate or settings.head_rate, 0.0))
    for parameters, rate, decay in parts:
        for matrices in (True, False):
            if chosen := [p for p in parameters if p.requires_grad and (p.ndim > 1) == matrices]:
                groups.append({"params": chosen, "lr": rate, "full_rate": rate, "weight_decay": decay * matrices})
    return groups


def _encoder_by_rate(encoder: Encoder, settings: TrainSettings) -> dict[float, list[Tensor]]:
    """The last block has ``encoder_rate``, and each one before it ``layer_decay`` times the rate of the next."""
    blocks = tensors_by_block(encoder, encoder.run_once) if settings.layer_decay < 1 else []
    from_the_end = {tensor: place for place, block in enumerate(reversed(blocks)) for tensor in block}
    by_rate: dict[float, list[Tensor]] = {}
    for parameter in encoder.parameters():
        rate = settings.encoder_rate * settings.layer_decay ** from_the_end.get(parameter, 0)
        by_rate.setdefault(rate, []).append(parameter)
    return by_rate
