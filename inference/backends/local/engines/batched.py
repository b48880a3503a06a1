"""Runs many sequences in one pass of the model's own layers, laid end to end without padding.

Only attention needs to know where a sequence ends, so only attention is ours.
"""

from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from transformers import AttentionInterface

from inference.backends.local.engines.head import HeadInput
from inference.backends.local.engines.plain import SENSITIVE_TO_ROUNDING, input_device
from inference.backends.local.engines.reduction import Reducer
from inference.backends.local.engines.runner import (
    Chunk,
    has_fixed_rotation,
    lay_end_to_end,
    to_device,
)

ATTENTION_NAME = "token_surprise"
# In these, tokens meet only in attention, and it takes nothing but a scale and a window.
MODEL_TYPES = {
    *("llama", "mistral", "qwen2", "qwen3", "phi3", "olmo2", "cohere", "granite"),
    *("gemma", "gemma3_text", "gpt2", "gpt_neox"),
}


def is_supported(module: Any, precision: str, quantize: str | None) -> bool:
    kind = module.config.model_type
    return (
        kind in MODEL_TYPES
        and type(module).__module__.startswith("transformers.")
        and getattr(module, "_supports_attention_backend", False)
        and has_fixed_rotation(module.config)
        and not (kind in SENSITIVE_TO_ROUNDING and precision == "exact")
        # 8-bit layers treat outliers by the batch, so a reply would depend on its company.
        and quantize in (None, "4bit")
    )


@dataclass
class KVCache:
    length: int
    layers: dict[int, torch.Tensor] = field(default_factory=dict)  # [2, heads, length, size]


@dataclass
class _Pass:
    chunks: Sequence[Chunk]
    masks: dict[tuple[Any, ...], torch.Tensor] = field(default_factory=dict)  # layers share them


_current: ContextVar[_Pass] = ContextVar("pass")


class BatchedRunner:
    def __init__(self, module: Any, token_kinds: np.ndarray) -> None:
        self._module = module
        self._head = HeadInput(module)
        self.read = Reducer(token_kinds).read

    def new_cache(self, length: int) -> KVCache:
        return KVCache(length)

    def copy_cache(self, cache: KVCache, kept: int, length: int) -> KVCache:
        copy = KVCache(length)
        for index, layer in cache.layers.items():
            copy.layers[index] = layer.new_empty(2, layer.shape[1], length, layer.shape[3])
            copy.layers[index][:, :, :kept] = layer[:, :, :kept]
        return copy

    def extend_cache(self, cache: KVCache, length: int) -> KVCache:
        return self.copy_cache(cache, cache.length, length)

    def cache_bytes(self, cache: KVCache) -> int:
        return sum(layer.nbytes for layer in cache.layers.values())

    def forward(self, chunks: Sequence[Chunk]) -> torch.Tensor:
        ids, positions, wanted = lay_end_to_end(chunks)
        numbers = to_device([*ids, *positions, *(wanted or [0])], input_device(self._module))
        id_row, position_row, rows = numbers.tensor_split([len(ids), 2 * len(ids)])

        config = self._module.config
        own_attention, config._attn_implementation = config._attn_implementation, ATTENTION_NAME
        token = _current.set(_Pass(chunks))
        try:
            with self._head.chosen_by(lambda hidden: hidden[:, rows.to(hidden.device)]):
                output = self._module(
                    id_row[None], position_ids=position_row[None], use_cache=False
                )
        finally:
            _current.reset(token)
            config._attn_implementation = own_attention
        return output.logits[0, : len(wanted)]


def _attend(
    layer: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: Any,
    scaling: float | None = None,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    """Each tensor is [1, heads, tokens, size]. Returns [1, tokens, heads, size]."""
    current = _current.get()
    heads, key_heads, size = query.shape[1], key.shape[1], key.shape[3]
    counts = [chunk.stop - chunk.start for chunk in current.chunks]
    new = torch.cat([key, value]).to(query.dtype).split(counts, dim=2)
    outputs = []
    for chunk, own, added in zip(current.chunks, query.split(counts, dim=2), new, strict=True):
        layers = chunk.cache.layers
        if layer.layer_idx not in layers:
            layers[layer.layer_idx] = query.new_empty(2, key_heads, chunk.cache.length, size)
        cached = layers[layer.layer_idx]
        cached[:, :, chunk.start : chunk.stop] = added
        oldest = max(chunk.start + 1 - sliding_window, 0) if sliding_window else 0
        # Heads that share keys go in as more queries of one head, which every fused kernel takes.
        mixed = torch.nn.functional.scaled_dot_product_attention(
            own.reshape(1, key_heads, -1, size),
            cached[:1, :, oldest : chunk.stop],
            cached[1:, :, oldest : chunk.stop],
            _mask(current, chunk, oldest, sliding_window, heads // key_heads, query.device),
            scale=scaling,
        )
        outputs.append(mixed.reshape(1, heads, -1, size).transpose(1, 2))
    return torch.cat(outputs, dim=1), None


def _mask(
    current: _Pass, chunk: Chunk, oldest: int, window: int | None, group: int, device: torch.device
) -> torch.Tensor | None:
    if chunk.stop - chunk.start == 1:
        return None
    key = (chunk.start, chunk.stop, window, device)
    if key not in current.masks:
        positions = torch.arange(oldest, chunk.stop, device=device)
        distance = positions[chunk.start - oldest :, None] - positions
        current.masks[key] = ((distance >= 0) & (distance < (window or chunk.stop))).repeat(
            group, 1
        )
    return current.masks[key]


AttentionInterface.register(ATTENTION_NAME, _attend)
