"""Runs any model through its own `forward`, in batches to score and in turns to write."""

import copy
import inspect
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from transformers import cache_utils

from inference.backends.local.engines.base import (
    Chunk,
    LoadedModel,
    ModuleEngine,
    in_order,
    longrope_threshold,
)
from inference.backends.local.engines.layers import every_layer
from inference.backends.local.engines.lm_head import Choose, head_input
from inference.backends.local.load_plan import LoadPlan
from inference.backends.tensors import to_device

ATTENTION_CACHES = {"tuple", "DynamicCache", "DynamicLayer", "DynamicSlidingWindowLayer"}
TRIAL_IDS = (3, 5, 4, 7, 6, 9, 8)
SLICING_TOLERANCE = 1e-5  # of the largest logit
MOST_PADDED, FREE_PADDING = 1.25, 32  # a share, and some tokens, cost less than another pass would


def _is_fixed_size(state: Any) -> bool:
    return type(state).__name__ == "HybridCache"  # Gemma's, in transformers 4


def _bytes_in(value: Any) -> int:
    if torch.is_tensor(value):
        return value.nbytes
    if isinstance(value, list | tuple | dict):
        return sum(map(_bytes_in, value.values() if isinstance(value, dict) else value))
    return _bytes_in(getattr(value, "__dict__", ())) if _is_cache(value) else 0


def _is_cache(value: Any) -> bool:
    return any(word in type(value).__name__ for word in ("Cache", "Layer"))


@dataclass
class PlainCache:
    state: Any = None  # transformers' own cache
    length: int = 0
    hidden: torch.Tensor | None = None  # the head's input, for tokens read ahead of their chunk


class PlainEngine(ModuleEngine):
    name = "plain"
    description = (
        "Plain transformers runs the model. Texts share its passes, and replies take turns."
    )
    cache_arguments: tuple[str, ...] = ("cache", "past_key_values")  # transformers 5 and 4

    @classmethod
    def supports(cls, plan: LoadPlan, module: Any) -> bool:
        return not plan.source.is_masked

    def __init__(self, model: LoadedModel) -> None:
        super().__init__(model)
        self._short_length = longrope_threshold(self.module.config.get_text_config())
        parameters = inspect.signature(self.module.forward).parameters
        self._cache_argument = next((n for n in self.cache_arguments if n in parameters), None)

    def _trial(self, ids: Sequence[int], cache: PlainCache) -> torch.Tensor:
        with torch.inference_mode():
            return self._run([ids], cache, lambda hidden: hidden[:, -1:])

    @cached_property
    def _trial_state(self) -> Any:
        """Find out which kind of cache the model has."""
        self._trial(TRIAL_IDS[:1], trial := PlainCache())
        return trial.state

    @cached_property
    def token_bytes(self) -> int:
        self._trial(TRIAL_IDS[:2], longer := PlainCache())
        return max(_bytes_in(longer.state) - _bytes_in(self._trial_state), 0)

    @cached_property
    def _reads_in_slices(self) -> bool:
        """Some caches, such as Mamba's, go on only one token at a time after their first pass."""
        parts = [self._trial_state, *getattr(self._trial_state, "layers", ())]
        if all(type(part).__name__ in ATTENTION_CACHES for part in parts):
            return True
        is_general = all(type(part).__module__ == cache_utils.__name__ for part in parts)
        if not is_general or _is_fixed_size(self._trial_state):
            return False
        whole, sliced = self._trial(TRIAL_IDS, PlainCache()), PlainCache()
        self._trial(TRIAL_IDS[:5], sliced)
        with suppress(Exception):
            error = (self._trial(TRIAL_IDS[5:], sliced) - whole).abs().max()
            return bool(error <= SLICING_TOLERANCE * whole.abs().max())
        return False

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
        if type(cache.state) is not cache_utils.DynamicCache or kinds != {"DynamicLayer"}:
            return None
        return _bytes_in(cache.state)

    def forward(self, chunks: Sequence[Chunk]) -> torch.Tensor:
        passes = list(map(sorted, self._sort_into_passes(chunks)))
        logits = [self._pass([chunks[n] for n in members]) for members in passes]
        return in_order(chunks, passes, logits)

    def _sort_into_passes(self, chunks: Sequence[Chunk]) -> list[list[int]]:
        """Whole texts of like lengths share a pass. Any other chunk has its own."""
        passes: list[list[int]] = []
        texts: list[int] = []
        for n in sorted(range(len(chunks)), key=lambda n: -chunks[n].stop):
            chunk = chunks[n]
            if chunk.start or not chunk.is_last or chunk.stop > self._short_length:
                passes.append([n])
                continue
            lengths = [chunks[each].stop for each in [*texts, n]]
            if not texts or lengths[0] * len(lengths) > MOST_PADDED * sum(lengths) + FREE_PADDING:
                passes.append(texts := [])
            texts.append(n)
        return passes

    def _pass(self, chunks: list[Chunk]) -> torch.Tensor:
        """Padding on the right changes nothing in a causal model, so it needs no mask."""
        if len(chunks) == 1:
            return self._forward(chunks[0])[0]
        width = max(each.stop for each in chunks)
        rows: list[Sequence[int]] = [
            [*each.ids, *[each.ids[-1]] * (width - each.stop)] for each in chunks
        ]
        places = (range(each.stop - each.rows, each.stop) for each in chunks)
        wanted = [row * width + place for row, own in enumerate(places) for place in own]
        picks = to_device(wanted, self.device)
        return self._run(rows, None, lambda h: h.flatten(0, 1)[picks.to(h.device)][None])[0]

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
            logits = self._run([[0]], None, lambda _: wanted(ahead))
        else:
            # transformers tells a long sequence by the length of the pass, so it must get it whole.
            is_long = len(chunk.ids) > self._short_length
            if is_long and cache.length <= self._short_length:
                cache.state = None
            start = cache.length
            if cache.state is None:
                start, cache.state = 0, self._empty_state()
            cache.length = chunk.stop if self._reads_in_slices and not is_long else len(chunk.ids)
            logits = self._run([chunk.ids[start : cache.length]], cache, wanted)
        return logits[:, : chunk.rows]

    def _run(
        self, ids: list[Sequence[int]], cache: PlainCache | None, choose: Choose, **arguments: Any
    ) -> torch.Tensor:
        device = self.device
        if self._cache_argument:
            arguments |= {self._cache_argument: cache and cache.state, "use_cache": bool(cache)}
        if cache and _is_fixed_size(cache.state):
            arguments["cache_position"] = torch.arange(cache.length, device=device)[-len(ids[0]) :]
        with head_input(self.module, choose):
            output = self.module(input_ids=torch.tensor(ids, device=device), **arguments)
        if cache and self._cache_argument:
            cache.state = output.get(self._cache_argument)
        return output.logits
