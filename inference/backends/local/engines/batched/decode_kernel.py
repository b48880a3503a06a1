"""Chooses the kernel with which a decode step attends, so that it copies no keys or values.

A kernel takes these, and returns [sequences, heads, value size]:

    queries     [sequences, heads, key size]
    cache       [pages, PAGE, key heads, key size + value size]
    page_table  [sequences, pages], whose rows need not be adjacent
    positions   [sequences], of the queries
    sinks       [heads], an extra score in each head's softmax, or None
    scale, window, softcap    as in `AttentionParams`
"""

from collections.abc import Callable
from functools import cache

import torch

from inference.backends.local.engines.batched.gathered_attention import (
    AttentionParams,
    attend_gathered,
)
from inference.backends.local.engines.batched.page_pool import PAGE
from inference.backends.local.kernels.availability import cpu_kernels, passes_trial

Kernel = Callable[..., torch.Tensor]
TOLERANCE = 2e-5  # a rounding to 16 bits gives 2e-4 or more


@cache
def kernel_for(device: torch.device, dtype: torch.dtype) -> Kernel | None:
    """Return the device's decode kernel, or None if there is none or it fails a trial run."""
    if device.type == "cuda":
        kernel: Kernel = _on_cuda
    elif device.type == "cpu" and dtype == torch.float32 and cpu_kernels():
        kernel = cpu_kernels().attend
    else:
        return None
    # The values are arbitrary, but the window is longer than a page, and is no multiple of one.
    trial_params = AttentionParams(scale=0.2, window=PAGE + 9, softcap=0.0, sinks=None)
    return kernel if is_valid(kernel, device, trial_params) else None


def attend(
    kernel: Kernel,
    queries: torch.Tensor,
    cache: torch.Tensor,
    page_table: torch.Tensor,
    positions: torch.Tensor,
    params: AttentionParams,
) -> torch.Tensor:
    """Call a kernel, which takes the fields of `params` one by one."""
    fields = params.sinks, params.scale, params.window, params.softcap
    return kernel(queries, cache, page_table, positions, *fields)


def _on_cuda(*arguments: object) -> torch.Tensor:
    from inference.backends.local.kernels import triton_attention  # Triton may be missing

    return triton_attention.attend(*arguments)  # type: ignore[arg-type]


def is_valid(kernel: Kernel, device: torch.device, params: AttentionParams) -> bool:
    """Tell whether a kernel agrees with gathered attention on two random sequences."""
    sequences, heads, key_heads, pool_pages = 2, 4, 2, 6
    key_size, value_size = 24, 40
    generator = torch.Generator().manual_seed(0)
    queries = torch.randn(sequences, heads, key_size, generator=generator).to(device)
    cache_shape = (pool_pages, PAGE, key_heads, key_size + value_size)
    kv_cache = torch.randn(cache_shape, generator=generator).to(device)
    # One sequence spans three scattered pages, and the other ends within its first.
    page_table = torch.tensor([[4, 1, 3], [2, 0, 0]], device=device)
    positions = torch.tensor([2 * PAGE + 20, 5], device=device)

    masked = params.masked_keys(positions[:, None], length=page_table.shape[1] * PAGE)
    gathered = kv_cache[page_table].flatten(1, 2)
    # Gathered attention has a dimension for each sequence's queries, of which there is one here.
    expected = attend_gathered(queries[:, :, None], gathered, masked, params)[:, :, 0]

    def run_kernel() -> torch.Tensor:
        return attend(kernel, queries, kv_cache, page_table, positions, params)

    return passes_trial(expected, run_kernel, "The kernel for attention", TOLERANCE)
