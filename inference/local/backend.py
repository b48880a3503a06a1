from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from inference.backend import BackendInfo, Cancel, Request, Stream
from inference.errors import InputError, first_line
from inference.local.plain import PlainRunner, input_device
from inference.local.reader import Reader
from inference.local.scheduler import Scheduler


class TorchBackend:
    def __init__(self, module: Any, info: BackendInfo, token_kinds: np.ndarray) -> None:
        self.module = module
        self.info = info
        self.scheduler = Scheduler(PlainRunner(module), Reader(token_kinds))

    def submit(self, request: Request, cancel: Cancel) -> Stream:
        return self.scheduler.submit(request, cancel)

    def search(
        self, ids: Sequence[int], seed: int | None, options: dict[str, Any]
    ) -> list[list[int]]:
        # Offloading moves weights about during a pass, so two passes must never overlap.
        with self.scheduler.model_lock, torch.random.fork_rng(enabled=seed is not None):
            if seed is not None:
                torch.manual_seed(seed % 2**63)
            prompt = torch.tensor([ids], device=input_device(self.module))
            try:
                sequences = self.module.generate(
                    prompt, attention_mask=torch.ones_like(prompt), **options
                )
            except Exception as error:
                raise InputError(
                    f"transformers could not generate with these parameters ({first_line(error)}); "
                    "change them."
                ) from error
        return sequences[:, len(ids) :].tolist()
