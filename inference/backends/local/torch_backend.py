"""The torch back end."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch

from inference.backends.local.engines.base import Engine, longrope_threshold
from inference.backends.local.scheduling.kv_budget import KVBudget
from inference.backends.local.scheduling.prefix_cache import PrefixCache
from inference.backends.local.scheduling.scheduler import Scheduler
from inference.backends.local.transformers_generate import generate
from inference.backends.protocol import Activity, BackendInfo, Cancel, Request, Stream

Choose = Callable[[], tuple[Engine, list[str]]]  # gives an engine, and notices for visitors


class TorchBackend:
    """Once it has started, its `submit` is the scheduler's own."""

    def __init__(self, info: BackendInfo, choose: Choose, cache_bytes: int) -> None:
        """`choose` runs the model, so it is not called until `start` or the first request."""
        self.info = info
        self.submit = self._start_and_submit
        self._choose, self._cache_bytes = choose, cache_bytes
        self._scheduler: Scheduler | None = None
        self._starting = threading.Lock()
        self._searching = threading.Lock()  # `generate` draws from the one global generator

    def stop(self) -> None:
        if self._scheduler:
            self._scheduler.stop()

    def start(self) -> Scheduler:
        with self._starting:
            if self._scheduler is None:
                engine, notices = self._choose()
                self.info = replace(
                    self.info,
                    engine=engine.name,
                    description=engine.description,
                    dtype=engine.dtype,
                    layer_count=engine.layer_count,
                    notice=" ".join(filter(None, [self.info.notice, *notices])) or None,
                )
                with torch.inference_mode():
                    engine.rest()
                longest = longrope_threshold(engine.module.config.get_text_config())
                prefixes = PrefixCache(engine, self._cache_bytes, longest)
                budget = KVBudget(engine, self.info.vocabulary_size)
                self._scheduler = Scheduler(engine, prefixes, budget)
                self.submit = self._scheduler.submit
            return self._scheduler

    @property
    def scheduler(self) -> Scheduler:
        return self._scheduler or self.start()

    def _start_and_submit(self, request: Request, cancel: Cancel) -> Stream:
        return self.start().submit(request, cancel)

    def activity(self) -> Activity:
        return self._scheduler.activity() if self._scheduler else Activity(0, 0, 0)

    def search(
        self, ids: Sequence[int], seed: int | None, options: dict[str, Any], cancel: Cancel
    ) -> list[list[int]]:
        # Offloading and batching both change the module during a pass, so passes must not overlap.
        scheduler, lock = self.scheduler, self.scheduler.model_lock

        def between_passes() -> None:
            lock.let_others_in()
            cancel.check()

        counts = (options.get("num_beams"), options["num_return_sequences"])
        rows = max(count for count in counts if isinstance(count, int))  # any other is refused
        with cancel.holding(self._searching), lock, torch.random.fork_rng(enabled=seed is not None):
            scheduler.budget.check(rows * (len(ids) + options["max_new_tokens"]))
            if seed is not None:
                torch.manual_seed(seed % 2**63)
            return generate(scheduler.engine, ids, options, between_passes)
