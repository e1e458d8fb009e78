"""Any timm model as an encoder. timm takes seconds to import, so that waits until one is named."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from kneekit.errors import ModelError, did_you_mean, some_of
from kneekit.models.encoders import Encoder, EncoderSpec, multiple_advice
from kneekit.models.encoders.sources import NO_PICKLE, USUAL_FILE, Normalisation, download, read_normalisation
from kneekit.models.encoders.weights import (
    FoundWeights,
    Shapes,
    find_weights,
    read_weights,
    recording_key_match,
    refuse_other_shapes,
    shapes_of,
)
from kneekit.models.registry import one_line
from kneekit.notices import Notice

MAX_CLASS_TOKENS = 2  # a distilled network has two
DINOV2 = {f"facebook/dinov2-{size}": f"vit_{size}_patch14_dinov2" for size in ("small", "base", "large")}
"""The timm architecture behind each of these Hugging Face names."""


def timm_names() -> list[str]:
    import timm

    return [*DINOV2, *timm.list_models()]


def timm_name(encoder: str) -> str:
    """The current ``architecture`` or ``architecture.tag`` for a name in a recipe."""
    from timm.models import get_deprecated_models

    name = DINOV2.get(encoder) or encoder.removeprefix("hf-hub:").removeprefix("timm/")
    return get_deprecated_models().get(name) or name


def is_timm_name(encoder: str) -> bool:
    import timm

    name = timm_name(encoder)
    # timm would fetch a configuration for a name with a source in it, and a stranger's package can hold any name.
    return ":" not in name and "/" not in name and timm.is_model(name)


class TimmEncoder(Encoder):
    has_pretrained_weights = True
    backbone: Any

    def __init__(self, spec: EncoderSpec) -> None:
        """A recipe's options never reach timm, since some of timm's own name files."""
        from timm.layers.drop import DropPath
        from timm.models.vision_transformer import VisionTransformer

        backbone, notices = _create(spec)
        # The class token sums up the image; the mean of the patches keeps more of a small lesion.
        reads_tokens = isinstance(backbone, VisionTransformer) and backbone.cls_token is not None
        width = int(getattr(backbone, "head_hidden_size", None) or backbone.num_features)
        own = read_normalisation(spec.weights) if spec.weights else Normalisation()
        mean, std = own.mean or backbone.pretrained_cfg["mean"], own.std or backbone.pretrained_cfg["std"]
        super().__init__(spec, backbone, 2 * width if reads_tokens else width, mean, std)
        self.drops_paths = any(isinstance(module, DropPath) and module.drop_prob for module in backbone.modules())
        self._reads_tokens, self._weights_notices = reads_tokens, notices
        self.cell_features = int(backbone.num_features)

    def encode(self, normalised: Tensor) -> Tensor:
        if not self._reads_tokens:
            return super().encode(normalised)
        tokens = self.backbone.forward_features(normalised)
        return torch.cat([tokens[:, 0], tokens[:, self.backbone.num_prefix_tokens :].mean(1)], dim=1)

    def encode_cells(self, normalised: Tensor) -> Tensor:
        found: Tensor = self.backbone.forward_features(normalised)
        if found.ndim == 4:
            return found if getattr(self.backbone, "output_fmt", None) == "NHWC" else found.permute(0, 2, 3, 1)
        if found.shape[1] <= MAX_CLASS_TOKENS:
            raise ModelError(f"{self.spec.name}: gives no feature map, which this head needs. Set model.head=windows.")
        # The patches come last, row by row, after any class and register tokens.
        side = math.isqrt(found.shape[1] - getattr(self.backbone, "num_prefix_tokens", 0))
        return found[:, -side * side :].reshape(found.shape[0], side, side, -1)

    def load_weights(self, file: Path) -> list[Notice]:
        """timm has loaded them, since it adapts them to the window and the image's size while it builds."""
        return self._weights_notices

    def size_advice(self) -> str:
        patch = getattr(getattr(self.backbone, "patch_embed", None), "patch_size", None)
        if isinstance(patch, tuple) and self.spec.size % patch[0]:
            return f"Its patches have {patch[0]} px. {multiple_advice(self.spec.size, patch[0])}"
        return _size_advice(self.spec)

    def recompute_activations(self) -> None:
        try:
            self.backbone.set_grad_checkpointing(True)
        except (AttributeError, AssertionError, NotImplementedError) as error:
            raise ModelError("This encoder has no gradient checkpointing. Set train.recompute=false.") from error


def _create(spec: EncoderSpec) -> tuple[Any, list[Notice]]:
    config = _config(spec)
    if spec.pretrained and not (config and config.has_weights):
        raise ModelError(f"{spec.name}: timm has no weights for it. Set model.weights, or model.pretrained=false.")
    try:
        found = _starting_weights(spec)
        if found is None:
            return _build(spec), []
        with recording_key_match() as match:
            overlay = {"state_dict": dict(found.tensors), "custom_load": False}
            try:
                backbone = _build(spec, pretrained=True, pretrained_cfg_overlay=overlay)
            except RuntimeError:
                # timm checks the first layer before it loads anything.
                given, needed = match.given or shapes_of(found.tensors), match.needed or _first_layer_shapes(spec)
                refuse_other_shapes(found.file, given, needed, spec.channels)
                raise
        return backbone, match.notices(backbone, found)
    except ModelError:
        raise
    except Exception as error:  # timm raises many kinds
        # Training builds the encoder without weights first, so a failure with weights is the weights'.
        remedy = "Check that model.weights is a file for this encoder." if spec.weights else _size_advice(spec)
        raise ModelError(f"{spec.name}: cannot be loaded ({one_line(error)}). {remedy}") from error


def _build(spec: EncoderSpec, **options: Any) -> Any:
    import timm

    config = _config(spec)
    options |= {"num_classes": 0, "in_chans": spec.channels}
    if config and config.fixed_input_size:
        options["img_size"] = spec.size
    if spec.drop_path:
        with suppress(TypeError):  # which is how an architecture without residual branches declines
            return timm.create_model(timm_name(spec.name), drop_path_rate=spec.drop_path, **options)
    return timm.create_model(timm_name(spec.name), **options)


def _first_layer_shapes(spec: EncoderSpec) -> Shapes:
    shapes = shapes_of(_build(spec).state_dict())
    return dict([(name, shape) for name, shape in shapes.items() if len(shape) == 4 and shape[1] == spec.channels][:1])


def _starting_weights(spec: EncoderSpec) -> FoundWeights | None:
    if spec.pretrained and spec.name not in DINOV2:
        own = _download_timms_own(spec)
        return FoundWeights(own, read_weights(own))
    file = download(spec.name, USUAL_FILE) if spec.pretrained else spec.weights
    if file is None:
        return None
    with torch.random.fork_rng(devices=[]):  # only its names are needed
        return find_weights(file, _build(spec))


def _download_timms_own(spec: EncoderSpec) -> Path:
    """timm would fall back on a pickled file where it finds no other, so it is not left to download."""
    config = _config(spec)
    named = (config.hf_hub_filename or USUAL_FILE).replace("pytorch_model.bin", USUAL_FILE)
    if not config.hf_hub_id or not named.endswith(".safetensors"):
        raise ModelError(f"{spec.name}: timm has no safetensors file of it. {NO_PICKLE} Then set model.weights.")
    repository, _, revision = config.hf_hub_id.partition("@")
    return download(repository, named, revision or None)


def usual_normalisation(encoder: str) -> Normalisation:
    """What timm gives an encoder whose weights say nothing else. It is empty for one that is not timm's."""
    import timm

    config = timm.get_pretrained_cfg(timm_name(encoder)) if is_timm_name(encoder) else None
    return Normalisation.model_validate({"mean": config.mean, "std": config.std} if config else {})


def _config(spec: EncoderSpec) -> Any:
    import timm

    name = timm_name(spec.name)
    try:
        return timm.get_pretrained_cfg(name)
    except RuntimeError as error:
        architecture, _, tag = name.partition(".")
        tags = [known.partition(".")[2] for known in timm.list_pretrained(f"{architecture}.*")]
        raise ModelError(
            f"model.encoder: {architecture} has no weights with the tag '{tag}'.{did_you_mean(tag, tags)} "
            f"Its tags are {some_of(tags, 8) or 'none'}."
        ) from error


def _size_advice(spec: EncoderSpec) -> str:
    config = _config(spec)
    native = f" It was made for {config.input_size[-1]} px." if config else ""
    return f"Check image.size, which is {spec.size}, and model.window.{native}"
