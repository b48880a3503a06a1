"""Choosing what runs the model: tuned CPU kernels, batched transformers, or plain transformers."""

import json
import logging
import os
import platform
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from safetensors import safe_open

from inference.errors import first_line
from inference.loading.hardware import usable_cores
from inference.loading.source import Source, explained_failures, find_file
from inference.local import batched
from inference.local.plain import PlainRunner
from inference.local.runner import Runner
from inference.settings import LoadOptions

if TYPE_CHECKING:
    from inference.local.cpu.team import Team

logger = logging.getLogger(__name__)


def start_kernels(options: LoadOptions, source: Source, device: torch.device) -> "Team | None":
    """The compiled kernels, if this model and this machine can use them."""
    is_whole = not (options.quantize or source.quantization or options.max_memory)
    is_x86 = os.name == "posix" and platform.machine() in ("x86_64", "amd64")
    if not (options.engine == "auto" and device.type == "cpu" and is_whole and is_x86):
        return None
    try:
        from inference.local.cpu import architectures, simd, team

        if {"avx2", "fma"} <= simd.FEATURES and architectures.is_supported(source.config):
            return team.Team(usable_cores())
    except Exception as error:
        logger.warning("The tuned CPU path is off, as Numba failed: %s.", first_line(error))
    return None


def fetch_weights(options: LoadOptions, source: Source) -> list[Path]:
    """The model's safetensors files, downloaded if need be. Empty if it has another kind."""
    if options.checkpoint:
        return []
    for read_names in (lambda: ["model.safetensors"], lambda: _shard_names(options, source)):
        with suppress(Exception):  # loading the weights will say what is wrong, if anything is
            return [find_file(options.model, name, source.commit)[0] for name in read_names()]
    return []


def dtype_for_kernels(options: LoadOptions, files: list[Path]) -> torch.dtype:
    """bfloat16 if the files hold nothing else, whatever the config says: it halves the memory."""
    kinds = set()
    for path in files:
        with explained_failures(options.model), safe_open(path, "pt") as file:
            kinds |= {file.get_slice(key).get_dtype() for key in file.keys()}  # noqa: SIM118
    return torch.bfloat16 if kinds == {"BF16"} and not options.adapter else torch.float32


def _shard_names(options: LoadOptions, source: Source) -> list[str]:
    index, _ = find_file(options.model, "model.safetensors.index.json", source.commit)
    return sorted(set(json.loads(index.read_text())["weight_map"].values()))


def choose_engine(
    options: LoadOptions, module: Any, team: "Team | None", precision: str, quantize: str | None
) -> str:
    has_adapter_layers = any(hasattr(layer, "base_layer") for layer in module.modules())
    if team and not has_adapter_layers:
        return "tuned"
    can_batch = options.engine != "plain" and batched.is_supported(module, precision, quantize)
    return "batched" if can_batch else "plain"


def build_runner(
    engine: str, module: Any, team: "Team | None", precision: str, token_kinds: np.ndarray
) -> Runner:
    if team and engine == "tuned":
        from inference.local.cpu.runner import CpuRunner

        return CpuRunner(module, precision == "fast", token_kinds, team)
    return (batched.BatchedRunner if engine == "batched" else PlainRunner)(module, token_kinds)
