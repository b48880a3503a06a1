"""Putting together a model that torch runs in this process."""

import math
import os
import threading
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from inference.backends.local import device_memory
from inference.backends.local.engines.base import Engine
from inference.backends.local.engines.layers import find_blocks
from inference.backends.local.engines.selection import Selection, engines_for, engines_from
from inference.backends.local.hardware import (
    choose_device,
    choose_dtype,
    choose_precision,
    has_bfloat16,
    why_no_cuda,
)
from inference.backends.local.load_plan import LoadPlan
from inference.backends.local.model_lock import lock_for
from inference.backends.local.reference import Reference
from inference.backends.local.torch_backend import TorchBackend
from inference.backends.protocol import BackendInfo, MakeRoom
from inference.errors import InputError, in_gigabytes
from inference.hub.adapter import adapter_folder, read_adapter_config, with_base_model
from inference.hub.checkpoint import check_checkpoint
from inference.hub.generation_config import end_ids, published_sampling
from inference.hub.model_files import file_stamps, model_files
from inference.hub.source import Source, explained_failures, find_source
from inference.hub.tokenizer_files import load_tokenizer
from inference.hub.weight_counts import WeightCount, check_quantize, count_weights, empty_model
from inference.hub.weight_formats import FLOAT32_FORMAT, WeightFormat, stated_format
from inference.hub.weights import fetch_lossless_format, load_weights, parse_max_memory
from inference.settings import LARGEST_DEFAULT_WINDOW, LoadOptions, is_zero_gpu
from inference.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from transformers import PretrainedConfig, PreTrainedModel

CONTEXT_ATTRIBUTES = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length")
BYTES_PER_MB = 10**6
MAX_REFERENCE_MEMORY_SHARE = 0.8  # of the free memory, for `load_plain`'s float32 weights
FLOAT32_SHARE = 0.5  # of the free memory: the most that weights widened for speed may take
GGUF_NOTICE = "The weights are the GGUF file's, unpacked. The arithmetic is ours, not llama.cpp's."

# Only one module may be built at a time, because transformers changes torch's defaults meanwhile.
_model_build_lock = threading.Lock()


def check_settings(options: LoadOptions, source: Source) -> None:
    """Refuse the settings that no machine could honour for this model.

    Each call is made only for the error that it may raise.
    """
    engines_from(options.engine)
    if options.quantize:
        with _model_build_lock:  # the check builds a model without weights
            check_quantize(options, source)
    choose_precision(options.precision, source)


def plan_loading(options: LoadOptions) -> LoadPlan:
    """Choose the device, precision and dtype, and make every check that needs no weights."""
    options = with_base_model(options)
    device = choose_device(options.device)
    if options.max_memory and device.type == "mps":
        raise InputError("Apple's GPU shares the CPU's memory; leave out `max_memory`.")
    if options.max_memory:
        parse_max_memory(options.max_memory)  # only to check it
    if options.checkpoint:
        check_checkpoint(options.checkpoint)
    source = find_source(options)
    if options.adapter:
        read_adapter_config(options.adapter)  # only to check it
    check_settings(options, source)
    precision = choose_precision(options.precision, source)
    dtype = choose_dtype(precision, device, source.config)
    # Results depend on these three, so the version must change whenever any of them does.
    version_parts = [_files_version(options, source), device.type, dtype]
    return LoadPlan(
        options=options,
        source=source,
        device=device,
        quantize=source.quantization or options.quantize,
        precision=precision,
        dtype=dtype,
        context_length=context_length_of(source.config.get_text_config()),
        # A GGUF file is unpacked to float32.
        lossless_format=FLOAT32_FORMAT if source.gguf else stated_format(source.config),
        version=ascii(version_parts),  # like `repr`, but with only ASCII characters
    )


def _files_version(options: LoadOptions, source: Source) -> list[object]:
    """Return a fingerprint of the model's, the adapter's and the checkpoint's files.

    It has the commit of files from the Hub, and the name, size and time of local ones.
    """
    version: list[object] = [source.commit or file_stamps(source.files)]
    if options.adapter:
        folder = adapter_folder(options.adapter)
        is_local = os.path.isdir(options.adapter)
        # The folder of an adapter from the Hub is named for its commit.
        version.append(file_stamps(model_files(folder)) if is_local else folder.name)
    if options.checkpoint:
        version.append(file_stamps([Path(options.checkpoint)]))
    return version


def bytes_kept(plan: LoadPlan) -> float:
    """Count the bytes that the model will hold once it is loaded, with its prefix cache."""
    engines, weight_count = _engines_and_weight_count(plan)
    plan = _with_quickest_format(plan, weight_count)
    return _weight_and_cache_bytes(plan, engines, weight_count)


def _with_quickest_format(plan: LoadPlan, weight_count: WeightCount) -> LoadPlan:
    """Return the plan, with float32 weights in place of bfloat16 ones where that is faster.

    A GPU without bfloat16 would convert the weights in every step. They are widened only if they
    are known to take at most `FLOAT32_SHARE` of the free memory as float32.
    """
    is_bfloat16 = plan.weights.matrix_dtype == torch.bfloat16 and not plan.quantize
    if plan.device.type != "cuda" or not is_bfloat16:
        return plan
    free = _free_bytes(plan)
    is_memory_unmeasured = math.isinf(free)
    if is_memory_unmeasured or has_bfloat16(plan.device):
        return plan
    if weight_count.bytes(FLOAT32_FORMAT) > FLOAT32_SHARE * free:
        return plan
    # `plan.weights` is derived from `lossless_format`.
    return replace(plan, lossless_format=FLOAT32_FORMAT)


def _engines_and_weight_count(plan: LoadPlan) -> tuple[list[type[Engine]], WeightCount]:
    """Find the engines that support a model, and count its weights, without loading any."""
    with _model_build_lock, explained_failures(plan.options.model):
        meta_model = empty_model(plan.source)
        return engines_for(plan, meta_model), count_weights(meta_model)


def _weight_and_cache_bytes(
    plan: LoadPlan, engines: list[type[Engine]], weight_count: WeightCount
) -> float:
    """Count the bytes of the weights as the first engine holds them, plus the prefix cache."""
    loaded_format = engines[0].weight_format(plan)
    # An engine that quantizes by itself loads the weights unquantized, but holds them quantized.
    held_format = loaded_format._replace(quantize=plan.options.quantize)
    return weight_count.bytes(held_format) + plan.options.cache_mb * BYTES_PER_MB


def load_local(
    options: LoadOptions, make_room: MakeRoom | None, reclaimable: float
) -> tuple[Tokenizer, TorchBackend]:
    """Load a model's tokenizer and weights, and start the first engine that passes its check.

    `make_room` unloads other models, which can free at most `reclaimable` bytes.
    """
    plan = plan_loading(options)
    options = plan.options  # planning may have filled in an adapter's base model
    tokenizer = load_tokenizer(options, plan.source)
    engines, weight_count = _engines_and_weight_count(plan)
    # Refuse a model that cannot fit even at its smallest, before other models are unloaded for it.
    _check_fits(plan, _fewest_bytes(plan, engines, weight_count), reclaimable)
    # Download the weights before `make_room`, so that other models stay usable meanwhile.
    lossless_format = fetch_lossless_format(options, plan.source)
    plan = replace(plan, lossless_format=lossless_format)
    plan = _with_quickest_format(plan, weight_count)
    if make_room:
        make_room(_weight_and_cache_bytes(plan, engines, weight_count))
    with _model_build_lock, lock_for(plan.device), explained_failures(options.model, plan.source):
        # Skip the engines whose weight format would not fit, but always keep the last one.
        while len(engines) > 1:
            needed_bytes = weight_count.bytes(engines[0].weight_format(plan))
            if needed_bytes <= _free_bytes(plan):
                break
            del engines[0]
        selection = Selection(plan, engines, partial(_load, plan, weight_count))
        return tokenizer, start_backend(plan, tokenizer, selection)


def _fewest_bytes(plan: LoadPlan, engines: list[type[Engine]], weight_count: WeightCount) -> float:
    """Estimate, before the download, the fewest bytes in which any engine could hold the weights.

    Where the configuration states no dtype, assume a 16-bit one.
    """
    assumed_format = stated_format(plan.source.config, default=torch.bfloat16)
    assumed_plan = replace(plan, lossless_format=assumed_format)
    return min(weight_count.bytes(engine.weight_format(assumed_plan)) for engine in engines)


def _is_for_zero_gpu(plan: LoadPlan) -> bool:
    """Tell whether the model is for ZeroGPU, where a GPU exists only during a request."""
    return is_zero_gpu() and plan.device.type == "cuda"


def _free_bytes(plan: LoadPlan) -> float:
    """Return the device's free bytes, or infinity to skip the memory check.

    The check is skipped with `max_memory`, on ZeroGPU, and for weights that are stored quantized.
    """
    if plan.options.max_memory or _is_for_zero_gpu(plan) or plan.source.quantization:
        return math.inf
    return device_memory.free_memory(plan.device)


def _check_fits(plan: LoadPlan, needed: float, reclaimable: float = 0) -> None:
    """Refuse weights of `needed` bytes if they do not fit, before the system kills the process.

    `reclaimable` is the bytes that unloading other models could free.
    """
    free = _free_bytes(plan) + reclaimable
    if needed > free:
        remedies = {None: ", or try `quantize='8bit'`", "8bit": ", or try `quantize='4bit'`"}
        raise InputError(
            f"{plan.options.model} needs about {in_gigabytes(needed)} of memory and "
            f"{in_gigabytes(free)} is free; choose a smaller model"
            f"{remedies.get(plan.options.quantize, '')}."
        )


def _load(plan: LoadPlan, weight_count: WeightCount, wanted: WeightFormat) -> "PreTrainedModel":
    _check_fits(plan, weight_count.bytes(wanted))
    return load_weights(plan.options, plan.source, plan.device, wanted)


def start_backend(plan: LoadPlan, tokenizer: Tokenizer, selection: Selection) -> TorchBackend:
    """Make the back end for loaded weights, and have it check and start an engine."""
    info = _describe(plan, tokenizer, selection.module, selection.engines[0])
    if plan.device.type == "cuda":
        # cuDNN's attention makes a plan for each new shape, and its decoding has given wrong
        # numbers on some GPUs.
        torch.backends.cuda.enable_cudnn_sdp(False)
        torch.backends.cudnn.allow_tf32 = False  # TF32 would round convolutions, such as Mamba's
    token_kinds = tokenizer.vocabulary.kinds(info.end_ids)  # by id: space, end of text and so on
    choose_engine = partial(selection.first_valid_engine, tokenizer, token_kinds)
    backend = TorchBackend(info, choose_engine, plan.options.cache_mb * BYTES_PER_MB)
    if _is_for_zero_gpu(plan):
        return backend  # a GPU exists only during a request, so the first request calls `start`
    backend.start()
    return backend


def load_plain(options: LoadOptions) -> Reference:
    """Load the plain transformers model that `check` compares an engine with.

    It is in float32 if that fits, and else each weight is widened on use.
    """
    plan = plan_loading(options)
    options = plan.options  # planning may have filled in an adapter's base model
    _, weight_count = _engines_and_weight_count(plan)
    with _model_build_lock, lock_for(plan.device), explained_failures(options.model, plan.source):
        if plan.source.has_own_kernels:  # GPTQ, AWQ and the like run only in their own format
            module = _load(plan, weight_count, plan.weights)
            return Reference(module, "the model's own format")
        float32_bytes = weight_count.bytes(FLOAT32_FORMAT)
        if float32_bytes < MAX_REFERENCE_MEMORY_SHARE * device_memory.free_memory(plan.device):
            # Quantize if asked, and then unpack: the same rounded weights, in float32.
            module = _load(plan, weight_count, FLOAT32_FORMAT._replace(quantize=options.quantize))
            if getattr(module, "is_quantized", False):
                module = module.dequantize().float()
            return Reference(module, "float32")
        lossless_format = fetch_lossless_format(options, plan.source)
        module = _load(plan, weight_count, lossless_format._replace(quantize=options.quantize))
        return Reference(module, "float32, layer by layer", is_widened=True)


def _describe(
    plan: LoadPlan, tokenizer: Tokenizer, module: "PreTrainedModel", engine: type[Engine]
) -> BackendInfo:
    """Return the `BackendInfo`, assuming `engine`. `TorchBackend.start` fills in the real one."""
    options, source = plan.options, plan.source
    vocabulary_size = module.config.get_text_config().vocab_size
    generation_config = getattr(module, "generation_config", None)
    context_length = plan.context_length
    if source.is_masked:
        context_length -= _unused_positions(module)
    return BackendInfo(
        name="torch",
        model=options.model,
        device=plan.device.type,
        engine=engine.name,
        description=engine.description,
        context_length=context_length,
        vocabulary_size=vocabulary_size,
        end_ids=end_ids(generation_config, tokenizer, source, vocabulary_size),
        sampling=published_sampling(generation_config),
        can_search=True,
        has_whole_distribution=True,
        layer_count=0 if source.is_masked else len(find_blocks(module)),
        is_masked=source.is_masked,
        version=plan.version,
        revision=source.commit,
        adapter=options.adapter,
        checkpoint=options.checkpoint or source.gguf,
        notice=_notice(plan),
        precision=plan.precision,
        dtype=str(plan.dtype).removeprefix("torch."),
        quantize=plan.quantize,
    )


def _notice(plan: LoadPlan) -> str | None:
    """Return what to tell visitors about GGUF weights or an unusable GPU, or None."""
    notices = [GGUF_NOTICE] if plan.source.gguf else []
    if plan.options.device == "auto" and plan.device.type == "cpu":
        reason = why_no_cuda()
        if reason:
            notices.append(f"The CPU is used, because {reason}.")
    return " ".join(notices) or None


def _unused_positions(module: "PreTrainedModel") -> int:
    """Count the position embeddings that RoBERTa skips, as it starts after its padding id."""
    padding = getattr(getattr(module.base_model, "embeddings", None), "padding_idx", None)
    return 0 if padding is None else padding + 1


def context_length_of(config: "PretrainedConfig") -> int:
    for attribute in CONTEXT_ATTRIBUTES:
        length = getattr(config, attribute, None)
        if isinstance(length, int) and length > 0:
            return length
    return LARGEST_DEFAULT_WINDOW  # models without position embeddings (BLOOM, Mamba) state none
