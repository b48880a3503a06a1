"""One thread runs the model for every request, a short step at a time."""

import atexit
import os
import threading
import time
import traceback
import weakref
from collections import Counter
from collections.abc import Iterable

import torch

from inference.backends.local.engines.base import Engine
from inference.backends.local.model_lock import lock_for
from inference.backends.local.scheduling.kv_budget import KVBudget
from inference.backends.local.scheduling.prefix_cache import PrefixCache
from inference.backends.local.scheduling.prefix_sharing import PrefixSharing, in_reading_order
from inference.backends.local.scheduling.priority import Priority
from inference.backends.local.scheduling.sequence import Sequence
from inference.backends.local.scheduling.step import take_step
from inference.backends.protocol import Activity, Cancel, PrefixGroup, Request, Stream
from inference.errors import ModelFault, is_out_of_memory

PAUSE_SECONDS = 0.002
MOST_TEXTS = 4096  # that may run at once; only those of one step need a cache
MOST_SHARED_ROWS = 4  # drafts fill a shared pass only this far, since a wrong one delays everyone

FamilySizes = Counter[PrefixGroup | None]  # how many sequences each owner has


class Scheduler:
    def __init__(self, engine: Engine, prefix_cache: PrefixCache, budget: KVBudget) -> None:
        self.engine = engine
        self.prefix_cache = prefix_cache
        self.budget = budget
        self._tokens_read = self._tokens_written = 0
        self._precedence = Priority()
        self._reset()
        _schedulers.add(self)

    def _reset(self) -> None:
        self.model_lock = lock_for(self.engine.device)  # held during each turn
        self._lock = threading.Lock()
        self._waiting: list[Sequence] = []
        self._running: list[Sequence] = []
        self._thread: threading.Thread | None = None  # None while no sequence is left
        self._threads: weakref.WeakSet[threading.Thread] = weakref.WeakSet()  # ending ones too

    def submit(self, request: Request, cancel: Cancel) -> Stream:
        sequence = Sequence(request, cancel)
        sequence.arrival = self._tokens_read
        with self._lock:
            sequence.closed = _exiting.is_set()
            if sequence.cancelled:
                return Stream(sequence)
            self._waiting.append(sequence)
            if self._thread is None:
                self._thread = threading.Thread(target=self._work, name="model", daemon=True)
                self._threads.add(self._thread)
                self._thread.start()
        return Stream(sequence)

    def activity(self) -> Activity:
        with self._lock:
            under_way = len(self._waiting) + len(self._running)
        return Activity(under_way, self._tokens_read, self._tokens_written)

    def stop(self) -> None:
        """Cancel every sequence, and wait until the model is idle."""
        with self._lock:
            threads = list(self._threads)
            for sequence in (*self._waiting, *self._running):
                sequence.closed = True
        for thread in threads:
            thread.join()

    def _work(self) -> None:
        if any(
            self.prefix_cache.has_entry_of(each.request.prefix_group) for each in self._waiting[:1]
        ):
            time.sleep(PAUSE_SECONDS)  # its siblings are about to come, and share its passes
        try:
            with torch.inference_mode(), self.engine.at_work():
                while self._take_turn():
                    pass
        except Exception as error:  # outside any pass, and so no one sequence's fault
            with self._lock:
                for sequence in (*self._running, *self._waiting):
                    sequence.fail(error)
                self._running, self._waiting, self._thread = [], [], None

    def _take_turn(self) -> bool:
        """Let sequences leave and join, and take a step. Tell whether any were left."""
        with self.model_lock:
            if not (sequences := self._admit()):
                return False
            if shares := self._schedule([each for each in sequences if not each.is_paused]):
                with self._precedence.timing(shares):
                    self._step(shares)
        if not shares and all(each.is_paused for each in sequences):
            time.sleep(PAUSE_SECONDS)
        return True

    def _admit(self) -> list[Sequence]:
        """Let sequences leave and join. When none is left, the thread ends."""
        with self._lock:
            for queue in (self._running, self._waiting):
                for sequence in [each for each in queue if each.finished or each.cancelled]:
                    self.prefix_cache.keep(sequence)
                    queue.remove(sequence)
                    sequence.cache = sequence.leader = None
                    sequence.outbox.put(None)
            for sequence in [each for each in self._running if len(each.ids) == each.room]:
                self._running.remove(sequence)
                sequence.ask_for_more_room()
                self._waiting.append(sequence)
            if self._waiting:
                self._start_waiting()
            if not self._running:
                self.engine.rest()
                self._thread = None
            return list(self._running)

    def _start_waiting(self) -> None:
        """Start the waiting sequences whose caches fit.

        A request's later sequences must leave half of the memory free, and a visitor's later
        requests a quarter.
        """
        sequences, token_bytes = [*self._running, *self._waiting], self.budget.token_bytes
        held = sum(sequence.fed for sequence in sequences) * token_bytes + self.prefix_cache.bytes
        capacity = max(self.budget.capacity(held), 1)

        def share(sequence: Sequence) -> float:
            most = self.budget.most_running if sequence.request.is_reply else MOST_TEXTS
            return max(sequence.room * token_bytes / capacity, 1 / most)

        turns = _turns(sequences)
        visitors = {sequence.cancel.visitor for sequence in self._running} - {None}

        def left_free(sequence: Sequence) -> float:
            return 1 / 2 if turns[sequence] else 1 / 4 if sequence.cancel.visitor in visitors else 0

        free = 1 - sum(map(share, self._running))
        for sequence in sorted(self._waiting, key=lambda each: (left_free(each), turns[each])):
            # A paused sequence's reader may be waiting for this very one, so it cannot hold it up.
            is_first = sequence.is_awaited and all(each.is_paused for each in self._running)
            if self._running and not is_first and share(sequence) > free - left_free(sequence):
                if all(each.is_paused for each in self._running):
                    continue
                break
            free -= share(sequence)
            visitors |= {sequence.cancel.visitor} - {None}
            self._waiting.remove(sequence)
            self._running.append(sequence)
            if free < 0:  # it runs alone, if at all
                try:
                    self.budget.check(len(sequence.ids), held)
                except ModelFault as error:
                    sequence.fail(error)
        for sequence in self._waiting:
            if sequence.fed:  # a reply that found no more room gives up what it had
                self.prefix_cache.keep(sequence)
                sequence.start_over()
        reserved = sum(each.room for each in self._running) * token_bytes
        self.prefix_cache.shrink_to(capacity - reserved)

    def _schedule(self, sequences: list[Sequence]) -> dict[Sequence, int]:
        """Each reply decodes a token and checks its draft. The rest of the step is prefill."""
        family_sizes = Counter(each.request.prefix_group for each in sequences)
        for sequence in sequences:
            if sequence.is_new:
                sequence.is_new = False
                self._resume(sequence, family_sizes)
        sequences = self._precedence.admitted([each for each in sequences if not each.finished])
        replies = [each for each in sequences if each.is_decoding]
        rows = self.engine.cheap_rows
        if len(sequences) > 1:
            rows = min(rows, MOST_SHARED_ROWS) // len(sequences)
        shares = {each: 1 + each.make_draft(rows - 1) for each in replies}
        budget = self.budget.prefill_tokens_beside_a_reply if shares else self.budget.prefill_tokens
        return shares | self._schedule_prefill(sequences, budget, family_sizes)

    def _schedule_prefill(
        self, sequences: list[Sequence], budget: int, family_sizes: FamilySizes
    ) -> dict[Sequence, int]:
        """Choose `budget` tokens to compute. Those that a sibling shares cost nothing."""
        shares: dict[Sequence, int] = {}
        sharing = PrefixSharing(sequences, self.engine, self.prefix_cache)
        whole_budget, most_free = budget, self.budget.free_tokens_beside(budget)
        # Requests take turns. Short texts go first, but a long one moves up as it waits.
        turns = _turns(in_reading_order([s for s in sequences if not s.is_decoding], self.engine))
        for sequence in sorted(turns, key=lambda s: (turns[s], s.arrival + len(s.ids) - s.fed)):
            if not sequence.leader:
                self._resume(sequence, family_sizes)  # a like one may have ended meanwhile
            if sharing.must_wait(sequence) or sequence.finished:
                continue
            free = min(sharing.free_tokens(sequence), most_free)
            is_short = not sequence.fed and len(sequence.ids) <= whole_budget // 2
            if is_short and budget + free < len(sequence.ids):
                break  # a short text waits to be read whole, as only so can any engine batch it
            shares[sequence] = share = sequence.share_of(budget + free, self.engine.layer_count)
            sharing.add(sequence, share)
            self._tokens_read += max(share - free, 0)
            budget, most_free = budget - max(share - free, 0), most_free - free
            if not budget:
                break
        return shares

    def _resume(self, sequence: Sequence, family_sizes: FamilySizes) -> None:
        if sequence.fed == 0 and not sequence.finished:
            self.prefix_cache.resume(sequence, family_sizes[sequence.request.prefix_group] > 1)

    def _step(self, shares: dict[Sequence, int]) -> None:
        try:
            chunks = {s: s.next_chunk(self.engine, share) for s, share in shares.items()}
            results = take_step(self.engine, chunks)
        except Exception as error:
            traceback.clear_frames(error.__traceback__)  # they hold the failed pass's tensors
            chunks = {}  # and these hold its caches
            self._recover(shares, error)
        else:
            for (sequence, chunk), stats in zip(chunks.items(), results, strict=True):
                known = len(sequence.ids)
                sequence.advance(chunk.stop, stats)
                if sequence.request.is_reply:
                    self._tokens_written += len(sequence.ids) - known

    def _recover(self, shares: dict[Sequence, int], error: Exception) -> None:
        """Run each sequence alone to find the one at fault. The failed pass spoilt their caches."""
        if is_out_of_memory(error):
            self.prefix_cache.clear()
            torch.cuda.empty_cache()
            error = ModelFault(
                "The model ran out of memory; use a shorter text, a smaller window or a smaller "
                "model."
            )
        if len(shares) == 1:
            next(iter(shares)).fail(error)
            return
        goals = {each: min(each.fed + share, len(each.ids)) for each, share in shares.items()}
        for sequence in shares:
            sequence.cache, sequence.fed, sequence.draft = None, 0, []
        for sequence, goal in goals.items():
            while sequence.fed < goal and not (sequence.finished or sequence.cancelled):
                self._step({sequence: min(goal - sequence.fed, self.budget.prefill_tokens)})


def _turns(sequences: Iterable[Sequence]) -> dict[Sequence, int]:
    """For each sequence, count those of the same request that come before it."""
    counts: Counter[Cancel] = Counter()
    turns = {}
    for sequence in sequences:
        turns[sequence] = counts[sequence.cancel]
        counts[sequence.cancel] += 1
    return turns


_exiting = threading.Event()
_schedulers: weakref.WeakSet[Scheduler] = weakref.WeakSet()


@atexit.register
def _stop_all() -> None:
    """Python would otherwise end the thread in the middle of a pass, which aborts the process."""
    _exiting.set()
    for scheduler in list(_schedulers):
        scheduler.stop()


def _reset_all() -> None:
    """A forked process has neither the parent's thread nor its callers."""
    for scheduler in _schedulers:
        scheduler._reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_all)
