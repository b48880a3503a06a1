"""Runs a model with the kernels, and keeps its keys and values in blocks.

Numba is slow to import and may be broken, so the modules that need it are imported only when a
model could use them.
"""

import logging
import mmap
from collections import deque
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Self

import numpy as np
import torch

from inference.backends.local.engines.base import Chunk, Engine, LoadedModel
from inference.backends.local.engines.pass_rows import PassRows
from inference.backends.local.kernels.cpu.allocation import Block, aligned_empty
from inference.backends.local.kernels.cpu.operations import (
    BATCH,
    BLOCK,
    OPERATION,
    REDUCE,
    record,
)
from inference.backends.local.kernels.stats_table import FIXED_COLUMNS
from inference.backends.local.load_plan import LoadPlan
from inference.errors import first_line
from inference.hub.weight_formats import WeightFormat
from inference.text.vocabulary import TokenKind

logger = logging.getLogger(__name__)

Blocks = list[Block]  # a full block never changes, so sequences share it
SPARE_BYTES = 320 * 10**6  # a block for each sentence of a step
READY_BLOCKS = 6  # enough for a text and five branches from it


class TunedEngine(Engine):
    name = "tuned"
    description = "Kernels tuned for this CPU run the model, and visitors share its passes."
    takes_weights = shares_rows = True

    @classmethod
    def supports(cls, plan: LoadPlan, module: Any) -> bool:
        options = plan.options
        needs_bitsandbytes = options.quantize == "4bit" or (options.quantize and options.adapter)
        is_whole = not (needs_bitsandbytes or plan.source.quantization or options.max_memory)
        has_unmerged_adapter = any(hasattr(layer, "base_layer") for layer in module.modules())
        if plan.device.type != "cpu" or not is_whole or has_unmerged_adapter:
            return False
        if plan.source.is_in_memory:  # its packed weights would be a second copy
            return False
        try:
            from inference.backends.local.engines.tuned import architectures
            from inference.backends.local.kernels.cpu import simd, thread_pool

            if simd.HAS_VECTORS and architectures.is_supported(plan.source.config):
                thread_pool.compiled_work()
                return True
        except Exception as error:
            logger.warning("The tuned engine is off, as Numba failed: %s.", first_line(error))
        return False

    @classmethod
    def weight_format(cls, plan: LoadPlan) -> WeightFormat:
        """It rounds the weights itself. An adapter can be merged only in float32."""
        return WeightFormat() if plan.options.adapter else plan.published

    @classmethod
    def build(cls, model: LoadedModel) -> Self:
        plan = model.plan
        dtype = "int8" if plan.quantize else "bfloat16" if plan.precision == "fast" else "float32"
        return cls(model.module, dtype, model.token_kinds)

    def __init__(self, module: Any, dtype: str, token_kinds: np.ndarray) -> None:
        from inference.backends.local.engines.tuned.program import Program

        self._program = program = Program(module, dtype)
        self.module, self.dtype = module.to("meta"), dtype  # only its settings are still needed
        self._vocabulary_size: int = module.config.vocab_size
        self.layer_count, self.cheap_rows = program.network.layers, program.tile_rows
        self._block_floats = program.block_floats
        self._spare: deque[np.ndarray] = deque(maxlen=SPARE_BYTES // (4 * self._block_floats))
        self._logits = program.network.buffers["logits"]
        self._kinds = aligned_empty((len(TokenKind), self._logits.shape[1]))
        self._kinds.fill(0)
        ids = np.arange(self._vocabulary_size)
        self._kinds[token_kinds[ids], ids] = 1

    @property
    def token_bytes(self) -> int:
        return 4 * self._block_floats // BLOCK

    def at_work(self) -> AbstractContextManager[Any]:
        # After any large operation torch's threads spin, on the cores that our threads need.
        torch.get_num_threads()  # torch sets up each thread on its first call, so that goes first
        return self._program.threads.openmp.limit(limits=1)

    def new_cache(self, length: int) -> Blocks:
        return []

    def copy_cache(self, cache: Blocks, kept: int, length: int) -> Blocks:
        blocks = cache[: kept // BLOCK]
        if kept % BLOCK:
            blocks.append(Block(self._spare, self._block_floats))
            blocks[-1].array[:] = cache[kept // BLOCK].array
        return blocks

    def rest(self) -> None:
        """Touching new memory takes half as long as a pass, so it is done while nobody waits."""
        if len(self._spare) < (count := min(READY_BLOCKS, self._spare.maxlen or 0)):
            for block in [Block(self._spare, self._block_floats) for _ in range(count)]:
                block.array[:: mmap.PAGESIZE // 4] = 0

    def cache_bytes(self, cache: Blocks) -> int:
        return len(cache) * self._block_floats * 4

    def forward(self, chunks: Sequence[Chunk]) -> torch.Tensor:
        """The logits are a view of a buffer, which the next pass overwrites."""
        for chunk in chunks:
            self._add_blocks(chunk)
        rows = PassRows(chunks)
        with self._program.reading(chunks, rows) as run:
            run(self._program.operations)
        if rows.shares_logits:
            # Backwards, no row is written over before it has been copied.
            for target, source in reversed(list(enumerate(rows.logit_rows))):
                self._logits[target] = self._logits[source]
        return self._first_logits(len(rows.logit_rows))

    def forward_by_layer(self, chunk: Chunk) -> torch.Tensor:
        program, operations = self._program, self._program.operations
        stream, is_head = program.network.buffers["stream"], operations["wanted_only"] == 1
        outputs = []
        self._add_blocks(chunk)
        with program.reading([chunk], PassRows([chunk])) as run:
            for block in np.split(operations[~is_head], self.layer_count):
                run(block)
                outputs.append(stream[chunk.count - chunk.rows : chunk.count].copy())
        rows = np.arange(self.layer_count * chunk.rows)
        stream[rows] = np.concatenate(outputs)
        batch = record(BATCH, wanted_count=len(rows), wanted=rows)
        program.threads.run(operations[is_head], batch, program.scratch)
        return self._first_logits(len(rows)).unflatten(0, (self.layer_count, chunk.rows))

    def _first_logits(self, rows: int) -> torch.Tensor:
        return torch.from_numpy(self._logits[:rows, : self._vocabulary_size])

    def _add_blocks(self, chunk: Chunk) -> None:
        while len(chunk.cache) * BLOCK < chunk.stop:
            chunk.cache.append(Block(self._spare, self._block_floats))

    def reduce(self, logits: torch.Tensor, ids: torch.Tensor, alternatives: int) -> torch.Tensor:
        if logits.data_ptr() != self._logits.ctypes.data:
            np.copyto(self._logits[: len(ids), : self._vocabulary_size], logits.float().numpy())
        alternatives = min(alternatives, self._vocabulary_size)
        table = np.empty((len(ids), FIXED_COLUMNS + 2 * alternatives), np.float32)
        operation = record(
            OPERATION,
            kind=REDUCE,
            source=self._logits,
            source_stride=self._logits.shape[1],
            target=table,
            target_stride=table.shape[1],
            weights=self._kinds,
            width=self._vocabulary_size,
            alternatives=alternatives,
        )
        tokens = np.ascontiguousarray(ids.numpy())  # the kernel gets only its address
        batch = record(BATCH, rows=len(ids), wanted=tokens)
        self._program.threads.run(operation, batch, 0, len(ids))
        return torch.from_numpy(table)
