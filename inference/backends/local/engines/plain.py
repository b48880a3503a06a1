"""The engine that runs any model by its own `forward`. It scores in batches, and decodes singly."""

import copy
import inspect
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedModel, cache_utils

from inference.backends.local.engines.base import (
    Chunk,
    LoadedModel,
    ModuleEngine,
    join_in_chunk_order,
)
from inference.backends.local.engines.layers import logits_of_every_layer
from inference.backends.local.engines.lm_head import SelectPositions, select_head_input
from inference.backends.local.engines.rope import longrope_threshold
from inference.backends.local.load_plan import LoadPlan
from inference.backends.tensors import to_device

ATTENTION_CACHES = {"tuple", "DynamicCache", "DynamicLayer", "DynamicSlidingWindowLayer"}
TRIAL_IDS = (3, 5, 4, 7, 6, 9, 8)  # any ids will do, to find out how the model's cache behaves
TRIAL_SPLIT = 5  # where the trial of chunked prefill cuts them
CHUNKING_TOLERANCE = 1e-5  # of the largest logit
# A padded batch may be this many times its real tokens, plus some more tokens. That much padding
# costs less than another pass would.
MAX_PADDING_FACTOR = 1.25
FREE_PADDING_TOKENS = 32

CacheState = Any  # transformers' own cache: a `Cache`, a model's own class, or nested tuples


def _is_fixed_size(state: CacheState) -> bool:
    return type(state).__name__ == "HybridCache"  # Gemma's, in transformers 4


def _bytes_in(value: object) -> int:
    """Count the bytes of all the tensors in a cache, or in a part of one."""
    if isinstance(value, torch.Tensor):
        return value.nbytes
    if isinstance(value, dict):
        return sum(map(_bytes_in, value.values()))
    if isinstance(value, list | tuple):
        return sum(map(_bytes_in, value))
    if _is_cache(value):
        return _bytes_in(getattr(value, "__dict__", ()))
    return 0


def _is_cache(value: object) -> bool:
    """Tell by its class name whether a value is a transformers cache, or one layer of a cache."""
    return any(word in type(value).__name__ for word in ("Cache", "Layer"))


@dataclass
class PlainCache:
    """One sequence's KV cache."""

    state: CacheState = None
    length: int = 0  # of the tokens that the model has read, which may be past the last chunk
    hidden: torch.Tensor | None = None  # the LM head's input, for tokens read ahead of their chunk


class PlainEngine(ModuleEngine):
    name = "plain"
    description = (
        "Plain transformers runs the model. Texts share its passes, and replies take turns."
    )
    cache_arguments: tuple[str, ...] = ("cache", "past_key_values")  # transformers 5 and 4

    @classmethod
    def supports(cls, plan: LoadPlan, module: PreTrainedModel) -> bool:
        return not plan.source.is_masked

    def __init__(self, model: LoadedModel) -> None:
        super().__init__(model)
        self._longrope_threshold = longrope_threshold(self.module.config.get_text_config())
        parameters = inspect.signature(self.module.forward).parameters
        self._cache_argument = next(
            (name for name in self.cache_arguments if name in parameters), None
        )

    def _trial_pass(self, ids: Sequence[int], cache: PlainCache) -> torch.Tensor:
        """Read `ids` into a cache, and return the last token's logits."""
        with torch.inference_mode():
            return self._call_module([ids], cache, select=lambda hidden: hidden[:, -1:])

    @cached_property
    def _example_cache_state(self) -> CacheState:
        """The cache that the model makes for itself from one token, which shows its kind."""
        cache = PlainCache()
        self._trial_pass(TRIAL_IDS[:1], cache)
        return cache.state

    @cached_property
    def token_bytes(self) -> int:
        """The bytes by which a cache of two tokens is larger than a cache of one."""
        two_tokens = PlainCache()
        self._trial_pass(TRIAL_IDS[:2], two_tokens)
        return max(_bytes_in(two_tokens.state) - _bytes_in(self._example_cache_state), 0)

    @cached_property
    def _can_prefill_in_chunks(self) -> bool:
        """Whether the model can add several tokens at once to a cache that is not empty.

        Some caches, such as Mamba's, accept only one token in each pass after the first.
        """
        example_cache = self._example_cache_state
        cache_and_layers = [example_cache, *getattr(example_cache, "layers", ())]
        classes = [type(part) for part in cache_and_layers]
        # Plain keys and values can always be extended.
        if all(cls.__name__ in ATTENTION_CACHES for cls in classes):
            return True
        # Assume that a model-specific or fixed-size cache cannot take a chunk.
        has_model_specific_class = any(cls.__module__ != cache_utils.__name__ for cls in classes)
        if has_model_specific_class or _is_fixed_size(example_cache):
            return False
        # For transformers' other caches, find out by trying.
        return self._two_chunks_match_one_pass()

    def _two_chunks_match_one_pass(self) -> bool:
        """Tell whether two chunks give a trial text's last token the same logits as one does."""
        expected = self._trial_pass(TRIAL_IDS, PlainCache())  # the last token's logits
        cache = PlainCache()
        self._trial_pass(TRIAL_IDS[:TRIAL_SPLIT], cache)
        with suppress(Exception):  # a model may refuse to add several tokens to its cache
            chunked = self._trial_pass(TRIAL_IDS[TRIAL_SPLIT:], cache)
            error = (chunked - expected).abs().max()
            return bool(error <= CHUNKING_TOLERANCE * expected.abs().max())
        return False

    def _empty_state(self) -> CacheState:
        """Return an empty cache with no sliding-window layers, or None to let the model make one.

        If the config names a window, transformers' cache drops the tokens outside it. But some
        models, such as Moshi, attend beyond that window. Keeping the older tokens is safe, because
        a model with a real window masks them anyway.
        """
        example_cache = self._example_cache_state
        layers = getattr(example_cache, "layers", ())
        is_sliding = [type(layer).__name__ == "DynamicSlidingWindowLayer" for layer in layers]
        if type(example_cache) is not cache_utils.DynamicCache or not any(is_sliding):
            return None
        state = cache_utils.DynamicCache(config=self.module.config)
        for index in np.flatnonzero(is_sliding):
            state.layers[index] = cache_utils.DynamicLayer()
        return state

    def new_cache(self, capacity: int) -> PlainCache:
        if not _is_fixed_size(self._example_cache_state):
            return PlainCache()  # its first pass gives it a state
        cache_class = type(self._example_cache_state)
        config = self.module.config.get_text_config()
        batch_size = 1
        return PlainCache(cache_class(config, batch_size, capacity, self.device, self.module.dtype))

    def copy_cache(self, cache: PlainCache, prefix_length: int, capacity: int) -> PlainCache:
        state = copy.deepcopy(cache.state)
        extra_tokens = cache.length - prefix_length
        # Never call `crop(0)`, which drops every token in some releases of transformers.
        if extra_tokens > 0:
            state.crop(-extra_tokens)  # a negative number counts from the end
        return PlainCache(state, prefix_length)

    def extend_cache(self, cache: PlainCache, capacity: int) -> PlainCache:
        """Replace a cache of fixed size. The next pass then fills the new one from the start.

        Any other cache grows by itself.
        """
        return self.new_cache(capacity) if _is_fixed_size(cache.state) else cache

    def cache_bytes(self, cache: PlainCache) -> int | None:
        """Count a cache's bytes, or return None if `copy_cache` cannot copy and crop it."""
        layers = getattr(cache.state, "layers", ())
        layer_types = {type(layer).__name__ for layer in layers}
        if type(cache.state) is cache_utils.DynamicCache and layer_types == {"DynamicLayer"}:
            return _bytes_in(cache.state)
        return None

    def forward(self, chunks: Sequence[Chunk]) -> torch.Tensor:
        # `join_in_chunk_order` needs each pass's indices in rising order.
        passes = [sorted(indices) for indices in self._group_into_passes(chunks)]
        logits = [self._run_pass([chunks[index] for index in indices]) for indices in passes]
        return join_in_chunk_order(chunks, passes, logits)

    def _group_into_passes(self, chunks: Sequence[Chunk]) -> list[list[int]]:
        """Return the indices of each pass's chunks, with the longest first.

        Whole texts of similar lengths share a pass, unless they are past LongRoPE's threshold. Any
        other chunk has its own.
        """
        passes: list[list[int]] = []
        batch: list[int] = []  # the pass of whole texts that is being filled
        for index in sorted(range(len(chunks)), key=lambda index: -chunks[index].stop):
            chunk = chunks[index]
            is_whole_text = chunk.start == 0 and chunk.is_last
            if not is_whole_text or chunk.stop > self._longrope_threshold:
                passes.append([index])
                continue
            lengths = [chunks[member].stop for member in [*batch, index]]
            padded_tokens = lengths[0] * len(lengths)  # the first is the longest
            allowed_tokens = MAX_PADDING_FACTOR * sum(lengths) + FREE_PADDING_TOKENS
            if not batch or padded_tokens > allowed_tokens:
                batch = []
                passes.append(batch)
            batch.append(index)
        return passes

    def _run_pass(self, chunks: list[Chunk]) -> torch.Tensor:
        """Run one chunk, or a batch of whole texts, and return [rows, vocabulary]."""
        if len(chunks) == 1:
            logits = self._forward_alone(chunks[0])
        else:
            logits = self._forward_whole_texts(chunks)
        # Both give [1, rows, vocabulary], because a batch's rows are concatenated.
        return logits[0]

    def _forward_whole_texts(self, chunks: list[Chunk]) -> torch.Tensor:
        """Run whole texts as a padded batch with no cache, and return [1, rows, vocabulary]."""
        width = max(chunk.stop for chunk in chunks)
        padded_ids: list[Sequence[int]] = []
        flat_indices: list[int] = []  # of the tokens that get logits, in the flattened batch
        for row, chunk in enumerate(chunks):
            # Padding on the right changes nothing in a causal model, so it needs no mask.
            padding = [chunk.ids[-1]] * (width - chunk.stop)
            padded_ids.append([*chunk.ids, *padding])
            end = row * width + chunk.stop
            flat_indices += range(end - chunk.logits_to_keep, end)
        logit_indices = to_device(flat_indices, self.device)

        def select(hidden: torch.Tensor) -> torch.Tensor:
            """Return the hidden states that get logits, as [1, rows, hidden size]."""
            all_tokens = hidden.flatten(0, 1)  # [texts * width, hidden size]
            return all_tokens[logit_indices.to(hidden.device)][None]

        return self._call_module(padded_ids, cache=None, select=select)

    def forward_by_layer(self, chunk: Chunk) -> torch.Tensor:
        with logits_of_every_layer(self.blocks):
            return self._forward_alone(chunk)

    def _forward_alone(self, chunk: Chunk) -> torch.Tensor:
        """Run one chunk with its cache, and return [1, rows, vocabulary].

        A model that cannot prefill in chunks reads the whole sequence at its first chunk. Its final
        hidden states are then stored, and the later chunks only run the LM head on them.
        """
        cache: PlainCache = chunk.cache

        def select_and_store(hidden: torch.Tensor) -> torch.Tensor:
            """Return the hidden states that get logits. Store `hidden` if later chunks need it."""
            # A model that read the whole sequence at once has states past this chunk's end.
            tokens_past_chunk = cache.length - chunk.stop
            cache.hidden = hidden if tokens_past_chunk > 0 else None
            end_row = hidden.shape[1] - tokens_past_chunk
            # The LM head needs at least one row, which is dropped afterwards if it is unwanted.
            row_count = max(chunk.logits_to_keep, 1)
            return hidden[:, end_row - row_count : end_row]

        stored_hidden = cache.hidden
        if stored_hidden is not None:
            # Only the LM head has work left. Run a dummy token, and swap in the stored states.
            dummy_ids = [[0]]
            logits = self._call_module(
                dummy_ids, cache=None, select=lambda _: select_and_store(stored_hidden)
            )
        else:
            ids = self._prepare_cache_for(chunk)
            logits = self._call_module([ids], cache, select=select_and_store)
        return logits[:, : chunk.logits_to_keep]

    def _prepare_cache_for(self, chunk: Chunk) -> Sequence[int]:
        """Return the ids that the model must read for a chunk, and advance `cache.length`.

        Without a usable cached state, reading restarts at the sequence's first token. If the
        sequence cannot be read in chunks, reading goes on to the sequence's end.
        """
        cache: PlainCache = chunk.cache
        # LongRoPE picks its scaling by the pass's last position. So a long sequence is read to its
        # end in one pass, and keys that were cached under the short scaling are dropped.
        is_long = len(chunk.ids) > self._longrope_threshold
        if is_long and cache.length <= self._longrope_threshold:
            cache.state = None
        start = cache.length
        if cache.state is None:
            start = 0
            cache.state = self._empty_state()
        if self._can_prefill_in_chunks and not is_long:
            cache.length = chunk.stop
        else:
            cache.length = len(chunk.ids)
        return chunk.ids[start : cache.length]

    def _call_module(
        self,
        ids: Sequence[Sequence[int]],
        cache: PlainCache | None,
        select: SelectPositions,
        **arguments: object,
    ) -> torch.Tensor:
        """Run the model on a batch of ids, and return the logits of what `select` picks.

        If there is a `cache`, its state is updated, but not its `length`. For a cache of fixed
        size, that length must already include `ids`.
        """
        device = self.device
        if self._cache_argument:
            arguments[self._cache_argument] = cache.state if cache else None
            arguments["use_cache"] = cache is not None
        if cache and _is_fixed_size(cache.state):
            # This cache must be told where to write: `ids` end at position `cache.length`.
            new_token_count = len(ids[0])
            positions = torch.arange(cache.length, device=device)
            arguments["cache_position"] = positions[-new_token_count:]
        with select_head_input(self.module, select):
            output = self.module(input_ids=torch.tensor(ids, device=device), **arguments)
        if cache and self._cache_argument:
            cache.state = output.get(self._cache_argument)
        return output.logits
