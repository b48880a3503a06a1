"""Loading what turns text into ids, which every back end needs."""

import json
from contextlib import suppress
from datetime import date
from typing import Any

import transformers
from transformers import AutoTokenizer, PreTrainedTokenizerFast
from transformers.models.auto.tokenization_auto import get_tokenizer_config

from inference.errors import InputError
from inference.hub.gguf_tokenizer import load_gguf_tokenizer
from inference.hub.source import Source, explained_failures, find_file
from inference.hub.tokenizer_json import find_tokenizer_json, use_tokenizer_json
from inference.settings import LoadOptions
from inference.text.plain_chat import MAKESHIFT, SPEAKERS, Speakers
from inference.text.tokenizer import Tokenizer


def load_tokenizer(options: LoadOptions, source: Source) -> Tokenizer:
    own = tokenizer_source(options, source)
    with explained_failures(options.model if own is source else own.name, own):
        pretrained = load_pretrained(own)
    return wrap_tokenizer(pretrained, options, source)


def wrap_tokenizer(pretrained: Any, options: LoadOptions, source: Source) -> Tokenizer:
    # Without its files, transformers makes one that knows only the special tokens.
    if not pretrained.encode("a", add_special_tokens=False) or len(pretrained) < 10:
        raise InputError(f"{options.model} has no tokenizer; save one beside its weights.")
    if source.is_masked and pretrained.mask_token_id is None:
        raise InputError(f"The tokenizer of {options.model} has no mask token; save its own.")
    # A checkpoint may bring one more row of embeddings, for an added [PAD].
    config = source.config.get_text_config()
    size = config.vocab_size + bool(options.checkpoint)
    bos = getattr(config, "bos_token_id", None)
    tokenizer = Tokenizer(pretrained, size, bos, _speakers(options, pretrained), _date(options))
    try:
        variables = json.loads(options.chat_template_kwargs or "{}")
    except ValueError as error:
        raise InputError(f"`chat_template_kwargs` is not valid JSON ({error}); mend it.") from None
    tokenizer.chat = tokenizer.chat.with_variables(variables)
    return tokenizer


def tokenizer_source(options: LoadOptions, source: Source) -> Source:
    """An adapter saved with a tokenizer was trained with it, and with its chat template."""
    if options.adapter:
        with suppress(Exception):  # most have none, and loading the adapter reports any other fault
            path, commit = find_file(options.adapter, "tokenizer.json", None)
            return Source(
                options.adapter, source.config, commit, source.trust_remote_code, folder=path.parent
            )
    return source


def load_pretrained(source: Source) -> Any:
    if source.gguf_header:
        return load_gguf_tokenizer(source, source.gguf_header)
    # We make Mistral's correction ourselves, so transformers need not warn that it is missing.
    loader, arguments = AutoTokenizer, {"fix_mistral_regex": False, **source.arguments}
    if transformers.__version__.startswith("4."):
        stored = get_tokenizer_config(source.name, revision=source.commit)
        if stored.get("backend") == "tokenizers":  # transformers 5 wrote it, in words of its own
            loader = PreTrainedTokenizerFast
            if isinstance(extra := stored.get("extra_special_tokens"), list):
                arguments |= {"additional_special_tokens": extra, "extra_special_tokens": {}}
    if loader is AutoTokenizer:
        arguments["config"] = source.config  # an adapter has none of its own
    pretrained = loader.from_pretrained(source.name, **arguments)
    if path := find_tokenizer_json(source, pretrained):
        use_tokenizer_json(pretrained, path)
    pretrained.chat_template = pretrained.chat_template or _processors_template(source)
    return pretrained


def _processors_template(source: Source) -> str | None:
    """A model that also sees may keep its chat template in a file of its own."""
    with suppress(Exception):  # most have none
        path, _ = find_file(source.name, "chat_template.json", source.commit)
        return json.loads(path.read_text(encoding="utf-8"))["chat_template"]
    return None


def _date(options: LoadOptions) -> date:
    if options.template_date == "today":
        return date.today()
    try:
        return date.fromisoformat(options.template_date)
    except ValueError:
        why = (
            f"`template_date` cannot be {options.template_date!r:.40}; write 2026-12-31, or today."
        )
        raise InputError(why, "template_date") from None


def _speakers(options: LoadOptions, pretrained: Any) -> Speakers | None:
    """Choose how chats are written. None stands for the model's own chat template."""
    chosen = options.prompt_format
    if chosen == "auto" and "gpt-neoxt-chat" in options.model.lower():
        chosen = "human-bot"
    elif chosen == "auto" and not pretrained.chat_template:
        return MAKESHIFT
    elif chosen == "template" and not pretrained.chat_template:
        raise InputError(f"{options.model} has no chat template; use `prompt_format='plain'`.")
    return SPEAKERS.get(chosen)
