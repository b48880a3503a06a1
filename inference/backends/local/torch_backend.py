"""The back end that joins an engine to its scheduler, prefix cache and KV budget."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch

from inference.backends.local.engines.base import Engine
from inference.backends.local.engines.rope import longrope_threshold
from inference.backends.local.scheduling.kv_budget import KVBudget
from inference.backends.local.scheduling.prefix_cache import PrefixCache
from inference.backends.local.scheduling.scheduler import Scheduler
from inference.backends.local.transformers_generate import generate
from inference.backends.protocol import (
    Activity,
    BackendInfo,
    Cancel,
    Request,
    Stream,
    unsigned_seed,
)

ChooseEngine = Callable[[], tuple[Engine, list[str]]]  # also returns notices for visitors


class TorchBackend:
    """Runs requests in this process. Once it has started, `submit` is the scheduler's own."""

    def __init__(self, info: BackendInfo, choose_engine: ChooseEngine, cache_bytes: int) -> None:
        """Set up the back end, without an engine yet.

        Choosing an engine runs the model, so the choice is left to `start` or the first request.
        """
        self.info = info
        self.submit = self._start_and_submit
        self._choose_engine = choose_engine
        self._cache_bytes = cache_bytes
        self._scheduler: Scheduler | None = None
        self._start_lock = threading.Lock()
        self._global_rng_lock = threading.Lock()  # transformers' `generate` uses torch's global RNG

    def stop(self) -> None:
        if self._scheduler:
            self._scheduler.stop()

    def start(self) -> Scheduler:
        """Return the scheduler. The first call chooses the engine and builds the scheduler."""
        with self._start_lock:
            if self._scheduler is None:
                engine, notices = self._choose_engine()
                self.info = replace(
                    self.info,
                    engine=engine.name,
                    description=engine.description,
                    dtype=engine.dtype,
                    layer_count=engine.layer_count,
                    notice=" ".join(filter(None, [self.info.notice, *notices])) or None,
                )
                with torch.inference_mode():
                    engine.on_idle()  # settles its memory, before `KVBudget` measures what is free
                # Past this length, LongRoPE changes every position's keys, so none can be reused.
                max_reusable_length = longrope_threshold(engine.module.config.get_text_config())
                prefix_cache = PrefixCache(engine, self._cache_bytes, max_reusable_length)
                budget = KVBudget(engine, self.info.vocabulary_size)
                self._scheduler = Scheduler(engine, prefix_cache, budget)
                self.submit = self._scheduler.submit
            return self._scheduler

    @property
    def scheduler(self) -> Scheduler:
        return self._scheduler or self.start()

    def _start_and_submit(self, request: Request, cancel: Cancel) -> Stream:
        return self.start().submit(request, cancel)

    def activity(self) -> Activity:
        if self._scheduler is None:
            return Activity(sequences=0, tokens_read=0, tokens_written=0)
        return self._scheduler.activity()

    def search(
        self, ids: Sequence[int], seed: int | None, options: dict[str, Any], cancel: Cancel
    ) -> list[list[int]]:
        """Run transformers' `generate` under the model's lock, and return the new ids."""
        scheduler = self.scheduler
        # Offloading and batching both change the module during a pass, so passes must not overlap.
        model_lock = scheduler.model_lock

        def between_passes() -> None:
            model_lock.let_others_in()
            cancel.check()

        counts = (options.get("num_beams"), options["num_return_sequences"])
        # Skip a count that is no integer: it is either unset, or `generate` will refuse it.
        batch_size = max(count for count in counts if isinstance(count, int))
        with (
            # `generate` draws from torch's global RNG, so only one search may run at a time. The
            # model's lock cannot ensure that, because it is given up between passes.
            cancel.holding(self._global_rng_lock),
            model_lock,
            torch.random.fork_rng(enabled=seed is not None),
        ):
            scheduler.budget.check(batch_size * (len(ids) + options["max_new_tokens"]))
            if seed is not None:
                torch.manual_seed(unsigned_seed(seed))
            return generate(scheduler.engine, ids, options, between_passes)
