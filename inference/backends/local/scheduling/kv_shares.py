"""Which waiting sequences may start, so that no request or visitor takes all of the KV memory."""

from collections import Counter
from collections.abc import Iterable

from inference.backends.local.scheduling.kv_budget import KVBudget
from inference.backends.local.scheduling.sequence import Sequence
from inference.backends.protocol import Cancel

MAX_TEXTS = 4096  # that may run at once; only those of one step need a cache
# The shares of the memory that must stay free when these start.
HEADROOM_OF_A_LATER_SEQUENCE = 1 / 2  # of a request
HEADROOM_OF_A_LATER_REQUEST = 1 / 4  # of a visitor


def places_in_requests(sequences: Iterable[Sequence]) -> dict[Sequence, int]:
    """For each sequence, count those of the same request that come before it."""
    counts: Counter[Cancel] = Counter()
    places = {}
    for sequence in sequences:
        places[sequence] = counts[sequence.cancel]
        counts[sequence.cancel] += 1
    return places


class KVShares:
    """Hands out the KV memory in one turn of the scheduler, as shares of its `capacity`."""

    def __init__(
        self, budget: KVBudget, capacity: float, running: list[Sequence], waiting: list[Sequence]
    ) -> None:
        self._budget = budget
        self._capacity = capacity
        self._waiting = waiting
        self._places = places_in_requests([*running, *waiting])
        self._is_any_running = False
        self._are_all_paused = True
        self._running_visitors: set[str] = set()
        self._taken = 0.0
        for sequence in running:
            self._take_share(sequence)

    def choose_starters(self) -> dict[Sequence, bool]:
        """Give the sequences that start, each with whether it fits. A first one always starts."""
        starters = {}
        for sequence in sorted(self._waiting, key=self._urgency):
            if self._may_start(sequence):
                self._take_share(sequence)
                starters[sequence] = self._taken <= 1
            elif not self._are_all_paused:
                break
        return starters

    def _urgency(self, sequence: Sequence) -> tuple[float, int]:
        return self._headroom(sequence), self._places[sequence]

    def _may_start(self, sequence: Sequence) -> bool:
        if not self._is_any_running:
            return True
        # A paused sequence's caller may be waiting for this very one, so it cannot hold it up.
        if self._are_all_paused and sequence.is_awaited:
            return True
        return self._share_of(sequence) <= 1 - self._taken - self._headroom(sequence)

    def _take_share(self, sequence: Sequence) -> None:
        self._taken += self._share_of(sequence)
        self._is_any_running = True
        if not sequence.is_paused:
            self._are_all_paused = False
        if sequence.cancel.visitor is not None:
            self._running_visitors.add(sequence.cancel.visitor)

    def _share_of(self, sequence: Sequence) -> float:
        """Give a sequence's share. A least share bounds how many can run at once."""
        max_running = self._budget.max_replies if sequence.request.is_reply else MAX_TEXTS
        return max(sequence.reserved * self._budget.token_bytes / self._capacity, 1 / max_running)

    def _headroom(self, sequence: Sequence) -> float:
        if self._places[sequence]:
            return HEADROOM_OF_A_LATER_SEQUENCE
        if sequence.cancel.visitor in self._running_visitors:
            return HEADROOM_OF_A_LATER_REQUEST
        return 0
