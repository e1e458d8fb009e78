"""The whole model: an encoder for each window, and a head over a study's windows."""

import torch
from torch import Tensor, nn

from kneekit.models.bag import Bag
from kneekit.models.encoders import build_encoder
from kneekit.models.heads import Output, SlotHead, WindowHead
from kneekit.recipe import Recipe


class KneeModel(nn.Module):
    def __init__(self, recipe: Recipe, *, pretrained: bool = False) -> None:
        """With ``pretrained``, the encoder starts from the weights that the recipe names, if it names any."""
        super().__init__()
        settings = recipe.model
        self.recipe = recipe
        self.encoder = build_encoder(settings, recipe.image.size, pretrained=pretrained)
        head = WindowHead if settings.head == "windows" else SlotHead
        self.head = head(self.encoder.features, len(recipe.image.slots), settings.hidden, settings.dropout)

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
