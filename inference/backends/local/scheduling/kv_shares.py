"""Which waiting sequences may start, so that no job or visitor takes all of the KV memory.

A job is all the sequences with the same `Cancel`, such as the texts of one upload. A share
is a fraction of the memory for KV caches. A paused sequence has its share, but takes no step until
its caller asks for more.
"""

from collections import Counter
from collections.abc import Iterable

from inference.backends.local.scheduling.kv_budget import KVBudget
from inference.backends.local.scheduling.sequence import Sequence
from inference.backends.protocol import Cancel

MAX_TEXTS = 4096  # that may run at once; only those of one step need a cache
# The share of the memory that must still be free after starting:
FREE_SHARE_AFTER_LATER_SEQUENCE = 1 / 2  # a sequence that is not its job's first
FREE_SHARE_AFTER_LATER_JOB = 1 / 4  # a job whose visitor has another running


def indices_in_jobs(sequences: Iterable[Sequence]) -> dict[Sequence, int]:
    """Return each sequence's index among the sequences of its own job."""
    counts: Counter[Cancel] = Counter()
    indices = {}
    for sequence in sequences:
        indices[sequence] = counts[sequence.job]
        counts[sequence.job] += 1
    return indices


class KVShares:
    """Hands out the KV memory in one turn of the scheduler, as shares of its `capacity`."""

    def __init__(
        self, budget: KVBudget, capacity: float, running: list[Sequence], waiting: list[Sequence]
    ) -> None:
        self._budget = budget
        self._capacity = capacity
        self._waiting = waiting
        self._index_in_job = indices_in_jobs([*running, *waiting])
        self._is_any_running = False
        self._are_all_running_paused = True
        self._running_visitors: set[str] = set()
        self._taken_share = 0.0
        for sequence in running:
            self._take_share(sequence)

    def choose_starters(self) -> dict[Sequence, bool]:
        """Return the sequences to start, each with whether it fits within the capacity.

        If nothing is running, the first sequence starts even if it does not fit.
        """
        starters = {}
        for sequence in sorted(self._waiting, key=self._queue_order):
            if self._may_start(sequence):
                self._take_share(sequence)
                fits = self._taken_share <= 1  # a share of 1 is the whole capacity
                starters[sequence] = fits
            elif self._are_all_running_paused:
                # The paused sequences' caller may be waiting for a later sequence in the queue.
                continue
            else:
                break  # no sequence may jump the queue
        return starters

    def _queue_order(self, sequence: Sequence) -> tuple[float, int]:
        """Return a sort key: new visitors first, then other jobs' first sequences, then others."""
        tier = self._share_to_leave_free(sequence)  # this share rises in just that order
        return tier, self._index_in_job[sequence]  # by index within a tier, so that jobs take turns

    def _may_start(self, sequence: Sequence) -> bool:
        if not self._is_any_running:
            return True
        # The paused sequences' caller may be blocked on this sequence, so waiting would deadlock.
        if self._are_all_running_paused and sequence.is_caller_waiting:
            return True
        available_share = 1 - self._taken_share - self._share_to_leave_free(sequence)
        return self._share_of(sequence) <= available_share

    def _take_share(self, sequence: Sequence) -> None:
        """Count a sequence as running, and its share of the memory as taken."""
        self._taken_share += self._share_of(sequence)
        self._is_any_running = True
        if not sequence.is_paused:
            self._are_all_running_paused = False
        if sequence.cancel.visitor is not None:
            self._running_visitors.add(sequence.cancel.visitor)

    def _share_of(self, sequence: Sequence) -> float:
        """Return the share of the memory that a sequence reserves.

        The share is at least 1 / `max_running`, which limits how many sequences run at once.
        """
        max_running = self._budget.max_replies if sequence.request.is_reply else MAX_TEXTS
        reserved_bytes = sequence.reserved_tokens * self._budget.token_bytes
        return max(reserved_bytes / self._capacity, 1 / max_running)

    def _share_to_leave_free(self, sequence: Sequence) -> float:
        """Return the share of the memory that must stay free for others if this sequence starts."""
        if self._index_in_job[sequence] > 0:  # it is not its job's first
            return FREE_SHARE_AFTER_LATER_SEQUENCE
        if sequence.cancel.visitor in self._running_visitors:
            return FREE_SHARE_AFTER_LATER_JOB
        return 0
