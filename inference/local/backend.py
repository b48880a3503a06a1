"""The torch back end."""

import threading
import time
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import torch

from inference.backend import Activity, BackendInfo, Cancel, Request, Stream
from inference.errors import InputError, first_line
from inference.local.plain import input_device
from inference.local.scheduler import Scheduler


class TorchBackend:
    def __init__(
        self, info: BackendInfo, scheduler: Scheduler, get_module: Callable[[], Any]
    ) -> None:
        self.info = info
        self.scheduler = scheduler
        self._get_module = get_module
        self._searching = threading.Lock()  # `generate` draws from the one global generator

    @cached_property
    def module(self) -> Any:
        """The transformers model. Beside the tuned engine it is loaded only if `search` is used."""
        return self._get_module()

    def submit(self, request: Request, cancel: Cancel) -> Stream:
        return self.scheduler.submit(request, cancel)

    def activity(self) -> Activity:
        return self.scheduler.activity()

    def search(
        self, ids: Sequence[int], seed: int | None, options: dict[str, Any], cancel: Cancel
    ) -> list[list[int]]:
        # Offloading and batching both change the module during a pass, so passes must not overlap.
        lock = self.scheduler.model_lock

        def between_passes(sequences: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
            lock.release()
            time.sleep(0.001)  # lets the scheduler take a step
            lock.acquire()
            return torch.full(sequences.shape[:1], cancel.is_set(), device=sequences.device)

        options = {**options, "stopping_criteria": [between_passes]}
        with self._searching:
            module = self.module  # it may have to load, which must hold up nobody else
        with self._searching, lock, torch.random.fork_rng(enabled=seed is not None):
            if seed is not None:
                torch.manual_seed(seed % 2**63)
            prompt = torch.tensor([ids], device=input_device(module))
            try:
                sequences = module.generate(
                    prompt, attention_mask=torch.ones_like(prompt), **options
                )
            except Exception as error:
                raise InputError(
                    f"transformers could not generate with these parameters ({first_line(error)}); "
                    "change them."
                ) from error
        return sequences[:, len(ids) :].tolist()
