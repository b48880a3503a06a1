"""The attention that transformers calls in place of its own, with the page pool as its cache.

A slot is a row of a layer's tensor in the pool, and holds one token's keys and values.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
import transformers

from inference.backends.local.engines.batched import decode_kernel
from inference.backends.local.engines.batched.gathered_attention import (
    AttentionParams,
    attend_gathered,
)
from inference.backends.local.engines.batched.page_pool import PAGE, PagePool

ATTENTION_NAME = "token_surprise"
HAS_MASK_INTERFACE = hasattr(transformers, "AttentionMaskInterface")  # since 4.53
HARMLESS_TENSORS = {"position_ids", "cache_position"}  # layers pass these, but attention needs none


class Padding(NamedTuple):
    """Maps a prefill's tokens to a padded grid with a line for each sequence, and back.

    The layers get the tokens end to end, but attention needs lines of one length. A cell is an
    index into the flattened grid.
    """

    token_indices: torch.Tensor  # [sequences, longest]: the index of the token in each cell
    output_cells: torch.Tensor  # [tokens]: the cell from which each token's output is taken
    unpadded_cells: torch.Tensor  # all the cells that are not padding

    def unpad(self, grid: torch.Tensor) -> torch.Tensor:
        """Flatten a [sequences, longest] grid, and leave out its padding."""
        return grid.flatten()[self.unpadded_cells]

    @property
    def has_shared_tokens(self) -> bool:
        """Whether any token is in several lines of the grid, as those of a shared prefix are."""
        token_count = len(self.output_cells)
        return len(self.unpadded_cells) > token_count


class StoredLayer(NamedTuple):
    """The keys and values that one layer gave in this pass, and the pool's tensor for them."""

    key: torch.Tensor
    value: torch.Tensor
    cache: torch.Tensor


class PagedBatch:
    """Tells attention where one pass's sequences lie in the pool. The layers all share it."""

    def __init__(
        self,
        pool: PagePool,
        pages: torch.Tensor,
        positions: torch.Tensor,
        padding: Padding | None = None,
        starts_empty: bool = False,
    ) -> None:
        """Work out the slot (the row of the pool) to which each of the pass's tokens is written.

        `pages` is [sequences, pages], and `positions` is [sequences, queries]. In a prefill,
        `positions` is padded as `padding` says. With `starts_empty`, no sequence has cached tokens.
        """
        self._pool = pool
        self._pages = pages
        self._positions = positions.contiguous()
        self._padding = padding
        self._starts_empty = starts_empty
        slots = self._slots(self._positions)
        self._write_slots = slots.flatten() if padding is None else padding.unpad(slots)
        # A token of a shared prefix is written to several slots, one in each sequence's pages.
        self._token_index_per_slot: torch.Tensor | None = None
        if padding is not None and padding.has_shared_tokens:
            self._token_index_per_slot = padding.unpad(padding.token_indices)
        self._masks: dict[int, torch.Tensor] = {}  # by the sliding window's size
        self._stored: list[StoredLayer] = []

    def _slots(self, positions: torch.Tensor) -> torch.Tensor:
        """Map token positions, as [sequences, count], to their slots in the pool."""
        return self._pages.gather(1, positions // PAGE) * PAGE + positions % PAGE

    @cached_property
    def _read_slots(self) -> torch.Tensor:
        """The slots of the keys that attention gathers, as [sequences, keys]."""
        query_count = self._positions.shape[1]
        slot_count = self._pages.shape[1] * PAGE
        # With nothing cached, the only keys are those of this pass's queries.
        length = query_count if self._starts_empty else slot_count
        # Past its end, a sequence reads its last token again. An unused slot may hold NaN, which
        # no mask would hide.
        key_positions = torch.arange(length, device=self._pages.device)
        last_positions = self._positions[:, -1:]
        return self._slots(torch.minimum(key_positions, last_positions))

    def masked_keys(self, params: AttentionParams) -> torch.Tensor | None:
        """Return the keys that each query may not see, or None if causal attention will do."""
        length = self._read_slots.shape[1]
        sees_all_earlier = not params.window or length <= params.window
        suits_torch_attention = not params.softcap and params.sinks is None
        if self._starts_empty and sees_all_earlier and suits_torch_attention:
            return None
        if params.window not in self._masks:
            self._masks[params.window] = params.masked_keys(self._positions, length)
        return self._masks[params.window]

    def store(self, key: torch.Tensor, value: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        """Write the next layer's keys and values to the pool, and return that layer's tensor."""
        for earlier in self._stored:  # Gemma 4's later layers reuse the keys of earlier ones
            if key is earlier.key and value is earlier.value:
                return earlier.cache
        kv = torch.cat([key, value], dim=3).to(dtype)[0].transpose(0, 1)  # [tokens, heads, size]
        layer_index = len(self._stored)  # the layers come in the same order in every pass
        cache = self._pool.layer(layer_index, like=kv)
        if self._token_index_per_slot is not None:  # repeat a shared prefix for each sequence
            kv = kv[self._token_index_per_slot.to(kv.device)]
        cache[self._write_slots.to(kv.device)] = kv
        self._stored.append(StoredLayer(key, value, cache))
        return cache

    def attend(
        self, queries: torch.Tensor, cache: torch.Tensor, params: AttentionParams
    ) -> torch.Tensor:
        """Attend to one layer's `cache`. `queries` and the result are [tokens, heads, size]."""
        if self._padding is None:  # only a prefill has padding
            return self._attend_decode(queries, cache, params)
        return self._attend_prefill(queries, cache, params, self._padding)

    def _attend_prefill(
        self, queries: torch.Tensor, cache: torch.Tensor, params: AttentionParams, padding: Padding
    ) -> torch.Tensor:
        """Spread the tokens over the padded grid, attend, and put them end to end again."""
        device = queries.device
        kv, masked = self._gather_kv_and_mask(cache, params, device)
        padded = queries[padding.token_indices.to(device)].transpose(1, 2)
        output = attend_gathered(padded, kv, masked, params)  # [sequences, heads, longest, size]
        by_cell = output.transpose(1, 2).flatten(0, 1)  # [sequences * longest, heads, size]
        return by_cell[padding.output_cells.to(device)]

    def _attend_decode(
        self, queries: torch.Tensor, cache: torch.Tensor, params: AttentionParams
    ) -> torch.Tensor:
        """Attend with each sequence's one query, by the decode kernel if the device has one."""
        device = queries.device
        kernel = decode_kernel.kernel_for(device, queries.dtype)
        if kernel is not None:
            return self._decode_in_place(kernel, queries, cache, params)
        kv, masked = self._gather_kv_and_mask(cache, params, device)
        # Fold each key head's query heads into the query dimension, so that no keys are repeated.
        # With attention sinks the heads stay apart, because each has its own sink.
        key_heads, query_heads = kv.shape[2], queries.shape[1]
        groups = key_heads if params.sinks is None else query_heads
        grouped = queries.unflatten(1, (groups, -1))  # [sequences, groups, heads per group, size]
        return attend_gathered(grouped, kv, masked, params).flatten(1, 2)

    def _gather_kv_and_mask(
        self, cache: torch.Tensor, params: AttentionParams, device: torch.device
    ) -> tuple[torch.Tensor, torch.Tensor | None]:
        """Copy each sequence's keys and values out of `cache`, and return them with their mask.

        The indices and the mask are moved to `device`, as a model may be spread over several.
        """
        kv = cache[self._read_slots.to(device)]  # [sequences, keys, key heads, size]
        masked = self.masked_keys(params)
        if masked is not None:
            masked = masked.to(device)
        return kv, masked

    def _decode_in_place(
        self,
        kernel: decode_kernel.Kernel,
        queries: torch.Tensor,
        cache: torch.Tensor,
        params: AttentionParams,
    ) -> torch.Tensor:
        """Attend with the decode kernel, which reads the pages without copying them."""
        page_table = self._pages.to(queries.device)
        positions = self._positions.to(queries.device).view(-1)
        paged = cache.view(-1, PAGE, *cache.shape[1:])
        return decode_kernel.attend(kernel, queries, paged, page_table, positions, params)


@dataclass(frozen=True)
class MaskStandIn:
    """A stand-in for the attention mask, which holds only the size of the sliding window.

    A model that reads or changes its mask raises an error on this, and so gets another engine.
    """

    sliding_window: int | None

    def __getitem__(self, parts: tuple[slice, ...]) -> "MaskStandIn":
        """Allow a slice that is the whole mask, which Gemma 4 takes."""
        if any(part.start or part.stop is not None for part in parts):
            raise NotImplementedError("its attention has a mask of its own")
        return self


def _make_mask_stand_in(
    *, config: "transformers.PretrainedConfig", local_size: int | None = None, **options: object
) -> MaskStandIn:
    """Return a stand-in where transformers would build a mask, or refuse an unusual mask."""
    # Llama 4 attends within fixed chunks. `use_vmap` means that a model adds its own mask function.
    is_chunked = local_size and local_size == getattr(config, "attention_chunk_size", None)
    if is_chunked or options.get("use_vmap"):
        raise NotImplementedError("its attention has a mask of its own")
    return MaskStandIn(sliding_window=local_size)


def _sliding_window_size(attention_mask: object, window_argument: int | None) -> int:
    """Return a layer's sliding window, or 0 for none. Refuse a mask that the model built itself."""
    if isinstance(attention_mask, MaskStandIn):
        return attention_mask.sliding_window or 0
    if HAS_MASK_INTERFACE:  # transformers would have made a stand-in, so the model made this mask
        raise NotImplementedError("its attention has a mask of its own")
    # Older transformers cannot make a stand-in, so ignore its mask and use the layer's argument.
    return window_argument or 0


def _refuse_unknown_tensors(arguments: dict[str, object]) -> None:
    """Raise an error if a layer gives attention a tensor that we would ignore.

    `SelfCheck` reads too few tokens to be sure of noticing that a tensor was ignored.
    """
    for name, argument in arguments.items():
        if torch.is_tensor(argument) and name not in HARMLESS_TENSORS:
            raise NotImplementedError(f"its attention takes {name}")


def _attend(
    layer: torch.nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: object,
    *,
    paged_batch: PagedBatch,
    scaling: float | None = None,
    sliding_window: int | None = None,
    softcap: float | None = None,
    s_aux: torch.Tensor | None = None,
    **others: object,
) -> tuple[torch.Tensor, None]:
    """Store a layer's keys and values and attend to them, by transformers' attention interface.

    `query`, `key` and `value` are [1, heads, tokens, size], and the output is [1, tokens, heads,
    size]. `s_aux` is transformers' name for the attention sinks.
    """
    _refuse_unknown_tensors(others)
    window = _sliding_window_size(attention_mask, sliding_window)
    scale = query.shape[3] ** -0.5 if scaling is None else scaling
    params = AttentionParams(
        scale=float(scale), window=window, softcap=float(softcap or 0), sinks=s_aux
    )
    cache = paged_batch.store(key, value, query.dtype)
    output = paged_batch.attend(query[0].transpose(0, 1), cache, params)
    return output[None], None  # there are no attention weights to return


transformers.AttentionInterface.register(ATTENTION_NAME, _attend)
if HAS_MASK_INTERFACE:
    transformers.AttentionMaskInterface.register(ATTENTION_NAME, _make_mask_stand_in)
