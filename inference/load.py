"""Makes a `Model` from its options."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from inference.backends.factory import follow_module, load_backend, planned_context_length
from inference.backends.protocol import Cancel, MakeRoom
from inference.errors import InputError
from inference.job import Job
from inference.limits import NO_LIMITS, Limits
from inference.model import Model
from inference.scoring.windows import window_and_stride
from inference.settings import LoadOptions, ScoreOptions

if TYPE_CHECKING:
    import torch
    from transformers import PreTrainedTokenizerBase

logger = logging.getLogger(__name__)

# The only settings that apply to a model in memory.
SETTINGS_IN_MEMORY = {"label", "engine", "prompt_format", "chat_template_kwargs", "template_date"}


def load_model(
    options: LoadOptions, make_room: MakeRoom | None = None, reclaimable: float = 0
) -> Model:
    """Load a model.

    A pool passes `make_room`, which is called with the bytes that the model needs and drops other
    models. `reclaimable` is the most bytes that it could free.
    """
    tokenizer, backend = load_backend(options, make_room, reclaimable)
    backend.info = replace(backend.info, label=options.label)
    model = Model(tokenizer, backend)
    logger.info(f"Loaded {model.name}: {model.info.summary}. {model.info.notice or ''}".rstrip())
    return model


class ModelInMemory(Model):
    """A model that is borrowed from memory.

    Its owner may train it, move it or change its layers between two calls.
    """

    def __init__(
        self,
        module: "torch.nn.Module",
        tokenizer: "PreTrainedTokenizerBase | None",
        settings: Mapping[str, Any],
    ) -> None:
        options = LoadOptions.of(settings)
        if refused := settings.keys() - SETTINGS_IN_MEMORY:
            name = min(refused)
            raise InputError(f"A model in memory is used as it is; leave out `{name}`.", name)
        # `_current()` returns a tokenizer and a back end for the module as it is at that moment.
        self._current = follow_module(module, tokenizer, options)
        super().__init__(*self._current())

    def job(self, cancel: Cancel | None = None, limits: Limits = NO_LIMITS) -> Job:
        """Make a `Job` for the module as it is now, since its owner may have changed it."""
        self.tokenizer, self.backend = self._current()
        self.info = self.backend.info
        return super().job(cancel, limits)


def check_loadable(options: LoadOptions, scoring: ScoreOptions | None = None) -> None:
    """Check the options and the scoring window, as far as possible without loading the weights."""
    context_length = planned_context_length(options)
    if scoring and context_length:
        window_and_stride(scoring, context_length)
