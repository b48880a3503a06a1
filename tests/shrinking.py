"""A small random model of any architecture, made from transformers' own configuration for it."""

import contextlib

import torch
import transformers
from transformers.models.auto import modeling_auto

from tests import tiny

LAYERS, MAX_WEIGHTS = 4, 40e6
# Each setting that a configuration has, and has set to a number, gets its value here.
SIZES = {
    64: "hidden_size d_model n_embd n_embed emb_dim embedding_size embed_dim word_embed_proj_dim "
    "text_hidden_size out_hidden_size projection_dim lru_width attention_hidden_size "
    "input_embedding_size output_embedding_size embedding_dim",
    32: "moe_intermediate_size shared_expert_intermediate_size shared_intermediate_size "
    "expert_ffn_hidden_size moe_shared_expert_intermediate_size q_lora_rank kv_lora_rank "
    "o_lora_rank moe_latent_size index_n_heads",
    96: "intermediate_size ffn_dim ffn_hidden_size n_inner d_ff dff dim_ff d_inner decoder_ffn_dim "
    "encoder_ffn_dim intermediate_size_mlp dense_intermediate_size block_ff_dim",
    4: "num_attention_heads n_head n_heads num_heads attention_heads decoder_attention_heads "
    "encoder_attention_heads num_experts num_local_experts n_routed_experts moe_num_experts "
    "linear_num_value_heads linear_num_heads num_hidden_layers n_layer n_layers "
    "num_layers decoder_layers encoder_layers",
    2: "num_key_value_heads num_kv_heads num_experts_per_tok moe_topk moe_k top_k_experts "
    "num_experts_per_token linear_num_key_heads depth",
    1: "n_group topk_group first_k_dense_replace num_dense_layers n_groups mamba_n_groups",
    0: "num_kv_shared_layers num_nextn_predict_layers num_mtp_layers",
    16: "head_dim d_head dim_head kv_channels v_head_dim linear_key_head_dim linear_value_head_dim "
    "index_head_dim hidden_size_per_layer_input mamba_d_head mamba_head_dim state_size "
    "mamba_d_state ssm_state_size chunk_size mamba_chunk_size linear_head_dim",
    8: "qk_rope_head_dim qk_nope_head_dim rotary_dim laurel_rank mamba_n_heads mamba_num_heads",
    24: "sliding_window window_size attention_chunk_size attention_window_size index_topk "
    "sliding_window_size local_attention floor_scale keep_window_size",
    400: "decoder_vocab_size vocab_size vocab_size_per_layer_input unpadded_vocab_size",
    640: "max_position_embeddings n_positions",
    0.1: "initializer_range init_std",
}
SETTINGS = {name: size for size, names in SIZES.items() for name in names.split()}
DERIVED = ("per_layer_config", "qk_head_dim")
# Tried in turn, because each suits some architectures and not others.
VARIANTS = [
    {},
    {"num_key_value_heads": 4},
    {"head_dim": 8, "num_key_value_heads": 4},
    {"head_dim": None, "hidden_size": 512, "out_hidden_size": 512},
    {"num_hidden_layers": None, "num_layers": None},
    {"num_heads": 8, "mamba_n_heads": 6, "mamba_d_ssm": 96, "num_experts_per_tok": 1},
    {"fills": True},
    {"fills": True, "mrope_section": [2, 3, 3]},
    {"mrope_section": [2, 3, 3]},
    {"mrope_section": [2, 1, 1]},
]


OWN_SETTINGS = {
    "deepseek_v2": {"num_experts_per_tok": 2},
    "dots1": {"n_shared_experts": 1},
    "bamba": {"attn_layer_indices": [1]},
    "granitemoehybrid": {"layer_types": ["linear_attention", "full_attention"] * 2},
    "lfm2": {"layer_types": ["conv", "full_attention"] * 2},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"] * 2},
    "gemma3n_text": {"num_kv_shared_layers": 1},
    "gemma4": {"num_kv_shared_layers": 1},
    "gemma4_text": {"num_kv_shared_layers": 1},
}


def _shrunk(stored, settings):
    count = stored.get("num_hidden_layers") or stored.get("num_layers")
    changed = {}
    for name, value in stored.items():
        is_set = type(value) in (int, float) or (value is None and "fills" in settings)
        if name == "rope_parameters" and value and "mrope_section" in settings:
            value = value | {"mrope_section": settings["mrope_section"]}
        elif isinstance(value, dict) and name not in DERIVED:
            value = _shrunk(value, settings)
        elif isinstance(value, list) and len(value) == count and settings["num_hidden_layers"]:
            # Both ends, and a layer of each kind between them.
            kinds = [each for n, each in enumerate(value) if each not in value[:n]]
            value = [*(kinds * LAYERS)[: LAYERS - 1], value[-1]]
            value = [settings[name]] * LAYERS if settings.get(name) else value
        elif is_set and settings.get(name) is not None:
            value = settings[name]
        elif str(name).endswith(("_token_id", "_token_index")) and type(value) is int:
            value = {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}.get(name, 390)
        if name not in DERIVED:
            changed[name] = value
    return changed | ({"is_decoder": True} if "is_decoder" in stored else {})


def build(kind, **changes):
    usual = transformers.AutoConfig.for_model(kind)
    sees = kind in modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
    loader = transformers.AutoModelForImageTextToText if sees else transformers.AutoModelForCausalLM
    faults = []
    for variant in VARIANTS:
        try:
            stored = _shrunk(usual.to_dict(), SETTINGS | variant)
            stored.get("text_config", stored).update(OWN_SETTINGS.get(kind, {}) | changes)
            config = type(usual).from_dict(stored)
            with torch.device("meta"):
                if loader.from_config(config).num_parameters() > MAX_WEIGHTS:
                    raise MemoryError("it stays too large")
            torch.manual_seed(0)
            module = loader.from_config(config, dtype=torch.float32).eval()
            with contextlib.suppress(ValueError):  # fused attention cannot cap its scores
                module.set_attn_implementation("eager")
            for weight in module.parameters():
                noise = 0.05 * torch.randn_like(weight) if weight.dim() == 1 else 0
                weight.data = (weight.data + noise).bfloat16().float()
            with torch.no_grad():
                if module(input_ids=torch.tensor([[5, 6, 7]])).logits.isnan().any():
                    raise ValueError("its logits are not numbers")
            return module
        except Exception as fault:
            faults.append(fault)
    raise faults[0]


def save(folder, kind, **changes):
    """Save it in bfloat16, and give it in float32."""
    module = build(kind, **changes)
    tiny.sentencepiece_style().save_pretrained(folder)
    tiny.save_weights(module, folder, torch.bfloat16)
    return module
