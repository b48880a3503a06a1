"""Putting together a model that torch runs in this process."""

from collections.abc import Callable
from typing import Any

import torch

from inference.backend import BackendInfo
from inference.loading.engines import build_runner, choose_engine, dtype_for_kernels, start_kernels
from inference.loading.hardware import (
    check_fits,
    choose_device,
    choose_dtype,
    choose_precision,
)
from inference.loading.source import explained_failures, find_source
from inference.loading.text import end_ids, load_text
from inference.loading.weights import DTYPE_ARGUMENT, count_weights, load_weights, weight_bytes
from inference.local.backend import TorchBackend
from inference.local.scheduler import Scheduler
from inference.model import Model
from inference.settings import LARGEST_DEFAULT_WINDOW, LoadOptions

CONTEXT_ATTRIBUTES = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length")


def load_local(options: LoadOptions, make_room: Callable[[float], None] | None) -> Model:
    name = options.model
    device = choose_device(options.device)
    source = find_source(options)
    quantize = source.quantization or options.quantize
    precision = choose_precision(options.precision, device, quantize)
    dtype = choose_dtype(precision, device, getattr(source.config, DTYPE_ARGUMENT, None))

    tokenizer, chat_format = load_text(options, source)
    with explained_failures(name):
        weight_count = count_weights(source)
    if make_room:
        make_room(weight_bytes(options, weight_count, dtype) + options.cache_mb * 10**6)

    def load_module(dtype: torch.dtype = dtype) -> Any:
        if device.type != "cuda" and not options.max_memory and not source.quantization:
            check_fits(name, weight_bytes(options, weight_count, dtype))
        with explained_failures(name):
            return load_weights(options, source, device, dtype)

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
        end_ids=end_ids(module.generation_config, tokenizer, text_config.vocab_size),
    )
    with explained_failures(name):
        runner = build_runner(
            engine, module, team, precision, tokenizer.vocabulary.kinds(info.end_ids)
        )
    # The tuned engine has used its module up.
    get_module = load_module if engine == "tuned" else lambda: module
    backend = TorchBackend(info, Scheduler(runner, options.cache_mb * 10**6), get_module)
    return Model(name, backend, tokenizer, chat_format)


def _context_length(config: Any) -> int:
    lengths = (getattr(config, attribute, None) for attribute in CONTEXT_ATTRIBUTES)
    # Models without position embeddings (BLOOM, Mamba) state no limit.
    return next((n for n in lengths if isinstance(n, int) and n > 0), LARGEST_DEFAULT_WINDOW)
