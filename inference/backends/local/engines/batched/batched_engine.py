"""Sorts a step's chunks into passes of the model: one for the replies, and one for prefill."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from inference.backends.local import device_memory
from inference.backends.local.engines.base import (
    Chunk,
    LoadedModel,
    ModuleEngine,
    in_order,
    longrope_threshold,
    only_attends,
)
from inference.backends.local.engines.batched import cuda_graphs, decode_kernel
from inference.backends.local.engines.batched.page_pool import PAGE, SCRATCH_PAGE, Page, PagePool
from inference.backends.local.engines.batched.paged_attention import ATTENTION_NAME, Batch, Padding
from inference.backends.local.engines.half_weights import HalfWeights, multiply_with
from inference.backends.local.engines.layers import every_layer
from inference.backends.local.engines.lm_head import head_input
from inference.backends.local.engines.pass_rows import PassRows
from inference.backends.local.kernels.half_matmul import best_product
from inference.backends.local.load_plan import LoadPlan
from inference.backends.tensors import to_device

POOL_SHARE_OF_FREE, POOL_MOST_TOKENS = 1 / 16, 1 << 16  # at first
MOST_GATHERED = 1 << 17  # attention copies out this many cached tokens at most, padding included
USUAL_PAGES = 128  # a kernel reads only the pages in use, so most steps can share one shape
FREE_PADDING = 1 << 16  # pairs of a query and a key, which cost less than another pass would


class BatchedEngine(ModuleEngine):
    name = "batched"
    description = "transformers runs the model, and visitors share its passes."
    shares_rows = True

    @classmethod
    def supports(cls, plan: LoadPlan, module: Any) -> bool:
        takes_our_attention = getattr(module, "_supports_attention_backend", False)
        return takes_our_attention and only_attends(module) and not plan.source.is_masked

    def __init__(self, model: LoadedModel) -> None:
        super().__init__(model)
        if narrow := [each for each in self.module.parameters() if isinstance(each, HalfWeights)]:
            blocks = [each for block in self.blocks for each in block.parameters()]
            depth = max(max(each.shape) for each in blocks or narrow if each.dim())
            product = best_product(narrow[0].device, narrow[0].stored.dtype, depth)
            multiply_with(self.module, product)
        self._is_in_place = bool(decode_kernel.kernel_for(self.device, self.module.dtype))
        self._can_record = cuda_graphs.can_record(self.module, model.plan)
        self._graphs: dict[
            int, cuda_graphs.Graphs
        ] = {}  # they hold the addresses of the pool's tensors
        self._short_length = longrope_threshold(self.module.config.get_text_config())
        self.pool = PagePool()

    @property
    def token_bytes(self) -> int:
        return sum(layer[0].nbytes for layer in self.pool.layers.values())

    @cached_property
    def _usual_pages(self) -> int:
        tokens = (
            POOL_SHARE_OF_FREE * device_memory.free_memory(self.device) / max(self.token_bytes, 1)
        )
        return int(min(tokens, POOL_MOST_TOKENS)) // PAGE

    def new_cache(self, length: int) -> list[Page]:
        return []

    def copy_cache(self, cache: list[Page], kept: int, length: int) -> list[Page]:
        full = cache[: kept // PAGE]
        return [*full, self.pool.copy(cache[len(full)])] if kept % PAGE else full

    def cache_bytes(self, cache: list[Page]) -> int:
        return len(cache) * PAGE * self.token_bytes

    def spare_bytes(self) -> int:
        return len(self.pool.free) * PAGE * self.token_bytes

    def rest(self) -> None:
        self.pool.settle(self._usual_pages)

    def forward(self, chunks: Sequence[Chunk]) -> torch.Tensor:
        chunks, passes = list(map(self._with_pages, chunks)), []
        for is_long in (False, True):
            alike = {n: each for n, each in enumerate(chunks) if self._is_long(each) == is_long}
            passes += sort_into_passes(alike, self._is_in_place)
        with self.our_attention():
            logits = [self._run([chunks[n] for n in members]) for members in passes]
        return in_order(chunks, passes, logits)

    def forward_by_layer(self, chunk: Chunk) -> torch.Tensor:
        with self.our_attention(), every_layer(self.blocks):
            return self._prefill([self._with_pages(chunk)])

    def _is_long(self, chunk: Chunk) -> bool:
        return len(chunk.ids) > self._short_length

    def _with_pages(self, chunk: Chunk) -> Chunk:
        if chunk.start == self._short_length == len(chunk.ids) - 1:  # all its rotations change now
            chunk.cache.clear()
            chunk = replace(chunk, start=0)
        while len(chunk.cache) * PAGE < chunk.stop:
            chunk.cache.append(self.pool.take())
        return chunk

    @contextmanager
    def our_attention(self) -> Iterator[None]:
        """Between passes the model has its own again, for transformers' `generate`."""
        config = self.module.config.get_text_config()
        own, config._attn_implementation = config._attn_implementation, ATTENTION_NAME
        try:
            yield
        finally:
            config._attn_implementation = own

    def _run(self, chunks: list[Chunk]) -> torch.Tensor:
        if not chunks[0].is_decode:
            return self._prefill(chunks)[0]
        inputs = decode_inputs(chunks, USUAL_PAGES if self._is_in_place else 1)
        if not self._can_record:
            return self.decode(to_device(inputs, self.device))[: len(chunks)]
        if self.pool.moves not in self._graphs:
            self._graphs = {self.pool.moves: cuda_graphs.Graphs(self.device)}
        return self._graphs[self.pool.moves].run(self.decode, torch.from_numpy(inputs))[
            : len(chunks)
        ]

    def decode(self, inputs: torch.Tensor) -> torch.Tensor:
        """All that varies from step to step is in `inputs`, so that this can be recorded."""
        ids, positions, pages = inputs[:, 0], inputs[:, 1], inputs[:, 2:]
        return self._logits(ids, positions, Batch(self.pool, pages, positions[:, None]))[0]

    def _prefill(self, chunks: list[Chunk]) -> torch.Tensor:
        # transformers tells a long sequence by its highest position, so a spare token has one.
        if is_long := self._is_long(chunks[0]):
            chunks = [*chunks, Chunk([], [0], 0, 1, 0)]
        rows, width = PassRows(chunks), max(chunk.count for chunk in chunks)
        # A short sequence is padded with its own last token.
        spread = np.array([own + own[-1:] * (width - len(own)) for own in rows.of_chunks])
        _, first_places = np.unique(spread, return_index=True)
        filled = np.flatnonzero(np.arange(width) < np.array([[chunk.count] for chunk in chunks]))
        padding = Padding(*(to_device(a, self.device) for a in (spread, first_places, filled)))
        pages = _page_table(chunks, len(chunks), max(len(chunk.cache) for chunk in chunks))
        arrays = (rows.ids, rows.positions, rows.wanted or [0], pages)
        ids, positions, wanted, table = (to_device(each, self.device) for each in arrays)
        is_fresh = not any(chunk.start for chunk in chunks)
        batch = Batch(self.pool, table, positions[padding.spread], padding, is_fresh)
        if is_long:
            positions[-1] = self._short_length
        with head_input(self.module, lambda hidden: hidden[:, wanted.to(hidden.device)]):
            logits = self._logits(ids, positions, batch)[:, : len(rows.wanted)]
        if rows.shares_logits:
            return logits[:, to_device(rows.logit_rows, logits.device)]
        return logits

    def _logits(self, ids: torch.Tensor, positions: torch.Tensor, batch: Batch) -> torch.Tensor:
        given = {"position_ids": positions[None], "use_cache": False, "paged_batch": batch}
        # Without a mask, transformers would ask the device where the sequences begin.
        given["attention_mask"] = torch.ones_like(ids[None], dtype=torch.bool)
        return self.module(ids[None], **given).logits


def decode_inputs(chunks: Sequence[Chunk], least_pages: int) -> np.ndarray:
    """Make a row of id, position and pages for each chunk, padded to one of a few fixed shapes."""
    width = _rounded_up(max(least_pages, *(len(chunk.cache) for chunk in chunks)))
    pages = _page_table(chunks, _rounded_up(len(chunks)), width)
    tokens = np.zeros((len(pages), 2), np.int64)
    tokens[: len(chunks)] = [(chunk.ids[chunk.start], chunk.start) for chunk in chunks]
    return np.hstack([tokens, pages])


def _page_table(chunks: Sequence[Chunk], height: int, width: int) -> np.ndarray:
    table = np.full((height, width), SCRATCH_PAGE, np.int64)
    for row, chunk in zip(table, chunks, strict=False):
        row[: len(chunk.cache)] = [page.number for page in chunk.cache]
    return table


def _rounded_up(count: int) -> int:
    """To the next of 1, 2, 3, 4, 6, 8, 12, 16, 24 and so on."""
    step = 1 << max((count - 1).bit_length() - 2, 0)
    return -(-count // step) * step


def sort_into_passes(chunks: dict[int, Chunk], is_in_place: bool) -> list[list[int]]:
    """Give the indices of each pass's chunks. Chunks of very unlike lengths would waste memory."""
    passes: list[list[int]] = []
    longest = needed = 0
    for n in sorted(chunks, key=lambda n: (chunks[n].is_decode, chunks[n].stop)):
        chunk, last = chunks[n], passes[-1] if passes else []
        gathered, own = (len(last) + 1) * chunk.stop, chunk.count * chunk.stop
        padded = gathered * max(longest, chunk.count)
        is_lean = chunk.is_decode or padded <= 4 * (needed + own) + FREE_PADDING
        is_alike = last and chunks[last[0]].is_decode == chunk.is_decode
        fits = gathered <= MOST_GATHERED or (chunk.is_decode and is_in_place)
        if not (is_alike and is_lean and fits):
            passes.append([])
            longest = needed = 0
        passes[-1].append(n)
        longest, needed = max(longest, chunk.count), needed + own
    return [sorted(members) for members in passes]
