"""A model's answers to fixed inputs. Weights load whenever their shapes fit; this shows that they still mean the same.

There are two fingerprints. The model's shows a changed encoder, but hardly a changed head: an encoder gives any
artificial images much the same features, and it makes no difference how a head weighs windows that are alike. So the
head has one of its own, for features that are made up to differ.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from kneekit.models.bag import make_bag
from kneekit.models.devices import true_fp32
from kneekit.models.network import KneeModel
from kneekit.packages.probe import PROBE_CONTEXT, PROBE_FEATURES, head_probe, probe_rows

_CPU = torch.device("cpu")


class Fingerprints(NamedTuple):
    model: list[float]
    head: list[float]


def fingerprints(model: KneeModel) -> Fingerprints:
    """Both, for one pass through the encoder."""
    answer, shape = _model_answer(model)
    return Fingerprints(_rounded(answer), _rounded(_head_answer(model, shape)))


def model_fingerprint(model: KneeModel) -> list[float]:
    """The logits for two closed-form studies, one with a masked slot, and a few of the encoder's features.

    The features are there because a barely trained head can give nearly the same logits for any input.
    """
    return _rounded(_model_answer(model)[0])


@torch.inference_mode()
def _model_answer(model: KneeModel) -> tuple[Tensor, tuple[int, ...]]:
    """With the shape of one window's features."""
    bag = make_bag(probe_rows(model.recipe)).to(model.device)
    model.eval()
    with true_fp32(model.device):
        features = model.encoder(bag.images)
        some = features.flatten(1)[:, :PROBE_FEATURES]
        return torch.cat([model.decide(features, bag).logits.flatten(), some.flatten()]), tuple(features.shape[1:])


@torch.no_grad()
def _head_answer(model: KneeModel, shape: tuple[int, ...]) -> Tensor:
    """Something of each of the head's outputs. It always runs on the CPU, so a GPU's rounding has no part in it."""
    rows, features = head_probe(model.recipe, shape)
    bag = make_bag(rows)
    model.head.to(_CPU)
    try:
        with true_fp32(_CPU):
            output = model.decide(torch.from_numpy(features), bag)
    finally:
        model.head.to(model.device)
    windows = bag.present.sum(-1)[:, None, None]
    parts = [output.logits, (windows * output.attention).mT[bag.present], output.context[..., :PROBE_CONTEXT]]
    if output.cells is not None:  # how far down and how far across the attention lies, in cells
        by_cell = output.cells.where(bag.present[:, None, :, None, None], 0).sum(2)
        parts += [(own * torch.arange(own.shape[-1])).sum(-1) for own in (by_cell.sum(-1), by_cell.sum(-2))]
    # No encoder gave these features, so a sound head may have no finite answer to them.
    return torch.cat([part.flatten() for part in parts]).nan_to_num(0, 0, 0)


def _rounded(answer: Tensor) -> list[float]:
    return [round(value, 6) for value in answer.tolist()]
