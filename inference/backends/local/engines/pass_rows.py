"""Lays out the rows of one forward pass, which holds several chunks end to end.

A row is one token that the pass computes. Chunks with a common prefix can share that prefix's rows.
"""

from collections.abc import Sequence
from typing import NamedTuple

from inference.backends.local.engines.base import Chunk
from inference.text.common_prefix import common_prefix_length


class Span(NamedTuple):
    """The tokens `ids[start:stop]` of a sequence."""

    ids: Sequence[int]
    start: int
    stop: int


def count_shared_rows(earlier: Span | Chunk, later: Span | Chunk) -> int:
    """Count the leading tokens of `later` that `earlier` computes too, from the same prefix.

    The last token of `later` never counts, so that every chunk has a row of its own.
    """
    end = min(earlier.stop, later.stop - 1)  # of the positions that could be shared
    if later.start < earlier.start or later.start >= end:
        return 0
    common_length = common_prefix_length(earlier.ids[:end], later.ids[:end])
    return max(common_length - later.start, 0)


class PassRows:
    """The token id and the position of each row of a pass, and the rows that each chunk uses.

    A chunk borrows the rows of the prefix that it shares with the previous chunk of its prefix
    group. The engine computes such a row once, and writes its keys and values to both caches.
    """

    def __init__(self, chunks: Sequence[Chunk]) -> None:
        self.ids: list[int] = []
        self.positions: list[int] = []
        self.rows_by_chunk: list[list[int]] = []  # for each chunk, the row of each of its tokens
        # For each chunk, how many of its leading rows it shares with an earlier chunk.
        self.borrowed_counts: list[int] = []
        # For each prefix group, the last chunk that was added, and that chunk's rows.
        self._last_of_group: dict[object, tuple[Chunk, list[int]]] = {}
        rows_with_logits: list[int] = []  # a shared row may come several times
        for chunk in chunks:
            rows = self._add(chunk)
            rows_with_logits += rows[chunk.count - chunk.logits_to_keep :]

        # The LM head computes each of those rows once.
        self.lm_head_rows = list(dict.fromkeys(rows_with_logits))
        index_of_row = {row: index for index, row in enumerate(self.lm_head_rows)}
        # For each row of logits that the chunks ask for, its index in the LM head's output.
        self.logit_indices = [index_of_row[row] for row in rows_with_logits]

    def _add(self, chunk: Chunk) -> list[int]:
        """Append the rows that a chunk cannot borrow, and return the row of each of its tokens."""
        borrowed = self._rows_to_borrow(chunk)
        first_own = chunk.start + len(borrowed)
        first_new_row = len(self.ids)
        self.ids += chunk.ids[first_own : chunk.stop]
        self.positions += range(first_own, chunk.stop)
        rows = [*borrowed, *range(first_new_row, len(self.ids))]
        self.rows_by_chunk.append(rows)
        self.borrowed_counts.append(len(borrowed))
        if chunk.prefix_group:
            self._last_of_group[chunk.prefix_group] = chunk, rows
        return rows

    def _rows_to_borrow(self, chunk: Chunk) -> list[int]:
        """Return the rows that a chunk shares with the previous chunk of its prefix group."""
        if chunk.prefix_group not in self._last_of_group:
            return []
        earlier, earlier_rows = self._last_of_group[chunk.prefix_group]
        offset = chunk.start - earlier.start
        return earlier_rows[offset : offset + count_shared_rows(earlier, chunk)]

    @property
    def shares_logits(self) -> bool:
        """Whether two chunks ask for the logits of the same row."""
        computed_count, requested_count = len(self.lm_head_rows), len(self.logit_indices)
        return computed_count < requested_count
