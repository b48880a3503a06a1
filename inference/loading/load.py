"""Putting a model's parts together."""

import logging
from typing import Any

from transformers import AutoConfig, AutoTokenizer

from inference.backend import BackendInfo
from inference.errors import InputError
from inference.loading.hardware import choose_device, choose_dtype, choose_precision
from inference.loading.source import explained_failures, find_file
from inference.loading.weights import DTYPE_ARGUMENT, check_causal, load_weights
from inference.local.backend import TorchBackend
from inference.model import Model
from inference.settings import LARGEST_DEFAULT_WINDOW, LoadOptions
from inference.text.chat import PLAIN, ChatFormat
from inference.text.tokenizer import Tokenizer

logger = logging.getLogger(__name__)

CONTEXT_ATTRIBUTES = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length")


def load_model(options: LoadOptions) -> Model:
    name = options.model
    device = choose_device(options.device)
    precision = choose_precision(options, device)
    with explained_failures(name):
        # Every file is then taken from this one commit, which results record.
        _, commit = find_file(name, "config.json", options.revision)
        source = {"revision": commit, "trust_remote_code": options.trust_remote_code}
        config = AutoConfig.from_pretrained(name, **source)
        check_causal(name, config)
        pretrained = AutoTokenizer.from_pretrained(name, **source)
        if not pretrained.encode("a", add_special_tokens=False) or len(pretrained) < 10:
            raise InputError(f"{name} has no tokenizer; save one beside its weights.")
        dtype = choose_dtype(precision, device, getattr(config, DTYPE_ARGUMENT, None))
        module = load_weights(options, config, commit, device, dtype)
    text_config = module.config.get_text_config()
    info = BackendInfo(
        name="torch",
        revision=commit,
        device=device.type,
        precision=precision,
        dtype=str(dtype).removeprefix("torch."),
        quantize=None,
        context_length=_context_length(text_config),
        vocabulary_size=text_config.vocab_size,
        end_ids=_end_ids(module, pretrained, text_config.vocab_size),
    )
    tokenizer = Tokenizer(pretrained, info.vocabulary_size)
    backend = TorchBackend(module, info, tokenizer.vocabulary.kinds(info.end_ids))
    logger.info("Loaded %s: %s, %s (%s).", name, info.device, info.precision, info.dtype)
    chat_format = ChatFormat(tokenizer, None if pretrained.chat_template else PLAIN)
    return Model(name, backend, tokenizer, chat_format)


def _context_length(config: Any) -> int:
    lengths = (getattr(config, attribute, None) for attribute in CONTEXT_ATTRIBUTES)
    # Models without position embeddings (BLOOM, Mamba) state no limit.
    return next((n for n in lengths if isinstance(n, int) and n > 0), LARGEST_DEFAULT_WINDOW)


def _end_ids(module: Any, pretrained: Any, vocabulary_size: int) -> frozenset[int]:
    declared = getattr(module.generation_config, "eos_token_id", None)
    ids = [*(declared if isinstance(declared, list) else [declared]), pretrained.eos_token_id]
    return frozenset(index for index in ids if index is not None and index < vocabulary_size)
