"""Loading a model's tokenizer and its chat format, which every back end needs."""

import json
from contextlib import suppress
from datetime import date
from typing import TYPE_CHECKING

import transformers
from transformers import AutoTokenizer, PreTrainedTokenizerFast
from transformers.models.auto.tokenization_auto import get_tokenizer_config

from inference.errors import InputError
from inference.hub.gguf_tokenizer import load_gguf_tokenizer
from inference.hub.source import Source, explained_failures, find_file
from inference.hub.tokenizer_json import find_tokenizer_json, use_tokenizer_json
from inference.settings import LoadOptions
from inference.text.plain_chat import FALLBACK_SPEAKERS, SPEAKERS, Speakers
from inference.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


MIN_VOCABULARY_SIZE = 10


def load_tokenizer(options: LoadOptions, source: Source) -> Tokenizer:
    """Load the model's tokenizer, or its adapter's if that has one."""
    origin = tokenizer_source(options, source)
    # A message names the model as the user did. For a GGUF file, `source.name` is its folder.
    name = options.model if origin is source else origin.name
    with explained_failures(name, origin):
        pretrained = load_pretrained(origin)
    return wrap_tokenizer(pretrained, options, source)


def wrap_tokenizer(
    pretrained: "PreTrainedTokenizerBase", options: LoadOptions, source: Source
) -> Tokenizer:
    """Check a transformers tokenizer, and wrap it with the chat format that the options choose."""
    # Without its files, transformers makes one that knows only the special tokens.
    can_encode = bool(pretrained.encode("a", add_special_tokens=False))
    if not can_encode or len(pretrained) < MIN_VOCABULARY_SIZE:
        raise InputError(f"{options.model} has no tokenizer; save one beside its weights.")
    if source.is_masked and pretrained.mask_token_id is None:
        raise InputError(f"The tokenizer of {options.model} has no mask token; save its own.")
    config = source.config.get_text_config()
    vocab_size = config.vocab_size
    if options.checkpoint:
        vocab_size += 1  # it may bring one more row of embeddings, for an added [PAD]
    bos_id = getattr(config, "bos_token_id", None)
    tokenizer = Tokenizer(
        pretrained, vocab_size, bos_id, _speakers(options, pretrained), _template_date(options)
    )
    try:
        variables = json.loads(options.chat_template_kwargs or "{}")
    except ValueError as error:
        raise InputError(f"`chat_template_kwargs` is not valid JSON ({error}); mend it.") from None
    tokenizer.chat = tokenizer.chat.with_variables(variables)
    return tokenizer


def tokenizer_source(options: LoadOptions, source: Source) -> Source:
    """Return where the tokenizer comes from: the adapter if it has one, or else the model.

    An adapter saved with a tokenizer was trained with it, and with its chat template.
    """
    if options.adapter:
        with suppress(Exception):  # most have none, and loading the adapter reports any other fault
            path, commit = find_file(options.adapter, "tokenizer.json", revision=None)
            return Source(
                options.adapter, source.config, commit, source.trust_remote_code, folder=path.parent
            )
    return source


def load_pretrained(source: Source) -> "PreTrainedTokenizerBase":
    """Load a transformers tokenizer that gives the ids that the model's own files define."""
    if source.gguf_header:
        return load_gguf_tokenizer(source, source.gguf_header)
    pretrained = _load_with_transformers(source)
    if path := find_tokenizer_json(source, pretrained):
        use_tokenizer_json(pretrained, path)
    pretrained.chat_template = pretrained.chat_template or _processor_template(source)
    return pretrained


def _load_with_transformers(source: Source) -> "PreTrainedTokenizerBase":
    """Call `from_pretrained`, in a way that also lets transformers 4 read what 5 has saved."""
    # We make Mistral's correction ourselves, so transformers need not warn that it is missing.
    arguments = {"fix_mistral_regex": False, **source.arguments}
    if transformers.__version__.startswith("4."):
        stored = get_tokenizer_config(source.name, revision=source.commit)
        if stored.get("backend") == "tokenizers":  # transformers 5 wrote it, with other keys
            extra_tokens = stored.get("extra_special_tokens")
            if isinstance(extra_tokens, list):  # transformers 4 takes only a dict by this name
                arguments |= {"additional_special_tokens": extra_tokens, "extra_special_tokens": {}}
            return PreTrainedTokenizerFast.from_pretrained(source.name, **arguments)
    # The config is passed because an adapter has none of its own.
    return AutoTokenizer.from_pretrained(source.name, config=source.config, **arguments)


def _processor_template(source: Source) -> str | None:
    """Return the template in chat_template.json, where a multimodal model may keep it."""
    with suppress(Exception):  # most have none
        path, _ = find_file(source.name, "chat_template.json", source.commit)
        return json.loads(path.read_text(encoding="utf-8"))["chat_template"]
    return None


def _template_date(options: LoadOptions) -> date:
    if options.template_date == "today":
        return date.today()
    try:
        return date.fromisoformat(options.template_date)
    except ValueError:
        message = (
            f"`template_date` cannot be {options.template_date!r:.40}; write 2026-12-31, or today."
        )
        raise InputError(message, "template_date") from None


def _speakers(options: LoadOptions, pretrained: "PreTrainedTokenizerBase") -> Speakers | None:
    """Return the speakers' labels for a plain-text chat, or None to use the chat template."""
    prompt_format = options.prompt_format
    if prompt_format == "auto" and "gpt-neoxt-chat" in options.model.lower():
        prompt_format = "human-bot"  # the format that GPT-NeoXT-Chat was trained on
    elif prompt_format == "auto" and not pretrained.chat_template:
        return FALLBACK_SPEAKERS
    elif prompt_format == "template" and not pretrained.chat_template:
        raise InputError(f"{options.model} has no chat template; use `prompt_format='plain'`.")
    return SPEAKERS.get(prompt_format)  # None for "auto" and "template"
