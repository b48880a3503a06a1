"""Makes a `Model` from its options."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from inference.backends.factory import follow_module, load_backend, planned_context_length
from inference.backends.protocol import Cancel, MakeRoom
from inference.errors import InputError
from inference.job import Job
from inference.limits import NO_LIMITS, Limits
from inference.model import Model
from inference.scoring.windows import window_and_stride
from inference.settings import LoadOptions, ScoreOptions

logger = logging.getLogger(__name__)

SETTINGS_IN_MEMORY = {"label", "engine", "prompt_format", "chat_template_kwargs", "template_date"}


def load_model(
    options: LoadOptions, make_room: MakeRoom | None = None, reclaimable: float = 0
) -> Model:
    """Load a model. `reclaimable` is the most bytes that `make_room` could free for it."""
    tokenizer, backend = load_backend(options, make_room, reclaimable)
    backend.info = replace(backend.info, label=options.label)
    model = Model(tokenizer, backend)
    logger.info(f"Loaded {model.name}: {model.info.summary}. {model.info.notice or ''}".rstrip())
    return model


class ModelInMemory(Model):
    """A model whose owner may train it, move it or change its layers between two calls."""

    def __init__(self, module: Any, tokenizer: Any, given: Mapping[str, Any]) -> None:
        options = LoadOptions.of(given)
        for name in given.keys() - SETTINGS_IN_MEMORY:
            raise InputError(f"A model in memory is used as it is; leave out `{name}`.", name)
        self._current = follow_module(module, tokenizer, options)
        super().__init__(*self._current())

    def job(self, cancel: Cancel | None = None, limits: Limits = NO_LIMITS) -> Job:
        self.tokenizer, self.backend = self._current()
        self.info = self.backend.info
        return super().job(cancel, limits)


def check_loadable(options: LoadOptions, scoring: ScoreOptions | None = None) -> None:
    """Raise whatever can be known without the weights, so that nobody waits to hear it."""
    context_length = planned_context_length(options)
    if scoring and context_length:
        window_and_stride(scoring, context_length)
