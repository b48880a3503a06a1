"""What a model's publisher says about generating: where a reply ends, and how to sample it."""

import logging
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from inference.errors import InputError
from inference.hub.source import Source
from inference.settings import PUBLISHER_SETTINGS, Sampling, checked
from inference.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from transformers import GenerationConfig

logger = logging.getLogger(__name__)

# A file that asks for sampling leaves out the values that are transformers' own defaults.
TRANSFORMERS_DEFAULTS = {"temperature": 1.0, "top_p": 1.0, "top_k": 50}


def end_ids(
    generation_config: "GenerationConfig | None",
    tokenizer: Tokenizer,
    source: Source,
    vocab_size: int,
) -> frozenset[int]:
    """Return the ids of the tokens that end a reply."""
    declared = getattr(generation_config, "eos_token_id", None)
    if not isinstance(declared, list):
        declared = [declared]
    candidates = [*declared, tokenizer.pretrained.eos_token_id]
    eos_ids = frozenset(index for index in candidates if index is not None and index < vocab_size)
    if source.gguf:
        # A GGUF file names only one end token, and its chat template may end turns with another.
        with suppress(InputError):  # scoring must still work if the chat template fails
            return tokenizer.chat.turn_end_ids(eos_ids)
    return eos_ids


def published_sampling(generation_config: "GenerationConfig | None") -> dict[str, Any]:
    """Return the publisher's sampling settings. An invalid one is logged and left out."""
    stated = generation_config.to_diff_dict() if generation_config else {}
    values = dict(TRANSFORMERS_DEFAULTS) if stated.get("do_sample") else {}
    for name in PUBLISHER_SETTINGS:
        try:
            if stated.get(name) is not None:
                values[name] = checked(name, Sampling.specs()[name].type, stated[name])
        except InputError as error:
            logger.warning("The model's generation_config.json is not followed here: %s", error)
    return values
