"""Encoders: from ``(windows, channels, size, size)`` bytes to one feature vector a window."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from kneekit.errors import ModelError, did_you_mean
from kneekit.models.small_cnn import SmallCnn
from kneekit.models.weights import DINOV2, download_weights, read_weights
from kneekit.recipe import SMALL_CNN, ModelSettings


class Encoder(nn.Module):
    """A backbone with its input normalisation, which is stored with the weights and so cannot be forgotten."""

    mean: Tensor
    std: Tensor

    def __init__(self, backbone: Any, mean: list[float], std: list[float], *, tokens: bool = False) -> None:
        super().__init__()
        self.backbone = backbone
        self.tokens = tokens
        self.register_buffer("mean", 255 * torch.tensor(mean).view(1, -1, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(std).view(1, -1, 1, 1))

    @property
    def features(self) -> int:
        width = int(getattr(self.backbone, "head_hidden_size", None) or self.backbone.num_features)
        return 2 * width if self.tokens else width

    def forward(self, images: Tensor) -> Tensor:
        scaled = ((images - self.mean) / self.std).contiguous(memory_format=torch.channels_last)
        if not self.tokens:
            pooled: Tensor = self.backbone(scaled)
            return pooled
        # The class token sums up the image; the mean of the patches keeps more of a small lesion.
        tokens = self.backbone.forward_features(scaled)
        return torch.cat([tokens[:, 0], tokens[:, self.backbone.num_prefix_tokens :].mean(1)], dim=1)

    def train(self, mode: bool = True) -> "Encoder":
        """Batch statistics are weights too, so those of frozen blocks stay as they are."""
        super().train(mode)
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d) and module.weight is not None and not module.weight.requires_grad:
                module.eval()
        return self

    def train_only_last(self, blocks: int) -> None:
        """Freeze all but the last blocks and any normalisation that follows them."""
        self.requires_grad_(False)
        for group in reversed(self._parameter_groups()):
            if blocks == 0:
                break
            for parameter in group:
                parameter.requires_grad_(True)
            blocks -= any(parameter.ndim > 1 for parameter in group)

    def compile_blocks(self) -> None:
        """torch.compile, block by block: the blocks are alike, so one is compiled in place of a dozen."""
        blocks = [module for module in self.modules() if type(module).__name__.endswith(("Block", "Bottleneck"))]
        # Each width is compiled for a first and for any batch size, frozen or not, in training and in validation.
        torch._dynamo.config.recompile_limit = max(torch._dynamo.config.recompile_limit, 32)
        for module in blocks or [self]:
            module.compile()

    def recompute_activations(self) -> None:
        """Gradient checkpointing. The small CNN has too few activations to need it."""
        if not isinstance(self.backbone, SmallCnn):
            try:
                self.backbone.set_grad_checkpointing(True)
            except (AttributeError, AssertionError) as error:
                raise ModelError("This encoder has no gradient checkpointing. Set train.recompute=false.") from error

    def _parameter_groups(self) -> list[list[nn.Parameter]]:
        if isinstance(self.backbone, SmallCnn):
            return [list(block.parameters()) for block in self.backbone.blocks]
        from timm.models import group_parameters

        groups = group_parameters(self.backbone, self.backbone.group_matcher(coarse=False), return_values=True)
        return [groups[depth] for depth in sorted(groups)]


def build_encoder(settings: ModelSettings, size: int, *, pretrained: bool) -> Encoder:
    """Without ``pretrained`` this reads no file and uses no network, whatever the settings name."""
    local = Path(settings.weights) if pretrained and settings.weights else None
    if settings.encoder != SMALL_CNN:
        return _timm_encoder(settings, size, local, download=pretrained and settings.pretrained and not local)
    if local:
        raise ModelError(f"{SMALL_CNN} takes no model.weights. To go on from a trained package, pass --init.")
    return Encoder(SmallCnn(settings.window), [0.35] * settings.window, [0.3] * settings.window)


def _timm_encoder(settings: ModelSettings, size: int, local: Path | None, download: bool) -> Encoder:
    import timm
    from timm.models.vision_transformer import VisionTransformer

    name = DINOV2.get(settings.encoder) or settings.encoder.removeprefix("hf-hub:").removeprefix("timm/")
    # timm would fetch a configuration for a name with a source in it, and a stranger's package can hold any name.
    if ":" in name or "/" in name or not timm.is_model(name):
        known = [SMALL_CNN, *DINOV2, *timm.list_models()]
        raise ModelError(f"model.encoder: '{settings.encoder}' is no timm model.{did_you_mean(name, known)}")
    try:
        config = timm.get_pretrained_cfg(name)
        options: dict[str, Any] = {"num_classes": 0, "in_chans": settings.window}
        if config and config.fixed_input_size:
            options["img_size"] = size
        file = download_weights(settings.encoder) if download and settings.encoder in DINOV2 else local
        if file:
            options["pretrained_cfg_overlay"] = {"state_dict": read_weights(file), "custom_load": False}
        backbone: Any = timm.create_model(name, pretrained=download or bool(file), **options)
    except ModelError:
        raise
    except Exception as error:  # timm and the hub's client raise many kinds, for a missing network above all
        remedy = (
            "Without a network, set model.weights to a local file" if download else "Check model.weights and image.size"
        )
        raise ModelError(
            f"{settings.encoder}: cannot be loaded ({' '.join(str(error).split())[:200]}). {remedy}."
        ) from error

    is_vit = isinstance(backbone, VisionTransformer)
    if is_vit and size % (patch := getattr(backbone.patch_embed, "patch_size", (1,))[0]):
        raise ModelError(
            f"{settings.encoder}: cuts images into patches of {patch} px, and would drop the edge of {size} px. "
            f"Set image.size to a multiple, such as {max(1, round(size / patch)) * patch}."
        )
    mean, std = (_for_channels(backbone.pretrained_cfg[key], settings.window) for key in ("mean", "std"))
    return Encoder(backbone, mean, std, tokens=is_vit and backbone.cls_token is not None)


def _for_channels(values: tuple[float, ...], channels: int) -> list[float]:
    return list(values) if len(values) == channels else [sum(values) / len(values)] * channels
