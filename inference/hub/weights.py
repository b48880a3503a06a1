"""Loading a language model's weights with transformers and accelerate."""

import copy
import json
import logging
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import safe_open
from transformers import BitsAndBytesConfig

from inference.errors import InputError
from inference.hub.adapter import apply_adapter
from inference.hub.checkpoint import fit_checkpoint, name_some, read_checkpoint
from inference.hub.source import Source, find_file
from inference.hub.weight_counts import empty_model
from inference.settings import LoadOptions, is_zero_gpu

DTYPE_ARGUMENT = "torch_dtype" if transformers.__version__.startswith("4.") else "dtype"
MEMORY_BUDGET = re.compile(r"(\d+|cpu|mps)=([\d.]+[KMG]i?B)")


def load_weights(
    options: LoadOptions, source: Source, device: torch.device, dtype: torch.dtype
) -> Any:
    config = copy.deepcopy(source.config)
    placement = _placement(options, device)
    arguments = {
        "config": config,
        "output_loading_info": True,
        DTYPE_ARGUMENT: dtype,
        **placement,
        **(_unpacking() if source.gguf else _quantization(options, dtype)),
        **_attention(config),
    }
    if options.checkpoint:
        empty = empty_model(source)
        state, changes = fit_checkpoint(
            read_checkpoint(options.checkpoint), empty, options.checkpoint
        )
        config.update(changes)
        module, report = type(empty).from_pretrained(None, state_dict=state, **arguments)
    else:
        module, report = source.loader.from_pretrained(source.name, **source.arguments, **arguments)
    if report["missing_keys"]:
        raise InputError(
            f"{options.model} has no weights for {name_some(report['missing_keys'])}, so its "
            "predictions would be random; choose a complete language model."
        )
    places = set(getattr(module, "hf_device_map", {}).values())
    if options.quantize and ("disk" in places or ("cpu" in places and len(places) > 1)):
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
    return (module if placement else module.to(device)).eval()


def _placement(options: LoadOptions, device: torch.device) -> dict[str, Any]:
    if is_zero_gpu():
        if options.max_memory:
            raise InputError("ZeroGPU places the weights itself; leave out `max_memory`.")
        # There is no GPU at start-up. ZeroGPU stands in for `.to`, and for bitsandbytes' loading.
        return {"device_map": device.type} if options.quantize else {}
    if not options.max_memory and str(device) != "cuda":
        return {"device_map": {"": device}}
    return {
        "device_map": "auto",
        "max_memory": parse_max_memory(options.max_memory) if options.max_memory else None,
        "offload_folder": options.offload_folder,
    }


def _quantization(options: LoadOptions, dtype: torch.dtype) -> dict[str, Any]:
    if not options.quantize:
        return {}
    # It would say at every layer of every pass that 8-bit products take float16.
    logging.getLogger("bitsandbytes.autograd._functions").setLevel(logging.ERROR)
    config = BitsAndBytesConfig(
        load_in_8bit=options.quantize == "8bit",
        load_in_4bit=options.quantize == "4bit",
        bnb_4bit_quant_type="nf4",
        bnb_4bit_compute_dtype=dtype,
        llm_int8_enable_fp32_cpu_offload=bool(options.max_memory),
    )
    return {"quantization_config": config}


def _unpacking() -> dict[str, Any]:
    """Left packed, a GGUF file's weights would need kernels that transformers downloads."""
    config = getattr(transformers, "GgufConfig", None)  # earlier releases always unpack them
    return {"quantization_config": config(dequantize=True)} if config else {}


def _attention(config: Any) -> dict[str, str]:
    # Fused attention has no step in which to cap its scores, as Gemma 2 does.
    is_capped = getattr(config.get_text_config(), "attn_logit_softcapping", None)
    return {"attn_implementation": "eager"} if is_capped else {}


def parse_max_memory(text: str) -> dict[int | str, str]:
    matches = [MEMORY_BUDGET.fullmatch(part.strip()) for part in text.split(",")]
    if not all(matches):
        raise InputError(f"`max_memory` cannot be {text!r}; write it as in 0=20GiB,cpu=60GiB.")
    return {int(m[1]) if m[1].isdigit() else m[1]: m[2] for m in matches if m}


def fetch_weights(options: LoadOptions, source: Source) -> list[Path]:
    """The model's safetensors files, downloaded if need be. Empty if it has another kind."""
    if options.checkpoint or source.gguf:
        return []
    for read_names in (lambda: ["model.safetensors"], lambda: _shard_names(options, source)):
        with suppress(Exception):  # loading the weights will say what is wrong, if anything is
            return [find_file(options.model, name, source.commit)[0] for name in read_names()]
    return []


def stored_dtype(files: list[Path]) -> torch.dtype:
    """Give bfloat16 if the files hold nothing else, and otherwise float32."""
    kinds = set()
    for path in files:
        with safe_open(path, "pt") as file:
            kinds |= {file.get_slice(key).get_dtype() for key in file.keys()}  # noqa: SIM118
    return torch.bfloat16 if kinds == {"BF16"} else torch.float32


def _shard_names(options: LoadOptions, source: Source) -> list[str]:
    index, _ = find_file(options.model, "model.safetensors.index.json", source.commit)
    return sorted(set(json.loads(index.read_text())["weight_map"].values()))
