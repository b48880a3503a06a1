"""The memory that the KV caches of one model's requests may take."""

from dataclasses import dataclass

import torch

from inference.backends.local import memory
from inference.backends.local.memory import in_gigabytes
from inference.errors import ModelFault

SHARE_OF_FREE = 0.5  # the rest is for each pass's own tensors, and for other models' requests


@dataclass(frozen=True)
class CacheBudget:
    device: torch.device
    token_bytes: int

    def capacity(self, held: int) -> float:
        """Bytes for all the caches together, of which they hold `held` already."""
        return SHARE_OF_FREE * (memory.free_memory(self.device) + held)

    def check(self, tokens: int, held: int = 0) -> None:
        """When main memory runs out, the system kills the process without a word."""
        needed, free = tokens * self.token_bytes, memory.free_memory(self.device) + held
        if needed > free:
            raise ModelFault(
                f"The model would run out of memory: {tokens:,} tokens need "
                f"{in_gigabytes(needed)}, and {in_gigabytes(free)} is free; use a shorter text, "
                "a smaller window or a smaller model."
            )
