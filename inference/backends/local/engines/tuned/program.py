"""A model's operations, and the tables that tell the kernels what one pass reads."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, chain
from typing import Any

import numpy as np

from inference.backends.local.engines.base import Chunk
from inference.backends.local.engines.pass_rows import PassRows
from inference.backends.local.engines.tuned.architectures import describe
from inference.backends.local.engines.tuned.network import MOST_ROWS, Network
from inference.backends.local.kernels.cpu import block_attention, packed_matmul
from inference.backends.local.kernels.cpu.operations import BATCH, record
from inference.backends.local.kernels.cpu.thread_pool import ThreadPool, usable_cores
from inference.backends.local.kernels.cpu.tile import TILE


class Program:
    tile_rows = TILE

    def __init__(self, module: Any, dtype: str) -> None:
        self.threads = ThreadPool(usable_cores())
        self.network = network = Network(module.config, dtype)
        describe(module, network)
        self.operations = np.concatenate(network.operations)
        self.scratch = packed_matmul.scratch_floats(int(self.operations["width"].max()))
        self.block_floats = block_attention.block_floats(
            network.layers, network.key_heads, network.head_size
        )

    @contextmanager
    def reading(
        self, chunks: Sequence[Chunk], rows: PassRows
    ) -> Iterator[Callable[[np.ndarray], None]]:
        """Give a function that runs operations on the chunks, while their tables are kept alive."""
        network, group = self.network, self.network.heads // self.network.key_heads
        ids, positions, wanted = rows.ids, rows.positions, rows.wanted
        tables = [np.array([block.address for block in chunk.cache], np.int64) for chunk in chunks]
        row_tables: list[list[int]] = [[] for _ in ids]  # the first is the computing chunk's
        tiles: list[tuple[int, int]] = []
        for table, own, borrowed in zip(tables, rows.of_chunks, rows.borrowed, strict=True):
            address = table.ctypes.data
            for row in own:
                row_tables[row].append(address)
            start, end = own[borrowed] * group, (own[-1] + 1) * group
            tiles += [(first, min(TILE, end - first)) for first in range(start, end, TILE)]
        if (count := max(len(ids), len(rows.logit_rows))) > MOST_ROWS:
            raise RuntimeError(f"A pass of {count} tokens does not fit the kernels' buffers.")

        lists = {
            "positions": positions,
            "block_tables": list(chain.from_iterable(row_tables)),
            "table_starts": [0, *accumulate(map(len, row_tables))],
            "wanted": wanted,
            "tiles": tiles,
        }
        arrays = {name: np.array(values, np.int64) for name, values in lists.items()}
        rotations = network.rotations(arrays["positions"])
        network.embed(np.array(ids), arrays["positions"])
        counts = {"rows": len(ids), "wanted_count": len(wanted), "tile_count": len(tiles)}
        batch = record(
            BATCH, rotations=rotations, rotation_stride=rotations.shape[1], **counts, **arrays
        )
        scratch = max(
            block_attention.scratch_floats(network.head_size, max(positions)), self.scratch
        )
        yield lambda operations: self.threads.run(operations, batch, scratch)
