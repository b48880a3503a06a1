"""Makes a `Model` from its options."""

import logging
from dataclasses import replace

from inference.backends.choosing import load_backend, planned_context_length
from inference.backends.protocol import MakeRoom
from inference.model import Model
from inference.scoring.windows import window_and_stride
from inference.settings import LoadOptions, ScoreOptions

logger = logging.getLogger(__name__)


def load_model(
    options: LoadOptions, make_room: MakeRoom | None = None, reclaimable: float = 0
) -> Model:
    """Load a model. `reclaimable` is the most bytes that `make_room` could free for it."""
    tokenizer, backend = load_backend(options, make_room, reclaimable)
    backend.info = replace(backend.info, label=options.label)
    model = Model(tokenizer, backend)
    logger.info(f"Loaded {model.name}: {model.info.summary}. {model.info.notice or ''}".rstrip())
    return model


def check_loadable(options: LoadOptions, scoring: ScoreOptions | None = None) -> None:
    """Raise whatever can be known without the weights, so that nobody waits to hear it."""
    context_length = planned_context_length(options)
    if scoring and context_length:
        window_and_stride(scoring, context_length)
