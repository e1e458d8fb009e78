"""A plug-in for kneekit with one part of each kind. ``pyproject.toml`` gives them their names."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

import kneekit


class PlainCnn(kneekit.Encoder):
    """Three convolutions, and the maximum over the image."""

    def __init__(self, spec: kneekit.EncoderSpec, width: int = 16) -> None:
        layers: list[nn.Module] = []
        for inputs in (spec.channels, width, width):
            layers += [nn.Conv2d(inputs, width, 3, stride=2, padding=1), nn.BatchNorm2d(width), nn.ReLU()]
        super().__init__(spec, nn.Sequential(*layers, nn.AdaptiveMaxPool2d(1), nn.Flatten()), features=width)


class WorstWindow(kneekit.Head):
    """Scores every window by itself, and judges a study by those that look worst."""

    sampler = kneekit.AllWindows

    def __init__(self, spec: kneekit.HeadSpec, temperature: float = 1.0) -> None:
        super().__init__()
        self.temperature = temperature
        self.project = nn.Sequential(nn.LayerNorm(spec.features), nn.Linear(spec.features, spec.hidden), nn.GELU())
        self.score = nn.Linear(spec.hidden, spec.findings)

    def forward(self, features: Tensor, bag: kneekit.Bag) -> kneekit.Output:
        tokens = bag.padded(self.project(features))  # (rows, width, hidden)
        scores = self.score(tokens).mT  # (rows, findings, width)
        attention = (scores / self.temperature).masked_fill(~bag.present[:, None], -torch.inf).softmax(-1)
        return kneekit.Output(logits=(attention * scores).sum(-1), attention=attention, context=attention @ tokens)


class Cutout(kneekit.Augmentation):
    """Blacks out a square, in the same place on every slice of a series."""

    def __init__(self, settings: kneekit.AugmentSettings, share: float = 0.25) -> None:
        super().__init__(settings)
        self.share = share

    def draw(self, slots: int, rng: np.random.Generator) -> NDArray[np.floating]:
        return rng.random((slots, 2))  # the square's centre

    def apply(self, images: Tensor, draws: Tensor) -> Tensor:
        axis = torch.linspace(0, 1, images.shape[-1], device=images.device)
        rows, columns = ((axis - draws[..., None]).abs() < self.share / 2).unbind(1)
        return images.masked_fill(rows[:, None, :, None] & columns[:, None, None, :], 0)
