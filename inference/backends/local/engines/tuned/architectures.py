"""The architectures that the kernels can run, and how each one's layers become a `Network`.

The strings name the network's buffers:

    residual    the residual stream
    normed      the output of a norm
    attended    the output of attention, before its projection
    inner       the MLP's activations
    update      a sublayer's output, where it is normed before it joins the residual stream
"""

from collections.abc import Iterator

import torch
from transformers import PretrainedConfig, PreTrainedModel

from inference.backends.local.engines.layers import Layer
from inference.backends.local.engines.rope import has_static_rope, rope_parameters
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
UNSUPPORTED_OPTIONS = (
    "add_cross_attention",
    "mlp_bias",
    "qk_layernorm",
    "use_bidirectional_attention",
    "attn_logit_softcapping",
    "final_logit_softcapping",
)


def is_supported(config: PretrainedConfig) -> bool:
    """Tell whether the kernels can run the model that a config describes."""
    if not type(config).__module__.startswith("transformers."):  # a model with remote code
        return False
    if not _is_known_variant(config):
        return False
    if any(getattr(config, name, None) for name in UNSUPPORTED_OPTIONS):
        return False
    return _fills_whole_panels(config) and has_static_rope(config)


def _is_known_variant(config: PretrainedConfig) -> bool:
    """Tell whether the architecture is one of those below, with an activation that we have."""
    model_type = config.model_type
    if model_type in LLAMA_STYLE:
        return config.hidden_act == "silu"
    if model_type == "phi":
        return config.hidden_act in GELU_NAMES
    if model_type == "gpt2":
        return config.activation_function in GELU_NAMES
    if model_type == "gemma3_text":
        # We can read its two RoPEs only in transformers 5, whose configs have `rope_parameters`.
        return config.hidden_activation in GELU_NAMES and hasattr(config, "rope_parameters")
    if model_type == "gpt_neox":
        # We pad its rotary dimensions with unrotated ones, which RoPE scaling (such as YaRN) would
        # wrongly scale too.
        return config.hidden_act in ("gelu", *NEOX_GELU_NAMES) and not _has_rope_scaling(config)
    return False


def _fills_whole_panels(config: PretrainedConfig) -> bool:
    """Tell whether each of the model's widths is a multiple of `PANEL`, as the kernels need."""
    head_size = head_size_of(config)
    if config.model_type == "gpt2":
        inner_size = config.n_inner or 4 * config.n_embd
    else:
        inner_size = config.intermediate_size
    if config.model_type == "gpt_neox":  # `_build_gpt_neox` pads its rotary dimensions
        rotary_dim = head_size
    else:
        # transformers 4 has the factor on the config itself.
        rope = getattr(config, "rope_parameters", None) or vars(config)
        rotary_dim = int(head_size * rope.get("partial_rotary_factor", 1))
    sizes = (config.hidden_size, inner_size, head_size, rotary_dim)
    return all(size % PANEL == 0 for size in sizes)


def _has_rope_scaling(config: PretrainedConfig) -> bool:
    rope = rope_parameters(config)
    return rope.get("rope_type", rope.get("type", "default")) != "default"


@torch.no_grad()
def build_network(module: PreTrainedModel, network: Network) -> None:
    """Move the layers of `module` into `network` one by one, so that no weight is held twice."""
    builders = {
        "gemma3_text": _build_gemma3,
        "gpt2": _build_gpt2,
        "gpt_neox": _build_gpt_neox,
        "phi": _build_phi,
    }
    build = builders.get(module.config.model_type, _build_llama)
    build(module, network)


def _pop_each(layers: torch.nn.ModuleList) -> Iterator[Layer]:
    """Remove and yield each layer, so that its weights are freed once they have been packed."""
    while layers:
        yield layers.pop(0)


def _build_llama(module: PreTrainedModel, network: Network) -> None:
    """Add Llama-style layers. Each call reads one named buffer, and writes another."""
    body = module.model
    rope = network.add_rope(body.rotary_emb.inv_freq, body.rotary_emb.attention_scaling)
    for layer in _pop_each(body.layers):
        attention = layer.self_attn
        network.add_norm("residual", "normed", layer.input_layernorm)
        uses_rope = getattr(attention, "use_rope", True)  # some of SmolLM3's layers do not
        _add_attention(attention, network, rope if uses_rope else None)  # "normed" to "attended"
        output = attention.o_proj
        network.add_linear("attended", "residual", output.weight, output.bias, epilogue=ADD)
        network.add_norm("residual", "normed", layer.post_attention_layernorm)
        network.add_linear("normed", "inner", _gate_and_up_weight(layer.mlp), epilogue=SILU_GATE)
        network.add_linear("inner", "residual", layer.mlp.down_proj.weight, epilogue=ADD)
    network.add_lm_head(body.norm, module.lm_head, body.embed_tokens)


def _build_gemma3(module: PreTrainedModel, network: Network) -> None:
    """Add Gemma 3's layers. Each call reads one named buffer, and writes another."""
    body = module.model
    network.norm_offset = 1  # Gemma's norms multiply by 1 + weight
    network.embedding_scale = module.config.hidden_size**0.5
    ropes = _add_rope_per_layer_type(module, network)
    for layer in _pop_each(body.layers):
        attention = layer.self_attn
        network.add_norm("residual", "normed", layer.input_layernorm)
        _add_attention(attention, network, ropes[attention.layer_type])  # "normed" to "attended"
        network.add_linear("attended", "update", attention.o_proj.weight, attention.o_proj.bias)
        network.add_norm("update", "residual", layer.post_attention_layernorm, epilogue=ADD)
        network.add_norm("residual", "normed", layer.pre_feedforward_layernorm)
        network.add_linear("normed", "inner", _gate_and_up_weight(layer.mlp), epilogue=GELU_GATE)
        network.add_linear("inner", "update", layer.mlp.down_proj.weight)
        network.add_norm("update", "residual", layer.post_feedforward_layernorm, epilogue=ADD)
    network.add_lm_head(body.norm, module.lm_head, body.embed_tokens)


def _add_rope_per_layer_type(module: PreTrainedModel, network: Network) -> dict[str, Rope]:
    """Add Gemma 3's RoPEs, and return them by layer type, such as "sliding_attention"."""
    rotary_embedding = module.model.rotary_emb
    ropes = {}
    for layer_type in sorted(set(module.config.layer_types)):
        frequencies = getattr(rotary_embedding, f"{layer_type}_inv_freq")
        scale = getattr(rotary_embedding, f"{layer_type}_attention_scaling")
        ropes[layer_type] = network.add_rope(frequencies, scale)
    return ropes


def _build_phi(module: PreTrainedModel, network: Network) -> None:
    """Add Phi's layers. Each call reads one named buffer, and writes another."""
    body = module.model
    rope = network.add_rope(body.rotary_emb.inv_freq, body.rotary_emb.attention_scaling)
    for layer in _pop_each(body.layers):
        attention = layer.self_attn
        mlp = layer.mlp
        network.add_norm("residual", "normed", layer.input_layernorm)
        _add_attention(attention, network, rope)  # "normed" to "attended"
        output = attention.dense
        network.add_linear("attended", "residual", output.weight, output.bias, epilogue=ADD)
        # Phi's MLP runs in parallel with attention, on the output of the same norm.
        network.add_linear("normed", "inner", mlp.fc1.weight, mlp.fc1.bias, epilogue=GELU)
        network.add_linear("inner", "residual", mlp.fc2.weight, mlp.fc2.bias, epilogue=ADD)
    network.add_lm_head(body.final_layernorm, module.lm_head, body.embed_tokens)


def _build_gpt_neox(module: PreTrainedModel, network: Network) -> None:
    """Add GPT-NeoX's layers. Each call reads one named buffer, and writes another."""
    body = module.gpt_neox
    config = module.config
    frequencies = body.rotary_emb.inv_freq
    padding = -len(frequencies) % LANES
    # The kernel rotates whole vectors, so each half is padded with dimensions of frequency 0.
    rope = network.add_rope(torch.nn.functional.pad(frequencies, (0, padding)), scale=1)
    rope_dim_order = _padded_rope_order(network.head_size, len(frequencies), padding)
    gelu = EXACT_GELU if config.hidden_act == "gelu" else GELU

    def unfused(fused: torch.Tensor) -> torch.Tensor:
        """Turn [head, (query, key, value), size] into all queries, all keys and all values.

        The dimensions of queries and keys are put in the order that the RoPE kernel needs.
        """
        queries, keys, values = fused.unflatten(0, (network.heads, 3, -1)).unbind(1)
        queries, keys = queries[:, rope_dim_order], keys[:, rope_dim_order]
        return torch.cat([queries, keys, values]).flatten(0, 1)

    for layer in _pop_each(body.layers):
        attention = layer.attention
        fused = layer.attention.query_key_value
        up = layer.mlp.dense_h_to_4h
        down = layer.mlp.dense_4h_to_h
        network.add_norm("residual", "normed", layer.input_layernorm)
        bias = None if fused.bias is None else unfused(fused.bias)
        network.add_attention(unfused(fused.weight), bias, network.head_size**-0.5, rope)
        # With a parallel residual, the MLP's norm reads the stream before attention is added.
        if config.use_parallel_residual:
            network.add_norm("residual", "normed", layer.post_attention_layernorm)
        output = attention.dense
        network.add_linear("attended", "residual", output.weight, output.bias, epilogue=ADD)
        if not config.use_parallel_residual:
            network.add_norm("residual", "normed", layer.post_attention_layernorm)
        network.add_linear("normed", "inner", up.weight, up.bias, epilogue=gelu)
        network.add_linear("inner", "residual", down.weight, down.bias, epilogue=ADD)
    network.add_lm_head(body.final_layer_norm, module.get_output_embeddings(), body.embed_in)


def _padded_rope_order(head_size: int, half: int, padding: int) -> list[int]:
    """Order a head's dimensions so that each half of RoPE is followed by `padding` unrotated ones.

    The kernel rotates whole SIMD vectors, so each half must be padded to fill them. With
    `head_size` 8, `half` 1 and `padding` 3, the order is [0, 2, 3, 4, 1, 5, 6, 7]. Queries and keys
    are reordered alike, which leaves their dot products as they were.
    """
    first_half, second_half = range(half), range(half, 2 * half)
    unrotated = range(2 * half, head_size)
    return [*first_half, *unrotated[:padding], *second_half, *unrotated[padding:]]


def _build_gpt2(module: PreTrainedModel, network: Network) -> None:
    """Add GPT-2's layers. Each call reads one named buffer, and writes another."""
    body = module.transformer
    config = module.config
    network.add_position_embedding(body.wpe)
    for layer_number, layer in enumerate(_pop_each(body.h), start=1):
        attention = layer.attn
        mlp = layer.mlp
        scale = network.head_size**-0.5 if config.scale_attn_weights else 1
        if config.scale_attn_by_inverse_layer_idx:
            scale /= layer_number
        network.add_norm("residual", "normed", layer.ln_1)
        # GPT-2's `Conv1D` layers store [depth, outputs], so their weights are transposed.
        network.add_attention(attention.c_attn.weight.T, attention.c_attn.bias, scale)
        output = attention.c_proj
        network.add_linear("attended", "residual", output.weight.T, output.bias, epilogue=ADD)
        network.add_norm("residual", "normed", layer.ln_2)
        network.add_linear("normed", "inner", mlp.c_fc.weight.T, mlp.c_fc.bias, epilogue=GELU)
        network.add_linear("inner", "residual", mlp.c_proj.weight.T, mlp.c_proj.bias, epilogue=ADD)
    network.add_lm_head(body.ln_f, module.lm_head, body.wte)


def _add_attention(attention: Layer, network: Network, rope: Rope | None) -> None:
    """Add Llama-style attention, less its output projection, from "normed" to "attended"."""
    # A layer has either the first three, or the fused one.
    projections = _sublayers(attention, "q_proj", "k_proj", "v_proj", "qkv_proj")
    weight = torch.cat([projection.weight for projection in projections])
    bias = None
    if projections[0].bias is not None:
        bias = torch.cat([projection.bias for projection in projections])
    # Mistral and Phi-3 have one window for all their layers.
    has_one_window = network.config.model_type in ("mistral", "phi3")
    window = getattr(network.config if has_one_window else attention, "sliding_window", None)
    norms = _sublayers(attention, "q_norm", "k_norm")
    network.add_attention(weight, bias, attention.scaling, rope, window, norms)


def _gate_and_up_weight(mlp: Layer) -> torch.Tensor:
    """Return a gated MLP's gate and up projections as one interleaved matrix."""
    if hasattr(mlp, "gate_up_proj"):  # Phi-3 stores them as one matrix, with the gate first
        return interleave(*mlp.gate_up_proj.weight.chunk(2))
    return interleave(mlp.gate_proj.weight, mlp.up_proj.weight)


def _sublayers(layer: Layer, *names: str) -> list[Layer]:
    """Return those of the named sublayers that a layer has."""
    return [getattr(layer, name) for name in names if hasattr(layer, name)]
