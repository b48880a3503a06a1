"""The rows of one pass, which holds several chunks end to end."""

from collections.abc import Sequence

from inference.backends.local.engines.base import Chunk
from inference.text.common_prefix import common_prefix_length


class PassRows:
    """Where a chunk begins as the one before it of the same owner, both use the same rows.

    The engine computes such a row once, and writes its keys and values to both their caches.
    """

    def __init__(self, chunks: Sequence[Chunk]) -> None:
        self.ids: list[int] = []
        self.positions: list[int] = []
        self.of_chunks: list[list[int]] = []  # for each chunk, the row of each of its tokens
        self.borrowed: list[int] = []  # for each chunk, how many of those are an earlier one's
        latest: dict[object, tuple[Chunk, list[int]]] = {}
        for chunk in chunks:
            rows = (
                _rows_in_common(*latest[chunk.prefix_group], chunk)
                if chunk.prefix_group in latest
                else []
            )
            self.borrowed.append(len(rows))
            own = range(chunk.start + len(rows), chunk.stop)
            rows += range(len(self.ids), len(self.ids) + len(own))
            self.ids += chunk.ids[own.start : own.stop]
            self.positions += own
            self.of_chunks.append(rows)
            if chunk.prefix_group:
                latest[chunk.prefix_group] = chunk, rows

        asked = [
            row
            for chunk, rows in zip(chunks, self.of_chunks, strict=True)
            for row in rows[chunk.count - chunk.rows :]
        ]
        self.wanted = list(dict.fromkeys(asked))  # the rows that go through the head
        places = {row: place for place, row in enumerate(self.wanted)}
        self.logit_rows = [places[row] for row in asked]  # for each that was asked for, its place

    @property
    def shares_logits(self) -> bool:
        return len(self.wanted) < len(self.logit_rows)


def _rows_in_common(earlier: Chunk, its_rows: list[int], chunk: Chunk) -> list[int]:
    """A chunk always computes its own last row."""
    end = min(earlier.stop, chunk.stop - 1)
    if not earlier.start <= chunk.start < end:
        return []
    end = common_prefix_length(earlier.ids[:end], chunk.ids[:end])
    return its_rows[chunk.start - earlier.start : max(end - earlier.start, 0)]
