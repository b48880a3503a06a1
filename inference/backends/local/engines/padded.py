"""Writes replies in batches with a model that does not take our attention, such as GPT-J."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from torch.nn.functional import pad
from transformers import DynamicCache

from inference.backends.local.engines.base import (
    Chunk,
    has_static_rope,
    only_attends,
)
from inference.backends.local.engines.plain import PlainCache, PlainEngine
from inference.backends.local.load_plan import LoadPlan
from inference.backends.tensors import to_device

MOST_PADDED_TOKENS = 1 << 15  # of keys and values, which each step copies


class PaddedEngine(PlainEngine):
    name = "padded"
    description = "Plain transformers runs the model, and visitors share its passes."

    @classmethod
    def supports(cls, plan: LoadPlan, module: Any) -> bool:
        return (
            super().supports(plan, module)
            and only_attends(module)
            and has_static_rope(module.config.get_text_config())
        )

    def _sort_into_passes(self, chunks: Sequence[Chunk]) -> list[list[int]]:
        passes: list[list[int]] = []
        replies: list[int] = []
        for members in super()._sort_into_passes(chunks):  # the longest come first
            chunk = chunks[members[0]]
            if not (chunk.is_decode and self.cache_bytes(chunk.cache)):
                passes.append(members)
                continue
            if not replies or (len(replies) + 1) * chunks[replies[0]].stop > MOST_PADDED_TOKENS:
                passes.append(replies := [])
            replies += members
        return passes

    def _pass(self, chunks: list[Chunk]) -> torch.Tensor:
        if len(chunks) == 1 or not chunks[0].start:
            return super()._pass(chunks)
        width, states = max(each.start for each in chunks), [chunk.cache.state for chunk in chunks]

        def joined(parts: list[torch.Tensor]) -> torch.Tensor:
            return torch.cat([pad(each, (0, 0, width - each.shape[2], 0)) for each in parts])

        shared = PlainCache(DynamicCache())
        for index, layers in enumerate(zip(*(state.layers for state in states), strict=True)):
            keys, values = [each.keys for each in layers], [each.values for each in layers]
            shared.state.update(joined(keys), joined(values), index)
        positions = to_device([[chunk.start] for chunk in chunks], self.device)
        places = torch.arange(width + 1, device=self.device)
        given = {"attention_mask": (places >= width - positions).long()}
        if "position_ids" in inspect.signature(self.module.forward).parameters:
            given["position_ids"] = positions
        ids = [chunk.ids[chunk.start : chunk.stop] for chunk in chunks]
        logits = self._run(ids, shared, lambda hidden: hidden, **given)
        for row, chunk in enumerate(chunks):
            chunk.cache.length = chunk.stop
            for own, layer in zip(chunk.cache.state.layers, shared.state.layers, strict=True):
                own.keys = layer.keys[row, None, :, -chunk.stop :].clone()
                own.values = layer.values[row, None, :, -chunk.stop :].clone()
        return logits[:, 0]
