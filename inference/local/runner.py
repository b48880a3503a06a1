"""What the scheduler asks of whatever runs the model's layers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch


@dataclass(frozen=True)
class Piece:
    """The next tokens of one sequence."""

    cache: Any  # the runner's own memory of `ids[:start]`, which the pass extends
    ids: Sequence[int]  # the whole sequence, as far as it is known
    start: int
    stop: int
    rows: int  # logits are wanted for this many of the piece's last tokens


class Runner(Protocol):
    def new_cache(self, length: int) -> Any:
        """An empty cache, with room for `length` tokens."""
        ...

    def forward(self, pieces: Sequence[Piece]) -> torch.Tensor:
        """The pieces' wanted logits, one after another: [rows, vocabulary]."""
        ...
