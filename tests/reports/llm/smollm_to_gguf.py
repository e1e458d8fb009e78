"""Download a small model and write it as GGUF, for the tests against a real llama.cpp server.

Usage: ``python smollm_to_gguf.py OUT.gguf`` for SmolLM2-135M-Instruct, or ``python smollm_to_gguf.py OUT.gguf
PROJECTOR.gguf`` for SmolVLM-256M-Instruct, whose image encoder is a file of its own. It needs the ``gguf`` package.
llama.cpp's own converter does the same, but its binary packages do not ship it.
"""

import json
import sys
from pathlib import Path

import gguf
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

TEXT_MODEL, VISION_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolVLM-256M-Instruct"


def read_json(model, name):
    return json.loads(Path(hf_hub_download(model, name)).read_bytes())


def write_language_model(out, model, config, tensors):
    tokenizer, chat = read_json(model, "tokenizer.json"), read_json(model, "tokenizer_config.json")
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(out, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

    special = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    ids = tokenizer["model"]["vocab"] | special
    tokens = sorted(ids, key=ids.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(ids[chat["bos_token"]])
    writer.add_eos_token_id(ids[chat["eos_token"]])
    writer.add_add_bos_token(False)
    writer.add_chat_template(chat["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in tensors.items():
        values, count = tensor.float().numpy(), heads.get(name.split(".")[-2])
        if count:  # llama.cpp interleaves the halves of each rotary pair
            values = values.reshape(count, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        add_tensor(writer, names.get_name(name, try_suffixes=(".weight",)), values)
    finish(writer)


def write_projector(out, config, tensors):
    vision, layers = config["vision_config"], 12
    writer = gguf.GGUFWriter(out, "clip")
    writer.add_clip_has_vision_encoder(True)
    writer.add_clip_projector_type(gguf.VisionProjectorType.IDEFICS3)
    writer.add_vision_projection_dim(config["text_config"]["hidden_size"])
    writer.add_vision_image_size(vision["image_size"])
    writer.add_vision_preproc_image_size(vision["image_size"])  # one tile a picture, which a single core can afford
    writer.add_vision_patch_size(vision["patch_size"])
    writer.add_vision_embedding_length(vision["hidden_size"])
    writer.add_vision_feed_forward_length(4 * vision["hidden_size"])
    writer.add_vision_block_count(layers)
    writer.add_vision_head_count(vision["num_attention_heads"])
    writer.add_vision_attention_layernorm_eps(1e-6)
    writer.add_vision_image_mean([0.5] * 3)
    writer.add_vision_image_std([0.5] * 3)
    writer.add_vision_projector_scale_factor(config["scale_factor"])
    writer.add_vision_use_gelu(True)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.MMPROJ, layers)
    for name, tensor in tensors.items():
        add_tensor(writer, names.get_name(name, try_suffixes=(".weight", ".bias")), tensor.float().numpy())
    finish(writer)


def add_tensor(writer, name, values):
    is_matrix = values.ndim == 2 and "position" not in name
    kind = gguf.GGMLQuantizationType.Q8_0 if is_matrix else gguf.GGMLQuantizationType.F32
    writer.add_tensor(name, gguf.quantize(values, kind), raw_dtype=kind)


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def convert(out, projector=None):
    model = TEXT_MODEL if projector is None else VISION_MODEL
    config, tensors = read_json(model, "config.json"), load_file(hf_hub_download(model, "model.safetensors"))
    seeing = {name: tensor for name, tensor in tensors.items() if "vision_model" in name or "connector" in name}
    reading = {name.replace("text_model.", ""): tensor for name, tensor in tensors.items() if name not in seeing}
    write_language_model(out, model, config.get("text_config", config), reading)
    if projector is not None:
        write_projector(projector, config, seeing)


if __name__ == "__main__":
    convert(*sys.argv[1:])
