"""From options to a `Model`, on the back end that they ask for."""

import logging
from collections.abc import Callable

from inference.loading.local import load_local
from inference.model import Model
from inference.settings import LoadOptions

logger = logging.getLogger(__name__)


def load_model(options: LoadOptions, make_room: Callable[[float], None] | None = None) -> Model:
    """Before any weights load, `make_room` is told the most bytes that the model will keep."""
    if options.vllm_url:
        from inference.loading.vllm import load_remote  # an Endpoint may lack httpx

        model = load_remote(options)
    else:
        model = load_local(options, make_room)
    logger.info("Loaded %s: %s.", model.name, model.info.summary)
    return model
