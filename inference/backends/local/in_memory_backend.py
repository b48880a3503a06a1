"""A back end for a model that its owner has in memory, and may go on changing."""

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
    """Runs a twin of the module, which shares its weights and so follows its training."""

    def __init__(
        self, model: object, pretrained_tokenizer: PreTrainedTokenizerBase, options: LoadOptions
    ) -> None:
        self._module = in_memory.language_model_in(model)
        self._pretrained_tokenizer = in_memory.copy_tokenizer(pretrained_tokenizer)
        # Nothing tells when an optimizer has written to the weights, so no KV cache may be reused.
        self._options = replace(options, cache_mb=0)
        self._lock = threading.Lock()
        self._structure = in_memory.structure_of(self._module)
        self._current = self._start()

    def current(self) -> tuple[Tokenizer, TorchBackend]:
        """Return the tokenizer and the back end, anew if more than the weights has changed."""
        with self._lock:
            structure = in_memory.structure_of(self._module)
            if structure != self._structure:
                self._current = self._start()
                self._structure = structure
            return self._current

    def _start(self) -> tuple[Tokenizer, TorchBackend]:
        plan = self._plan()
        tokenizer = wrap_tokenizer(self._pretrained_tokenizer, plan.options, plan.source)
        twin = in_memory.twin_of(self._module, plan.dtype)
        # The owner's random numbers must stay as they were, or their dropout would differ.
        with lock_for(plan.device), torch.random.fork_rng(devices=[]):
            selection = Selection(plan, engines_for(plan, twin), lambda _: twin)
            backend = start_backend(plan, tokenizer, selection)
        backend.info = replace(backend.info, label=plan.options.label)
        return tokenizer, backend

    def _plan(self) -> LoadPlan:
        """Describe the module as it is, in place of the plan that loading from files would make."""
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
            published=format_of(self._module.parameters()),
        )
