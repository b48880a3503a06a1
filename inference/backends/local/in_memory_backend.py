"""A back end for a model that its owner has in memory, and may go on changing.

It runs a twin of the model: a copy of the module's layers that shares the weight tensors.
"""

import threading
from dataclasses import replace

import torch
from transformers import PreTrainedTokenizerBase

from inference.backends.local.engines.base import input_device
from inference.backends.local.engines.selection import Selection, engines_for
from inference.backends.local.hardware import choose_precision
from inference.backends.local.load_plan import LoadPlan
from inference.backends.local.loading import context_length_of, start_backend
from inference.backends.local.model_lock import lock_for
from inference.backends.local.torch_backend import TorchBackend
from inference.hub import in_memory
from inference.hub.tokenizer_files import wrap_tokenizer
from inference.hub.weight_formats import format_of
from inference.settings import LoadOptions
from inference.text.tokenizer import Tokenizer


class InMemoryBackend:
    """Runs a twin of a model: a copy that shares its weight tensors, and so sees each update."""

    def __init__(
        self, model: object, pretrained_tokenizer: PreTrainedTokenizerBase, options: LoadOptions
    ) -> None:
        self._module = in_memory.language_model_in(model)
        self._pretrained_tokenizer = in_memory.copy_tokenizer(pretrained_tokenizer)
        # Nothing tells when an optimizer has written to the weights, so no KV cache may be reused.
        self._options = replace(options, cache_mb=0)
        self._lock = threading.Lock()
        # The back end is rebuilt whenever this fingerprint of the layers changes.
        self._fingerprint = in_memory.structure_of(self._module)
        self._tokenizer_and_backend = self._start()

    def current(self) -> tuple[Tokenizer, TorchBackend]:
        """Return the tokenizer and the back end, rebuilt if the module's structure has changed."""
        with self._lock:
            fingerprint = in_memory.structure_of(self._module)
            if fingerprint != self._fingerprint:
                self._tokenizer_and_backend = self._start()
                self._fingerprint = fingerprint
            return self._tokenizer_and_backend

    def _start(self) -> tuple[Tokenizer, TorchBackend]:
        """Start a back end on a new copy of the module's layers, which shares the weights."""
        plan = self._plan()
        tokenizer = wrap_tokenizer(self._pretrained_tokenizer, plan.options, plan.source)
        twin = in_memory.twin_of(self._module, plan.dtype)
        # Restore torch's RNG state afterwards, or the owner's training would get other dropout.
        with lock_for(plan.device), torch.random.fork_rng(devices=[]):
            selection = Selection(plan, engines_for(plan, twin), load=lambda _weight_format: twin)
            backend = start_backend(plan, tokenizer, selection)
        backend.info = replace(backend.info, label=plan.options.label)
        return tokenizer, backend

    def _plan(self) -> LoadPlan:
        """Return a `LoadPlan` that describes the module as it is, though nothing is loaded."""
        source = in_memory.source_of(self._module)
        precision = choose_precision("auto", source)
        return LoadPlan(
            options=replace(self._options, model=source.name),
            source=source,
            device=input_device(self._module),
            quantize=source.quantization,
            precision=precision,
            dtype=torch.float32 if precision == "exact" else self._module.dtype,
            context_length=context_length_of(source.config.get_text_config()),
            lossless_format=format_of(self._module.parameters()),
        )
