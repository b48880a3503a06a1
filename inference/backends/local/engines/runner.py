"""What the scheduler asks of whatever runs the model's layers."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch

from inference.backends.protocol import Readings


@dataclass(frozen=True)
class Chunk:
    """The next tokens of one sequence."""

    cache: Any  # the runner's own memory of `ids[:start]`, which the pass extends
    ids: Sequence[int]  # the whole sequence, as far as it is known
    start: int
    stop: int
    rows: int  # logits are wanted for this many of the chunk's last tokens


class Runner(Protocol):
    def new_cache(self, length: int) -> Any:
        """An empty cache, with room for `length` tokens."""
        ...

    def forward(self, chunks: Sequence[Chunk]) -> torch.Tensor:
        """The chunks' wanted logits, one after another: [rows, vocabulary]."""
        ...

    def copy_cache(self, cache: Any, kept: int, length: int) -> Any:
        """A new cache that holds the first `kept` tokens of this one."""
        ...

    def extend_cache(self, cache: Any, length: int) -> Any:
        """This cache, or one that takes its place, with room for `length` tokens."""
        ...

    def cache_bytes(self, cache: Any) -> int | None:
        """None for a cache that cannot be copied."""
        ...

    @property
    def read(self) -> Callable[[torch.Tensor, torch.Tensor, int], Readings]:
        """Gives the numbers of rows of logits, from the id at each and a count of alternatives."""
        ...


def has_fixed_rotation(config: Any) -> bool:
    """Some rotary embeddings change with the length of the pass, so they cannot share one."""
    return not any(kind in str(_rotation(config)) for kind in ("dynamic", "longrope"))


def short_rotation_length(config: Any) -> int:
    """In a longer sequence, LongRoPE (Phi-3) rotates every position otherwise, even the first."""
    if "longrope" not in str(rotation := _rotation(config)):
        return sys.maxsize
    name = "original_max_position_embeddings"
    return rotation.get(name) or getattr(config, name, config.max_position_embeddings)


def _rotation(config: Any) -> Any:
    return getattr(config, "rope_parameters", None) or getattr(config, "rope_scaling", None)


def lay_end_to_end(chunks: Sequence[Chunk]) -> tuple[list[int], list[int], list[int]]:
    """The rows of one shared pass: their ids, their positions, and which ones want logits."""
    ids: list[int] = []
    positions: list[int] = []
    wanted: list[int] = []
    for chunk in chunks:
        ids += chunk.ids[chunk.start : chunk.stop]
        positions += range(chunk.start, chunk.stop)
        wanted += range(len(ids) - chunk.rows, len(ids))
    return ids, positions, wanted


def to_device(numbers: Sequence[int], device: torch.device) -> torch.Tensor:
    # Only CUDA can be trusted to copy from a temporary tensor without the host waiting for it.
    return torch.tensor(numbers, dtype=torch.long).to(device, non_blocking=device.type == "cuda")
