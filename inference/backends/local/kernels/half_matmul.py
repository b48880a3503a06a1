"""Two ways to multiply float32 rows by narrower weights, and to get float32's result.

Each takes rows as [..., depth] and weights as [depth, outputs].
"""

from collections.abc import Callable
from functools import cache, reduce

import torch

from inference.backends.local.kernels.availability import cpu_kernels, gives

Product = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]

# Weights that are widened at once. On a CPU, they are read again before they leave its cache.
CPU_SLICE_VALUES, GPU_SLICE_VALUES = 1 << 20, 1 << 25
# Tensor cores truncate as they add, so their error grows with the length of a sum.
LONGEST_SUM = 1024
SPLIT_TOLERANCE = 5e-6  # of a result's largest value
FLOAT16_PEAK = 2.0**15
# Each part of a float32 is what one of these bit masks keeps, less what the one before it keeps.
# Two parts of bfloat16 are not enough: they move some of SmolLM2's tokens by 0.005 nats.
MASKS = {torch.bfloat16: (0, -1 << 16, -1 << 8, -1), torch.float16: (0, -1 << 13, -1)}


def widened_product(rows: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """Widen the weights, a slice at a time. This works on any device."""
    flat, by_output = rows.reshape(-1, len(weight)), weight.T
    if flat.is_cpu and by_output.is_contiguous() and cpu_kernels():
        result = cpu_kernels().multiply(flat, by_output)
    else:
        width = max((CPU_SLICE_VALUES if flat.is_cpu else GPU_SLICE_VALUES) // len(weight), 1)
        result = flat.new_empty(len(flat), len(by_output))
        wide = torch.empty_like(weight[:, :width], dtype=torch.float32)
        for part, columns in zip(weight.split(width, 1), result.split(width, 1), strict=True):
            # Before macOS 26, Apple's GPU leaves a product's `out=` wrong if it is a slice.
            columns.copy_(flat @ wide[:, : part.shape[1]].copy_(part))
    return result.view(*rows.shape[:-1], len(by_output))


class SplitProduct:
    """Splits each row into 16-bit parts, which tensor cores multiply together."""

    def __init__(self) -> None:
        # Queries, keys and values are made from the same rows, so those are split once.
        self._rows: torch.Tensor | None = None

    def __call__(self, rows: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        if rows is not self._rows:
            self._parts, self._scale = _split(rows, weight.dtype)
            self._rows = rows
        count = len(MASKS[weight.dtype]) - 1
        each = _in_short_sums(self._parts, weight)
        result = each.view(count, *rows.shape[:-1], weight.shape[1]).sum(dim=0)
        return result if self._scale is None else result.mul_(self._scale)


def _in_short_sums(parts: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """Multiply a stretch of the depth at a time, and add the results with proper rounding."""
    if len(weight) <= LONGEST_SUM:
        return torch.mm(parts, weight, out_dtype=torch.float32)
    stretches = zip(parts.split(LONGEST_SUM, dim=1), weight.split(LONGEST_SUM), strict=True)
    return reduce(torch.Tensor.add_, (_in_short_sums(*each) for each in stretches))


def _split(rows: torch.Tensor, dtype: torch.dtype) -> tuple[torch.Tensor, torch.Tensor | None]:
    """Give the parts as rows, with the largest first, and the scale of each row."""
    scale = None
    if dtype == torch.float16:  # its range is narrow, so each row is moved to the top of it
        peak = rows.abs().amax(dim=-1, keepdim=True)
        scale = peak.clamp_(min=1e-30).div_(FLOAT16_PEAK)
        rows = rows / scale
    kept = rows.view(torch.int32) & _masks(dtype, rows.dim(), rows.device)
    parts = kept.view(torch.float32).diff(dim=0).to(dtype)
    return parts.reshape(-1, rows.shape[-1]), scale


@cache
def _masks(dtype: torch.dtype, dimensions: int, device: torch.device) -> torch.Tensor:
    return torch.tensor(MASKS[dtype], dtype=torch.int32, device=device).view(-1, *[1] * dimensions)


def has_tensor_cores(device: torch.device) -> bool:
    """Elsewhere the parts would have to be added up again, which gives the widened product."""
    return device.type == "cuda"


def best_product(device: torch.device, dtype: torch.dtype, depth: int) -> Product:
    """Give the split product if it is right here at this depth, and else the widened one."""
    if not has_tensor_cores(device):
        return widened_product
    draws = torch.Generator().manual_seed(0)
    rows = torch.randn(3, depth, generator=draws)
    weight = torch.randn(64, depth, generator=draws).to(dtype).T
    expected, given = rows.double() @ weight.double(), (rows.to(device), weight.to(device))
    is_right = gives(expected, lambda: SplitProduct()(*given), "The split product", SPLIT_TOLERANCE)
    return SplitProduct() if is_right else widened_product
