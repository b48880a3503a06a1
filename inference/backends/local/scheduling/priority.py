"""Short work goes first. Long work still gets about half of the model's time."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakKeyDictionary

from inference.backends.local.scheduling.sequence import Sequence
from inference.backends.protocol import Cancel

SHORT_TOKENS = 512  # a request that has more than this to score is long


class Priority:
    """After a step with long work in it, short work has the model to itself for just as long."""

    def __init__(self) -> None:
        self._read: WeakKeyDictionary[Cancel, int] = WeakKeyDictionary()  # tokens, by request
        self._seconds_owed = 0.0

    def _is_long(self, sequence: Sequence) -> bool:
        tokens = self._read.get(sequence.cancel, 0) + len(sequence.ids) - sequence.fed
        return tokens > SHORT_TOKENS and not sequence.request.is_reply

    def admitted(self, sequences: list[Sequence]) -> list[Sequence]:
        """Give those that may share the next step."""
        short = [each for each in sequences if not self._is_long(each)]
        return short if short and self._seconds_owed > 0 else sequences

    @contextmanager
    def timing(self, shares: dict[Sequence, int]) -> Iterator[None]:
        has_long_work, start = any(map(self._is_long, shares)), time.perf_counter()
        yield
        seconds = time.perf_counter() - start
        self._seconds_owed = seconds if has_long_work else self._seconds_owed - seconds
        for sequence, tokens in shares.items():
            self._read[sequence.cancel] = self._read.get(sequence.cancel, 0) + tokens
