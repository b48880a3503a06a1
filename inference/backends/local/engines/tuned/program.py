"""A model's operations, and the tables that tell the kernels what one pass reads."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, chain

import numpy as np
from transformers import PreTrainedModel

from inference.backends.local.engines.base import Chunk
from inference.backends.local.engines.pass_rows import PassRows
from inference.backends.local.engines.tuned.architectures import build_network
from inference.backends.local.engines.tuned.network import MAX_ROWS, Network
from inference.backends.local.kernels.cpu import block_attention, packed_matmul
from inference.backends.local.kernels.cpu.operations import BATCH, record
from inference.backends.local.kernels.cpu.thread_pool import ThreadPool, usable_cores
from inference.backends.local.kernels.cpu.tile import TILE


class Program:
    """A model's `Network`, and the threads that run its operations."""

    tile_rows = TILE

    def __init__(self, module: PreTrainedModel, dtype: str) -> None:
        self.threads = ThreadPool(usable_cores())
        network = Network(module.config, dtype)
        build_network(module, network)
        self.network = network
        self.operations = np.concatenate(network.operations)
        # A matmul's `width` is its inner dimension. The widest operation of any kind bounds that.
        max_width = int(self.operations["width"].max())
        self.matmul_scratch_floats = packed_matmul.scratch_floats(depth=max_width)
        self.floats_per_kv_block = block_attention.floats_per_kv_block(
            network.layer_count, network.key_heads, network.head_size
        )

    @contextmanager
    def prepared_pass(
        self, chunks: Sequence[Chunk], rows: PassRows
    ) -> Iterator[Callable[[np.ndarray], None]]:
        """Embed the chunks, and yield a function that runs operations on them.

        The kernels get only the addresses of the pass's arrays, so this context keeps those alive.
        """
        _check_fits_buffers(rows)
        network = self.network
        block_table_by_chunk = [
            np.array([block.address for block in chunk.cache], np.int64) for chunk in chunks
        ]
        table_addresses_by_row = _table_addresses_by_row(block_table_by_chunk, rows)
        tiles = _query_tiles(rows, heads_per_key_head=network.heads // network.key_heads)
        index_lists = {
            "positions": rows.positions,
            # Row n's addresses are block_tables[table_starts[n] : table_starts[n + 1]].
            "block_tables": list(chain.from_iterable(table_addresses_by_row)),
            "table_starts": [0, *accumulate(map(len, table_addresses_by_row))],
            "lm_head_rows": rows.lm_head_rows,
            "tiles": tiles,
        }
        index_arrays = {name: np.array(values, np.int64) for name, values in index_lists.items()}
        rope_table = network.rope_table(index_arrays["positions"])
        network.embed(np.array(rows.ids), index_arrays["positions"])
        # `batch` is the C struct from which the kernels read all of the above.
        batch = record(
            BATCH,
            rows=len(rows.ids),
            lm_head_row_count=len(rows.lm_head_rows),
            tile_count=len(tiles),
            rope_table=rope_table,
            rope_stride=rope_table.shape[1],
            **index_arrays,
        )
        attention_scratch = block_attention.scratch_floats(network.head_size, max(rows.positions))
        scratch_floats = max(attention_scratch, self.matmul_scratch_floats)
        yield lambda operations: self.threads.run(operations, batch, scratch_floats)


def _check_fits_buffers(rows: PassRows) -> None:
    """Raise an error if a pass has more tokens, or returns more logits, than a buffer has rows."""
    token_count = len(rows.ids)
    # A token that several chunks share is computed once, but each chunk gets a copy of its logits.
    returned_logit_rows = len(rows.logit_indices)
    row_count = max(token_count, returned_logit_rows)
    if row_count > MAX_ROWS:
        raise RuntimeError(f"A pass of {row_count} tokens does not fit the kernels' buffers.")


def _table_addresses_by_row(
    block_table_by_chunk: list[np.ndarray], rows: PassRows
) -> list[list[int]]:
    """Return, for each row (a token of the pass), the addresses of its chunks' block tables.

    A block table lists the addresses of a sequence's KV blocks. A token of a shared prefix is one
    row that belongs to several chunks. The earliest chunk computes it, and comes first in the list.
    """
    addresses_by_row: list[list[int]] = [[] for _ in rows.ids]
    for table, chunk_rows in zip(block_table_by_chunk, rows.rows_by_chunk, strict=True):
        address = table.ctypes.data
        for row in chunk_rows:
            addresses_by_row[row].append(address)
    return addresses_by_row


def _query_tiles(rows: PassRows, heads_per_key_head: int) -> list[tuple[int, int]]:
    """Split each chunk's queries into tiles of up to `TILE`, as (first query, count).

    Rows that a chunk borrows from an earlier chunk with the same prefix are skipped, because that
    chunk computes them. Queries are numbered within one key head, so each row has
    `heads_per_key_head` of them.
    """
    tiles: list[tuple[int, int]] = []
    for chunk_rows, borrowed_count in zip(rows.rows_by_chunk, rows.borrowed_counts, strict=True):
        first_own_row, last_row = chunk_rows[borrowed_count], chunk_rows[-1]
        start = first_own_row * heads_per_key_head
        stop = (last_row + 1) * heads_per_key_head
        tiles += [(first, min(TILE, stop - first)) for first in range(start, stop, TILE)]
    return tiles
