"""The batched engine, which sorts a step's chunks into decode passes and prefill passes."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from transformers import PreTrainedModel

from inference.backends.local import device_memory
from inference.backends.local.engines.base import (
    Chunk,
    LoadedModel,
    ModuleEngine,
    is_attention_only,
    join_in_chunk_order,
)
from inference.backends.local.engines.batched import cuda_graphs, decode_kernel
from inference.backends.local.engines.batched.page_pool import PAGE, SCRATCH_PAGE, Page, PagePool
from inference.backends.local.engines.batched.paged_attention import (
    ATTENTION_NAME,
    Padding,
    PagedBatch,
)
from inference.backends.local.engines.half_weights import HalfWeights, set_half_matmul
from inference.backends.local.engines.layers import logits_of_every_layer
from inference.backends.local.engines.lm_head import select_head_input
from inference.backends.local.engines.pass_rows import PassRows
from inference.backends.local.engines.rope import longrope_threshold
from inference.backends.local.kernels.half_matmul import best_matmul
from inference.backends.local.load_plan import LoadPlan
from inference.backends.tensors import to_device

# An idle pool takes this share of the free memory, but holds no more than this many tokens.
POOL_SHARE_OF_FREE = 1 / 16
POOL_MAX_TOKENS = 1 << 16
MAX_GATHERED_TOKENS = 1 << 17  # that attention copies out of the pool, padding included
# The least width of a page table. A kernel reads only the pages in use, so steps can share a shape.
MIN_PAGES_PER_ROW = 128
# A padded prefill may have this many times the pairs of a query and a key that it needs, plus some
# more pairs. That much padding costs less than another pass would.
MAX_PADDING_FACTOR = 4
FREE_PADDING_PAIRS = 1 << 16


class BatchedEngine(ModuleEngine):
    name = "batched"
    description = "transformers runs the model, and visitors share its passes."
    shares_prefixes_in_pass = True

    @classmethod
    def supports(cls, plan: LoadPlan, module: PreTrainedModel) -> bool:
        takes_our_attention = getattr(module, "_supports_attention_backend", False)
        return takes_our_attention and is_attention_only(module) and not plan.source.is_masked

    def __init__(self, model: LoadedModel) -> None:
        super().__init__(model)
        self._choose_half_matmul()
        self._has_decode_kernel = (
            decode_kernel.kernel_for(self.device, self.module.dtype) is not None
        )
        self._can_record = cuda_graphs.can_record(self.module, model.plan)
        # A graph is valid only until the pool's next resize.
        self._graphs_by_resize_count: dict[int, cuda_graphs.Graphs] = {}
        self._longrope_threshold = longrope_threshold(self.module.config.get_text_config())
        self.pool = PagePool()

    def _choose_half_matmul(self) -> None:
        """Set the fastest matmul that keeps float32's accuracy on the model's `HalfWeights`."""
        half_weights = [
            weight for weight in self.module.parameters() if isinstance(weight, HalfWeights)
        ]
        if not half_weights:
            return
        # Rounding error grows with a matmul's inner dimension, so test accuracy at the largest one.
        max_depth = self._largest_inner_dimension(half_weights)
        example = half_weights[0]
        set_half_matmul(self.module, best_matmul(example.device, example.stored.dtype, max_depth))

    def _largest_inner_dimension(self, half_weights: Sequence[torch.Tensor]) -> int:
        """Return an upper bound on the inner dimension of the model's matmuls."""
        # If the blocks were found, use only their weights, as no matmul sums over the vocabulary.
        block_weights = [weight for block in self.blocks for weight in block.parameters()]
        weights = block_weights or half_weights
        # A weight may be stored as [inputs, outputs] or the reverse, so take its longer side.
        return max(max(weight.shape) for weight in weights if weight.dim() > 0)

    @property
    def token_bytes(self) -> int:
        """The bytes of one slot in every layer's tensor."""
        return sum(layer[0].nbytes for layer in self.pool.layers.values())

    @cached_property
    def _idle_pool_size(self) -> int:
        """The number of pages that the pool has while no sequence is running."""
        pool_bytes = POOL_SHARE_OF_FREE * device_memory.free_memory(self.device)
        tokens = pool_bytes / max(self.token_bytes, 1)
        return int(min(tokens, POOL_MAX_TOKENS)) // PAGE

    def new_cache(self, capacity: int) -> list[Page]:
        """Return an empty list of pages. `forward` adds pages to it as the sequence grows."""
        return []

    def copy_cache(self, cache: list[Page], prefix_length: int, capacity: int) -> list[Page]:
        """Share the prefix's full pages, and copy the one that it fills only in part."""
        full_pages, extra_tokens = divmod(prefix_length, PAGE)
        pages = cache[:full_pages]
        if extra_tokens:
            pages.append(self.pool.copy(cache[full_pages]))
        return pages

    def cache_bytes(self, cache: list[Page]) -> int:
        return len(cache) * PAGE * self.token_bytes

    def spare_bytes(self) -> int:
        return len(self.pool.free) * PAGE * self.token_bytes

    def on_idle(self) -> None:
        self.pool.resize_when_idle(self._idle_pool_size)

    def forward(self, chunks: Sequence[Chunk]) -> torch.Tensor:
        chunks = [self._with_pages(chunk) for chunk in chunks]
        passes = []
        for is_long in (False, True):  # LongRoPE picks one scaling for a whole pass
            group = {
                index: chunk
                for index, chunk in enumerate(chunks)
                if self._is_long(chunk) == is_long
            }
            passes += sort_into_passes(group, self._has_decode_kernel)
        with self.our_attention():
            logits = [self._run_pass([chunks[index] for index in indices]) for indices in passes]
        return join_in_chunk_order(chunks, passes, logits)

    def forward_by_layer(self, chunk: Chunk) -> torch.Tensor:
        with self.our_attention(), logits_of_every_layer(self.blocks):
            return self._prefill([self._with_pages(chunk)])

    def _is_long(self, chunk: Chunk) -> bool:
        """Tell whether a chunk's sequence is past LongRoPE's threshold."""
        return len(chunk.ids) > self._longrope_threshold

    def _with_pages(self, chunk: Chunk) -> Chunk:
        """Add the pages that a chunk needs to its cache, and return the chunk to run."""
        is_newest_token = chunk.start == len(chunk.ids) - 1
        if is_newest_token and chunk.start == self._longrope_threshold:
            # This token takes the sequence past LongRoPE's threshold. That changes the RoPE of
            # every position, so the sequence is read again.
            chunk.cache.clear()
            chunk = replace(chunk, start=0)
        while len(chunk.cache) * PAGE < chunk.stop:
            chunk.cache.append(self.pool.take())
        return chunk

    @contextmanager
    def our_attention(self) -> Iterator[None]:
        """Make the model use our paged attention within this block.

        Afterwards the model has its original attention again, which `generate` needs.
        """
        config = self.module.config.get_text_config()
        original = config._attn_implementation
        config._attn_implementation = ATTENTION_NAME
        try:
            yield
        finally:
            config._attn_implementation = original

    def _run_pass(self, chunks: list[Chunk]) -> torch.Tensor:
        """Run chunks that all prefill or all decode, and return [rows, vocabulary]."""
        if not chunks[0].is_decode:
            return self._prefill(chunks)[0]  # drops the batch dimension
        # A wide page table lets more steps share a CUDA graph. But only the decode kernel skips
        # the unused pages: gathered attention would copy them all.
        min_pages = MIN_PAGES_PER_ROW if self._has_decode_kernel else 1
        inputs = decode_inputs(chunks, min_pages)
        if self._can_record:
            logits = self._current_graphs().run(self.decode, torch.from_numpy(inputs))
        else:
            logits = self.decode(to_device(inputs, self.device))
        return logits[: len(chunks)]  # the other rows are padding

    def _current_graphs(self) -> cuda_graphs.Graphs:
        """Return the CUDA graphs, which start afresh whenever the pool's tensors are replaced."""
        resize_count = self.pool.resize_count
        if resize_count not in self._graphs_by_resize_count:
            self._graphs_by_resize_count = {resize_count: cuda_graphs.Graphs(self.device)}
        return self._graphs_by_resize_count[resize_count]

    def decode(self, inputs: torch.Tensor) -> torch.Tensor:
        """Return the next logits for each row of `decode_inputs`, as [rows, vocabulary].

        All that varies from step to step is in `inputs`, so that a CUDA graph can record this.
        """
        ids, positions, pages = inputs[:, 0], inputs[:, 1], inputs[:, 2:]
        batch = PagedBatch(self.pool, pages, positions[:, None])  # each sequence has one query
        logits = self._logits(ids, positions, batch)  # [1, rows, vocabulary]
        return logits[0]

    def _prefill(self, chunks: list[Chunk]) -> torch.Tensor:
        """Read the chunks end to end in one pass, and return [1, rows, vocabulary]."""
        is_long = self._is_long(chunks[0])
        if is_long:
            # LongRoPE picks its scaling by the pass's highest position. A chunk may end below the
            # threshold though its sequence is long, so a dummy token supplies a high position.
            dummy = Chunk(cache=[], ids=[0], start=0, stop=1, logits_to_keep=0)
            chunks = [*chunks, dummy]
        rows = PassRows(chunks)
        padding = _padding(chunks, rows, self.device)
        max_pages = max(len(chunk.cache) for chunk in chunks)
        pages = _page_table(chunks, height=len(chunks), width=max_pages)
        ids = to_device(rows.ids, self.device)
        positions = to_device(rows.positions, self.device)
        # Only these rows get logits. The LM head needs at least one row, even if none is wanted.
        head_rows = to_device(rows.lm_head_rows or [0], self.device)
        page_table = to_device(pages, self.device)
        starts_empty = all(chunk.start == 0 for chunk in chunks)
        padded_positions = positions[padding.token_indices]  # [chunks, longest chunk]
        batch = PagedBatch(self.pool, page_table, padded_positions, padding, starts_empty)
        if is_long:
            # Give the dummy token its high position. Only RoPE sees this change, because `batch`
            # finds the cache's slots from its own copy of the positions.
            positions[-1] = self._longrope_threshold
        with select_head_input(self.module, lambda hidden: hidden[:, head_rows.to(hidden.device)]):
            logits = self._logits(ids, positions, batch)[:, : len(rows.lm_head_rows)]
        # Logits that several chunks ask for were computed once, and are repeated for each.
        if rows.shares_logits:
            return logits[:, to_device(rows.logit_indices, logits.device)]
        return logits

    def _logits(
        self, ids: torch.Tensor, positions: torch.Tensor, batch: PagedBatch
    ) -> torch.Tensor:
        """Call the module with all the tokens as one sequence, and return [1, rows, vocabulary]."""
        output = self.module(
            ids[None],
            position_ids=positions[None],
            use_cache=False,
            paged_batch=batch,
            # Without a mask, transformers would ask the device where the sequences begin.
            attention_mask=torch.ones_like(ids[None], dtype=torch.bool),
        )
        return output.logits


def decode_inputs(chunks: Sequence[Chunk], min_pages: int) -> np.ndarray:
    """Return a row of [token id, position, page numbers...] for each decoding chunk.

    The height and the width are rounded up, so that a few CUDA graphs cover every step.
    """
    width = _rounded_up(max(min_pages, *(len(chunk.cache) for chunk in chunks)))
    pages = _page_table(chunks, _rounded_up(len(chunks)), width)
    tokens = np.zeros((len(pages), 2), np.int64)  # a padding row has token 0 at position 0
    tokens[: len(chunks)] = [(chunk.ids[chunk.start], chunk.start) for chunk in chunks]
    return np.hstack([tokens, pages])


def _padding(chunks: Sequence[Chunk], rows: PassRows, device: torch.device) -> Padding:
    """Return the indices that pad a prefill's tokens to [chunks, longest chunk], and back."""
    width = max(chunk.count for chunk in chunks)
    # List each chunk's tokens by their index in the pass. A short chunk repeats its last index.
    padded = [indices + indices[-1:] * (width - len(indices)) for indices in rows.rows_by_chunk]
    grid = np.array(padded)  # [chunks, width]
    # A cell is an index into the flattened grid. A token of a shared prefix has a cell in several
    # chunks, and its output is taken from the first.
    _, first_cells = np.unique(grid, return_index=True)
    lengths = np.array([[chunk.count] for chunk in chunks])
    is_unpadded = np.arange(width) < lengths
    return Padding(
        token_indices=to_device(grid, device),
        output_cells=to_device(first_cells, device),
        unpadded_cells=to_device(np.flatnonzero(is_unpadded), device),
    )


def _page_table(chunks: Sequence[Chunk], height: int, width: int) -> np.ndarray:
    """Return the page numbers of each chunk's cache, padded to [height, width]."""
    table = np.full((height, width), SCRATCH_PAGE, np.int64)
    for row, chunk in zip(table, chunks, strict=False):  # any further rows are padding
        row[: len(chunk.cache)] = [page.number for page in chunk.cache]
    return table


def _rounded_up(count: int) -> int:
    """Round up to the next of 1, 2, 3, 4, 6, 8, 12, 16, 24 and so on."""
    next_power_of_two = 1 << (count - 1).bit_length()
    step = max(next_power_of_two // 4, 1)  # this gives two sizes for each doubling
    return math.ceil(count / step) * step


def sort_into_passes(chunks: dict[int, Chunk], has_decode_kernel: bool) -> list[list[int]]:
    """Group chunks, given by index, into forward passes, and return each pass's indices.

    Prefill and decode never share a pass. Chunks are padded to the longest of their pass, so a new
    pass begins where the padding or the gathered keys would take too much memory.
    """
    passes: list[list[int]] = []
    current: list[int] = []  # the pass that is being filled
    max_queries = 0  # the most queries in any chunk of that pass
    needed_pairs = 0  # the query-key pairs of that pass, without padding
    for index in sorted(chunks, key=lambda index: (chunks[index].is_decode, chunks[index].stop)):
        chunk = chunks[index]
        query_count, key_count = chunk.count, chunk.stop
        chunk_pairs = query_count * key_count
        # The pass's size if this chunk joins. The chunks are sorted, so this one has the most keys.
        gathered_keys = (len(current) + 1) * key_count
        padded_pairs = gathered_keys * max(max_queries, query_count)
        allowed_pairs = MAX_PADDING_FACTOR * (needed_pairs + chunk_pairs) + FREE_PADDING_PAIRS
        if chunk.is_decode:
            # The decode kernel gathers no keys.
            fits = has_decode_kernel or gathered_keys <= MAX_GATHERED_TOKENS
        else:
            fits = padded_pairs <= allowed_pairs and gathered_keys <= MAX_GATHERED_TOKENS

        can_join = bool(current) and chunks[current[0]].is_decode == chunk.is_decode and fits
        if not can_join:
            current = []
            passes.append(current)
            max_queries = 0
            needed_pairs = 0
        current.append(index)
        max_queries = max(max_queries, query_count)
        needed_pairs += chunk_pairs
    return [sorted(indices) for indices in passes]
