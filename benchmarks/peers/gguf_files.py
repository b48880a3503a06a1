"""Writes a LLaMA model that is stored in bfloat16 as a GGUF file. It does not need torch."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np


def tensors(folder: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the name and the float32 values of each bfloat16 tensor in `model.safetensors`."""
    data = (folder / "model.safetensors").read_bytes()
    # The file has the header's length in 8 bytes, the header as JSON, and then the data.
    start = 8 + int.from_bytes(data[:8], "little")
    for name, entry in json.loads(data[8:start]).items():
        if name != "__metadata__":
            first, last = (start + offset for offset in entry["data_offsets"])
            # A bfloat16 is the upper half of a float32.
            bits = np.frombuffer(data[first:last], np.uint16).astype(np.uint32) << 16
            yield name, bits.view(np.float32).reshape(entry["shape"])


def add_tokenizer(writer: Any, folder: Path, config: dict[str, Any]) -> None:
    """Add the model's tokenizer to a GGUF file. It must be byte-level BPE, as SmolLM's is."""
    described = json.loads((folder / "tokenizer.json").read_text(encoding="utf-8"))
    special = {each["id"] for each in described["added_tokens"] if each["special"]}
    ids, merges = described["model"]["vocab"], described["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(ids, key=ids.get))
    kinds = gguf.TokenType
    writer.add_token_types(
        [kinds.CONTROL if n in special else kinds.NORMAL for n in range(len(ids))]
    )
    writer.add_token_merges([each if isinstance(each, str) else " ".join(each) for each in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    if template := json.loads((folder / "tokenizer_config.json").read_text()).get("chat_template"):
        writer.add_chat_template(template)


def write_gguf(folder: Path, kind: str, path: Path) -> None:
    """Write the model in `folder` to `path`, with its matrices in the GGUF type `kind`."""
    config = json.loads((folder / "config.json").read_text())
    size = config["hidden_size"] // config["num_attention_heads"]
    writer = gguf.GGUFWriter(path, "llama")
    add_tokenizer(writer, folder, config)
    writer.add_rope_dimension_count(size)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, values in tensors(folder):
        if "q_proj" in name or "k_proj" in name:  # llama.cpp's RoPE pairs adjacent dimensions
            values = (
                values.reshape(-1, 2, size // 2, values.shape[1])
                .swapaxes(1, 2)
                .reshape(values.shape)
            )
        own = gguf.GGMLQuantizationType[kind if values.ndim == 2 else "F32"]
        stored = names.get_name(name, try_suffixes=(".weight",))
        writer.add_tensor(str(stored), gguf.quantize(values, own), raw_dtype=own)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
