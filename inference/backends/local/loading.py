"""Putting together a model that torch runs in this process."""

import math
import threading
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from inference.backends.local import memory
from inference.backends.local.engines.engine import Engine, WeightFormat, dtype_name
from inference.backends.local.engines.layers import find_blocks
from inference.backends.local.engines.selection import Selection, engines_for, engines_from
from inference.backends.local.hardware import (
    check_precision,
    choose_device,
    choose_dtype,
    choose_precision,
)
from inference.backends.local.plan import Plan
from inference.backends.local.reference import Reference
from inference.backends.local.torch_backend import TorchBackend
from inference.backends.protocol import BackendInfo, MakeRoom
from inference.errors import InputError, in_gigabytes
from inference.hub.adapter import read_adapter_config
from inference.hub.checkpoint import check_checkpoint
from inference.hub.source import Source, explained_failures, find_source
from inference.hub.tokenizer_files import end_ids, load_tokenizer
from inference.hub.weight_counts import WeightCount, check_quantize, count_weights, empty_model
from inference.hub.weights import fetch_weights, load_weights, parse_max_memory, stored_dtype
from inference.settings import LARGEST_DEFAULT_WINDOW, LoadOptions, is_zero_gpu
from inference.text.tokenizer import Tokenizer

CONTEXT_ATTRIBUTES = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length")
GGUF_NOTICE = "The weights are the GGUF file's, unpacked. The arithmetic is ours, not llama.cpp's."

_building = threading.Lock()  # while transformers builds a module, it changes torch's defaults


def check_settings(options: LoadOptions, source: Source) -> None:
    """Refuse the settings that no machine could honour for this model."""
    engines_from(options.engine)
    if options.quantize:
        with _building:
            check_quantize(options, source)
    check_precision(options.precision, source.quantization or options.quantize)


def plan_loading(options: LoadOptions) -> Plan:
    """Settle and check all that needs no weights."""
    device = choose_device(options.device)
    if options.max_memory:
        parse_max_memory(options.max_memory)
    if options.checkpoint:
        check_checkpoint(options.checkpoint)
    source = find_source(options)
    if options.adapter:
        read_adapter_config(options.adapter)
    check_settings(options, source)
    quantize = source.quantization or options.quantize
    precision = choose_precision(options.precision, device, quantize)
    dtype = choose_dtype(precision, device, source.config)
    context_length = _context_length(source.config.get_text_config())
    return Plan(options, source, device, quantize, precision, dtype, context_length)


def bytes_kept(plan: Plan, count: WeightCount | None = None) -> float:
    if count is None:
        with _building, explained_failures(plan.options.model):
            count = count_weights(empty_model(plan.source))
    return count.bytes(plan.dtype, plan.options.quantize) + plan.options.cache_mb * 10**6


def load_local(
    options: LoadOptions, make_room: MakeRoom | None, reclaimable: float
) -> tuple[Tokenizer, TorchBackend]:
    plan = plan_loading(options)
    tokenizer = load_tokenizer(options, plan.source)
    with _building, explained_failures(options.model):
        empty = empty_model(plan.source)
        engines, count = engines_for(plan, empty), count_weights(empty)
    # No other model is dropped for one that cannot fit, or kept out during a download.
    least = min(count.bytes(*engine.weight_format(plan)) for engine in engines)
    _check_fits(plan, least, reclaimable)
    with explained_failures(options.model):
        plan = replace(plan, stored_dtype=stored_dtype(fetch_weights(options, plan.source)))
    if make_room:
        make_room(bytes_kept(plan, count))
    with _building, explained_failures(options.model):
        while engines[1:] and count.bytes(*engines[0].weight_format(plan)) > _free_bytes(plan):
            del engines[0]
        selection = Selection(plan, engines, partial(_load, plan, count))
        return tokenizer, start_backend(plan, tokenizer, selection)


def _free_bytes(plan: Plan) -> float:
    """No limit holds where accelerate places the weights, or where we cannot tell their size."""
    is_shared_out = plan.options.max_memory or str(plan.device) == "cuda"
    if is_shared_out or plan.source.quantization:
        return math.inf
    return memory.free_memory(plan.device)


def _check_fits(plan: Plan, needed: float, reclaimable: float = 0) -> None:
    """Refuse early: when main memory runs out, the system kills the process without a word."""
    if needed > (free := _free_bytes(plan) + reclaimable):
        raise InputError(
            f"{plan.options.model} needs about {in_gigabytes(needed)} of memory and "
            f"{in_gigabytes(free)} is free; choose a smaller model, or try `quantize='8bit'`."
        )


def _load(plan: Plan, count: WeightCount, wanted: WeightFormat) -> Any:
    _check_fits(plan, count.bytes(*wanted))
    options = replace(plan.options, quantize=wanted.quantize)
    return load_weights(options, plan.source, plan.device, wanted.dtype)


def start_backend(plan: Plan, tokenizer: Tokenizer, selection: Selection) -> TorchBackend:
    info = _describe(plan, tokenizer, selection.module, selection.engines[0])
    if plan.device.type == "cuda":
        # cuDNN's attention makes a plan for each new shape, and its decoding has given wrong
        # numbers on some GPUs.
        torch.backends.cuda.enable_cudnn_sdp(False)
    kinds = tokenizer.vocabulary.kinds(info.end_ids)
    choose = partial(selection.first_that_is_right, tokenizer, kinds)
    backend = TorchBackend(info, choose, plan.options.cache_mb * 10**6)
    if not (is_zero_gpu() and plan.device.type == "cuda"):  # there, only a request has a GPU
        backend.start()
    return backend


def load_plain(options: LoadOptions) -> Reference:
    plan = plan_loading(options)
    with _building, explained_failures(options.model):
        return Reference(load_weights(options, plan.source, plan.device, plan.dtype))


def _describe(plan: Plan, tokenizer: Tokenizer, module: Any, engine: type[Engine]) -> BackendInfo:
    """The back end corrects this if it starts with another engine."""
    options, source = plan.options, plan.source
    size = module.config.get_text_config().vocab_size
    return BackendInfo(
        name="torch",
        model=options.model,
        device=plan.device.type,
        engine=engine.name,
        description=engine.description,
        context_length=plan.context_length - (_unused_positions(module) if source.is_masked else 0),
        vocabulary_size=size,
        end_ids=end_ids(getattr(module, "generation_config", None), tokenizer, size),
        can_search=True,
        has_whole_distribution=True,
        layer_count=0 if source.is_masked else len(find_blocks(module)),
        is_masked=source.is_masked,
        revision=source.commit,
        adapter=options.adapter,
        checkpoint=options.checkpoint or source.gguf,
        notice=GGUF_NOTICE if source.gguf else None,
        precision=plan.precision,
        dtype=dtype_name(module),
        quantize=plan.quantize,
    )


def _unused_positions(module: Any) -> int:
    """RoBERTa and its kin count positions from after their padding token's id."""
    padding = getattr(getattr(module.base_model, "embeddings", None), "padding_idx", None)
    return 0 if padding is None else padding + 1


def _context_length(config: Any) -> int:
    lengths = (getattr(config, attribute, None) for attribute in CONTEXT_ATTRIBUTES)
    # Models without position embeddings (BLOOM, Mamba) state no limit.
    return next((n for n in lengths if isinstance(n, int) and n > 0), LARGEST_DEFAULT_WINDOW)
