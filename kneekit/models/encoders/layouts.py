"""How other libraries name the tensors of the networks that timm has. Each function renames them to timm's.

None is chosen by a model's name: all are tried on a file, and the one that fits the encoder best is taken.
"""

import re
from collections.abc import Callable, Mapping
from typing import TypeAlias

import torch
from torch import Tensor

Weights: TypeAlias = dict[str, Tensor]
_Rules: TypeAlias = Mapping[str, str | Callable[[re.Match[str]], str]]


def _transformers_vit(weights: Weights) -> Weights:
    """``ViTModel`` and ``Dinov2Model``."""
    rules = {
        r"^embeddings\.patch_embeddings\.projection": "patch_embed.proj",
        r"^embeddings\.position_embeddings": "pos_embed",
        r"^embeddings\.": "",
        r"^encoder\.layer\.": "blocks.",
        r"attention\.attention\.([qkv])\w+": r"attn.\1_proj",
        r"attention\.output\.dense": "attn.proj",
        r"intermediate\.dense": "mlp.fc1",
        r"output\.dense": "mlp.fc2",
        r"layernorm_before": "norm1",
        r"layernorm_after": "norm2",
        r"layer_scale(\d)\.lambda1": r"ls\1.gamma",
        r"^layernorm": "norm",
    }
    return _with_one_projection(_renamed(weights, rules))


def _transformers_siglip(weights: Weights) -> Weights:
    """``SiglipVisionModel``, which is also MedSigLIP's."""
    rules = {
        r"^embeddings\.patch_embedding\.": "patch_embed.proj.",
        r"^embeddings\.position_embedding\.weight": "pos_embed",
        r"^encoder\.layers\.": "blocks.",
        r"self_attn\.out_proj": "attn.proj",
        r"self_attn": "attn",
        r"layer_norm(\d)": r"norm\1",
        r"^post_layernorm": "norm",
        r"^head\.probe": "attn_pool.latent",
        r"^head\.attention\.out_proj": "attn_pool.proj",
        r"^head\.layernorm": "attn_pool.norm",
        r"^head\.mlp": "attn_pool.mlp",
    }
    renamed = _with_one_projection(_renamed(weights, rules))
    if "embeddings.position_embedding.weight" in weights:
        renamed["pos_embed"] = renamed["pos_embed"][None]
    for kind in ("weight", "bias"):
        if (joined := renamed.pop(f"head.attention.in_proj_{kind}", None)) is not None:
            renamed[f"attn_pool.q.{kind}"], renamed[f"attn_pool.kv.{kind}"] = joined.tensor_split([len(joined) // 3])
    return renamed


def _transformers_dinov3(weights: Weights) -> Weights:
    """``DINOv3ViTModel``."""
    rules = {
        r"^embeddings\.mask_token": "",
        r"^embeddings\.patch_embeddings": "patch_embed.proj",
        r"^embeddings\.register_tokens": "reg_token",
        r"^embeddings\.": "",
        r"^(model\.)?layer\.": "blocks.",
        r"attention\.o_proj": "attn.proj",
        r"attention\.([qv])_proj\.bias": r"attn.\1_bias",
        r"attention\.": "attn.",
        r"layer_scale(\d)\.lambda1": r"gamma_\1",
        r"mlp\.up_proj": "mlp.fc1",
        r"mlp\.down_proj": "mlp.fc2",
    }
    return _with_one_projection(_renamed(weights, rules))


def _original_dinov3(weights: Weights) -> Weights:
    """What DINOv3's own code saves. timm can rename that too, but then drops biases that it has no place for unseen."""
    rules = {
        r"^(mask_token|rope_embed\..*|.*\.bias_mask)$": "",
        r"^storage_tokens": "reg_token",
        r"ls(\d)\.gamma": r"gamma_\1",
    }
    renamed = _renamed(weights, rules)
    for name in [name for name in renamed if name.endswith("qkv.bias") and "storage_tokens" in weights]:
        query, _, value = renamed.pop(name).tensor_split(3)  # the keys' bias is masked out
        renamed |= {name.replace("qkv.bias", "q_bias"): query, name.replace("qkv.bias", "v_bias"): value}
    return renamed


def _transformers_resnet(weights: Weights) -> Weights:
    """``ResNetModel``."""
    rules: _Rules = {
        r"^embedder\.embedder\.convolution": "conv1",
        r"^embedder\.embedder\.normalization": "bn1",
        r"^encoder\.stages\.(\d)\.layers": lambda match: f"layer{int(match[1]) + 1}",
        r"layer\.(\d)\.convolution": lambda match: f"conv{int(match[1]) + 1}",
        r"layer\.(\d)\.normalization": lambda match: f"bn{int(match[1]) + 1}",
        r"shortcut\.convolution": "downsample.0",
        r"shortcut\.normalization": "downsample.1",
    }
    return _renamed(weights, rules)


def _numbered_resnet(weights: Weights) -> Weights:
    """``nn.Sequential(*resnet.children())``, the usual way to take the classifier off torchvision's ResNet."""
    rules: _Rules = {r"^0\.": "conv1.", r"^1\.": "bn1.", r"^([4-7])\.": lambda match: f"layer{int(match[1]) - 3}."}
    return _renamed(weights, rules)


LAYOUTS: tuple[Callable[[Weights], Weights], ...] = (
    dict,  # the names as they are, which win a tie
    _transformers_vit,
    _transformers_siglip,
    _transformers_dinov3,
    _original_dinov3,
    _transformers_resnet,
    _numbered_resnet,
)


def _renamed(weights: Weights, rules: _Rules) -> Weights:
    """The rules apply in their order. A tensor whose name they erase is left out."""
    renamed = {}
    for name, tensor in weights.items():
        for pattern, replacement in rules.items():
            name = re.sub(pattern, replacement, name)
        if name:
            renamed[name] = tensor
    return renamed


def _with_one_projection(weights: Weights) -> Weights:
    """timm keeps the projections to queries, keys and values in one matrix."""
    joined = dict(weights)
    for name in (name for name in weights if ".q_proj." in name):
        parts = [name.replace("q_proj", f"{part}_proj") for part in "qkv"]
        if all(part in weights and weights[part].shape == weights[name].shape for part in parts):
            joined[name.replace("q_proj", "qkv")] = torch.cat([joined.pop(part) for part in parts])
    return joined
