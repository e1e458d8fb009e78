"""The whole model: an encoder for each window, and a head over a study's windows."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from kneekit.findings import FINDINGS
from kneekit.models.bag import Bag
from kneekit.models.encoders import build_encoder
from kneekit.models.heads import Output, SlotHead, WindowHead
from kneekit.recipe import Recipe


class KneeModel(nn.Module):
    def __init__(self, recipe: Recipe, findings: Sequence[str] = FINDINGS, *, pretrained: bool = False) -> None:
        """With ``pretrained``, the encoder starts from the weights that the recipe names, if it names any."""
        super().__init__()
        settings = recipe.model
        self.recipe, self.findings = recipe, tuple(findings)
        self.encoder = build_encoder(settings, recipe.image.size, pretrained=pretrained)
        self.head = self._new_head(len(self.findings))

    def _new_head(self, findings: int) -> SlotHead:
        settings = self.recipe.model
        head = WindowHead if settings.head == "windows" else SlotHead
        return head(self.encoder.features, findings, len(self.recipe.image.slots), settings.hidden, settings.dropout)

    def finding_axes(self) -> dict[str, int | None]:
        """The tensors whose shape depends on the number of findings, each with the axis that has one entry a finding.

        The axis is None if the tensor is laid out in some other way. They are found by building a larger head.
        """
        with torch.random.fork_rng(devices=[]):
            larger = self._new_head(len(self.findings) + 1).state_dict()
        axes: dict[str, int | None] = {}
        for name, tensor in self.head.state_dict().items():
            growth = [more - size for more, size in zip(larger[name].shape, tensor.shape, strict=True)]
            if any(growth):
                axes[f"head.{name}"] = growth.index(1) if sum(growth) == 1 else None
        return axes

    def forward(self, bag: Bag) -> Output:
        return self.decide(self.encoder(bag.images), bag)

    def decide(self, features: Tensor, bag: Bag) -> Output:
        """The head, always in fp32: it costs next to nothing, and half-precision logits would tie."""
        with torch.autocast(features.device.type, enabled=False):
            output: Output = self.head(features.float(), bag)
        return output

    def place(self, device: torch.device) -> "KneeModel":
        """Move to a device, in the memory layout that convolutions are fastest in."""
        self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        return self

    @property
    def device(self) -> torch.device:
        return self.head.bias.device
