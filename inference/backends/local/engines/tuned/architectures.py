"""The models that the kernels can run, each written out as a `Network`."""

from typing import Any

import torch

from inference.backends.local.engines.base import has_static_rope
from inference.backends.local.engines.tuned.network import Network, Rope, head_size_of
from inference.backends.local.kernels.cpu.operations import (
    ADD,
    EXACT_GELU,
    GELU,
    GELU_GATE,
    SILU_GATE,
)
from inference.backends.local.kernels.cpu.simd import LANES
from inference.backends.local.kernels.cpu.tile import PANEL
from inference.backends.local.kernels.cpu.weight_packing import interleave

GELU_NAMES = ("gelu_new", "gelu_pytorch_tanh")
NEOX_GELU_NAMES = (*GELU_NAMES, "gelu_fast")
LLAMA_STYLE = ("llama", "mistral", "phi3", "qwen2", "qwen3", "smollm3")
OPTIONS_THEY_LACK = (
    *("add_cross_attention", "mlp_bias", "qk_layernorm", "use_bidirectional_attention"),
    *("attn_logit_softcapping", "final_logit_softcapping"),
)


def is_supported(config: Any) -> bool:
    if not type(config).__module__.startswith("transformers."):  # code of the model's own
        return False
    kind = config.model_type
    if kind == "gpt2":
        is_usual = config.activation_function in GELU_NAMES
    elif kind == "gemma3_text":  # transformers 4 keeps its two rotations otherwise
        is_usual = config.hidden_activation in GELU_NAMES and hasattr(config, "rope_parameters")
    elif kind == "gpt_neox":  # YaRN would also scale the dimensions that only fill up a vector
        is_usual = config.hidden_act in ("gelu", *NEOX_GELU_NAMES) and not _has_rope_scaling(config)
    elif kind in (*LLAMA_STYLE, "phi"):
        is_usual = config.hidden_act in (GELU_NAMES if kind == "phi" else ("silu",))
    else:
        return False
    if any(getattr(config, name, None) for name in OPTIONS_THEY_LACK):
        return False
    rope, head = getattr(config, "rope_parameters", None) or vars(config), head_size_of(config)
    inner = config.n_inner or 4 * config.n_embd if kind == "gpt2" else config.intermediate_size
    rotated = head if kind == "gpt_neox" else int(head * rope.get("partial_rotary_factor", 1))
    sizes = (config.hidden_size, inner, head, rotated)
    return is_usual and has_static_rope(config) and all(size % PANEL == 0 for size in sizes)


def _has_rope_scaling(config: Any) -> bool:
    rope = getattr(config, "rope_parameters", None) or getattr(config, "rope_scaling", None) or {}
    return rope.get("rope_type", rope.get("type", "default")) != "default"


@torch.no_grad()
def describe(module: Any, network: Network) -> None:
    """Take the layers out of `module` one by one, so that the weights are never held twice."""
    others = {"gemma3_text": _gemma3, "gpt2": _gpt2, "gpt_neox": _gpt_neox, "phi": _phi}
    others.get(module.config.model_type, _llama)(module, network)


def _llama(module: Any, network: Network) -> None:
    body = module.model
    rotation = network.rotation(body.rotary_emb.inv_freq, body.rotary_emb.attention_scaling)
    while body.layers:
        layer = body.layers.pop(0)
        attention = layer.self_attn
        network.norm(layer.input_layernorm)
        _attention(attention, network, rotation if getattr(attention, "use_rope", True) else None)
        network.linear("attended", "stream", attention.o_proj.weight, attention.o_proj.bias, ADD)
        network.norm(layer.post_attention_layernorm)
        network.linear("normed", "inner", _gated(layer.mlp), ending=SILU_GATE)
        network.linear("inner", "stream", layer.mlp.down_proj.weight, ending=ADD)
    network.head(body.norm, module.lm_head, body.embed_tokens)


def _gemma3(module: Any, network: Network) -> None:
    body = module.model
    network.norm_offset, network.embedding_scale = 1, module.config.hidden_size**0.5
    names = ("inv_freq", "attention_scaling")
    rotations = {
        kind: network.rotation(*(getattr(body.rotary_emb, f"{kind}_{name}") for name in names))
        for kind in sorted(set(module.config.layer_types))
    }
    while body.layers:
        layer = body.layers.pop(0)
        attention = layer.self_attn
        network.norm(layer.input_layernorm)
        _attention(attention, network, rotations[attention.layer_type])
        network.linear("attended", "change", attention.o_proj.weight, attention.o_proj.bias)
        network.norm(layer.post_attention_layernorm, "change", "stream", ADD)
        network.norm(layer.pre_feedforward_layernorm)
        network.linear("normed", "inner", _gated(layer.mlp), ending=GELU_GATE)
        network.linear("inner", "change", layer.mlp.down_proj.weight)
        network.norm(layer.post_feedforward_layernorm, "change", "stream", ADD)
    network.head(body.norm, module.lm_head, body.embed_tokens)


def _phi(module: Any, network: Network) -> None:
    body = module.model
    rotation = network.rotation(body.rotary_emb.inv_freq, body.rotary_emb.attention_scaling)
    while body.layers:
        layer = body.layers.pop(0)
        attention, mlp = layer.self_attn, layer.mlp
        network.norm(layer.input_layernorm)
        _attention(attention, network, rotation)
        network.linear("attended", "stream", attention.dense.weight, attention.dense.bias, ADD)
        network.linear("normed", "inner", mlp.fc1.weight, mlp.fc1.bias, GELU)
        network.linear("inner", "stream", mlp.fc2.weight, mlp.fc2.bias, ADD)
    network.head(body.final_layernorm, module.lm_head, body.embed_tokens)


def _gpt_neox(module: Any, network: Network) -> None:
    body, config = module.gpt_neox, module.config
    frequencies = body.rotary_emb.inv_freq
    half, spare = len(frequencies), -len(frequencies) % LANES
    # The kernel turns whole vectors, so each half is filled up with dimensions that do not turn.
    rotation = network.rotation(torch.nn.functional.pad(frequencies, (0, spare)), 1)
    still = range(2 * half, network.head_size)
    order = [*range(half), *still[:spare], *range(half, 2 * half), *still[spare:]]
    gelu = EXACT_GELU if config.hidden_act == "gelu" else GELU

    def unfused(fused: torch.Tensor) -> torch.Tensor:
        """Turn [head, (query, key, value), size] into all queries, all keys and all values."""
        queries, keys, values = fused.unflatten(0, (network.heads, 3, -1)).unbind(1)
        return torch.cat([queries[:, order], keys[:, order], values]).flatten(0, 1)

    while body.layers:
        layer = body.layers.pop(0)
        attention, fused = layer.attention, layer.attention.query_key_value
        up, down = layer.mlp.dense_h_to_4h, layer.mlp.dense_4h_to_h
        network.norm(layer.input_layernorm)
        bias = None if fused.bias is None else unfused(fused.bias)
        network.attention(unfused(fused.weight), bias, network.head_size**-0.5, rotation)
        if config.use_parallel_residual:
            network.norm(layer.post_attention_layernorm)
        network.linear("attended", "stream", attention.dense.weight, attention.dense.bias, ADD)
        if not config.use_parallel_residual:
            network.norm(layer.post_attention_layernorm)
        network.linear("normed", "inner", up.weight, up.bias, gelu)
        network.linear("inner", "stream", down.weight, down.bias, ADD)
    network.head(body.final_layer_norm, module.get_output_embeddings(), body.embed_in)


def _gpt2(module: Any, network: Network) -> None:
    body, config = module.transformer, module.config
    network.use_learnt_positions(body.wpe)
    while body.h:
        layer = body.h.pop(0)
        attention, mlp = layer.attn, layer.mlp
        scale = network.head_size**-0.5 if config.scale_attn_weights else 1
        if config.scale_attn_by_inverse_layer_idx:
            scale /= network.layers + 1
        network.norm(layer.ln_1)
        network.attention(attention.c_attn.weight.T, attention.c_attn.bias, scale)
        network.linear("attended", "stream", attention.c_proj.weight.T, attention.c_proj.bias, ADD)
        network.norm(layer.ln_2)
        network.linear("normed", "inner", mlp.c_fc.weight.T, mlp.c_fc.bias, GELU)
        network.linear("inner", "stream", mlp.c_proj.weight.T, mlp.c_proj.bias, ADD)
    network.head(body.ln_f, module.lm_head, body.wte)


def _attention(attention: Any, network: Network, rotation: Rope | None) -> None:
    parts = _present(attention, "q_proj", "k_proj", "v_proj", "qkv_proj")
    weight = torch.cat([part.weight for part in parts])
    bias = None if parts[0].bias is None else torch.cat([part.bias for part in parts])
    # Mistral and Phi-3 have one window for all their layers.
    shared = network.config.model_type in ("mistral", "phi3")
    window = getattr(network.config if shared else attention, "sliding_window", None)
    norms = _present(attention, "q_norm", "k_norm")
    network.attention(weight, bias, attention.scaling, rotation, window, norms)


def _gated(mlp: Any) -> torch.Tensor:
    if hasattr(mlp, "gate_up_proj"):
        return interleave(*mlp.gate_up_proj.weight.chunk(2))
    return interleave(mlp.gate_proj.weight, mlp.up_proj.weight)


def _present(layer: Any, *names: str) -> list[Any]:
    return [getattr(layer, name) for name in names if hasattr(layer, name)]
