"""The settings of a GGUF file that transformers would leave at their defaults."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from inference.hub.gguf_file import GgufHeader

if TYPE_CHECKING:
    from transformers import PretrainedConfig

# The file's key, and the attribute that takes its value in any configuration that has one.
ATTRIBUTES = {
    "attention.key_length": "head_dim",
    "attn_logit_softcapping": "attn_logit_softcapping",
    "final_logit_softcapping": "final_logit_softcapping",
    "expert_feed_forward_length": "moe_intermediate_size",
    "expert_shared_feed_forward_length": "shared_expert_intermediate_size",
}
# No key holds Gemma's attention scale. llama.cpp tells the 27B models by their layers, too.
GEMMA_27B_LAYERS = {"gemma2": 46, "gemma3": 62}
GEMMA_ARCHITECTURES = tuple(GEMMA_27B_LAYERS)
SCALING_PREFIX = "rope.scaling."
# The file's names for the settings of YaRN and LongRoPE, and transformers' names for them.
YARN_KEYS = {
    "factor": "factor",
    "original_context_length": "original_max_position_embeddings",
    "yarn_beta_fast": "beta_fast",
    "yarn_beta_slow": "beta_slow",
}
LONGROPE_TENSORS = {
    "rope_factors_short.weight": "short_factor",
    "rope_factors_long.weight": "long_factor",
}
# These are the same from Llama 3.1 to 3.3.
LLAMA_3_CONTEXT = 8192
LLAMA_3_LOW_FREQ_FACTOR = 1.0
LLAMA_3_HIGH_FREQ_FACTOR = 4.0


def complete_config(config: "PretrainedConfig", header: GgufHeader) -> None:
    """Copy into `config` the file's settings that transformers did not read."""
    for key, attribute in ATTRIBUTES.items():
        if key in header.model and hasattr(config, attribute):
            setattr(config, attribute, header.model[key])
    if header.architecture == "llama":
        config.attention_bias = "blk.0.attn_q.bias" in header.tensor_names
        config.mlp_bias = "blk.0.ffn_up.bias" in header.tensor_names
    elif header.architecture in ("phi3", "starcoder2"):
        config.sliding_window = header.model.get("attention.sliding_window") or None
    elif header.architecture == "gpt2":
        config.n_positions = header.model["context_length"]
    elif header.architecture in GEMMA_ARCHITECTURES:
        _complete_gemma(config, header)
    if hasattr(config, "rope_parameters"):
        _complete_rope(config, header)


def _complete_gemma(config: "PretrainedConfig", header: GgufHeader) -> None:
    """Set Gemma's attention scale, and the RoPE base of Gemma 3's sliding-window layers.

    A Gemma 3 file is refused if it has no sliding window, or a pattern of its own.
    """
    is_27b = config.num_hidden_layers == GEMMA_27B_LAYERS[header.architecture]
    width_per_head = config.hidden_size // config.num_attention_heads
    config.query_pre_attn_scalar = width_per_head if is_27b else config.head_dim
    if header.architecture == "gemma3":
        has_custom_pattern = "attention.sliding_window_pattern" in header.model
        if has_custom_pattern or not header.model.get("attention.sliding_window"):
            raise header.refusal("has other sliding windows than Gemma 3's")
        rope = config.rope_parameters["sliding_attention"]
        rope["rope_theta"] = header.model.get("rope.freq_base_swa", rope["rope_theta"])


def _complete_rope(config: "PretrainedConfig", header: GgufHeader) -> None:
    """Set RoPE's base and scaling, and for Phi-3 the share of each head that it applies to."""
    # Gemma 3 scales only the layers that see the whole text.
    rope = config.rope_parameters.get("full_attention", config.rope_parameters)
    rope["rope_theta"] = header.model.get("rope.freq_base", rope["rope_theta"])
    if header.architecture == "phi3":
        head_dim = config.hidden_size // config.num_attention_heads
        rotary_dim = header.model.get("rope.dimension_count", head_dim)
        rope["partial_rotary_factor"] = rotary_dim / head_dim
    rope.update(_rope_scaling(header, rope["rope_theta"], config.max_position_embeddings))
    if rope["rope_type"] == "longrope":
        config.original_max_position_embeddings = rope["original_max_position_embeddings"]


def _rope_scaling(header: GgufHeader, theta: float, context_length: int) -> dict[str, Any]:
    """Return the file's RoPE scaling in transformers' terms.

    A file is refused if it has a setting or a tensor that no known kind of scaling accounts for.
    """
    kind, settings = _scaling_settings(header)
    tensors = header.rope_tensors
    original_length = settings.get("original_context_length", context_length)
    keys = settings.keys() - {"original_context_length"}  # which by itself scales nothing

    if not keys and not tensors:  # no scaling
        return {}
    if kind == "linear" and keys == {"factor"} and not tensors:
        return {"rope_type": "linear", "factor": settings["factor"]}
    if kind == "yarn" and "factor" in keys and keys <= YARN_KEYS.keys() and not tensors:
        yarn = {YARN_KEYS[key]: value for key, value in settings.items()}
        return {"rope_type": "yarn", "original_max_position_embeddings": original_length, **yarn}
    # LongRoPE (Phi-3) and Llama 3's scaling are recognised by their tensors, and not by `kind`.
    if tensors.keys() == LONGROPE_TENSORS.keys() and keys <= {"attn_factor"}:
        return {
            "rope_type": "longrope",
            "factor": context_length / original_length,
            "original_max_position_embeddings": original_length,
            "attention_factor": settings.get("attn_factor", 1.0),
            **{LONGROPE_TENSORS[name]: factors for name, factors in tensors.items()},
        }
    if tensors.keys() == {"rope_freqs.weight"} and not keys:
        scaling = _llama_3_scaling(tensors["rope_freqs.weight"], theta)
        if scaling:
            return scaling
    full_keys = [SCALING_PREFIX + key for key in sorted(keys)]
    names = ", ".join([*full_keys, *tensors])
    raise header.refusal(f"scales its positions in a way that we cannot follow ({names})")


def _scaling_settings(header: GgufHeader) -> tuple[str, dict[str, Any]]:
    """Return the kind of RoPE scaling that the file names, and the settings that have an effect."""
    settings = {
        key.removeprefix(SCALING_PREFIX): value
        for key, value in header.model.items()
        if key.startswith(SCALING_PREFIX)
    }
    if "rope.scale_linear" in header.model:  # the older name
        settings.setdefault("factor", header.model["rope.scale_linear"])
    kind = settings.pop("type", "linear")
    settings.pop("finetuned", None)  # only a remark
    # A factor of 0 stands for none, and one of 1 changes nothing.
    if kind == "none" or settings.get("factor") in (0, 1):
        settings.pop("factor", None)
    return kind, settings


def _llama_3_scaling(divisors: list[float], theta: float) -> dict[str, Any] | None:
    """Return the Llama 3 RoPE scaling that gives these divisors, or None if none does.

    A GGUF file does not store the scaling's settings, but only the divisor of each frequency.
    """
    factor = max(divisors)
    inv_freq = theta ** -(np.arange(len(divisors)) / len(divisors))  # [head_dim / 2]
    periods_in_context = LLAMA_3_CONTEXT / (2 * math.pi) * inv_freq
    # `smooth` is 1 for a high frequency, which is unchanged, and 0 for a low one, which is divided.
    ramp = LLAMA_3_HIGH_FREQ_FACTOR - LLAMA_3_LOW_FREQ_FACTOR
    smooth = ((periods_in_context - LLAMA_3_LOW_FREQ_FACTOR) / ramp).clip(0, 1)
    expected_divisors = 1 / (smooth + (1 - smooth) / factor)
    if not np.allclose(divisors, expected_divisors, rtol=1e-4):
        return None
    return {
        "rope_type": "llama3",
        "factor": factor,
        "low_freq_factor": LLAMA_3_LOW_FREQ_FACTOR,
        "high_freq_factor": LLAMA_3_HIGH_FREQ_FACTOR,
        "original_max_position_embeddings": LLAMA_3_CONTEXT,
    }
