"""Chooses the device that a model runs on, and the dtype that it computes in."""

import re
import shutil
from typing import TYPE_CHECKING

import torch

from inference.backends.local import device_memory
from inference.errors import InputError
from inference.hub.source import Source
from inference.hub.weight_formats import DTYPE_ARGUMENT
from inference.settings import is_zero_gpu

if TYPE_CHECKING:
    from transformers import PretrainedConfig

OVERFLOW_IN_FLOAT16 = ("gemma3",)  # its activations pass 65,504
AMPERE = 8  # the major compute capability from which GPUs have bfloat16


def choose_device(name: str) -> torch.device:
    """Return the device that the `device` setting names, or refuse one that cannot be used.

    `auto` means `cuda` if torch has kernels for any GPU, and else the CPU. A bare `cuda` means all
    the GPUs, or the first usable one if torch lacks kernels for some.
    """
    gpu_count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    usable_gpus = [index for index in range(gpu_count) if _has_kernels(index)]
    if name == "auto":
        name = "cuda" if usable_gpus else "cpu"
    _check_present(name, gpu_count)
    kind, _, number = name.partition(":")
    if kind != "cuda":
        return torch.device(kind)

    if number:  # one GPU, such as cuda:1
        if int(number) not in usable_gpus:
            raise _unusable_gpu_error(name, int(number))
        return torch.device(kind, int(number))
    if not usable_gpus:
        raise _unusable_gpu_error(name, index=0)
    if len(usable_gpus) < gpu_count:
        return torch.device(kind, usable_gpus[0])
    return torch.device(kind)  # without a number, a model is spread over all the GPUs


def _check_present(name: str, gpu_count: int) -> None:
    """Refuse a device name, such as mps or cuda:1, that matches no device of this machine."""
    counts = {"cuda": gpu_count, "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    kind, _, number = name.partition(":")
    index_text = number or "0"
    if index_text.isdecimal() and int(index_text) < counts.get(kind, 0):
        return
    present = " or ".join(other for other, count in counts.items() if count)
    reason = why_no_cuda() if kind == "cuda" and gpu_count == 0 else None
    because = f", because {reason}" if reason else ""
    raise InputError(f"This machine has no device {name!r}{because}; use auto or {present}.")


def _unusable_gpu_error(name: str, index: int) -> InputError:
    reason = _no_kernels_reason(index)
    return InputError(f"{name} cannot be used, because {reason}; use auto or cpu.")


def why_no_cuda() -> str | None:
    """Say why the NVIDIA GPU cannot be used, or return None if the machine seems to have no GPU.

    Call this only after finding that no GPU is usable.
    """
    if torch.cuda.is_available():  # CUDA starts, so this torch must lack kernels for the GPU
        return _no_kernels_reason(index=0)
    if torch.cuda.device_count():  # this asks the driver, and does not start CUDA
        return "CUDA does not start, as when the NVIDIA driver is too old for this torch"
    if not torch.backends.cuda.is_built() and shutil.which("nvidia-smi"):
        return "this torch was built without CUDA"
    return None


def _has_kernels(index: int) -> bool:
    """Tell whether this build of torch has code that a GPU can run.

    Machine code (sm_) runs on later GPUs of its generation, and PTX (compute_) on all later ones.
    """
    if torch.version.hip or is_zero_gpu():  # AMD has no sm_ names; ZeroGPU has no GPU yet
        return True
    major, minor = torch.cuda.get_device_capability(index)
    for form, digits in re.findall(r"(sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list())):
        built_major, built_minor = divmod(int(digits), 10)  # sm_86 is capability 8.6
        is_gpu_new_enough = (built_major, built_minor) <= (major, minor)
        if is_gpu_new_enough and (form == "compute" or built_major == major):
            return True
    return False


def _no_kernels_reason(index: int) -> str:
    major, minor = torch.cuda.get_device_capability(index)
    name = torch.cuda.get_device_name(index)
    return f"torch {torch.__version__} has no kernels for the {name} (sm_{major}{minor})"


def has_bfloat16(gpu: torch.device) -> bool:
    """Tell whether a CUDA device can multiply in bfloat16, as Ampere and later GPUs can."""
    indices = device_memory.gpu_indices(gpu)
    return all(torch.cuda.get_device_capability(index)[0] >= AMPERE for index in indices)


def choose_precision(precision: str, source: Source) -> str:
    """Resolve the `precision` setting to exact or fast, or refuse it for these weights."""
    if precision == "exact" and source.has_own_kernels:
        raise InputError(
            f"The kernels for {source.quantization} weights round as they compute; leave out "
            "`precision='exact'`, or choose the model's full weights."
        )
    if precision == "auto":
        return "fast" if source.has_own_kernels else "exact"
    return precision


def choose_dtype(precision: str, device: torch.device, config: "PretrainedConfig") -> torch.dtype:
    """Return the compute dtype: float32 for `exact` precision, and else the fastest safe one."""
    if precision == "exact":
        return torch.float32
    if device.type == "cpu":
        # Without instructions for it, bfloat16 is slower than float32.
        return torch.bfloat16 if cpu_has_bfloat16() else torch.float32
    stored_dtype = getattr(config, DTYPE_ARGUMENT, None)
    overflows_float16 = config.model_type.startswith(OVERFLOW_IN_FLOAT16)
    if device.type == "cuda":
        # bfloat16 cannot overflow, so it is the safe choice unless the model was made in float16.
        is_float16_safe = stored_dtype == torch.float16 and not overflows_float16
        use_bfloat16 = has_bfloat16(device) and not is_float16_safe
    else:  # Apple's GPU
        use_bfloat16 = stored_dtype == torch.bfloat16
    if use_bfloat16:
        return torch.bfloat16
    return torch.float32 if overflows_float16 else torch.float16


def cpu_has_bfloat16() -> bool:
    is_supported = getattr(torch.cpu, "_is_avx512_bf16_supported", None)  # some versions lack it
    return is_supported is not None and bool(is_supported())
