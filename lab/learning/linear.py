"""A linear classifier on fixed features: the quickest way to try a way of learning from several sources."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from lab.learning.loss import ConfusionLoss
from lab.learning.settings import ConfusionSettings

WEIGHT_RATE, BIAS_RATE, RATES_RATE = 0.1, 0.3, 0.1  # the learning rates; the last is that of the confusion matrices
RIDGE = 20.0  # times the squared weights, against the loss summed over studies
ANNOTATED_WEIGHT = 3.0


@dataclass
class LinearClassifier:
    """Full-batch Adam from zero, so it needs no seed. With no ``settings``, it is trained on the sources' mean."""

    settings: ConfusionSettings | None = None
    steps: int = 80

    weights_: Tensor = field(init=False, repr=False)
    bias_: Tensor = field(init=False, repr=False)
    loss_: ConfusionLoss | None = field(init=False, repr=False)

    def fit(self, features: NDArray[np.float64], labels: NDArray[np.float64], annotations: NDArray[np.float64]) -> Self:
        """``labels`` is ``(studies, sources, findings)`` and ``annotations`` ``(studies, findings)``, NaN for none."""
        x, written, known = (torch.tensor(array, dtype=torch.float32) for array in (features, labels, annotations))
        _, sources, findings = written.shape
        self.weights_ = torch.zeros(x.shape[1], findings, requires_grad=True)
        self.bias_ = torch.zeros(findings, requires_grad=True)
        self.loss_ = None if self.settings is None else ConfusionLoss(sources, findings, settings=self.settings)
        if self.loss_ is not None:
            self.loss_.start_from(written)
        loss = _towards_mean(written, known) if self.loss_ is None else _through(self.loss_, written, known)
        groups = [{"params": [self.weights_], "lr": WEIGHT_RATE}, {"params": [self.bias_], "lr": BIAS_RATE}]
        if self.loss_ is not None:
            groups.append({"params": list(self.loss_.parameters()), "lr": RATES_RATE})
        optimiser = torch.optim.Adam(groups, betas=(0.8, 0.95))
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, self.steps)
        for step in range(self.steps):
            optimiser.zero_grad()
            ridge = RIDGE / (len(x) * findings) * self.weights_.square().sum()
            (loss(x @ self.weights_ + self.bias_, step / self.steps) + ridge).backward()
            optimiser.step()
            schedule.step()
        return self

    def logits(self, features: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.asarray(features @ self.weights_.detach().numpy() + self.bias_.detach().numpy())


def _towards_mean(labels: Tensor, annotations: Tensor) -> Callable[[Tensor, float], Tensor]:
    targets = torch.where(annotations.isnan(), labels.nanmean(1), annotations)
    weights, targets = torch.where(annotations.isnan(), ~targets.isnan(), ANNOTATED_WEIGHT), targets.nan_to_num()
    return lambda logits, progress: F.binary_cross_entropy_with_logits(logits, targets, weights)


def _through(loss: ConfusionLoss, labels: Tensor, annotations: Tensor) -> Callable[[Tensor, float], Tensor]:
    weights = torch.full_like(annotations, ANNOTATED_WEIGHT)
    return lambda logits, progress: torch.mean(
        loss(logits, labels, annotations=annotations, annotation_weights=weights, progress=progress)
    )
