"""Pretrained weights from local files, DINOv2 in the layout of transformers, and whether a file fits its encoder."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from pydantic import AliasChoices, AliasPath, BaseModel, Field, PositiveFloat, ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.modules.module import register_module_module_registration_hook

from kneekit.errors import ModelError, some_of
from kneekit.notices import Code, Notice

SPARE_SHARE = 0.1  # of a file's tensors; a classifier and its helpers, which go unused, are fewer

DINOV2 = {f"facebook/dinov2-{size}": f"vit_{size}_patch14_dinov2" for size in ("small", "base", "large")}
"""The timm architecture behind each of these Hugging Face names."""

_TO_TIMM = {
    r"^embeddings\.cls_token": "cls_token",
    r"^embeddings\.position_embeddings": "pos_embed",
    r"^embeddings\.patch_embeddings\.projection": "patch_embed.proj",
    r"^encoder\.layer": "blocks",
    r"attention\.output\.dense": "attn.proj",
    r"attention\.attention\.query": "attn.qkv",
    r"layer_scale(\d)\.lambda1": r"ls\1.gamma",
    r"^layernorm": "norm",
}


def download_weights(repository: str) -> Path:
    """The weights of a Hugging Face model, from the local cache if they are there."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(repository, "model.safetensors")
    return Path(cached if isinstance(cached, str) else hf_hub_download(repository, "model.safetensors"))


def weights_file(path: Path) -> Path:
    """The file that ``model.weights`` names: a safetensors file, or a folder with ``model.safetensors``."""
    path = path.expanduser()
    file = path / "model.safetensors" if path.is_dir() else path
    if not file.is_file():
        raise ModelError(f"{file}: model.weights names no file. Check the path.")
    return file


def read_weights(path: Path) -> dict[str, Tensor]:
    """The tensors of :func:`weights_file`, under timm's names."""
    file = weights_file(path)
    try:
        weights = load_file(file)
    except SafetensorError as error:
        raise ModelError(
            f"{file}: is not a safetensors file ({error}). Pickled weights can run code, so convert them first."
        ) from error
    if not weights:
        raise ModelError(f"{file}: holds no tensors. Check model.weights.")
    return _renamed_dinov2(weights) if "embeddings.cls_token" in weights else weights


class Normalisation(BaseModel):
    """What the ``config.json`` of a timm folder says about the input, at its top or under ``pretrained_cfg``."""

    mean: list[float] = Field([], validation_alias=AliasChoices(AliasPath("pretrained_cfg", "mean"), "mean"))
    std: list[PositiveFloat] = Field([], validation_alias=AliasChoices(AliasPath("pretrained_cfg", "std"), "std"))


def read_normalisation(path: Path) -> Normalisation:
    """That of the folder which ``model.weights`` names, or whose ``model.safetensors`` it names. It may be empty."""
    file = weights_file(path)
    config = file.with_name("config.json")
    if file.name != "model.safetensors" or not config.is_file():
        return Normalisation()
    try:
        return Normalisation.model_validate_json(config.read_bytes())
    except ValidationError as error:
        problem = error.errors()[0]["msg"]
        raise ModelError(f"{config}: gives no usable mean and std ({problem}). Mend it, or move it away.") from error


@dataclass
class KeyMatch:
    """The names on which a weights file and a backbone differ."""

    missing: set[str] = field(default_factory=set)
    unused: set[str] = field(default_factory=set)

    def notices(self, backbone: nn.Module, weights: dict[str, Tensor], file: Path) -> list[Notice]:
        """Refuse a file that leaves every layer random, and count one that fits in part."""
        layers = [name for name, parameter in backbone.named_parameters() if parameter.ndim > 1]
        if self.missing.issuperset(layers):
            raise ModelError(
                f"{file}: has none of the encoder's weights, so training would start from random ones. Its tensors "
                f"have names like {some_of(weights, 1)}, and the encoder's like {some_of(layers, 1)}. Check "
                "model.weights and model.encoder. To go on from a trained package, pass --init."
            )
        names = [name for name in backbone.state_dict() if not name.endswith("num_batches_tracked")]
        missing, notices = [name for name in names if name in self.missing], []
        if missing:
            detail = f"lacks {len(missing)} of the encoder's {len(names)} tensors, which start untrained"
            notices.append(Notice(Code.PARTIAL_WEIGHTS, detail, "model.weights", some_of(missing)))
        if len(self.unused) > SPARE_SHARE * len(weights):
            detail = f"has {len(self.unused)} tensors that the encoder has no place for, so it may be another model's"
            notices.append(Notice(Code.PARTIAL_WEIGHTS, detail, "model.weights", some_of(sorted(self.unused))))
        return notices


@contextmanager
def recording_key_match() -> Iterator[KeyMatch]:
    """Record what does not match when a module that is made in this block is loaded, which timm keeps to itself."""
    match, watched = KeyMatch(), set()

    def record(module: nn.Module, keys: Any) -> None:
        match.missing.update(keys.missing_keys)
        match.unused.update(keys.unexpected_keys)
        keys.missing_keys.clear()  # so that a strict load is judged by the same rule
        keys.unexpected_keys.clear()

    def watch(parent: nn.Module, name: str, child: nn.Module) -> None:
        if parent not in watched:
            watched.add(parent)
            hooks.enter_context(parent.register_load_state_dict_post_hook(record))

    with ExitStack() as hooks, register_module_module_registration_hook(watch):
        yield match


def _renamed_dinov2(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    renamed = {}
    for name, tensor in weights.items():
        if re.search(r"mask_token|attention\.(key|value)\.", name):
            continue
        if ".query." in name:  # timm keeps query, key and value in one matrix
            tensor = torch.cat([weights[name.replace("query", part)] for part in ("query", "key", "value")])
        for pattern, replacement in _TO_TIMM.items():
            name = re.sub(pattern, replacement, name)
        renamed[name] = tensor
    return renamed
