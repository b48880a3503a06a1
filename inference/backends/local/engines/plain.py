"""Runs any model through its own `forward`, one sequence at a time."""

import copy
import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from transformers import cache_utils

from inference.backends.local.engines.engine import (
    Chunk,
    LoadedModel,
    ModuleEngine,
    short_rotation_length,
)
from inference.backends.local.engines.head import Choose, head_input
from inference.backends.local.engines.layers import every_layer
from inference.backends.local.plan import Plan

ATTENTION_CACHES = {"tuple", "DynamicCache", "DynamicLayer", "DynamicSlidingWindowLayer"}
# Pythia magnifies rounding ten-thousandfold: cutting a pass in two moves its numbers by 0.005.
SENSITIVE_TO_ROUNDING = {"gpt_neox"}


def _is_fixed_size(state: Any) -> bool:
    return type(state).__name__ == "HybridCache"  # Gemma's, in transformers 4


@dataclass
class PlainCache:
    state: Any = None  # transformers' own cache
    length: int = 0
    hidden: torch.Tensor | None = None  # the head's input, for tokens read ahead of their chunk


class PlainEngine(ModuleEngine):
    name = "plain"
    description = "Plain transformers runs the model, for one visitor after another."
    cache_arguments: tuple[str, ...] = ("cache", "past_key_values")  # transformers 5 and 4

    @classmethod
    def supports(cls, plan: Plan, module: Any) -> bool:
        return not plan.source.is_masked

    def __init__(self, model: LoadedModel) -> None:
        super().__init__(model)
        self._short_length = short_rotation_length(self.module.config.get_text_config())
        parameters = inspect.signature(self.module.forward).parameters
        self._cache_argument = next((n for n in self.cache_arguments if n in parameters), None)

    @cached_property
    def _trial_state(self) -> Any:
        """Find out which kind of cache the model has."""
        trial = PlainCache()
        self._run([0], trial, lambda hidden: hidden)
        return trial.state

    @cached_property
    def _reads_in_slices(self) -> bool:
        # Other caches, such as Mamba's, go on only one token at a time after their first pass.
        parts = [self._trial_state, *getattr(self._trial_state, "layers", ())]
        is_attention = all(type(part).__name__ in ATTENTION_CACHES for part in parts)
        return is_attention and self.module.config.model_type not in SENSITIVE_TO_ROUNDING

    def _empty_state(self) -> Any:
        """Give a cache that forgets nothing, or None if the model's own is such a one.

        transformers' cache keeps only a window if the configuration names one, though some models,
        such as Moshi, attend beyond it. A real window is in the attention's mask as well.
        """
        layers = getattr(self._trial_state, "layers", ())
        slides = [type(layer).__name__ == "DynamicSlidingWindowLayer" for layer in layers]
        if type(self._trial_state) is not cache_utils.DynamicCache or not any(slides):
            return None
        state = cache_utils.DynamicCache(config=self.module.config)
        for index in np.flatnonzero(slides):
            state.layers[index] = cache_utils.DynamicLayer()
        return state

    def new_cache(self, length: int) -> PlainCache:
        if not _is_fixed_size(self._trial_state):
            return PlainCache()
        config, dtype = self.module.config.get_text_config(), self.module.dtype
        return PlainCache(type(self._trial_state)(config, 1, length, self.device, dtype))

    def copy_cache(self, cache: PlainCache, kept: int, length: int) -> PlainCache:
        state = copy.deepcopy(cache.state)
        state.crop(kept - cache.length)
        return PlainCache(state, kept)

    def extend_cache(self, cache: PlainCache, length: int) -> PlainCache:
        """Replace a cache of fixed size. The next pass then fills the new one from the start."""
        return self.new_cache(length) if _is_fixed_size(cache.state) else cache

    def cache_bytes(self, cache: PlainCache) -> int | None:
        layers = getattr(cache.state, "layers", ())
        # Other kinds of layer cannot be cut back.
        kinds = {type(layer).__name__ for layer in layers}
        if not self._reads_in_slices or kinds != {"DynamicLayer"}:
            return None
        return sum(layer.keys.nbytes + layer.values.nbytes for layer in layers)

    def forward(self, chunks: Sequence[Chunk]) -> torch.Tensor:
        logits = [self._forward(chunk)[0] for chunk in chunks]
        return logits[0] if len(logits) == 1 else torch.cat(logits)

    def forward_by_layer(self, chunk: Chunk) -> torch.Tensor:
        with every_layer(self.blocks):
            return self._forward(chunk)

    def _forward(self, chunk: Chunk) -> torch.Tensor:
        cache: PlainCache = chunk.cache

        def wanted(hidden: torch.Tensor) -> torch.Tensor:
            cache.hidden = hidden if cache.length > chunk.stop else None
            stop = hidden.shape[1] - (cache.length - chunk.stop)
            return hidden[:, stop - max(chunk.rows, 1) : stop]

        if (ahead := cache.hidden) is not None:
            # Only the head has work left: one token goes through the rest, to be replaced.
            logits = self._run([0], None, lambda _: wanted(ahead))
        else:
            # transformers tells a long sequence by the length of the pass, so it must get it whole.
            is_long = len(chunk.ids) > self._short_length
            if is_long and cache.length <= self._short_length:
                cache.state = None
            start = cache.length
            if cache.state is None:
                start, cache.state = 0, self._empty_state()
            cache.length = chunk.stop if self._reads_in_slices and not is_long else len(chunk.ids)
            logits = self._run(chunk.ids[start : cache.length], cache, wanted)
        return logits[:, : chunk.rows]

    def _run(self, ids: Sequence[int], cache: PlainCache | None, choose: Choose) -> torch.Tensor:
        device = self.device
        arguments: dict[str, Any] = {}
        if self._cache_argument:
            arguments = {self._cache_argument: cache and cache.state, "use_cache": bool(cache)}
        if cache and _is_fixed_size(cache.state):
            arguments["cache_position"] = torch.arange(cache.length, device=device)[-len(ids) :]
        with head_input(self.module, choose):
            output = self.module(input_ids=torch.tensor([ids], device=device), **arguments)
        if cache and self._cache_argument:
            cache.state = output.get(self._cache_argument)
        return output.logits
