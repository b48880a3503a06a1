"""Short work goes first. Long work still gets about half of the model's time."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakKeyDictionary

from inference.backends.local.scheduling.sequence import Sequence
from inference.backends.protocol import Cancel

SHORT_TOKENS = 512  # a job that has more than this to score is long


class Priority:
    """After a step with long work in it, short work has the model to itself for just as long."""

    def __init__(self) -> None:
        self._tokens_by_job: WeakKeyDictionary[Cancel, int] = WeakKeyDictionary()
        self._seconds_owed = 0.0  # to short work

    def _job_tokens_so_far(self, sequence: Sequence) -> int:
        """Count the tokens that earlier steps computed for this sequence's whole job."""
        return self._tokens_by_job.get(sequence.job, 0)

    def _is_long(self, sequence: Sequence) -> bool:
        """Tell whether a sequence's job has more than `SHORT_TOKENS` to score.

        A reply always counts as short work, so that it never has to wait for other short work.
        """
        if sequence.request.is_reply:
            return False
        return self._job_tokens_so_far(sequence) + sequence.uncomputed > SHORT_TOKENS

    def eligible(self, sequences: list[Sequence]) -> list[Sequence]:
        """Return the sequences that may run next: only the short ones while they are owed time."""
        short = [sequence for sequence in sequences if not self._is_long(sequence)]
        if short and self._seconds_owed > 0:
            return short
        return sequences

    @contextmanager
    def timing(self, lengths: dict[Sequence, int]) -> Iterator[None]:
        """Time a step, and update the time owed to short work. `lengths` is the step's schedule."""
        has_long_work = any(self._is_long(sequence) for sequence in lengths)
        start = time.perf_counter()
        yield
        seconds = time.perf_counter() - start
        if has_long_work:
            self._seconds_owed = seconds
        else:
            self._seconds_owed -= seconds
        for sequence, length in lengths.items():
            self._tokens_by_job[sequence.job] = self._job_tokens_so_far(sequence) + length
