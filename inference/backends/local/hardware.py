"""Where a model runs, and in which number format."""

from typing import Any

import torch

from inference.backends.local import memory
from inference.errors import InputError
from inference.hub.formats import DTYPE_ARGUMENT
from inference.hub.source import Source

OVERFLOW_IN_FLOAT16 = ("gemma3",)  # its activations pass 65,504


def choose_device(name: str) -> torch.device:
    counts = {
        "cuda": torch.cuda.device_count() if torch.cuda.is_available() else 0,
        "mps": int(torch.backends.mps.is_available()),
        "cpu": 1,
    }
    present = [kind for kind, count in counts.items() if count]
    if name == "auto":
        return torch.device(present[0])
    kind, _, index = name.partition(":")
    if kind not in present or (index and not (index.isdigit() and int(index) < counts[kind])):
        raise InputError(
            f"This machine has no device {name!r}; use auto or {' or '.join(present)}."
        )
    return torch.device(name.removesuffix(":"))


def choose_precision(precision: str, source: Source) -> str:
    if precision == "exact" and source.has_own_kernels:
        raise InputError(
            f"The kernels for {source.quantization} weights round as they compute; leave out "
            "`precision='exact'`, or choose the model's full weights."
        )
    if precision == "auto":
        return "fast" if source.has_own_kernels else "exact"
    return precision


def choose_dtype(precision: str, device: torch.device, config: Any) -> torch.dtype:
    if precision == "exact":
        return torch.float32
    if device.type == "cpu":
        # Without instructions for it, bfloat16 is slower than float32.
        return torch.bfloat16 if cpu_has_bfloat16() else torch.float32
    stored = getattr(config, DTYPE_ARGUMENT, None)
    overflows = config.model_type.startswith(OVERFLOW_IN_FLOAT16)
    if device.type == "cuda":
        # bfloat16 cannot overflow, so it is the safe choice unless the model was made in float16.
        oldest = min(torch.cuda.get_device_capability(n)[0] for n in memory.gpu_indices(device))
        use_bfloat16 = oldest >= 8 and (stored != torch.float16 or overflows)
    else:
        use_bfloat16 = stored == torch.bfloat16
    return torch.bfloat16 if use_bfloat16 else torch.float32 if overflows else torch.float16


def cpu_has_bfloat16() -> bool:
    return bool(getattr(torch.cpu, "_is_avx512_bf16_supported", bool)())
