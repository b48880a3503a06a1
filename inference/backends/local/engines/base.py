"""The interface of an engine, which runs a model's layers for loading and the scheduler."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from transformers import PreTrainedModel

from inference.backends.local.engines.layers import find_blocks
from inference.backends.local.kernels.logit_stats import Reducer
from inference.backends.local.load_plan import LoadPlan
from inference.hub.weight_formats import WeightFormat
from inference.text.tokenizer import Tokenizer

KVCache = Any  # one sequence's keys and values, in a form that only its engine knows


class LoadedModel(NamedTuple):
    """All that an engine is built from."""

    plan: LoadPlan
    module: PreTrainedModel
    tokenizer: Tokenizer
    token_kinds: np.ndarray  # [vocabulary], the `TokenKind` of each token


@dataclass(frozen=True)
class Chunk:
    """The tokens `ids[start:stop]` of one sequence, which a forward pass is to read."""

    cache: KVCache  # holds `ids[:start]`, which the pass extends
    ids: Sequence[int]  # the whole sequence, as far as it is known
    start: int
    stop: int
    logits_to_keep: int  # how many of the chunk's last tokens get logits
    is_last: bool = False  # if so, the sequence does not need its cache after this pass
    prefix_group: object = None  # chunks with the same one may share rows; see `PassRows`

    @property
    def count(self) -> int:
        """The number of tokens."""
        return self.stop - self.start

    @property
    def is_decode(self) -> bool:
        """Whether it is a single token that gets logits."""
        return self.count == self.logits_to_keep == 1


class Engine(ABC):
    """Runs forward passes on chunks of sequences, and manages their KV caches."""

    name: ClassVar[str]  # as in the `engine` setting
    description: ClassVar[str]  # tells visitors how the model is run
    # If true, `build` moves the weights out of the module, into the engine's own format.
    moves_weights_out: ClassVar[bool] = False
    shares_prefixes_in_pass: ClassVar[bool] = False  # if so, it lays out a pass by `PassRows`

    module: PreTrainedModel
    dtype: str  # the number format that results record
    device = torch.device("cpu")
    layer_count: int  # of the layers that `forward_by_layer` reports, or 0 if it cannot be used
    # A pass of this many tokens costs little more than a pass of one, and gives the same numbers.
    # Speculative drafts fill the spare rows, so above 1 the engine must be able to overwrite a
    # rejected draft in its cache.
    cheap_rows = 1

    @classmethod
    @abstractmethod
    def supports(cls, plan: LoadPlan, module: PreTrainedModel) -> bool:
        """Tell whether this engine can run a model.

        Loading asks this of a module that has no weights yet, and again once it has them.
        """

    @classmethod
    def weight_format(cls, plan: LoadPlan) -> WeightFormat:
        """Return the format in which transformers is to load the weights for this engine."""
        return plan.weights

    @classmethod
    @abstractmethod
    def build(cls, model: LoadedModel) -> Self:
        """Make the engine for a model that it supports."""

    @abstractmethod
    def forward(self, chunks: Sequence[Chunk]) -> torch.Tensor:
        """Run the chunks, and return their logits, concatenated as [rows, vocabulary]."""

    @abstractmethod
    def forward_by_layer(self, chunk: Chunk) -> torch.Tensor:
        """Apply the LM head to each layer's output, and return [layers, rows, vocabulary]."""

    @abstractmethod
    def reduce(self, logits: torch.Tensor, ids: torch.Tensor, alternatives: int) -> torch.Tensor:
        """Reduce each row of logits to the stats of its token in `ids`, as in `stats_table`."""

    @abstractmethod
    def new_cache(self, capacity: int) -> KVCache:
        """Make an empty cache, that can hold `capacity` tokens."""

    @abstractmethod
    def copy_cache(self, cache: KVCache, prefix_length: int, capacity: int) -> KVCache:
        """Make a new cache that holds the first `prefix_length` tokens of this one."""

    @abstractmethod
    def cache_bytes(self, cache: KVCache) -> int | None:
        """Count a cache's bytes. Return None for a cache that cannot be copied."""

    def extend_cache(self, cache: KVCache, capacity: int) -> KVCache:
        """Return this cache, or a replacement for it, that can hold `capacity` tokens."""
        return cache

    @property
    def token_bytes(self) -> int:
        """The bytes that each token adds to a KV cache. An engine with a cache overrides this 0.

        The value is valid only after a first pass, which may create the cache's tensors.
        """
        return 0

    def spare_bytes(self) -> int:
        """Count the memory that is set aside for caches, but is not in use."""
        return 0

    def forward_context(self) -> AbstractContextManager[object]:
        """Return a context that sets up the calling thread for a series of passes."""
        return nullcontext()

    def on_idle(self) -> None:  # noqa: B027
        """Release or prepare memory, at a time when no sequence is running."""


class ModuleEngine(Engine):
    """An engine that calls transformers' own module."""

    @classmethod
    def build(cls, model: LoadedModel) -> Self:
        return cls(model)

    def __init__(self, model: LoadedModel) -> None:
        module = model.module
        self.module = module
        self.device = input_device(module)
        self.dtype = str(module.dtype).removeprefix("torch.")
        self._reducer = Reducer(model.token_kinds)
        self.blocks = find_blocks(module)
        self.layer_count = len(self.blocks)

    def reduce(self, logits: torch.Tensor, ids: torch.Tensor, alternatives: int) -> torch.Tensor:
        return self._reducer.reduce(logits, ids, alternatives)


def input_device(module: PreTrainedModel) -> torch.device:
    """Return the device on which a module takes its input ids."""
    # Offloaded weights are on no device; accelerate moves the input to where they will run.
    return torch.device("cpu") if module.device.type == "meta" else module.device


def join_in_chunk_order(
    chunks: Sequence[Chunk], passes: Sequence[Sequence[int]], logits: Sequence[torch.Tensor]
) -> torch.Tensor:
    """Join the logits of several passes, in the order of `chunks`.

    For each pass, `passes` lists the indices of its chunks, in rising order.
    """
    if len(passes) == 1:
        return logits[0]
    chunk_logits: dict[int, torch.Tensor] = {}
    for indices, pass_logits in zip(passes, logits, strict=True):
        parts = pass_logits.split([chunks[index].logits_to_keep for index in indices])
        chunk_logits.update(zip(indices, parts, strict=True))
    return torch.cat([chunk_logits[index] for index in range(len(chunks))])


def is_attention_only(module: PreTrainedModel) -> bool:
    """Tell whether a model seems to mix its tokens by attention alone.

    A recurrent state or a convolution would mix them too. `SelfCheck` catches a wrong guess.
    """
    layer_types = getattr(module.config.get_text_config(), "layer_types", None) or ()
    layers = (layer for block in find_blocks(module) for layer in block.modules())
    return (
        type(module).__module__.startswith("transformers.")
        and not getattr(module, "_is_stateful", False)
        and set(layer_types) <= {"full_attention", "sliding_attention"}
        and not any(isinstance(layer, torch.nn.Conv1d) for layer in layers)
    )
