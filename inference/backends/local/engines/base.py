"""An engine runs a model's layers. This is what loading and the scheduler ask of one."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch

from inference.backends.local.engines.layers import find_blocks
from inference.backends.local.kernels.logit_stats import Reducer
from inference.backends.local.load_plan import LoadPlan
from inference.hub.weight_formats import WeightFormat
from inference.text.tokenizer import Tokenizer


class LoadedModel(NamedTuple):
    plan: LoadPlan
    module: Any  # transformers' own
    tokenizer: Tokenizer
    token_kinds: np.ndarray


@dataclass(frozen=True)
class Chunk:
    """The next tokens of one sequence."""

    cache: Any  # the engine's own memory of `ids[:start]`, which the pass extends
    ids: Sequence[int]  # the whole sequence, as far as it is known
    start: int
    stop: int
    rows: int  # logits are wanted for this many of the chunk's last tokens
    is_last: bool = False  # if so, the sequence can do without its cache after this
    prefix_group: object = None  # chunks with the same one may share their rows, as `rows.py` says

    @property
    def count(self) -> int:
        return self.stop - self.start

    @property
    def is_decode(self) -> bool:
        return self.count == self.rows == 1


class Engine(ABC):
    name: ClassVar[str]  # as in the `engine` setting
    description: ClassVar[str]  # tells visitors how the model is run
    # If so, `build` empties the module, and the engine computes in float32 from its own copy.
    takes_weights: ClassVar[bool] = False
    shares_rows: ClassVar[bool] = False  # if so, it lays out a pass by `PassRows`

    module: Any
    dtype: str  # the number format that results record
    device = torch.device("cpu")
    layer_count: int
    # A pass of this many rows costs little more than one of a single row, and gives each the very
    # same numbers. Drafts fill them, so above 1 the engine must be able to write over its cache.
    cheap_rows = 1

    @classmethod
    @abstractmethod
    def supports(cls, plan: LoadPlan, module: Any) -> bool:
        """Loading asks this of a module that has no weights yet, and again once it has them."""

    @classmethod
    def weight_format(cls, plan: LoadPlan) -> WeightFormat:
        return plan.weights

    @classmethod
    @abstractmethod
    def build(cls, model: LoadedModel) -> Self:
        """Make the engine for a model that it supports."""

    @abstractmethod
    def forward(self, chunks: Sequence[Chunk]) -> torch.Tensor:
        """Give the chunks' wanted logits, one after another, as [rows, vocabulary]."""

    @abstractmethod
    def forward_by_layer(self, chunk: Chunk) -> torch.Tensor:
        """Give the logits that each layer's output leads to, as [layers, rows, vocabulary]."""

    @abstractmethod
    def reduce(self, logits: torch.Tensor, ids: torch.Tensor, alternatives: int) -> torch.Tensor:
        """Give the numbers of each row's token, as the table that `reduction` describes."""

    @abstractmethod
    def new_cache(self, length: int) -> Any:
        """Make an empty cache, with room for `length` tokens."""

    @abstractmethod
    def copy_cache(self, cache: Any, kept: int, length: int) -> Any:
        """Make a new cache that holds the first `kept` tokens of this one."""

    @abstractmethod
    def cache_bytes(self, cache: Any) -> int | None:
        """Count a cache's bytes. Give None for a cache that cannot be copied."""

    def extend_cache(self, cache: Any, length: int) -> Any:
        """Give this cache, or one that takes its place, with room for `length` tokens."""
        return cache

    @property
    def token_bytes(self) -> int:
        """Count the bytes that a token adds to a cache. Ask only after a first pass."""
        return 0

    def spare_bytes(self) -> int:
        """Count the memory that is set aside for caches, but is not in use."""
        return 0

    def at_work(self) -> AbstractContextManager[Any]:
        """Set up the calling thread for a series of passes, and put it back as it was after."""
        return nullcontext()

    def rest(self) -> None:  # noqa: B027
        """No sequence is left, so memory that was set aside may be given back."""


class ModuleEngine(Engine):
    """An engine that calls transformers' own module."""

    @classmethod
    def build(cls, model: LoadedModel) -> Self:
        return cls(model)

    def __init__(self, model: LoadedModel) -> None:
        self.module = module = model.module
        self.device, self.dtype = input_device(module), str(module.dtype).removeprefix("torch.")
        self._reducer = Reducer(model.token_kinds)
        self.blocks = find_blocks(module)
        self.layer_count = len(self.blocks)

    def reduce(self, logits: torch.Tensor, ids: torch.Tensor, alternatives: int) -> torch.Tensor:
        return self._reducer.reduce(logits, ids, alternatives)


def input_device(module: Any) -> torch.device:
    # Offloaded weights are on no device; accelerate moves the input to where they will run.
    return torch.device("cpu") if module.device.type == "meta" else module.device


def has_static_rope(config: Any) -> bool:
    """Some rotary embeddings look at the length of the pass."""
    return not any(kind in str(_rotation(config)) for kind in ("dynamic", "longrope"))


def longrope_threshold(config: Any) -> int:
    """In a longer sequence, LongRoPE (Phi-3) rotates every position otherwise, even the first."""
    if "longrope" not in str(rotation := _rotation(config)):
        return sys.maxsize
    name = "original_max_position_embeddings"
    return rotation.get(name) or getattr(config, name, config.max_position_embeddings)


def _rotation(config: Any) -> Any:
    return getattr(config, "rope_parameters", None) or getattr(config, "rope_scaling", None)


def in_order(
    chunks: Sequence[Chunk], passes: Sequence[Sequence[int]], logits: Sequence[torch.Tensor]
) -> torch.Tensor:
    """Join the logits of passes, each of which took the chunks with these rising indices."""
    if len(passes) == 1:
        return logits[0]
    parts: dict[int, torch.Tensor] = {}
    for members, own in zip(passes, logits, strict=True):
        parts.update(zip(members, own.split([chunks[n].rows for n in members]), strict=True))
    return torch.cat([parts[n] for n in range(len(chunks))])


def only_attends(module: Any) -> bool:
    """Tell whether tokens seem to meet in attention alone. The check at loading decides."""
    kinds = getattr(module.config.get_text_config(), "layer_types", None) or ()
    layers = (layer for block in find_blocks(module) for layer in block.modules())
    return (
        type(module).__module__.startswith("transformers.")
        and not getattr(module, "_is_stateful", False)
        and set(kinds) <= {"full_attention", "sliding_attention"}
        and not any(isinstance(layer, torch.nn.Conv1d) for layer in layers)
    )
