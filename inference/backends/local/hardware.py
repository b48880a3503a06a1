"""Where a model runs, and in which number format."""

import re
import shutil
from typing import Any

import torch

from inference.backends.local import device_memory
from inference.errors import InputError
from inference.hub.source import Source
from inference.hub.weight_formats import DTYPE_ARGUMENT
from inference.settings import is_zero_gpu

OVERFLOW_IN_FLOAT16 = ("gemma3",)  # its activations pass 65,504


def choose_device(name: str) -> torch.device:
    """`auto` takes the CUDA GPUs that torch has kernels for, and else the CPU."""
    gpus = range(torch.cuda.device_count() if torch.cuda.is_available() else 0)
    usable = [index for index in gpus if _has_kernels(index)]
    if name == "auto":
        name = "cuda" if usable else "cpu"
    kind, _, number = name.partition(":")
    counts = {"cuda": len(gpus), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    index = int(number or 0) if (number or "0").isdecimal() else None
    if index is None or index >= counts.get(kind, 0):
        present = " or ".join(each for each, count in counts.items() if count)
        why = why_no_cuda() if kind == "cuda" and not gpus else None
        because = f", because {why}" if why else ""
        raise InputError(f"This machine has no device {name!r}{because}; use auto or {present}.")
    if kind != "cuda":
        return torch.device(kind)
    if not usable or (number and index not in usable):
        raise InputError(
            f"{name} cannot be used, because {_lacks_kernels(index)}; use auto or cpu."
        )
    if number:
        return torch.device(kind, index)
    # Without a number, a model is spread over all the GPUs.
    return torch.device(kind) if len(usable) == len(gpus) else torch.device(kind, usable[0])


def why_no_cuda() -> str | None:
    """Say why a machine's NVIDIA GPU cannot be used. Give None if it seems to have none."""
    if torch.cuda.is_available():
        return _lacks_kernels(0)
    if torch.cuda.device_count():  # this asks the driver, and does not start CUDA
        return "CUDA does not start, as when the NVIDIA driver is too old for this torch"
    if not torch.backends.cuda.is_built() and shutil.which("nvidia-smi"):
        return "this torch was built without CUDA"
    return None


def _has_kernels(index: int) -> bool:
    """Machine code runs on later GPUs of its generation, and PTX on all later ones."""
    if torch.version.hip or is_zero_gpu():  # AMD names its GPUs otherwise; ZeroGPU has none yet
        return True
    major, minor = torch.cuda.get_device_capability(index)
    for form, digits in re.findall(r"(sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list())):
        built = divmod(int(digits), 10)
        if built <= (major, minor) and (form == "compute" or built[0] == major):
            return True
    return False


def _lacks_kernels(index: int) -> str:
    major, minor = torch.cuda.get_device_capability(index)
    name = torch.cuda.get_device_name(index)
    return f"torch {torch.__version__} has no kernels for the {name} (sm_{major}{minor})"


def has_bfloat16(gpu: torch.device) -> bool:
    """Tell whether a CUDA device can multiply in bfloat16, as Ampere and later GPUs can."""
    return all(torch.cuda.get_device_capability(n)[0] >= 8 for n in device_memory.gpu_indices(gpu))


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
        use_bfloat16 = has_bfloat16(device) and (stored != torch.float16 or overflows)
    else:
        use_bfloat16 = stored == torch.bfloat16
    return torch.bfloat16 if use_bfloat16 else torch.float32 if overflows else torch.float16


def cpu_has_bfloat16() -> bool:
    return bool(getattr(torch.cpu, "_is_avx512_bf16_supported", bool)())
