"""Choosing what runs the model: tuned CPU kernels, batched transformers, or plain transformers."""

import logging
import os
import platform
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from safetensors import safe_open

from inference.backends.local.engines import batched
from inference.backends.local.engines.plain import PlainRunner
from inference.backends.local.engines.runner import Runner
from inference.backends.local.hardware import usable_cores
from inference.errors import first_line
from inference.hub.source import Source, explained_failures
from inference.settings import LoadOptions

if TYPE_CHECKING:
    from inference.backends.local.engines.cpu.thread_pool import ThreadPool

logger = logging.getLogger(__name__)

DESCRIPTIONS = {
    "tuned": "Kernels tuned for this CPU run the model, and visitors share its passes.",
    "batched": "transformers runs the model, and visitors share its passes.",
    "plain": "Plain transformers runs the model, for one visitor after another.",
}


def start_kernels(
    options: LoadOptions, source: Source, device: torch.device
) -> "ThreadPool | None":
    """The compiled kernels, if this model and this machine can use them."""
    is_whole = not (options.quantize or source.quantization or options.max_memory)
    is_x86 = os.name == "posix" and platform.machine() in ("x86_64", "amd64")
    if not (options.engine == "auto" and device.type == "cpu" and is_whole and is_x86):
        return None
    try:
        from inference.backends.local.engines.cpu import architectures, simd, thread_pool

        if {"avx2", "fma"} <= simd.FEATURES and architectures.is_supported(source.config):
            return thread_pool.ThreadPool(usable_cores())
    except Exception as error:
        logger.warning("The tuned CPU path is off, as Numba failed: %s.", first_line(error))
    return None


def dtype_for_kernels(options: LoadOptions, files: list[Path]) -> torch.dtype:
    """bfloat16 if the files hold nothing else, whatever the config says: it halves the memory."""
    kinds = set()
    for path in files:
        with explained_failures(options.model), safe_open(path, "pt") as file:
            kinds |= {file.get_slice(key).get_dtype() for key in file.keys()}  # noqa: SIM118
    return torch.bfloat16 if kinds == {"BF16"} and not options.adapter else torch.float32


def choose_engine(
    options: LoadOptions,
    module: Any,
    threads: "ThreadPool | None",
    precision: str,
    quantize: str | None,
) -> str:
    has_adapter_layers = any(hasattr(layer, "base_layer") for layer in module.modules())
    if threads and not has_adapter_layers:
        return "tuned"
    can_batch = options.engine != "plain" and batched.is_supported(module, precision, quantize)
    return "batched" if can_batch else "plain"


def build_runner(
    engine: str, module: Any, threads: "ThreadPool | None", precision: str, token_kinds: np.ndarray
) -> Runner:
    if threads and engine == "tuned":
        from inference.backends.local.engines.cpu.tuned import CpuRunner

        return CpuRunner(module, precision == "fast", token_kinds, threads)
    return (batched.BatchedRunner if engine == "batched" else PlainRunner)(module, token_kinds)
