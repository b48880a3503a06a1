"""Finds out which kernels work on this machine. Each has a fallback with the same numbers."""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any

import torch

from inference.errors import first_line, is_out_of_memory

logger = logging.getLogger(__name__)


def passes_trial(
    expected: torch.Tensor, kernel: Callable[[], torch.Tensor], name: str, tolerance: float
) -> bool:
    """Tell whether a kernel runs and returns `expected`. If it does not, log why.

    The `tolerance` is a fraction of the largest magnitude in `expected`.
    """
    try:
        error = ((kernel().cpu() - expected.cpu()).abs().max() / expected.abs().max()).item()
        fault = None if error <= tolerance else f"it is off by {error:.1g}"
    except Exception as failure:
        if is_out_of_memory(failure):
            raise
        fault = first_line(failure)
    if fault:
        logger.warning("%s is not used (%.200s). A slower way gives the same numbers.", name, fault)
    return not fault


@cache
def cpu_kernels() -> Any:
    """Return the `torch_ops` module, or None if this machine cannot run it.

    It is imported only here, because Numba is slow to import, and a host may lack it.
    """
    try:
        from inference.backends.local.kernels.cpu import torch_ops
    except Exception as error:
        logger.warning("The CPU's kernels are off, as Numba failed: %s.", first_line(error))
        return None
    # The kernels need SIMD instructions: AVX2 with FMA, or NEON.
    return torch_ops if torch_ops.HAS_SIMD else None
