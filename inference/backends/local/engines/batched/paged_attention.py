"""The attention that transformers calls in place of its own, with the page pool as its cache."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import torch
import transformers

from inference.backends.local.engines.batched import decode_kernel
from inference.backends.local.engines.batched.gathered_attention import Rule, attend_gathered
from inference.backends.local.engines.batched.page_pool import PAGE, PagePool

ATTENTION_NAME = "token_surprise"
HARMLESS_TENSORS = {"position_ids", "cache_position"}  # that a layer hands on, unasked


class Padding(NamedTuple):
    """The layers get the tokens end to end. Attention wants a row of one length per sequence."""

    spread: torch.Tensor  # [sequences, longest]: the token that goes to each place
    real: torch.Tensor  # [tokens]: the place that each token comes back from
    filled: torch.Tensor  # the places that are no padding; a shared token has several


class Batch:
    """Tells attention where one pass's sequences lie in the pool. The layers all share it."""

    def __init__(
        self,
        pool: PagePool,
        pages: torch.Tensor,
        positions: torch.Tensor,
        padding: Padding | None = None,
        is_fresh: bool = False,
    ) -> None:
        """`pages` and `positions` have a row per sequence. If `is_fresh`, none has a past."""
        self._pool, self._pages, self._positions = pool, pages, positions.contiguous()
        self._padding, self._is_fresh = padding, is_fresh
        written = self._slots(self._positions).flatten()
        self._written = written[padding.filled] if padding else written
        is_shared = padding and len(padding.filled) > len(padding.real)
        self._sources = padding.spread.flatten()[padding.filled] if padding and is_shared else None
        self._hidden: dict[int, torch.Tensor] = {}  # by the window
        self._stored: list[tuple[torch.Tensor, torch.Tensor, torch.Tensor]] = []

    def _slots(self, positions: torch.Tensor) -> torch.Tensor:
        return self._pages.gather(1, positions // PAGE) * PAGE + positions % PAGE

    @cached_property
    def _read(self) -> torch.Tensor:
        length = self._positions.shape[1] if self._is_fresh else self._pages.shape[1] * PAGE
        # Past its end, a sequence reads its last token again. An unused slot may hold NaN, which
        # no mask would hide.
        places = torch.arange(length, device=self._pages.device)
        return self._slots(torch.minimum(places, self._positions[:, -1:]))

    def hidden(self, rule: Rule) -> torch.Tensor | None:
        length = self._read.shape[1]
        is_usual = not rule.cap and rule.sinks is None and length <= (rule.window or length)
        if self._is_fresh and is_usual:
            return None
        if rule.window not in self._hidden:
            self._hidden[rule.window] = rule.hidden(self._positions, length)
        return self._hidden[rule.window]

    def store(self, key: torch.Tensor, value: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        """Give the next layer's part of the pool. Gemma 4's later layers reuse earlier ones'."""
        for earlier_key, earlier_value, cache in self._stored:
            if key is earlier_key and value is earlier_value:
                return cache
        new = torch.cat([key, value], dim=3).to(dtype)[0].transpose(0, 1)
        cache = self._pool.layer(len(self._stored), new)
        if self._sources is not None:
            new = new[self._sources.to(new.device)]
        cache[self._written.to(new.device)] = new
        self._stored.append((key, value, cache))
        return cache

    def attend(self, queries: torch.Tensor, cache: torch.Tensor, rule: Rule) -> torch.Tensor:
        """`queries` and the result are [tokens, heads, size]."""
        device = queries.device  # a model may be spread over several
        if not self._padding and (kernel := decode_kernel.kernel_for(device, queries.dtype)):
            where = self._pages.to(device), self._positions.to(device).view(-1)
            paged = cache.view(-1, PAGE, *cache.shape[1:])
            return kernel(queries, paged, *where, rule.sinks, rule.scale, rule.window, rule.cap)
        seen, hidden = cache[self._read.to(device)], self.hidden(rule)
        hidden = None if hidden is None else hidden.to(device)
        if not self._padding:
            # Heads that share keys go in as more queries of one head, if they have no sinks.
            heads = seen.shape[2] if rule.sinks is None else queries.shape[1]
            grouped = queries.unflatten(1, (heads, -1))
            return attend_gathered(grouped, seen, hidden, rule).flatten(1, 2)
        padded = queries[self._padding.spread.to(device)].transpose(1, 2)
        mixed = attend_gathered(padded, seen, hidden, rule)
        return mixed.transpose(1, 2).flatten(0, 1)[self._padding.real.to(device)]


@dataclass(frozen=True)
class Window:
    """Stands in for a mask. A model that reads or changes its mask then fails its check."""

    size: int | None

    def __getitem__(self, parts: Any) -> "Window":
        """Gemma 4 takes a slice of it, which is the whole."""
        if any(part.start or part.stop is not None for part in parts):
            raise NotImplementedError("its attention has a mask of its own")
        return self


def _window(*, config: Any, local_size: int | None = None, **options: Any) -> Window:
    is_chunked = local_size and local_size == getattr(config, "attention_chunk_size", None)
    if is_chunked or options.get("use_vmap"):
        raise NotImplementedError("its attention has a mask of its own")
    return Window(local_size)


def _attend(
    layer: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: Any,
    *,
    paged_batch: Batch,
    scaling: float | None = None,
    sliding_window: int | None = None,
    softcap: float | None = None,
    s_aux: torch.Tensor | None = None,
    **others: Any,
) -> tuple[torch.Tensor, None]:
    """Each tensor is [1, heads, tokens, size]. Returns [1, tokens, heads, size]."""
    # The check at loading reads too few tokens to be sure of noticing what these would change.
    for name in {n for n, each in others.items() if torch.is_tensor(each)} - HARMLESS_TENSORS:
        raise NotImplementedError(f"its attention takes {name}")
    if isinstance(attention_mask, Window):
        sliding_window = attention_mask.size
    elif HAS_MASK_INTERFACE:
        raise NotImplementedError("its attention has a mask of its own")
    scale = query.shape[3] ** -0.5 if scaling is None else scaling
    rule = Rule(float(scale), sliding_window or 0, float(softcap or 0), s_aux)
    cache = paged_batch.store(key, value, query.dtype)
    return paged_batch.attend(query[0].transpose(0, 1), cache, rule)[None], None


transformers.AttentionInterface.register(ATTENTION_NAME, _attend)
if HAS_MASK_INTERFACE := hasattr(transformers, "AttentionMaskInterface"):  # since 4.53
    transformers.AttentionMaskInterface.register(ATTENTION_NAME, _window)
