"""From options to a `Model`, on the back end that they ask for."""

import logging
from collections.abc import Callable

from inference.backends.local.loading import load_local, plan_loading
from inference.model import Model
from inference.scoring.windows import window_and_stride
from inference.settings import LoadOptions, ScoreOptions

logger = logging.getLogger(__name__)


def load_model(
    options: LoadOptions, make_room: Callable[[float], None] | None = None, reclaimable: float = 0
) -> Model:
    """Before any weights load, `make_room` is told the most bytes that the model will keep.

    `reclaimable` is the most that it could free.
    """
    if options.vllm_url:
        from inference.backends.vllm.discovery import load_remote  # an Endpoint may lack httpx

        model = Model(*load_remote(options))
    else:
        model = Model(*load_local(options, make_room, reclaimable))
    logger.info("Loaded %s: %s.", model.name, model.info.summary)
    return model


def check_loadable(options: LoadOptions, scoring: ScoreOptions | None = None) -> None:
    """Raise whatever can be known without the weights, so that nobody waits to hear it."""
    if not options.vllm_url:
        context_length = plan_loading(options).context_length
        if scoring:
            window_and_stride(scoring, context_length)
