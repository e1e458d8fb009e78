"""Encoders: from ``(windows, channels, size, size)`` bytes to one feature vector a window, or a map of them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from kneekit.errors import ModelError
from kneekit.models.encoders.blocks import find_blocks, has_seen_batches, running_statistics, tensors_by_block
from kneekit.models.encoders.weights import KeyMatch, find_weights, refuse_other_shapes, shapes_of
from kneekit.notices import Notice

ASSUMED_NORMALISATION = {"mean": 0.35, "std": 0.3}
"""For an encoder that declares none. Any would do for random weights, but pretrained ones need their own."""


@dataclass(frozen=True)
class EncoderSpec:
    """What an encoder is built for."""

    name: str
    channels: int
    """``model.window``: the slices in one image."""
    size: int
    pretrained: bool = False
    """Whether to load the encoder's own pretrained weights. It is false whenever a package is loaded, and the encoder
    must then be built without the network or the user's files."""
    weights: Path | None = None
    """``model.weights``, when training starts from a file."""
    drop_path: float = 0.0
    """``model.drop_path``. An encoder that uses it sets ``drops_paths``."""


def multiple_advice(size: int, patch: int) -> str:
    return f"Set image.size to a multiple, such as {max(1, round(size / patch)) * patch}."


class Encoder(nn.Module):
    """Subclass this, with ``__init__(self, spec, ...)``. Its other arguments come from ``model.encoder_options``.

    Args:
        spec: As it was given.
        backbone: Turns normalised images into ``(windows, features)``.
        features: The width of that.
        mean: Of the pixels that the backbone expects, on a scale of 0 to 1. It is stored with the weights. Left
            out, it is 0.35.
        std: Likewise. Left out, it is 0.3.
    """

    has_pretrained_weights = False
    """Whether ``spec.pretrained`` makes it load any. An encoder that is both random and frozen is refused."""
    cell_features = 0
    """The width of what :meth:`encode_cells` gives. Set it if you define that."""
    gives_cells = False
    drops_paths = False
    """Whether it applies ``spec.drop_path``. If it does not, a recipe that asks for that gets a notice."""
    mean: Tensor
    std: Tensor

    def __init__(
        self,
        spec: EncoderSpec,
        backbone: nn.Module,
        features: int,
        mean: Sequence[float] = (),
        std: Sequence[float] = (),
    ) -> None:
        super().__init__()
        self.spec, self.backbone, self.features = spec, backbone, features
        self._assumed: dict[str, float] = {}
        self.set_normalisation([ASSUMED_NORMALISATION["mean"]], [ASSUMED_NORMALISATION["std"]])
        self._assumed = dict(ASSUMED_NORMALISATION)
        self.set_normalisation(mean, std)
        self._frozen: list[nn.Module] = []
        self._frozen_statistics: list[nn.Module] = []

    def set_normalisation(self, mean: Sequence[float], std: Sequence[float]) -> None:
        """Values that are not one a channel are averaged. An empty sequence changes nothing."""
        channels = self.spec.channels
        for name, values in (("mean", mean), ("std", std)):
            if len(values):
                by_channel = list(values) if len(values) == channels else [sum(values) / len(values)] * channels
                self.register_buffer(name, 255 * torch.tensor(by_channel, dtype=torch.float32).view(1, -1, 1, 1))
                self._assumed.pop(name, None)

    def assumed_normalisation(self) -> dict[str, float]:
        """Those of ``mean`` and ``std`` that neither the encoder nor the recipe has given, with the values in use."""
        return dict(self._assumed)

    def forward(self, images: Tensor) -> Tensor:
        normalised = ((images - self.mean) / self.std).contiguous(memory_format=torch.channels_last)
        return self.encode_cells(normalised) if self.gives_cells else self.encode(normalised)

    def encode(self, normalised: Tensor) -> Tensor:
        features: Tensor = self.backbone(normalised)
        return features

    def encode_cells(self, normalised: Tensor) -> Tensor:
        """``(windows, cell rows, cell columns, cell_features)``: the feature map, whose cells tile the image evenly."""
        raise NotImplementedError

    def switch_to_cells(self) -> None:
        """From now on give the feature map, for a head that reads cells."""
        if not self.cell_features:
            raise ModelError(
                f"{self.spec.name}: gives no feature map, which this head needs. Set model.head=windows, or give the "
                "encoder cell_features and encode_cells."
            )
        self.gives_cells, self.features = True, self.cell_features

    def load_weights(self, file: Path) -> list[Notice]:
        """Load ``model.weights``, whose names are the backbone's behind any prefix, and say what did not match."""
        found = find_weights(file, self.backbone)
        try:
            missing, unused = self.backbone.load_state_dict(found.tensors, strict=False)
        except RuntimeError:
            refuse_other_shapes(
                file, shapes_of(found.tensors), shapes_of(self.backbone.state_dict()), self.spec.channels
            )
            raise
        return KeyMatch(set(missing), set(unused)).notices(self.backbone, found)

    def size_advice(self) -> str:
        """A sentence for the user whose ``image.size`` the encoder cannot take."""
        return "Check image.size and model.window."

    def recompute_activations(self) -> None:
        """Turn on gradient checkpointing, if the encoder has enough activations to need it."""

    def train(self, mode: bool = True) -> "Encoder":
        """Batch statistics are weights too, so those of frozen blocks stay as they are."""
        super().train(mode)
        for module in self.modules():
            own = list(module.parameters(recurse=False))
            is_frozen = not any(parameter.requires_grad for parameter in own) if own else module in self._frozen
            if is_frozen and running_statistics(module):
                module.eval()
        for module in self._frozen_statistics:
            module.eval()
        return self

    def freeze_statistics(self) -> None:
        """Keep the batch statistics that came with the weights. Their layers' scales and shifts still learn.

        A layer that has seen no batch, as in an encoder with random weights, has nothing to keep. It would not
        normalise at all, so it goes on measuring its batches.
        """
        self._frozen_statistics = [module for module in self.modules() if has_seen_batches(module)]

    def count_blocks(self) -> int:
        """The least ``model.trained_blocks`` that freezes nothing. A stem counts as a block."""
        return len(tensors_by_block(self, self.run_once))

    def train_only_last(self, blocks: int) -> None:
        """Freeze all but the last blocks and whatever follows them."""
        groups = tensors_by_block(self, self.run_once)
        learning = {tensor for group in groups[max(0, len(groups) - blocks) :] for tensor in group}
        for parameter in self.parameters():
            parameter.requires_grad_(parameter in learning)
        self._frozen = [module for module in self.modules() if learning.isdisjoint(running_statistics(module))]

    def run_once(self) -> Tensor:
        """Encode one blank image, and change nothing."""
        was_training, spec = self.training, self.spec
        with torch.no_grad():
            features: Tensor = self.eval()(self.mean.new_zeros(1, spec.channels, spec.size, spec.size))
        self.train().train(was_training)  # some backbones cache what they derive from their weights until train()
        return features

    def moving_statistics(self) -> list[Tensor]:
        """The batch statistics that a forward pass changes, in the encoder's present mode."""
        return [tensor for module in self.modules() if module.training for tensor in running_statistics(module)]

    @contextmanager
    def frozen_weights_in(self, dtype: torch.dtype) -> Iterator[None]:
        """Round the frozen convolutions and linear layers once, which autocast would do anew in every forward pass.

        Their fp32 values are put back afterwards. Subclasses are left alone, as some compute with their weights.
        """
        layers = [module for module in self.modules() if type(module) in (nn.Linear, nn.Conv2d)]
        exact = {own: own.data for layer in layers for own in layer.parameters() if not own.requires_grad}
        try:
            for parameter, values in exact.items():
                parameter.data = values.to(dtype)
            yield
        finally:
            for parameter, values in exact.items():
                parameter.data = values

    def compile_blocks(self) -> None:
        """torch.compile, block by block: the blocks are alike, so one is compiled in place of a dozen."""
        # Each width is compiled for a first and for any batch size, frozen or not, in training and in validation.
        torch._dynamo.config.recompile_limit = max(torch._dynamo.config.recompile_limit, 32)
        for module in find_blocks(self.backbone) or [self]:
            module.compile()
