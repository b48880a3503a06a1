"""Loading a language model's weights with transformers and accelerate."""

import copy
import json
import logging
import re
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers import BitsAndBytesConfig
from transformers.modeling_utils import load_state_dict

from inference.errors import InputError
from inference.hub.adapter import apply_adapter, rewrites_weights
from inference.hub.checkpoint import fit_checkpoint, name_some, read_checkpoint
from inference.hub.source import Source, find_file
from inference.hub.weight_counts import empty_model
from inference.hub.weight_formats import DTYPE_ARGUMENT, WeightFormat, building_in, format_of
from inference.settings import LoadOptions, is_zero_gpu

WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")  # in the order of preference
MEMORY_BUDGET = re.compile(r"(\d+|cpu)=([\d.]+[KMG]i?B)")


def load_weights(
    options: LoadOptions, source: Source, device: torch.device, wanted: WeightFormat
) -> Any:
    config = copy.deepcopy(source.config)
    placement = _placement(options, device)
    arguments = {
        "config": config,
        "output_loading_info": True,
        DTYPE_ARGUMENT: wanted.dtype,
        **placement,
        **(_unpacking() if source.gguf else _quantization(options, wanted)),
    }
    if attention := attention_for(config):
        arguments["attn_implementation"] = attention
    if options.checkpoint:
        empty = empty_model(source)
        state, changes = fit_checkpoint(
            read_checkpoint(options.checkpoint), empty, options.checkpoint
        )
        config.update(changes)
        load = partial(type(empty).from_pretrained, None, state_dict=state)
    else:
        load = partial(source.loader.from_pretrained, source.name, **source.arguments)
    with building_in(wanted):
        module, report = load(**arguments)
    if report["missing_keys"]:
        raise InputError(
            f"{options.model} has no weights for {name_some(report['missing_keys'])}, so its "
            "predictions would be random; choose a complete language model."
        )
    places = set(getattr(module, "hf_device_map", {}).values())
    if wanted.quantize and ("disk" in places or ("cpu" in places and len(places) > 1)):
        raise InputError(
            f"Part of {options.model} would be offloaded, and bitsandbytes cannot run that part "
            "quantized; raise `max_memory`, or leave out `quantize`."
        )
    for layer in module.modules():
        # bitsandbytes would repack a 4-bit layer for this CPU even if its shape does not allow it.
        if getattr(layer, "support_avx512bf16_for_cpu", False):
            layer.support_avx512bf16_for_cpu = not (
                layer.in_features % 64 or layer.out_features % 32
            )
    if options.adapter:
        module = apply_adapter(module, options.adapter)
    is_placed = placement and device.type != "mps"
    return (module if is_placed else module.to(device)).eval()


def _placement(options: LoadOptions, device: torch.device) -> dict[str, Any]:
    if is_zero_gpu():
        if options.max_memory:
            raise InputError("ZeroGPU places the weights itself; leave out `max_memory`.")
        # There is no GPU at start-up. ZeroGPU stands in for `.to`, and for bitsandbytes' loading.
        return {"device_map": device.type} if options.quantize else {}
    if device.type == "mps":  # transformers loads in several threads, which would crash there
        return {"device_map": {"": "cpu"}}
    if not options.max_memory and str(device) != "cuda":
        return {"device_map": {"": device}}
    return {
        "device_map": "auto",
        "max_memory": parse_max_memory(options.max_memory) if options.max_memory else None,
        "offload_folder": options.offload_folder,
    }


def _quantization(options: LoadOptions, wanted: WeightFormat) -> dict[str, Any]:
    if not wanted.quantize:
        return {}
    # It would say at every layer of every pass that 8-bit products take float16.
    logging.getLogger("bitsandbytes.autograd._functions").setLevel(logging.ERROR)
    config = BitsAndBytesConfig(
        load_in_8bit=wanted.quantize == "8bit",
        load_in_4bit=wanted.quantize == "4bit",
        bnb_4bit_quant_type="nf4",
        bnb_4bit_compute_dtype=wanted.dtype,
        llm_int8_enable_fp32_cpu_offload=bool(options.max_memory),
    )
    return {"quantization_config": config}


def _unpacking() -> dict[str, Any]:
    """Left packed, a GGUF file's weights would need kernels that transformers downloads."""
    config = getattr(transformers, "GgufConfig", None)  # earlier releases always unpack them
    return {"quantization_config": config(dequantize=True)} if config else {}


def attention_for(config: Any) -> str | None:
    """Name the attention that a model needs. Fused ones cannot cap scores, as Gemma 2 does."""
    is_capped = getattr(config.get_text_config(), "attn_logit_softcapping", None)
    return "eager" if is_capped else None


def parse_max_memory(text: str) -> dict[int | str, str]:
    matches = [MEMORY_BUDGET.fullmatch(part.strip()) for part in text.split(",")]
    if not all(matches):
        raise InputError(f"`max_memory` cannot be {text!r}; write it as in 0=20GiB,cpu=60GiB.")
    return {int(m[1]) if m[1].isdigit() else m[1]: m[2] for m in matches if m}


def published_format(options: LoadOptions, source: Source) -> WeightFormat:
    """Download the weights if need be, and give the format that holds them exactly."""
    if source.gguf or (options.adapter and rewrites_weights(options.adapter)):
        return WeightFormat()
    with suppress(Exception):  # loading the weights will say what is wrong, if anything is
        files = [options.checkpoint] if options.checkpoint else _fetch_weights(options, source)
        states = [load_state_dict(str(file), map_location="meta") for file in files]
        if not any(name.endswith(".lora_A") for state in states for name in state):
            return format_of(weight for state in states for weight in state.values())
    return WeightFormat()


def _fetch_weights(options: LoadOptions, source: Source) -> list[Path]:
    def fetch(name: str) -> Path:
        return find_file(options.model, name, source.commit)[0]

    for name in WEIGHT_FILES:
        with suppress(Exception):
            return [fetch(name)]
        with suppress(Exception):
            index = json.loads(fetch(f"{name}.index.json").read_text())
            return list(map(fetch, sorted(set(index["weight_map"].values()))))
    return []
