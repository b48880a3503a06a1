"""Translating a configuration for transformers 4.51.3, which an Inference Endpoint runs.

That release ignores any setting that it does not know, and runs with a default in its place.
"""

from typing import Any

from inference.errors import InputError

Config = dict[str, Any]

# Each kind of RoPE scaling that 4.51.3 has, with the settings that it reads.
SCALINGS = {
    "default": set(),
    "linear": {"factor"},
    "dynamic": {"factor"},
    "llama3": {"factor", "low_freq_factor", "high_freq_factor"},
    "longrope": {"factor", "short_factor", "long_factor", "attention_factor"},
    "yarn": {"factor", "attention_factor", "beta_fast", "beta_slow", "mscale", "mscale_all_dim"},
}
ORIGINAL_LENGTH = "original_max_position_embeddings"
# In 4.51.3 these two RoPE settings are at the top level, and GPT-NeoX has its own names for them.
TOP_LEVEL_ROPE_SETTINGS = {"rope_theta", "partial_rotary_factor"}
NEOX_NAMES = {"rope_theta": "rotary_emb_base", "partial_rotary_factor": "rotary_pct"}
FULL, SLIDING = "full_attention", "sliding_attention"
# For models with two kinds of layer: the names of each kind's RoPE base, and of their period.
ROPE_BASE_NAMES = {
    "gemma3_text": {FULL: "rope_theta", SLIDING: "rope_local_base_freq"},
    "modernbert": {FULL: "global_rope_theta", SLIDING: "local_rope_theta"},
}
PERIOD_NAMES = {
    "cohere2": "sliding_window_pattern",
    "gemma3_text": "sliding_window_pattern",
    "modernbert": "global_attn_every_n_layers",
}


class UnsupportedSetting(Exception):
    """A setting that transformers 4.51.3 cannot express. The argument is its name."""


def to_older_config(stored: Config, name: str) -> Config:
    """Return the content of a config.json as transformers 4.51.3 needs it, or refuse the model.

    `name` is the model's, for the message.
    """
    try:
        return _translate(stored)
    except UnsupportedSetting as setting:
        raise InputError(
            f"{name} has a setting that transformers 4.51.3 would get wrong ({setting}); run it "
            "with transformers 5, as a Space does."
        ) from None


def _translate(stored: Config) -> Config:
    """Return a config in 4.51.3's terms, or raise `UnsupportedSetting`."""
    config = dict(stored)
    if config.get("text_config"):  # a multimodal model's language model
        config["text_config"] = _translate(config["text_config"])
    if "dtype" in config:
        config["torch_dtype"] = config.pop("dtype")
    if config.get("use_bidirectional_attention"):
        raise UnsupportedSetting("use_bidirectional_attention")
    model_type = config.get("model_type", "")
    if model_type == "qwen3_moe" and "num_local_experts" in config:
        config["num_experts"] = config.pop("num_local_experts")
    if rope := config.pop("rope_parameters", None):
        config |= _rope_settings(rope, model_type)
    if config.get("rope_scaling"):
        config |= _scaling_settings(config["rope_scaling"], config)
    if "use_sliding_window" in config:
        config |= _qwen_window(config)
    if layer_types := config.pop("layer_types", None):
        config |= _layer_pattern(layer_types, model_type)
    return config


def _qwen_window(config: Config) -> Config:
    """Turn off Qwen's sliding window if no layer uses it, and otherwise refuse the model.

    If `sliding_window` is set, 4.51.3 applies it to all layers, even those with full attention.
    """
    # The window is meant for the layers from index `max_window_layers` on.
    has_window_layers = config.get("max_window_layers", 0) < config.get("num_hidden_layers", 1)
    if config["use_sliding_window"] and has_window_layers:
        raise UnsupportedSetting("use_sliding_window")
    return {"sliding_window": None}


def _rope_settings(rope: Config, model_type: str) -> Config:
    """Turn `rope_parameters` into the separate settings that 4.51.3 has in its place."""
    if model_type == "dbrx":  # DBRX keeps `rope_theta` among its attention settings
        raise UnsupportedSetting("rope_parameters")
    if FULL in rope:  # each kind of layer has its own parameters
        if model_type not in ROPE_BASE_NAMES:
            raise UnsupportedSetting("rope_parameters")
        # 4.51.3 has no setting that scales the sliding-window layers.
        if rope[SLIDING].get("rope_type", "default") != "default":
            raise UnsupportedSetting("rope_parameters")
        base_names = ROPE_BASE_NAMES[model_type]
        bases = {name: rope[layer_type]["rope_theta"] for layer_type, name in base_names.items()}
        return _rope_settings(rope[FULL], model_type) | bases
    scaling = dict(rope)
    top_level = {name: scaling.pop(name) for name in scaling.keys() & TOP_LEVEL_ROPE_SETTINGS}
    if model_type.startswith("gpt_neox"):
        top_level |= {NEOX_NAMES[name]: value for name, value in top_level.items()}
    return {**top_level, "rope_scaling": scaling}


def _scaling_settings(rope_scaling: Config, config: Config) -> Config:
    """Translate a config's `rope_scaling` for 4.51.3, and return the config entries to set."""
    scaling = {name: value for name, value in rope_scaling.items() if value is not None}
    legacy_type = scaling.pop("type", "default")  # the older name of "rope_type"
    kind = scaling.pop("rope_type", legacy_type)
    model_type = config.get("model_type")
    if model_type == "phi3" and kind in ("su", "yarn"):  # Phi-3's earlier names
        kind = "longrope"
    if model_type == "phimoe" and kind == "longrope":
        # PhiMoE has LongRoPE settings of its own, so they are passed on unchecked.
        return {"rope_scaling": {"type": kind, **scaling}}
    # 4.51.3 always truncates. So `truncate=True` is dropped, and False is refused as unknown.
    if scaling.get("truncate"):
        del scaling["truncate"]
    _refuse_unsupported_scaling(kind, scaling, model_type)
    if kind == "default":
        return {"rope_scaling": None}
    top_level: Config = {}
    if kind in ("yarn", "longrope"):
        scaling, top_level = _place_original_length(kind, scaling, config)
    accepts_rope_type = model_type not in ("olmo", "olmo2", "phi3")  # these take only "type"
    if accepts_rope_type:
        scaling["rope_type"] = kind
    return {**top_level, "rope_scaling": {"type": kind, **scaling}}


def _refuse_unsupported_scaling(kind: str, scaling: Config, model_type: str | None) -> None:
    """Raise `UnsupportedSetting` if 4.51.3 lacks this kind of RoPE scaling, or a setting of it."""
    is_scaled_nemotron = model_type == "nemotron" and kind != "default"
    if kind not in SCALINGS or is_scaled_nemotron:  # 4.51.3 can run neither
        raise UnsupportedSetting(f"rope_type {kind}")
    if unknown_keys := scaling.keys() - SCALINGS[kind] - {ORIGINAL_LENGTH}:
        raise UnsupportedSetting(", ".join(sorted(unknown_keys)))


def _place_original_length(kind: str, stated: Config, config: Config) -> tuple[Config, Config]:
    """Return YaRN's or LongRoPE's scaling, and the top-level entries that 4.51.3 needs with it.

    If the original context length is set, 4.51.3 ignores the stated factor, and uses
    `max_position_embeddings / original length`. A model whose factor would change is refused.
    """
    scaling = dict(stated)
    original_length = scaling.get(ORIGINAL_LENGTH, config.get(ORIGINAL_LENGTH))
    if not original_length:
        return scaling, {}
    max_length = config["max_position_embeddings"]
    if kind == "yarn" and original_length == max_length:
        # That is the default original length. If it is left out, 4.51.3 uses the stated factor.
        scaling.pop(ORIGINAL_LENGTH, None)
        return scaling, {}
    implied_factor = max_length / original_length
    if scaling.get("factor", implied_factor) != implied_factor:
        raise UnsupportedSetting(f"the factor of {kind}")
    if kind == "yarn":
        return scaling, {}
    # LongRoPE reads the original length from the top level.
    scaling.pop(ORIGINAL_LENGTH, None)
    scaling.pop("factor", None)
    return scaling, {ORIGINAL_LENGTH: original_length}


def _layer_pattern(layer_types: list[str], model_type: str) -> Config:
    """Turn `layer_types` into 4.51.3's setting for how often a layer has full attention.

    That release allows only a regular pattern, so any other is refused. An architecture whose
    pattern is fixed needs no setting, and gets {}.
    """
    if model_type == "llama4_text":  # 4.51.3 derives the pattern from `no_rope_layers`
        return {}
    full_layers = [index for index, kind in enumerate(layer_types) if kind == FULL]
    layer_count = len(layer_types)
    if model_type == "modernbert":  # the first layer of each period has full attention
        first = 0
        period = full_layers[1] if len(full_layers) > 1 else layer_count
    elif model_type in PERIOD_NAMES:  # the last layer of each period has full attention
        first = full_layers[0] if full_layers else layer_count
        period = first + 1
    elif model_type == "gemma2":  # the two kinds of layer alternate
        first, period = 1, 2
    else:  # every layer must have full attention
        first, period = 0, 1
    if full_layers != list(range(first, layer_count, period)):
        raise UnsupportedSetting("layer_types")
    return {PERIOD_NAMES[model_type]: period} if model_type in PERIOD_NAMES else {}
