"""Runs any model through its own `forward`, one sequence at a time."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from inference.local.runner import Piece

CACHE_ARGUMENTS = ("cache", "past_key_values")  # transformers 5 and 4


@dataclass
class PlainCache:
    state: Any = None


class PlainRunner:
    """Logits come from the model's own head, so any capping or scaling of them is applied."""

    def __init__(self, module: Any) -> None:
        self._module = module
        parameters = inspect.signature(module.forward).parameters
        self._keeps_logits = "logits_to_keep" in parameters
        self._cache_argument = next((name for name in CACHE_ARGUMENTS if name in parameters), None)
        # In transformers 4 this kind of cache is sized by the first pass, and cannot grow.
        self._cache_is_fixed = self._cache_argument == "past_key_values" and (
            module.generation_config.cache_implementation == "hybrid"
            or getattr(module.config, "cache_implementation", None) == "hybrid"
        )

    def new_cache(self) -> PlainCache:
        return PlainCache()

    def forward(self, pieces: Sequence[Piece]) -> torch.Tensor:
        logits = [self._forward(piece) for piece in pieces]
        return logits[0] if len(logits) == 1 else torch.cat(logits)

    def _forward(self, piece: Piece) -> torch.Tensor:
        arguments: dict[str, Any] = {}
        if self._keeps_logits:
            arguments["logits_to_keep"] = max(piece.rows, 1)
        cache_argument = None if self._cache_is_fixed else self._cache_argument
        if cache_argument:
            arguments |= {cache_argument: piece.cache.state, "use_cache": True}
        # A model without a cache reads the sequence again from its beginning.
        start = 0 if piece.cache.state is None else piece.start
        ids = torch.tensor([piece.ids[start : piece.stop]], device=self._module.device)
        output = self._module(input_ids=ids, **arguments)
        if cache_argument:
            piece.cache.state = output.get(cache_argument)
        logits = output.logits[0]
        return logits[len(logits) - piece.rows :]
