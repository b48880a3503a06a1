"""One thread runs the model for every request, a short step at a time."""

import atexit
import os
import threading
import traceback
import weakref
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from itertools import accumulate, pairwise

import torch

from inference.backend import Activity, Cancel, Readings, Request, Stream
from inference.errors import ModelFault, is_out_of_memory
from inference.local.budget import CacheBudget
from inference.local.job import Job
from inference.local.prefixes import Prefixes
from inference.local.runner import Piece, Runner

STEP_TOKENS = 256  # bounds a step's logits, and the time until a cancel takes effect
STEP_TOKENS_BESIDE_A_REPLY = 64  # so that long texts do not hold up a streaming reply
MOST_RUNNING = 512  # each reply takes a row of every pass


class Scheduler:
    def __init__(self, runner: Runner, prefixes: Prefixes, budget: CacheBudget) -> None:
        self.runner = runner
        self.prefixes = prefixes
        self.budget = budget
        self._tokens_read = self._tokens_written = 0
        self._reset()
        _schedulers.add(self)

    def _reset(self) -> None:
        self.model_lock = threading.Lock()  # held during each pass
        self._lock = threading.Lock()
        self._waiting: list[Job] = []
        self._running: list[Job] = []
        self._thread: threading.Thread | None = None  # None while no job is left
        self._threads: weakref.WeakSet[threading.Thread] = weakref.WeakSet()  # ending ones too

    def submit(self, request: Request, cancel: Cancel) -> Stream:
        job = Job(request, cancel)
        job.arrival = self._tokens_read
        with self._lock:
            job.closed = _exiting.is_set()
            if job.cancelled:
                return Stream(job)
            self._waiting.append(job)
            if self._thread is None:
                self._thread = threading.Thread(target=self._work, name="model", daemon=True)
                self._threads.add(self._thread)
                self._thread.start()
        return Stream(job)

    def activity(self) -> Activity:
        with self._lock:
            under_way = len(self._waiting) + len(self._running)
        return Activity(under_way, self._tokens_read, self._tokens_written)

    def stop(self) -> None:
        """Cancel every job, and wait until the model is idle."""
        with self._lock:
            threads = list(self._threads)
            for job in (*self._waiting, *self._running):
                job.closed = True
        for thread in threads:
            thread.join()

    def _work(self) -> None:
        try:
            with torch.inference_mode():
                while jobs := self._admit():
                    if shares := self._share_out(jobs):
                        self._step(shares)
        except Exception as error:  # outside any pass, and so no one job's fault
            with self._lock:
                for job in (*self._running, *self._waiting):
                    job.fail(error)
                self._running, self._waiting, self._thread = [], [], None

    def _admit(self) -> list[Job]:
        """Let jobs leave and join. When none is left, the thread ends."""
        with self._lock:
            for jobs in (self._running, self._waiting):
                for job in [job for job in jobs if job.finished or job.cancelled]:
                    self.prefixes.keep(job)
                    jobs.remove(job)
                    job.cache = None
                    job.outbox.put(None)
            for job in [job for job in self._running if len(job.ids) == job.room]:
                self._running.remove(job)
                job.ask_for_more_room()
                self._waiting.append(job)
            if self._waiting:
                self._start_waiting_jobs()
            if not self._running:
                self._thread = None
            return list(self._running)

    def _start_waiting_jobs(self) -> None:
        """A request's further jobs leave half of the room to others, and a visitor's a quarter."""
        jobs, token_bytes = [*self._running, *self._waiting], self.budget.token_bytes
        held = sum(job.fed for job in jobs) * token_bytes + self.prefixes.bytes
        capacity = max(self.budget.capacity(held), 1)

        def share(job: Job) -> float:
            return max(job.room * token_bytes / capacity, 1 / MOST_RUNNING)

        turns = _turns(jobs)
        visitors = {job.cancel.visitor for job in self._running} - {None}

        def left_free(job: Job) -> float:
            return 1 / 2 if turns[job] else 1 / 4 if job.cancel.visitor in visitors else 0

        free = 1 - sum(map(share, self._running))
        for job in sorted(self._waiting, key=lambda job: (left_free(job), turns[job])):
            if self._running and share(job) > free - left_free(job):
                break
            free -= share(job)
            visitors |= {job.cancel.visitor} - {None}
            self._waiting.remove(job)
            self._running.append(job)
            if share(job) > 1:  # it runs alone, if at all
                try:
                    self.budget.check(len(job.ids), held)
                except ModelFault as error:
                    job.fail(error)
        for job in self._waiting:
            if job.fed:  # a reply that found no more room gives up what it had
                self.prefixes.keep(job)
                job.start_over()
        self.prefixes.shrink_to(capacity - sum(job.room for job in self._running) * token_bytes)

    def _share_out(self, jobs: list[Job]) -> dict[Job, int]:
        """Each reply gets its next token. The rest of the step goes to jobs with text to read."""
        shares = {job: 1 for job in jobs if job.is_writing and not job.finished}
        budget = STEP_TOKENS_BESIDE_A_REPLY if shares else STEP_TOKENS
        for job in jobs:
            if job.is_new:
                job.is_new = False
                self._resume(job)
        # Requests take turns. Short texts go first, but a long one moves up as it waits.
        turns = _turns(job for job in jobs if job not in shares)
        for job in sorted(turns, key=lambda j: (turns[j], j.arrival + len(j.ids) - j.fed)):
            if budget:
                self._resume(job)  # a job with the same beginning may have ended meanwhile
                if not job.finished:
                    shares[job] = min(budget, len(job.ids) - job.fed)
                    budget -= shares[job]
                    self._tokens_read += shares[job]
        return shares

    def _resume(self, job: Job) -> None:
        if job.fed == 0 and not job.finished:
            # If a copy does not fit in memory, the job just starts from its beginning.
            with suppress(MemoryError, OSError, RuntimeError):
                self.prefixes.resume(job)

    def _step(self, shares: dict[Job, int]) -> None:
        try:
            with self.model_lock:
                results = self._compute(shares)
        except Exception as error:
            traceback.clear_frames(error.__traceback__)  # they hold the failed pass's tensors
            self._recover(shares, error)
        else:
            for job, piece, readings in results:
                if job.request.is_reply and piece.stop == len(job.ids):
                    self._tokens_written += 1
                job.advance(piece.stop, readings)

    def _compute(self, shares: dict[Job, int]) -> list[tuple[Job, Piece, Readings | None]]:
        for job in shares:
            if job.cache is None:
                job.cache = self.runner.new_cache(job.room)
            elif job.cache_room < job.room:
                job.cache = self.runner.extend_cache(job.cache, job.room)
            job.cache_room = job.room
        pieces = [job.next_piece(share) for job, share in shares.items()]
        logits = self.runner.forward(pieces)
        spans = pairwise([0, *accumulate(piece.rows for piece in pieces)])
        parts = list(zip(shares, pieces, spans, strict=True))
        ids = [job.next_ids(piece, logits[a:b]) for job, piece, (a, b) in parts if piece.rows]
        if not ids:
            return [(job, piece, None) for job, piece, _ in parts]
        alternatives = max(job.request.sampling.alternatives for job in shares)
        readings = self.runner.read(logits, torch.cat(ids), alternatives)
        return [(job, p, readings.rows(*span) if p.rows else None) for job, p, span in parts]

    def _recover(self, shares: dict[Job, int], error: Exception) -> None:
        """Find the job at fault by running each alone. The failed pass has spoilt their caches."""
        if is_out_of_memory(error):
            self.prefixes.clear()
            torch.cuda.empty_cache()
            error = ModelFault(
                "The model ran out of memory; use a shorter text, a smaller window or a smaller "
                "model."
            )
        if len(shares) == 1:
            next(iter(shares)).fail(error)
            return
        goals = {job: job.fed + share for job, share in shares.items()}
        for job in shares:
            job.cache, job.fed = None, 0
        for job, goal in goals.items():
            while job.fed < goal and not (job.finished or job.cancelled):
                self._step({job: min(goal - job.fed, STEP_TOKENS)})


def _turns(jobs: Iterable[Job]) -> dict[Job, int]:
    """How many of its request's jobs come before each. A request's jobs share a `Cancel`."""
    counts: Counter[Cancel] = Counter()
    turns = {}
    for job in jobs:
        turns[job] = counts[job.cancel]
        counts[job.cancel] += 1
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
