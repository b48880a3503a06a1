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
        self.of_chunks: list[list[int]] = []  # for each chunk, the row of each of its tokens
        self.borrowed_counts: list[int] = []  # for each chunk, how many are an earlier one's rows
        self._latest: dict[object, tuple[Chunk, list[int]]] = {}  # by prefix group, with its rows
        asked_rows: list[int] = []
        for chunk in chunks:
            rows = self._add(chunk)
            asked_rows += rows[chunk.count - chunk.logits_to_keep :]

        self.wanted = list(dict.fromkeys(asked_rows))  # the rows that go through the LM head
        index_in_wanted = {row: index for index, row in enumerate(self.wanted)}
        # For each row of logits that the chunks ask for, its index in `wanted`.
        self.logit_rows = [index_in_wanted[row] for row in asked_rows]

    def _add(self, chunk: Chunk) -> list[int]:
        """Append the rows that a chunk cannot borrow, and return the row of each of its tokens."""
        borrowed = self._rows_to_borrow(chunk)
        first_own = chunk.start + len(borrowed)
        first_new_row = len(self.ids)
        self.ids += chunk.ids[first_own : chunk.stop]
        self.positions += range(first_own, chunk.stop)
        rows = [*borrowed, *range(first_new_row, len(self.ids))]
        self.of_chunks.append(rows)
        self.borrowed_counts.append(len(borrowed))
        if chunk.prefix_group:
            self._latest[chunk.prefix_group] = chunk, rows
        return rows

    def _rows_to_borrow(self, chunk: Chunk) -> list[int]:
        """Return the rows that a chunk shares with the previous chunk of its prefix group."""
        if chunk.prefix_group not in self._latest:
            return []
        earlier, earlier_rows = self._latest[chunk.prefix_group]
        offset = chunk.start - earlier.start
        return earlier_rows[offset : offset + count_shared_rows(earlier, chunk)]

    @property
    def shares_logits(self) -> bool:
        """Whether two chunks ask for the logits of one row."""
        return len(self.wanted) < len(self.logit_rows)
