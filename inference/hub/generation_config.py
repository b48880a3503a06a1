"""What a model's publisher says about generating: where a reply ends, and how to sample it."""

import logging
from contextlib import suppress
from typing import Any

from inference.errors import InputError
from inference.hub.source import Source
from inference.settings import PUBLISHED, Sampling, checked
from inference.text.tokenizer import Tokenizer

logger = logging.getLogger(__name__)

# A file that asks for sampling leaves out the values that are transformers' own defaults.
LEFT_OUT = {"temperature": 1.0, "top_p": 1.0, "top_k": 50}


def end_ids(
    generation_config: Any, tokenizer: Tokenizer, source: Source, size: int
) -> frozenset[int]:
    declared = getattr(generation_config, "eos_token_id", None)
    ids = [*(declared if isinstance(declared, list) else [declared])]
    ids.append(tokenizer.pretrained.eos_token_id)
    known = frozenset(index for index in ids if index is not None and index < size)
    if source.gguf:  # it names one end token, which need not be the one that ends a turn
        with suppress(InputError):  # a template that cannot chat is no reason not to score
            return tokenizer.chat.closers(known)
    return known


def published_sampling(generation_config: Any) -> dict[str, Any]:
    stated = generation_config.to_diff_dict() if generation_config else {}
    values = dict(LEFT_OUT) if stated.get("do_sample") else {}
    for name in PUBLISHED:
        try:
            if stated.get(name) is not None:
                values[name] = checked(name, Sampling.specs()[name].type, stated[name])
        except InputError as error:
            logger.warning("The model's generation_config.json is not followed here: %s", error)
    return values
