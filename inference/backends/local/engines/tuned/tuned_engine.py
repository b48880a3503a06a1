"""The tuned engine, which runs a model with our CPU kernels and holds its KV cache in blocks.

Numba is slow to import and may be broken, so the modules that need it are imported only when a
model could use them.
"""

import logging
import mmap
from collections import deque
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Self

import numpy as np
import torch
from transformers import PretrainedConfig, PreTrainedModel

from inference.backends.local.engines.base import Chunk, Engine, LoadedModel
from inference.backends.local.engines.pass_rows import PassRows
from inference.backends.local.kernels.cpu.allocation import FLOAT_BYTES, Block, aligned_empty
from inference.backends.local.kernels.cpu.operations import (
    BATCH,
    BLOCK,
    OPERATION,
    REDUCE,
    record,
)
from inference.backends.local.kernels.stats_table import column_count
from inference.backends.local.load_plan import LoadPlan
from inference.errors import first_line
from inference.hub.weight_formats import FLOAT32_FORMAT, WeightFormat
from inference.text.vocabulary import TokenKind

logger = logging.getLogger(__name__)

Blocks = list[Block]  # a full block never changes, so sequences share it
SPARE_BYTES = 320 * 10**6  # of freed blocks, held for reuse: one for each sentence of a step
READY_BLOCKS = 6  # enough for a text and five branches from it


class TunedEngine(Engine):
    name = "tuned"
    description = "Kernels tuned for this CPU run the model, and visitors share its passes."
    moves_weights_out = True
    shares_prefixes_in_pass = True

    @classmethod
    def supports(cls, plan: LoadPlan, module: PreTrainedModel) -> bool:
        options = plan.options
        needs_bitsandbytes = options.quantize == "4bit" or (options.quantize and options.adapter)
        if needs_bitsandbytes or plan.source.quantization:
            return False
        may_offload_weights = bool(options.max_memory)
        if plan.device.type != "cpu" or may_offload_weights:
            return False
        has_unmerged_adapter = any(hasattr(layer, "base_layer") for layer in module.modules())
        if has_unmerged_adapter:
            return False
        # The caller keeps a model that is already in memory, so our packed weights would double it.
        if plan.source.is_in_memory:
            return False
        return _kernels_can_run(plan.source.config)

    @classmethod
    def weight_format(cls, plan: LoadPlan) -> WeightFormat:
        """Return a format that loads the weights unrounded. The engine converts them itself."""
        if plan.options.adapter:
            return FLOAT32_FORMAT  # an adapter is merged only in float32
        return plan.lossless_format

    @classmethod
    def build(cls, model: LoadedModel) -> Self:
        if model.plan.quantize:
            dtype = "int8"
        elif model.plan.precision == "fast":
            dtype = "bfloat16"
        else:
            dtype = "float32"
        return cls(model.module, dtype, model.token_kinds)

    def __init__(self, module: PreTrainedModel, dtype: str, token_kinds: np.ndarray) -> None:
        from inference.backends.local.engines.tuned.program import Program

        program = Program(module, dtype)
        self._program = program
        self.module = module.to("meta")  # only its settings are still needed
        self.dtype = dtype
        self.layer_count = program.network.layer_count
        # A matmul reads its weights once for a whole tile of rows, so a tile costs about one row.
        self.cheap_rows = program.tile_rows
        self._vocabulary_size: int = module.config.vocab_size
        self._block_bytes = FLOAT_BYTES * program.floats_per_kv_block
        # The arrays of freed KV blocks, kept for reuse.
        self._spare_arrays: deque[np.ndarray] = deque(maxlen=SPARE_BYTES // self._block_bytes)
        self._logits = program.network.buffers["logits"]
        padded_size = self._logits.shape[1]
        self._kind_matrix = _one_hot_kinds(token_kinds, self._vocabulary_size, padded_size)

    @property
    def token_bytes(self) -> int:
        return self._block_bytes // BLOCK

    def forward_context(self) -> AbstractContextManager[object]:
        """Return a context that limits torch to one thread.

        After a large operation, torch's idle threads would spin on the cores that our kernels need.
        """
        # torch sets a thread's OpenMP thread count when the thread first uses torch. Trigger that
        # now, or it would overwrite our limit later.
        torch.get_num_threads()
        return self._program.threads.openmp.limit(limits=1)

    def new_cache(self, capacity: int) -> Blocks:
        """Return an empty list of blocks. `forward` adds blocks to it as the sequence grows."""
        return []

    def copy_cache(self, cache: Blocks, prefix_length: int, capacity: int) -> Blocks:
        """Share the prefix's full blocks, and copy the one that it fills only in part."""
        full_blocks, extra_tokens = divmod(prefix_length, BLOCK)
        blocks = cache[:full_blocks]
        if extra_tokens:
            copied = self._new_block()
            copied.array[:] = cache[full_blocks].array
            blocks.append(copied)
        return blocks

    def on_idle(self) -> None:
        """Allocate a few spare KV blocks, and write to each of their memory pages.

        The first writes to new memory cause page faults, which would add half to a pass's time.
        """
        count = min(READY_BLOCKS, self._spare_arrays.maxlen or 0)
        if len(self._spare_arrays) >= count:
            return
        # When this function returns, each freed `Block` puts its array into `_spare_arrays`.
        blocks = [self._new_block() for _ in range(count)]
        floats_per_page = mmap.PAGESIZE // FLOAT_BYTES
        for block in blocks:
            block.array[::floats_per_page] = 0

    def cache_bytes(self, cache: Blocks) -> int:
        return len(cache) * self._block_bytes

    def forward(self, chunks: Sequence[Chunk]) -> torch.Tensor:
        """Return the chunks' logits as a view of a buffer, which the next pass overwrites."""
        for chunk in chunks:
            self._add_blocks(chunk)
        rows = PassRows(chunks)
        with self._program.prepared_pass(chunks, rows) as run:
            run(self._program.operations)
        if rows.shares_logits:
            # Copy shared rows of logits out to each chunk's own place. A source is never after its
            # target, so going backwards overwrites no row before it is copied.
            for target, source in reversed(list(enumerate(rows.logit_indices))):
                self._logits[target] = self._logits[source]
        return self._logits_view(len(rows.logit_indices))

    def forward_by_layer(self, chunk: Chunk) -> torch.Tensor:
        """Run one layer at a time, and then the LM head on all the layers' outputs at once."""
        program = self._program
        residual = program.network.buffers["residual"]
        in_lm_head = program.operations["in_lm_head"] == 1
        outputs = []
        self._add_blocks(chunk)
        with program.prepared_pass([chunk], PassRows([chunk])) as run:
            # Every layer has the same number of operations, so an even split gives the layers.
            for layer_operations in np.split(program.operations[~in_lm_head], self.layer_count):
                run(layer_operations)
                outputs.append(residual[chunk.count - chunk.logits_to_keep : chunk.count].copy())

        # Write those outputs, layer after layer, to the buffer that the LM head's norm reads.
        lm_head_rows = np.arange(self.layer_count * chunk.logits_to_keep)
        residual[lm_head_rows] = np.concatenate(outputs)
        batch = record(BATCH, lm_head_row_count=len(lm_head_rows), lm_head_rows=lm_head_rows)
        program.threads.run(program.operations[in_lm_head], batch, program.matmul_scratch_floats)
        logits = self._logits_view(len(lm_head_rows))
        return logits.unflatten(0, (self.layer_count, chunk.logits_to_keep))

    def _new_block(self) -> Block:
        return Block(self._spare_arrays, self._program.floats_per_kv_block)

    def _logits_view(self, rows: int) -> torch.Tensor:
        return torch.from_numpy(self._logits[:rows, : self._vocabulary_size])

    def _add_blocks(self, chunk: Chunk) -> None:
        while len(chunk.cache) * BLOCK < chunk.stop:
            chunk.cache.append(self._new_block())

    def reduce(self, logits: torch.Tensor, ids: torch.Tensor, alternatives: int) -> torch.Tensor:
        """Reduce each row of logits to the stats of its token in `ids`, as in `stats_table`."""
        if logits.data_ptr() != self._logits.ctypes.data:  # the kernel reads only its own buffer
            np.copyto(self._logits[: len(ids), : self._vocabulary_size], logits.float().numpy())
        alternatives = min(alternatives, self._vocabulary_size)
        table = np.empty((len(ids), column_count(alternatives)), np.float32)
        operation = record(
            OPERATION,
            kind=REDUCE,
            source=self._logits,
            source_stride=self._logits.shape[1],
            target=table,
            target_stride=table.shape[1],
            weights=self._kind_matrix,  # for summing the probability of each `TokenKind`
            width=self._vocabulary_size,
            alternatives=alternatives,
        )
        token_ids = np.ascontiguousarray(ids.numpy())  # the kernel gets only its address
        # `BATCH` has no field for token ids, so REDUCE takes them in `lm_head_rows`.
        batch = record(BATCH, rows=len(ids), lm_head_rows=token_ids)
        scratch_floats = 0
        max_threads = len(ids)  # each row is one task
        self._program.threads.run(operation, batch, scratch_floats, max_threads)
        return torch.from_numpy(table)


def _kernels_can_run(config: PretrainedConfig) -> bool:
    """Tell whether our kernels support a model's architecture, and compile on this machine."""
    try:
        from inference.backends.local.engines.tuned import architectures
        from inference.backends.local.kernels.cpu import simd, thread_pool

        if simd.HAS_SIMD and architectures.is_supported(config):
            thread_pool.compiled_work()  # compile now, to find out whether Numba works
            return True
    except Exception as error:
        logger.warning("The tuned engine is off, as Numba failed: %s.", first_line(error))
    return False


def _one_hot_kinds(token_kinds: np.ndarray, vocabulary_size: int, padded_size: int) -> np.ndarray:
    """Return a [kinds, padded_size] matrix, with a 1 where a token is of a `TokenKind`.

    `reduce` uses it to sum the probability of each kind.
    """
    matrix = aligned_empty((len(TokenKind), padded_size))
    matrix.fill(0)
    ids = np.arange(vocabulary_size)
    matrix[token_kinds[ids], ids] = 1
    return matrix
