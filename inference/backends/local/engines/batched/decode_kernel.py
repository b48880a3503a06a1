"""Chooses the kernel with which a decode step attends, so that it copies no keys or values.

A kernel takes these, and gives [sequences, heads, value size]:

    queries    [sequences, heads, key size]
    cache      [pages, PAGE, key heads, key size + value size]
    pages      [sequences, pages], whose rows need not be adjacent
    positions  [sequences], of the queries
    sinks      [heads], a score for nothing at all, or None
    scale, window, cap    as in `Rule`
"""

from collections.abc import Callable
from functools import cache

import torch

from inference.backends.local.engines.batched.gathered_attention import Rule, attend_gathered
from inference.backends.local.engines.batched.page_pool import PAGE
from inference.backends.local.kernels.availability import cpu_kernels, gives

Kernel = Callable[..., torch.Tensor]
TOLERANCE = 2e-5  # a rounding to 16 bits gives 2e-4 or more


@cache
def kernel_for(device: torch.device, dtype: torch.dtype) -> Kernel | None:
    """Give None where there is none, or where it fails on an example."""
    if device.type == "cuda":
        kernel: Kernel = _on_cuda
    elif device.type == "cpu" and dtype == torch.float32 and cpu_kernels():
        kernel = cpu_kernels().attend
    else:
        return None
    return kernel if is_right(kernel, device, Rule(0.2, PAGE + 9, 0.0, None)) else None


def _on_cuda(*arguments: object) -> torch.Tensor:
    from inference.backends.local.kernels import triton_attention  # Triton may be missing

    return triton_attention.attend(*arguments)  # type: ignore[arg-type]


def is_right(kernel: Kernel, device: torch.device, rule: Rule) -> bool:
    draws = torch.Generator().manual_seed(0)
    queries = torch.randn(2, 4, 24, generator=draws).to(device)
    stored = torch.randn(6, PAGE, 2, 24 + 40, generator=draws).to(device)
    pages = torch.tensor([[4, 1, 3], [2, 0, 0]], device=device)
    positions = torch.tensor([2 * PAGE + 20, 5], device=device)
    hidden = rule.hidden(positions[:, None], 3 * PAGE)
    expected = attend_gathered(queries[:, :, None], stored[pages].flatten(1, 2), hidden, rule)
    arguments = queries, stored, pages, positions, rule.sinks, rule.scale, rule.window, rule.cap
    return gives(
        expected[:, :, 0], lambda: kernel(*arguments), "The kernel for attention", TOLERANCE
    )
