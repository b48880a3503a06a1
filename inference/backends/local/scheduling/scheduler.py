"""One thread runs the model for every request, a short step at a time.

In each turn, the thread updates its queues, schedules a step, and runs the step's forward pass.
Siblings are the sequences of one prefix group. A draft is a guess at a reply's next tokens.
A paused sequence takes no step until its caller asks for more.
"""

import atexit
import os
import threading
import time
import traceback
import weakref
from collections import Counter

import torch

from inference.backends.local.engines.base import Engine
from inference.backends.local.model_lock import lock_for
from inference.backends.local.scheduling.kv_budget import KVBudget
from inference.backends.local.scheduling.kv_shares import KVShares, indices_in_jobs
from inference.backends.local.scheduling.prefix_cache import PrefixCache
from inference.backends.local.scheduling.prefix_sharing import PrefixSharing, in_prefill_order
from inference.backends.local.scheduling.priority import Priority
from inference.backends.local.scheduling.sequence import Sequence
from inference.backends.local.scheduling.step import take_step
from inference.backends.protocol import Activity, Cancel, PrefixGroup, Request, Stream
from inference.errors import ModelFault, is_out_of_memory

PAUSE_SECONDS = 0.002
MAX_SHARED_ROWS = 4  # drafts fill a shared pass only this far, since a wrong one delays everyone

Schedule = dict[Sequence, int]  # how many tokens of each sequence a step takes
GroupSizes = Counter[PrefixGroup | None]  # how many sequences each prefix group has


class Scheduler:
    """Batches the sequences of all requests. They join and leave between the model's steps."""

    def __init__(self, engine: Engine, prefix_cache: PrefixCache, budget: KVBudget) -> None:
        self.engine = engine
        self.prefix_cache = prefix_cache
        self.budget = budget
        self._tokens_prefilled = 0
        self._tokens_decoded = 0
        self._priority = Priority()
        self._reset()
        _schedulers.add(self)  # so that it is stopped at exit, and reset after a fork

    def _reset(self) -> None:
        """Make new locks and empty queues, at the start and again in a forked process."""
        self.model_lock = lock_for(self.engine.device)  # held during each turn
        self._lock = threading.Lock()  # guards the queues and the thread
        self._waiting: list[Sequence] = []
        self._running: list[Sequence] = []
        self._thread: threading.Thread | None = None  # None while no sequence is left
        # For `stop` to join: `_thread`, and earlier ones that have not quite ended yet.
        self._own_threads: weakref.WeakSet[threading.Thread] = weakref.WeakSet()

    def submit(self, request: Request, cancel: Cancel) -> Stream:
        """Queue a request, and start the model's thread if it is idle."""
        sequence = Sequence(request, cancel)
        sequence.tokens_prefilled_at_arrival = self._tokens_prefilled  # orders the prefill queue
        with self._lock:
            # No new thread may start while Python exits. A closed sequence counts as cancelled.
            sequence.closed = _exiting.is_set()
            if sequence.cancelled:
                return Stream(sequence)
            self._waiting.append(sequence)
            if self._thread is None:
                self._thread = threading.Thread(target=self._work, name="model", daemon=True)
                self._own_threads.add(self._thread)
                _all_model_threads.add(self._thread)
                self._thread.start()
        return Stream(sequence)

    def activity(self) -> Activity:
        with self._lock:
            under_way = len(self._waiting) + len(self._running)
        return Activity(under_way, self._tokens_prefilled, self._tokens_decoded)

    def stop(self) -> None:
        """Cancel every sequence, and wait until the model is idle."""
        with self._lock:
            threads = list(self._own_threads)
            for sequence in (*self._waiting, *self._running):
                sequence.closed = True
        for thread in threads:
            thread.join()

    def _work(self) -> None:
        """Take turns until no sequence is left."""
        first_request = self._waiting[0].request
        job_has_run_before = self.prefix_cache.has_entry_for_group(first_request.prefix_group)
        if job_has_run_before:
            # The job is probably submitting more requests. Wait, so that they share a batch.
            time.sleep(PAUSE_SECONDS)
        try:
            with torch.inference_mode(), self.engine.forward_context():
                while self._take_turn():
                    pass
        except Exception as error:  # outside any pass, and so no one sequence's fault
            with self._lock:
                for sequence in (*self._running, *self._waiting):
                    sequence.fail(error)
                self._running = []
                self._waiting = []
                self._thread = None

    def _take_turn(self) -> bool:
        """Update the queues and run one step. Return False if no sequence is left."""
        with self.model_lock:
            running = self._update_queues()
            if not running:
                return False
            schedule = self._schedule([sequence for sequence in running if not sequence.is_paused])
            if schedule:
                # The step's duration decides how much time short requests get next.
                with self._priority.timing(schedule):
                    self._step(schedule)
        all_wait_for_callers = not schedule and all(sequence.is_paused for sequence in running)
        if all_wait_for_callers:
            time.sleep(PAUSE_SECONDS)  # avoids a busy loop, and leaves the model's lock free
        return True

    def _update_queues(self) -> list[Sequence]:
        """Remove ended sequences, start waiting ones, and return those that are running.

        If none is running, mark the thread as ended, so that `submit` starts a new one.
        """
        with self._lock:
            self._running = self._without_ended(self._running)
            self._waiting = self._without_ended(self._waiting)
            for sequence in list(self._running):
                # A reply that has filled its reserved KV memory must queue again for more.
                if len(sequence.ids) == sequence.reserved_tokens:
                    self._running.remove(sequence)
                    sequence.reserve_more()
                    self._waiting.append(sequence)
            if self._waiting:
                self._start_waiting()
            if not self._running:
                self.engine.on_idle()
                self._thread = None
            return list(self._running)

    def _without_ended(self, queue: list[Sequence]) -> list[Sequence]:
        """End the streams of finished and cancelled sequences, and return the other sequences."""
        remaining = []
        for sequence in queue:
            if sequence.finished or sequence.cancelled:
                self.prefix_cache.store(sequence)
                sequence.cache = None
                sequence.awaited_prefix = None  # or it would keep the prefix's leader in memory
                sequence.outbox.put(None)  # ends the stream
            else:
                remaining.append(sequence)
        return remaining

    def _start_waiting(self) -> None:
        """Start the waiting sequences whose KV caches fit, and shrink the prefix cache for them.

        If nothing else can run, a sequence starts even though it is over the budget.
        """
        token_bytes = self.budget.token_bytes
        computed_tokens = sum(sequence.computed for sequence in (*self._running, *self._waiting))
        held_bytes = computed_tokens * token_bytes + self.prefix_cache.bytes
        capacity = max(self.budget.capacity(held_bytes), 1)  # in bytes; `KVShares` divides by it

        shares = KVShares(self.budget, capacity, self._running, self._waiting)
        starting = shares.choose_starters()  # {sequence: whether it is within the budget}
        self._running.extend(starting.keys())
        self._waiting = [sequence for sequence in self._waiting if sequence not in starting]
        for sequence, is_within_budget in starting.items():
            if not is_within_budget:  # it may still fit in the free memory
                self._fail_if_out_of_memory(sequence, held_bytes)

        self._release_waiting_caches()
        reserved_bytes = sum(sequence.reserved_tokens for sequence in self._running) * token_bytes
        self.prefix_cache.shrink_to(capacity - reserved_bytes)

    def _fail_if_out_of_memory(self, sequence: Sequence, held_bytes: int) -> None:
        try:
            self.budget.check(len(sequence.ids), held_bytes)
        except ModelFault as error:
            sequence.fail(error)

    def _release_waiting_caches(self) -> None:
        """Hand to the prefix cache the KV cache of each reply that still waits for more memory."""
        for sequence in self._waiting:
            if sequence.computed:
                self.prefix_cache.store(sequence)
                sequence.start_over()

    def _schedule(self, sequences: list[Sequence]) -> Schedule:
        """Plan a step: each reply decodes a token and checks its draft, and the rest is prefill."""
        group_sizes = Counter(sequence.request.prefix_group for sequence in sequences)
        for sequence in sequences:
            if sequence.needs_prefix_lookup:
                sequence.needs_prefix_lookup = False
                self._resume_from_cache(sequence, group_sizes)
        unfinished = [sequence for sequence in sequences if not sequence.finished]
        eligible = self._priority.eligible(unfinished)

        decoding = self._schedule_decoding(eligible)
        if decoding:
            max_prefill = self.budget.prefill_tokens_beside_a_reply
        else:
            max_prefill = self.budget.prefill_tokens
        return decoding | self._schedule_prefill(eligible, max_prefill, group_sizes)

    def _schedule_decoding(self, sequences: list[Sequence]) -> Schedule:
        """Schedule one token for each decoding reply, plus a draft if the pass has spare rows."""
        cheap_rows = self.engine.cheap_rows  # this many rows take about as long as a single row
        if len(sequences) > 1:  # a wrong draft delays the other sequences, even those in prefill
            rows_per_sequence = min(cheap_rows, MAX_SHARED_ROWS) // len(sequences)
        else:
            rows_per_sequence = cheap_rows
        # A reply always gets a row for its last token, even if its share of the cheap rows is 0.
        max_draft_length = rows_per_sequence - 1
        replies = [sequence for sequence in sequences if sequence.is_decoding]
        return {reply: 1 + reply.make_draft(max_draft_length) for reply in replies}

    def _schedule_prefill(
        self, sequences: list[Sequence], max_tokens: int, group_sizes: GroupSizes
    ) -> Schedule:
        """Schedule up to `max_tokens` of prefill.

        Tokens that a text shares with another in the pass are computed only once, so `max_tokens`
        does not count them. They have their own limit, as each such token may still need logits.
        """
        schedule: Schedule = {}
        sharing = PrefixSharing(sequences, self.engine, self.prefix_cache)
        tokens_left = max_tokens
        shared_tokens_left = self.budget.max_shared_tokens(max_tokens)
        for sequence in self._prefill_queue(sequences):
            must_wait = self._reuse_prefix_or_wait(sequence, sharing, group_sizes)
            if must_wait or sequence.finished:
                continue
            shared_tokens = min(sharing.shared_tokens(sequence), shared_tokens_left)
            max_length = tokens_left + shared_tokens
            if len(sequence.ids) > max_length and _should_run_whole(sequence, max_tokens):
                break  # the text waits for the next step

            length = sequence.prefill_length(max_length, self.engine.layer_count)
            schedule[sequence] = length
            sharing.add(sequence, length)
            unshared_tokens = max(length - shared_tokens, 0)
            self._tokens_prefilled += unshared_tokens
            tokens_left -= unshared_tokens
            shared_tokens_left -= shared_tokens
            if not tokens_left:
                break
        return schedule

    def _reuse_prefix_or_wait(
        self, sequence: Sequence, sharing: PrefixSharing, group_sizes: GroupSizes
    ) -> bool:
        """Copy a prefix from the cache or from another text of the job, if either has one ready.

        Return True if the sequence must wait for another text to compute its prefix.
        """
        if sequence.awaited_prefix is None:
            # Look again, as its prefix may have entered the cache since the last step.
            self._resume_from_cache(sequence, group_sizes)
        return sharing.copy_prefix_or_wait(sequence)

    def _prefill_queue(self, sequences: list[Sequence]) -> list[Sequence]:
        """Return the sequences that need prefill, in the order in which to schedule them.

        Jobs go round-robin, a text each. Within a round, short texts come first. The tokens that
        were prefilled before a text arrived are added to its length, so that later texts cannot
        overtake a long text for ever.
        """
        prefills = [sequence for sequence in sequences if not sequence.is_decoding]
        index_in_job = indices_in_jobs(in_prefill_order(prefills, self.engine))

        def sort_key(sequence: Sequence) -> tuple[int, int]:
            round_number = index_in_job[sequence]  # a job's nth text goes in the nth round
            # Shortest first, with aging: a text that arrived later counts as longer.
            aged_length = sequence.tokens_prefilled_at_arrival + sequence.uncomputed
            return round_number, aged_length

        return sorted(index_in_job.keys(), key=sort_key)

    def _resume_from_cache(self, sequence: Sequence, group_sizes: GroupSizes) -> None:
        """Start a sequence from the prefix cache, unless it has computed something already."""
        if sequence.computed == 0 and not sequence.finished:
            has_siblings = group_sizes[sequence.request.prefix_group] > 1
            self.prefix_cache.resume(sequence, has_siblings)

    def _step(self, schedule: Schedule) -> None:
        """Run the model once, and hand each sequence its stats."""
        try:
            chunks = {
                sequence: sequence.next_chunk(self.engine, length)
                for sequence, length in schedule.items()
            }
            all_stats = take_step(self.engine, chunks)
        except Exception as error:
            traceback.clear_frames(error.__traceback__)  # they hold the failed pass's tensors
            chunks = {}  # and these hold its caches
            self._recover(schedule, error)
            return
        for (sequence, chunk), stats in zip(chunks.items(), all_stats, strict=True):
            length_before = len(sequence.ids)
            sequence.advance(chunk.stop, stats)
            if sequence.request.is_reply:
                self._tokens_decoded += len(sequence.ids) - length_before

    def _recover(self, schedule: Schedule, error: Exception) -> None:
        """After a failed step, fail its sequence if it had only one, and else rerun each alone."""
        if is_out_of_memory(error):
            self.prefix_cache.clear()
            torch.cuda.empty_cache()
            error = ModelFault(
                "The model ran out of memory; use a shorter text, a smaller window or a smaller "
                "model."
            )
        if len(schedule) == 1:
            (at_fault,) = schedule
            at_fault.fail(error)
        else:
            self._rerun_alone(schedule)

    def _rerun_alone(self, schedule: Schedule) -> None:
        """Compute each sequence of a failed step again from its start, in steps of its own.

        If such a step fails too, `_recover` fails its one sequence, and reruns nothing.
        """
        goals = {}  # how many tokens each sequence would have computed by the step's end
        for sequence, length in schedule.items():
            goals[sequence] = min(sequence.computed + length, len(sequence.ids))
            sequence.cache = None  # the failed pass has spoilt it
            sequence.computed = 0
            sequence.draft = []
        for sequence, goal in goals.items():
            while sequence.computed < goal and not sequence.finished and not sequence.cancelled:
                self._step({sequence: min(goal - sequence.computed, self.budget.prefill_tokens)})


def _should_run_whole(sequence: Sequence, step_tokens: int) -> bool:
    """Tell whether a text is unstarted, and takes at most half of a step's `step_tokens`.

    Such a text is not split between steps, because some engines batch only whole texts.
    """
    return sequence.computed == 0 and len(sequence.ids) <= step_tokens // 2


_exiting = threading.Event()
_schedulers: weakref.WeakSet[Scheduler] = weakref.WeakSet()
_all_model_threads: weakref.WeakSet[threading.Thread] = weakref.WeakSet()


@atexit.register
def _stop_all() -> None:
    """Stop every model's thread at exit. Python killing one inside torch aborts the process."""
    _exiting.set()
    for scheduler in list(_schedulers):
        scheduler.stop()
    # A thread that held the last reference to its scheduler may still be freeing the weights.
    for thread in list(_all_model_threads):
        thread.join()


def _reset_all() -> None:
    """Empty every scheduler in a forked process, which has neither its thread nor its callers."""
    for scheduler in _schedulers:
        scheduler._reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_all)
