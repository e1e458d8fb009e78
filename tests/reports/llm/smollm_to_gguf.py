"""Download SmolLM2-135M-Instruct and write it as GGUF, for the test against a real llama.cpp server.

Usage: python smollm_to_gguf.py OUT.gguf. It needs the ``gguf`` package. llama.cpp's own converter does the same, but
its binary packages do not ship it.
"""

import json
import sys
from pathlib import Path

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def convert(out):
    import gguf
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    config, tokenizer, chat = (
        json.loads(Path(hf_hub_download(MODEL, name)).read_bytes())
        for name in ("config.json", "tokenizer.json", "tokenizer_config.json")
    )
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

    tokens = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(chat["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in load_file(hf_hub_download(MODEL, "model.safetensors")).items():
        values, new_name = tensor.float().numpy(), names.get_name(name, try_suffixes=(".weight",))
        if count := heads.get(name.split(".")[-2]):  # llama.cpp interleaves the halves of each rotary pair
            values = values.reshape(count, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        kind = gguf.GGMLQuantizationType.Q8_0 if values.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(new_name, gguf.quantize(values, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(sys.argv[1])
