"""The engine that decodes in padded batches, for a model that cannot use our attention (GPT-J)."""

import inspect
from collections.abc import Sequence

import torch
from torch.nn.functional import pad
from transformers import DynamicCache, PreTrainedModel

from inference.backends.local.engines.base import Chunk, is_attention_only
from inference.backends.local.engines.plain import PlainCache, PlainEngine
from inference.backends.local.engines.rope import has_static_rope
from inference.backends.local.load_plan import LoadPlan
from inference.backends.tensors import to_device

MAX_PADDED_TOKENS = 1 << 15  # of keys and values, which each step copies


class PaddedEngine(PlainEngine):
    name = "padded"
    description = "Plain transformers runs the model, and visitors share its passes."

    @classmethod
    def supports(cls, plan: LoadPlan, module: PreTrainedModel) -> bool:
        return (
            super().supports(plan, module)
            and is_attention_only(module)
            and has_static_rope(module.config.get_text_config())
        )

    def _group_into_passes(self, chunks: Sequence[Chunk]) -> list[list[int]]:
        """Start from the plain engine's passes, and merge those that decode one token."""
        passes: list[list[int]] = []
        open_pass: list[int] = []  # the merged pass that is being filled; it is in `passes` too
        for indices in super()._group_into_passes(chunks):  # the longest come first
            if not self._can_merge(chunks[indices[0]]):
                passes.append(indices)
                continue
            (index,) = indices  # the plain engine gives each such chunk a pass of its own
            if open_pass and _fits_one_pass(len(open_pass) + 1, longest=chunks[open_pass[0]]):
                open_pass.append(index)
            else:
                open_pass = [index]
                passes.append(open_pass)
        return passes

    def _can_merge(self, chunk: Chunk) -> bool:
        """Tell whether a chunk decodes one token, and has a cache that we can pad.

        We can pad only a plain `DynamicCache` that holds tokens. `cache_bytes` is None for any
        other kind of cache, and None or 0 for an empty one.
        """
        return chunk.is_decode and bool(self.cache_bytes(chunk.cache))

    def _run_pass(self, chunks: list[Chunk]) -> torch.Tensor:
        """Decode one token of each chunk as a left-padded batch, and update each chunk's cache.

        A single chunk, or a batch of whole texts, runs as in the plain engine.
        """
        are_whole_texts = chunks[0].start == 0
        if len(chunks) == 1 or are_whole_texts:
            return super()._run_pass(chunks)
        width = max(chunk.start for chunk in chunks)
        batch_cache = _stack_caches(chunks, width)
        positions = to_device([[chunk.start] for chunk in chunks], self.device)  # [chunks, 1]
        columns = torch.arange(width + 1, device=self.device)  # the cached tokens and the new one
        # A chunk with n cached tokens begins with `width - n` columns of padding.
        arguments = {"attention_mask": (columns >= width - positions).long()}
        if "position_ids" in inspect.signature(self.module.forward).parameters:
            arguments["position_ids"] = positions
        ids = [chunk.ids[chunk.start : chunk.stop] for chunk in chunks]
        # Each row has only its new token, so every position gets logits.
        logits = self._call_module(ids, batch_cache, select=lambda hidden: hidden, **arguments)
        _split_cache(batch_cache, chunks)
        return logits[:, 0]


def _fits_one_pass(chunk_count: int, longest: Chunk) -> bool:
    """Tell whether so many chunks fit one pass, when each is padded to the longest."""
    return chunk_count * longest.stop <= MAX_PADDED_TOKENS


def _stack_caches(chunks: list[Chunk], width: int) -> PlainCache:
    """Stack the chunks' caches into one batch, each padded on the left to `width` tokens."""

    def stacked(parts: list[torch.Tensor]) -> torch.Tensor:
        # Each part is [1, heads, tokens, head size]. `pad` takes (before, after) for each
        # dimension, starting from the last.
        return torch.cat([pad(part, (0, 0, width - part.shape[2], 0)) for part in parts])

    batch_cache = PlainCache(DynamicCache())
    layers_by_chunk = [chunk.cache.state.layers for chunk in chunks]
    for index, layers in enumerate(zip(*layers_by_chunk, strict=True)):
        keys = stacked([layer.keys for layer in layers])
        values = stacked([layer.values for layer in layers])
        batch_cache.state.update(keys, values, index)
    return batch_cache


def _split_cache(batch_cache: PlainCache, chunks: list[Chunk]) -> None:
    """Copy each row of the batch's cache, less its padding, back into its chunk's cache."""
    for row, chunk in enumerate(chunks):
        chunk.cache.length = chunk.stop
        unpadded = slice(-chunk.stop, None)  # the padding is on the left
        layer_pairs = zip(chunk.cache.state.layers, batch_cache.state.layers, strict=True)
        for layer, batch_layer in layer_pairs:
            layer.keys = batch_layer.keys[row : row + 1, :, unpadded].clone()
            layer.values = batch_layer.values[row : row + 1, :, unpadded].clone()
