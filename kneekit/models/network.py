"""The whole model: an encoder for each window, and a head over a study's windows."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from kneekit.errors import ModelError
from kneekit.findings import FINDINGS
from kneekit.models.bag import Bag
from kneekit.models.encoders import Encoder, EncoderSpec
from kneekit.models.encoders.sources import weights_file
from kneekit.models.heads import Head, HeadSpec, Output
from kneekit.models.parts import encoder_part, head_part
from kneekit.models.registry import one_line
from kneekit.notices import Notice
from kneekit.recipe import Recipe


class KneeModel(nn.Module):
    def __init__(self, recipe: Recipe, findings: Sequence[str] = FINDINGS, *, pretrained: bool = False) -> None:
        """With ``pretrained``, the encoder starts from the weights that the recipe names, if it names any.

        Without it, no file is read and no network is used, whatever the recipe says.
        """
        super().__init__()
        settings = recipe.model
        self.recipe, self.findings = recipe, tuple(findings)
        file = weights_file(settings.weights) if pretrained and settings.weights else None
        fetches = pretrained and settings.pretrained and file is None
        spec = EncoderSpec(settings.encoder, settings.window, recipe.image.size, fetches, file, settings.drop_path)
        self.encoder: Encoder = encoder_part(recipe).build(spec, settings.encoder_options)
        self.notices = [] if file is None else self._load_encoder(file)
        self.has_pretrained_encoder = file is not None or (fetches and self.encoder.has_pretrained_weights)
        head: Any = head_part(recipe).cls
        if head.reads_cells and (head.needs_cells or self.encoder.cell_features):
            self.encoder.switch_to_cells()
        self.encoder.set_normalisation(settings.mean, settings.std)
        self.head = self.new_head(len(self.findings))
        self.sampler = self.head.sampler(recipe)

    def _load_encoder(self, file: Path) -> list[Notice]:
        try:
            return self.encoder.load_weights(file)
        except RuntimeError as error:
            raise ModelError(f"{file}: does not fit the encoder ({one_line(error)}). Check model.weights.") from error

    def new_head(self, findings: int) -> Head:
        """An untrained head for this encoder and so many findings."""
        settings, slots = self.recipe.model, len(self.recipe.image.view_names)
        spec = HeadSpec(self.encoder.features, findings, slots, settings.hidden, settings.dropout)
        head: Head = head_part(self.recipe).build(spec, settings.head_options)
        return head

    def finding_axes(self) -> dict[str, int | None]:
        """The tensors whose shape depends on the number of findings, each with the axis that has one entry a finding.

        The axis is None if the tensor is laid out in some other way. They are found by building a larger head.
        """
        with torch.random.fork_rng(devices=[]):
            larger = self.new_head(len(self.findings) + 1).state_dict()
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
        self.to(device)
        for tensor in (*self.parameters(), *self.buffers()):
            if tensor.ndim == 4:
                tensor.data = tensor.data.to(memory_format=torch.channels_last)
        return self

    @property
    def device(self) -> torch.device:
        return self.encoder.mean.device
