"""Loading a language model's weights with transformers and accelerate."""

import copy
import json
import logging
import re
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
import transformers
from transformers import BitsAndBytesConfig
from transformers.modeling_utils import load_state_dict

from inference.errors import InputError
from inference.hub.adapter import apply_adapter, rewrites_weights
from inference.hub.checkpoint import abbreviate_keys, fit_checkpoint, read_checkpoint
from inference.hub.source import Source, find_file
from inference.hub.weight_counts import empty_model
from inference.hub.weight_formats import (
    DTYPE_ARGUMENT,
    FLOAT32_FORMAT,
    WeightFormat,
    creating_matrices_in,
    format_of,
)
from inference.settings import LoadOptions, is_zero_gpu

if TYPE_CHECKING:
    from transformers import PretrainedConfig, PreTrainedModel

WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")  # in the order of preference
MEMORY_BUDGET = re.compile(r"(\d+|cpu)=([\d.]+[KMG]i?B)")
# bitsandbytes' AVX-512 kernel takes a 4-bit layer whose sizes are multiples of these.
REPACK_IN_FEATURES, REPACK_OUT_FEATURES = 64, 32


def load_weights(
    options: LoadOptions, source: Source, device: torch.device, weight_format: WeightFormat
) -> "PreTrainedModel":
    """Load the model onto the device in the given format, with any checkpoint and adapter."""
    placement = _placement_arguments(options, device)
    module, missing_keys = _from_pretrained(options, source, placement, weight_format)
    _check_loaded(module, missing_keys, options.model, weight_format)
    _disable_unsupported_4bit_repacking(module)
    if options.adapter:
        module = apply_adapter(module, options.adapter)
    # `placement` is empty for unquantized weights on ZeroGPU, and names the CPU for Apple's GPU.
    is_still_on_cpu = not placement or device.type == "mps"
    if is_still_on_cpu:
        module = module.to(device)
    return module.eval()


def _from_pretrained(
    options: LoadOptions, source: Source, placement: dict[str, Any], weight_format: WeightFormat
) -> tuple["PreTrainedModel", Collection[str]]:
    """Load the model's own weights or a checkpoint's, and return the model and its missing keys."""
    config = copy.deepcopy(source.config)
    if source.gguf:
        quantization = _gguf_arguments()
    else:
        quantization = _quantization_arguments(options, weight_format)
    arguments = {
        "config": config,
        "output_loading_info": True,
        DTYPE_ARGUMENT: weight_format.dtype,
        **placement,
        **quantization,
    }
    if attention := required_attention(config):
        arguments["attn_implementation"] = attention
    if options.checkpoint:
        empty = empty_model(source)
        state, config_changes = fit_checkpoint(
            read_checkpoint(options.checkpoint), empty, options.checkpoint
        )
        config.update(config_changes)
        # Given a state dict, `from_pretrained` takes None in place of the model's name.
        load = partial(type(empty).from_pretrained, None, state_dict=state)
    else:
        load = partial(source.loader.from_pretrained, source.name, **source.arguments)
    with creating_matrices_in(weight_format):  # gives the new matrices the format's `matrix_dtype`
        module, report = load(**arguments)
    return module, report["missing_keys"]


def _check_loaded(
    module: "PreTrainedModel", missing_keys: Collection[str], name: str, weight_format: WeightFormat
) -> None:
    """Refuse a model that lacks some weights, or that is both quantized and partly offloaded."""
    if missing_keys:
        raise InputError(
            f"{name} has no weights for {abbreviate_keys(missing_keys)}, so its "
            "predictions would be random; choose a complete language model."
        )
    if weight_format.quantize and _is_offloaded(module):
        raise InputError(
            f"Part of {name} would be offloaded, and bitsandbytes cannot run that part "
            "quantized; raise `max_memory`, or leave out `quantize`."
        )


def _is_offloaded(module: "PreTrainedModel") -> bool:
    """Tell whether part of the model lies on disk, or on the CPU while the rest is on a GPU."""
    devices = set(getattr(module, "hf_device_map", {}).values())
    return "disk" in devices or ("cpu" in devices and len(devices) > 1)


def _disable_unsupported_4bit_repacking(module: "PreTrainedModel") -> None:
    """Turn off bitsandbytes' AVX-512 repacking for 4-bit layers whose shape does not allow it."""
    for layer in module.modules():
        if getattr(layer, "support_avx512bf16_for_cpu", False):
            layer.support_avx512bf16_for_cpu = (
                layer.in_features % REPACK_IN_FEATURES == 0
                and layer.out_features % REPACK_OUT_FEATURES == 0
            )


def _placement_arguments(options: LoadOptions, device: torch.device) -> dict[str, Any]:
    """Return the keywords that tell `from_pretrained` on which devices to put the weights."""
    if is_zero_gpu():
        if options.max_memory:
            raise InputError("ZeroGPU places the weights itself; leave out `max_memory`.")
        # ZeroGPU has no GPU at start-up, but emulates one. bitsandbytes loads straight onto it.
        # Other weights load on the CPU, and `load_weights` then moves them.
        return {"device_map": device.type} if options.quantize else {}
    if device.type == "mps":
        # transformers' threaded loading crashes on MPS, so `load_weights` moves the weights later.
        return {"device_map": {"": "cpu"}}
    is_one_device = str(device) != "cuda"  # the CPU, or a GPU such as cuda:1, but not all the GPUs
    if is_one_device and not options.max_memory:
        return {"device_map": {"": device}}  # the key "" stands for the whole model
    return {
        "device_map": "auto",
        "max_memory": parse_max_memory(options.max_memory) if options.max_memory else None,
        "offload_folder": options.offload_folder,
    }


def _quantization_arguments(options: LoadOptions, weight_format: WeightFormat) -> dict[str, Any]:
    """Return the keywords with which `from_pretrained` quantizes with bitsandbytes."""
    if not weight_format.quantize:
        return {}
    # Silence bitsandbytes' warning, at every layer of every pass, that 8-bit matmuls take float16.
    logging.getLogger("bitsandbytes.autograd._functions").setLevel(logging.ERROR)
    config = BitsAndBytesConfig(
        load_in_8bit=weight_format.quantize == "8bit",
        load_in_4bit=weight_format.quantize == "4bit",
        bnb_4bit_quant_type="nf4",
        bnb_4bit_compute_dtype=weight_format.dtype,
        llm_int8_enable_fp32_cpu_offload=bool(options.max_memory),
    )
    return {"quantization_config": config}


def _gguf_arguments() -> dict[str, Any]:
    """Return the keywords with which `from_pretrained` dequantizes a GGUF file.

    Left packed, its weights would need kernels that transformers downloads.
    """
    config_class = getattr(transformers, "GgufConfig", None)  # earlier releases always unpack them
    return {"quantization_config": config_class(dequantize=True)} if config_class else {}


def required_attention(config: "PretrainedConfig") -> str | None:
    """Return the attention implementation that a model needs, or None if any will do.

    The fused ones cannot soft-cap attention scores, which Gemma 2 does.
    """
    is_capped = getattr(config.get_text_config(), "attn_logit_softcapping", None)
    return "eager" if is_capped else None


def parse_max_memory(text: str) -> dict[int | str, str]:
    """Turn "0=20GiB,cpu=60GiB" into accelerate's `max_memory`."""
    budgets: dict[int | str, str] = {}
    for part in text.split(","):
        match = MEMORY_BUDGET.fullmatch(part.strip())
        if not match:
            raise InputError(f"`max_memory` cannot be {text!r}; write it as in 0=20GiB,cpu=60GiB.")
        device, size = match.groups()
        budgets[int(device) if device.isdigit() else device] = size
    return budgets


def fetch_lossless_format(options: LoadOptions, source: Source) -> WeightFormat:
    """Download the weights if need be, and return the format that holds them exactly.

    The format is float32 if loading changes the stored weights: GGUF is dequantized, PiSSA rewrites
    the base weights, and a checkpoint's LoRA is merged into them.
    """
    if source.gguf or (options.adapter and rewrites_weights(options.adapter)):
        return FLOAT32_FORMAT
    with suppress(Exception):  # loading the weights will say what is wrong, if anything is
        files = [options.checkpoint] if options.checkpoint else _fetch_weights(options, source)
        states = [load_state_dict(str(file), map_location="meta") for file in files]
        has_lora = any(name.endswith(".lora_A") for state in states for name in state)
        if not has_lora:  # merged weights need float32
            return format_of(weight for state in states for weight in state.values())
    return FLOAT32_FORMAT


def _fetch_weights(options: LoadOptions, source: Source) -> list[Path]:
    """Download the weights, as one file or as shards, and return their paths, or [] on failure."""

    def fetch(name: str) -> Path:
        path, _commit = find_file(options.model, name, source.commit)
        return path

    for name in WEIGHT_FILES:
        with suppress(Exception):
            return [fetch(name)]
        with suppress(Exception):
            index = json.loads(fetch(f"{name}.index.json").read_text())
            shards = sorted(set(index["weight_map"].values()))
            return [fetch(shard) for shard in shards]
    return []
