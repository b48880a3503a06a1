"""Writes a small model as a float32 GGUF file, with the keys that llama.cpp's converter gives."""

import json

import gguf
import torch
from safetensors.torch import load_file

NAMES = {"gemma3_text": "gemma3", "qwen2_moe": "qwen2moe", "qwen3_moe": "qwen3moe"}
KEYS = {
    "context_length": "max_position_embeddings",
    "embedding_length": "hidden_size",
    "block_count": "num_hidden_layers",
    "feed_forward_length": "intermediate_size",
    "attention.head_count": "num_attention_heads",
    "attention.head_count_kv": "num_key_value_heads",
    "attention.key_length": "head_dim",
    "attention.value_length": "head_dim",
    "attention.layer_norm_rms_epsilon": "rms_norm_eps",
    "attention.layer_norm_epsilon": "norm_epsilon",
    "attention.sliding_window": "sliding_window",
    "attn_logit_softcapping": "attn_logit_softcapping",
    "final_logit_softcapping": "final_logit_softcapping",
    "expert_count": "num_experts",
    "expert_used_count": "num_experts_per_tok",
    "expert_feed_forward_length": "moe_intermediate_size",
    "expert_shared_feed_forward_length": "shared_expert_intermediate_size",
}


def write(path, folder, config, keys=None, tensors=None, tokenizer=None, template=None):
    """`folder` holds the model. `keys`, `tensors` and `tokenizer` add to what is written."""
    architecture = NAMES.get(config.model_type, config.model_type)
    own = {key: getattr(config, name, None) for key, name in KEYS.items()}
    if rope := getattr(config, "rope_parameters", None):
        own["rope.freq_base"] = float(rope.get("full_attention", rope)["rope_theta"])
    values = {f"{architecture}.{key}": value for key, value in (own | (keys or {})).items()}
    described = _tokenizer(folder, config.vocab_size) | (tokenizer or {})
    values |= {f"tokenizer.ggml.{key}": value for key, value in described.items()}
    values["tokenizer.chat_template"] = template
    writer = gguf.GGUFWriter(path, architecture)
    for key, value in values.items():
        if type(value) is int:
            writer.add_uint32(key, value)
        elif value is not None:
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for name, weight in (_weights(folder, config, architecture) | (tensors or {})).items():
        writer.add_tensor(name, weight.contiguous().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def _tokenizer(folder, size):
    file = json.loads((folder / "tokenizer.json").read_text(encoding="utf-8"))
    ids = file["model"]["vocab"] | {each["content"]: each["id"] for each in file["added_tokens"]}
    tokens = sorted(ids, key=ids.get) + [f"[PAD{n}]" for n in range(len(ids), size)]
    kinds = [
        gguf.TokenType.BYTE if token[:3] == "<0x" else gguf.TokenType.NORMAL for token in tokens
    ]
    for each in file["added_tokens"]:
        kinds[each["id"]] = (
            gguf.TokenType.CONTROL if each["special"] else gguf.TokenType.USER_DEFINED
        )
    first_added = min((each["id"] for each in file["added_tokens"]), default=0)
    common = {
        "tokens": tokens,
        "token_type": list(map(int, kinds)),
        **dict.fromkeys(["bos_token_id", "eos_token_id", "padding_token_id"], first_added),
    }
    if file["model"].get("byte_fallback"):
        return {
            **common,
            "model": "llama",
            "scores": [-len(token) - n / 1000 for n, token in enumerate(tokens)],
        }
    merges = [each if isinstance(each, str) else " ".join(each) for each in file["model"]["merges"]]
    return {**common, "model": "gpt2", "merges": merges}


def _weights(folder, config, architecture):
    (kind,) = (key for key, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture)
    names = gguf.get_tensor_name_map(kind, config.num_hidden_layers)
    stored = load_file(folder / "model.safetensors")
    for name in [name for name in stored if ".experts.0." in name]:
        each = [
            stored.pop(name.replace("experts.0", f"experts.{n}")) for n in range(config.num_experts)
        ]
        stored[name.replace("experts.0", "experts")] = torch.stack(each)
    weights = {}
    for name, weight in stored.items():
        if architecture == "llama" and ("q_proj" in name or "k_proj" in name):
            # llama.cpp rotates neighbours, not halves.
            halves = weight.unflatten(0, (-1, 2, config.head_dim // 2))
            weight = halves.transpose(1, 2).reshape(weight.shape)
        elif architecture.startswith("gemma") and name.endswith("norm.weight"):
            weight = weight + 1
        elif architecture == "gpt2" and ".c_" in name:
            weight = weight.t()
        elif name.endswith("A_log"):
            weight = -weight.exp()
        elif name.endswith(("conv1d.weight", "shared_expert_gate.weight")):
            weight = weight.squeeze()
        weights[names.get_name(name, try_suffixes=(".weight", ".bias"))] = weight
    return weights
