"""Putting a model's parts together."""

import logging
from typing import Any

import torch
from transformers import AutoTokenizer

from inference.backend import BackendInfo
from inference.errors import InputError
from inference.loading.engines import build_runner, choose_engine, dtype_for_kernels, start_kernels
from inference.loading.hardware import choose_device, choose_dtype, choose_precision, free_memory
from inference.loading.source import Source, explained_failures, find_source
from inference.loading.weights import DTYPE_ARGUMENT, load_weights, weight_bytes
from inference.local.backend import TorchBackend
from inference.local.scheduler import Scheduler
from inference.model import Model
from inference.settings import LARGEST_DEFAULT_WINDOW, LoadOptions
from inference.text.chat import SPEAKERS, ChatFormat, Speakers
from inference.text.tokenizer import Tokenizer

logger = logging.getLogger(__name__)

BUDGET_SHARE = 0.7
CONTEXT_ATTRIBUTES = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length")


def load_model(options: LoadOptions) -> Model:
    name = options.model
    device = choose_device(options.device)
    source = find_source(options)
    quantize = source.quantization or options.quantize
    precision = choose_precision(options.precision, device, quantize)
    dtype = choose_dtype(precision, device, getattr(source.config, DTYPE_ARGUMENT, None))

    def load_module(dtype: torch.dtype = dtype) -> Any:
        with explained_failures(name):
            return load_weights(options, source, device, dtype)

    pretrained = _load_tokenizer(name, source)
    speakers = _speakers(options, pretrained)
    team = start_kernels(options, source, device)
    module = load_module(dtype_for_kernels(options, source) if team else dtype)
    engine = choose_engine(options, module, team, precision, quantize)
    tuned_dtype = "bfloat16" if precision == "fast" else "float32"
    text_config = module.config.get_text_config()
    info = BackendInfo(
        name="torch",
        revision=source.commit,
        adapter=options.adapter,
        checkpoint=options.checkpoint,
        device=device.type,
        engine=engine,
        precision=precision,
        dtype=tuned_dtype if engine == "tuned" else str(module.dtype).removeprefix("torch."),
        quantize=quantize,
        context_length=_context_length(text_config),
        vocabulary_size=text_config.vocab_size,
        end_ids=_end_ids(module, pretrained, text_config.vocab_size),
    )
    tokenizer = Tokenizer(pretrained, info.vocabulary_size)
    with explained_failures(name):
        runner = build_runner(
            engine, module, team, precision, tokenizer.vocabulary.kinds(info.end_ids)
        )
    # The tuned engine has used its module up.
    get_module = load_module if engine == "tuned" else lambda: module
    backend = TorchBackend(info, Scheduler(runner, options.cache_mb * 10**6), get_module)
    logger.info("Loaded %s: %s.", name, info.summary)
    return Model(name, backend, tokenizer, ChatFormat(tokenizer, speakers))


def estimate_bytes(options: LoadOptions) -> float:
    """The most that a model keeps between requests: its weights, and its known prefixes."""
    device, source = choose_device(options.device), find_source(options)
    precision = choose_precision(options.precision, device, options.quantize)
    with explained_failures(options.model):
        weights = weight_bytes(options, source, choose_dtype(precision, device, None))
    return weights + options.cache_mb * 10**6


def default_budget(options: LoadOptions) -> float:
    """Leaves room for the requests that are running."""
    if choose_device(options.device).type == "cuda":
        gpus = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
        return BUDGET_SHARE * sum(gpu.total_memory for gpu in gpus)
    return BUDGET_SHARE * free_memory()


def _load_tokenizer(name: str, source: Source) -> Any:
    with explained_failures(name):
        pretrained = AutoTokenizer.from_pretrained(name, **source.arguments)
    # Without its files, transformers makes one that knows only the special tokens.
    if not pretrained.encode("a", add_special_tokens=False) or len(pretrained) < 10:
        raise InputError(f"{name} has no tokenizer; save one beside its weights.")
    return pretrained


def _speakers(options: LoadOptions, pretrained: Any) -> Speakers | None:
    """None stands for the model's own chat template."""
    chosen = options.prompt_format
    if chosen == "auto" and "gpt-neoxt-chat" in options.model.lower():
        chosen = "human-bot"
    elif chosen == "auto" and not pretrained.chat_template:
        chosen = "plain"
    elif chosen == "template" and not pretrained.chat_template:
        raise InputError(f"{options.model} has no chat template; use --prompt-format plain.")
    return SPEAKERS.get(chosen)


def _context_length(config: Any) -> int:
    lengths = (getattr(config, attribute, None) for attribute in CONTEXT_ATTRIBUTES)
    # Models without position embeddings (BLOOM, Mamba) state no limit.
    return next((n for n in lengths if isinstance(n, int) and n > 0), LARGEST_DEFAULT_WINDOW)


def _end_ids(module: Any, pretrained: Any, vocabulary_size: int) -> frozenset[int]:
    declared = getattr(module.generation_config, "eos_token_id", None)
    ids = [*(declared if isinstance(declared, list) else [declared]), pretrained.eos_token_id]
    return frozenset(index for index in ids if index is not None and index < vocabulary_size)
