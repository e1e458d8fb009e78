"""Averages of a model's weights: over recent steps (``train.ema``), and over epochs (``train.average_epochs``)."""

import copy
import math
from collections.abc import Callable, Iterable
from itertools import islice

import torch
from torch import Tensor, nn

from kneekit.models.encoders.blocks import running_statistics
from kneekit.models.network import KneeModel
from kneekit.training.batches import Batch

STATISTICS_BATCHES = 20  # about as many as a batch norm's running statistics remember in training


class RunningAverage:
    """Moves a copy of a model towards it. The tensors that can change are looked for once, and not at every step."""

    def __init__(self, average: KneeModel, model: KneeModel) -> None:
        # By module and name, since a layer may put a new tensor in a buffer's place.
        self._places = [
            (ours, theirs, name)
            for ours, theirs in zip(average.modules(), model.modules(), strict=True)
            for name, tensor in (*theirs.named_parameters(recurse=False), *theirs.named_buffers(recurse=False))
            if tensor.requires_grad or (tensor.is_floating_point() and not isinstance(tensor, nn.Parameter))
        ]

    @torch.no_grad()
    def update(self, decay: float) -> None:
        pairs = {getattr(ours, name): getattr(theirs, name) for ours, theirs, name in self._places}  # a tied one once
        torch._foreach_lerp_(list(pairs), list(pairs.values()), 1 - decay)


class EpochAverage:
    """The mean of the last epochs' weights. Only parameters that learn are remembered, and those on the host."""

    def __init__(self, model: KneeModel) -> None:
        self.model = copy.deepcopy(model)
        self._epochs = model.recipe.train.average_epochs
        self._names = [name for name, parameter in model.named_parameters() if parameter.requires_grad]
        self._remembered: dict[int, dict[str, Tensor]] = {}

    def remember(self, epoch: int, source: KneeModel) -> None:
        """The earlier half of the epochs so far is never averaged: in a short run, it is mostly the starting point."""
        parameters = dict(source.named_parameters())
        self._remembered[epoch] = {name: parameters[name].detach().to("cpu", copy=True) for name in self._names}
        count = min(self._epochs, math.ceil(epoch / 2))
        self._remembered = {each: self._remembered[each] for each in range(epoch - count + 1, epoch + 1)}

    @torch.no_grad()
    def settle(self, source: KneeModel, batches: Iterable[Batch], run: Callable[[KneeModel, Batch], object]) -> None:
        """Give :attr:`model` the mean parameters, and the rest from ``source``.

        The batch statistics of a mean of weights are not the mean of their statistics. So those that are not frozen
        are measured anew, by calling ``run`` on some of ``batches``.
        """
        self.model.train().load_state_dict(source.state_dict())
        if len(self._remembered) == 1:
            return
        for name in self._names:
            self.model.get_parameter(name).copy_(torch.stack([own[name] for own in self._remembered.values()]).mean(0))
        moving = [module for module in self.model.modules() if module.training and running_statistics(module)]
        for count, batch in enumerate(islice(batches, STATISTICS_BATCHES if moving else 0), 1):
            for module in moving:
                module.momentum = 1 / count  # type: ignore[assignment]  # a plain mean, which forgets the old values
            run(self.model, batch)

    def tensors(self) -> dict[str, Tensor]:
        """For a checkpoint, each under its epoch's number."""
        return {f"{epoch}.{name}": tensor for epoch, own in self._remembered.items() for name, tensor in own.items()}

    def restore(self, tensors: dict[str, Tensor]) -> None:
        self._remembered = {}
        for key, tensor in tensors.items():
            epoch, _, name = key.partition(".")
            self._remembered.setdefault(int(epoch), {})[name] = tensor
