"""What a model's config says of its rotary position embeddings (RoPE)."""

import sys
from typing import Any

from transformers import PretrainedConfig

LENGTH_DEPENDENT_TYPES = {"dynamic", "longrope"}


def rope_parameters(config: PretrainedConfig) -> dict[str, Any]:
    """Return the RoPE settings, which transformers 5 and 4 hold under different names."""
    return getattr(config, "rope_parameters", None) or getattr(config, "rope_scaling", None) or {}


def has_static_rope(config: PretrainedConfig) -> bool:
    """Tell whether a position's embedding is the same whatever the length of the pass."""
    parameters = rope_parameters(config)
    return not any(_mentions(parameters, rope_type) for rope_type in LENGTH_DEPENDENT_TYPES)


def longrope_threshold(config: PretrainedConfig) -> int:
    """Return the length past which LongRoPE (Phi-3) switches to its long-context scaling.

    The switch changes the embedding of every position. Other models get `sys.maxsize`.
    """
    parameters = rope_parameters(config)
    if not _mentions(parameters, "longrope"):
        return sys.maxsize
    name = "original_max_position_embeddings"
    return parameters.get(name) or getattr(config, name, config.max_position_embeddings)


def _mentions(setting: object, rope_type: str) -> bool:
    """Tell whether any key or value in the RoPE settings contains the string `rope_type`.

    The settings may be nested, with a dict for each type of layer, and a model with remote code
    may use any keys.
    """
    if isinstance(setting, dict):
        return any(_mentions(item, rope_type) for item in setting.items())
    if isinstance(setting, list | tuple):
        return any(_mentions(item, rope_type) for item in setting)
    return isinstance(setting, str) and rope_type in setting
