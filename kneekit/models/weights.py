"""Pretrained weights that timm cannot fetch by itself: local files, and DINOv2 in the layout of transformers."""

import re
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from kneekit.errors import ModelError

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
    return _renamed_dinov2(weights) if "embeddings.cls_token" in weights else weights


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
