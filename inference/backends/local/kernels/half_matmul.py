"""Two ways to multiply float32 rows by half weights, with float32's accuracy.

Each takes rows as [..., depth] and weights as [depth, outputs].
"""

from collections.abc import Callable
from functools import cache, reduce

import torch

from inference.backends.local.kernels.availability import cpu_kernels, passes_trial

Matmul = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]

# Weights that are widened at once. On a CPU, they are read again before they leave its cache.
CPU_SLICE_VALUES, GPU_SLICE_VALUES = 1 << 20, 1 << 25
# Tensor cores truncate as they add, so their error grows with the length of a sum.
MAX_SUM_LENGTH = 1024
SPLIT_TOLERANCE = 5e-6  # of a result's largest value
FLOAT16_PEAK = 2.0**15  # the largest power of two in float16
MIN_PEAK = 1e-30  # so that a row of zeros is not divided by 0
# Each part of a float32 is what one of these bit masks keeps, less what the one before it keeps.
# `-1 << n` keeps all but the lowest n bits, 0 keeps none, and -1 keeps all. So a float32 becomes
# three parts of bfloat16, or two of float16.
# Two parts of bfloat16 are not enough: they move some of SmolLM2's tokens by 0.005 nats.
MASKS = {torch.bfloat16: (0, -1 << 16, -1 << 8, -1), torch.float16: (0, -1 << 13, -1)}
PART_COUNTS = {dtype: len(masks) - 1 for dtype, masks in MASKS.items()}


def widened_matmul(rows: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """Multiply by converting the weights to float32, a few columns at a time, on any device."""
    depth, output_count = weight.shape
    flat_rows = rows.reshape(-1, depth)
    transposed_weight = weight.T  # [outputs, depth], which our CPU kernel needs to be contiguous
    if flat_rows.is_cpu and transposed_weight.is_contiguous() and cpu_kernels():
        result = cpu_kernels().multiply(flat_rows, transposed_weight)
    else:
        result = _matmul_in_slices(flat_rows, weight)
    return result.view(*rows.shape[:-1], output_count)


def _matmul_in_slices(rows: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """Return `rows @ weight` by torch, converting a few of the weight's columns at a time."""
    depth, output_count = weight.shape
    weights_per_slice = CPU_SLICE_VALUES if rows.is_cpu else GPU_SLICE_VALUES
    columns_per_slice = max(weights_per_slice // depth, 1)
    result = rows.new_empty(len(rows), output_count)
    buffer = torch.empty_like(weight[:, :columns_per_slice], dtype=torch.float32)
    weight_slices = weight.split(columns_per_slice, dim=1)
    result_slices = result.split(columns_per_slice, dim=1)
    for weight_slice, result_slice in zip(weight_slices, result_slices, strict=True):
        float32_slice = buffer[:, : weight_slice.shape[1]].copy_(weight_slice)
        # Copy instead of using `out=`, which Apple's GPU gets wrong for a slice before macOS 26.
        result_slice.copy_(rows @ float32_slice)
    return result


class SplitMatmul:
    """A matmul that splits each row into 16-bit parts, which tensor cores can multiply.

    The parts add up to the row, so the sum of their results is the row's result.
    """

    def __init__(self) -> None:
        # The last input, whose split is reused if the next input is the same tensor.
        self._last_rows: torch.Tensor | None = None

    def __call__(self, rows: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        if rows is not self._last_rows:  # the query, key and value projections share one split
            self._parts, self._scale = _split(rows, weight.dtype)
            self._last_rows = rows
        part_count = PART_COUNTS[weight.dtype]
        by_part = _matmul_in_short_sums(self._parts, weight)  # [parts × rows, outputs]
        result = by_part.view(part_count, *rows.shape[:-1], weight.shape[1]).sum(dim=0)
        return result if self._scale is None else result.mul_(self._scale)


def _matmul_in_short_sums(parts: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """Return `parts @ weight`, as a float32 sum of matmuls of at most `MAX_SUM_LENGTH` depth."""
    if len(weight) <= MAX_SUM_LENGTH:
        return torch.mm(parts, weight, out_dtype=torch.float32)
    pieces = zip(parts.split(MAX_SUM_LENGTH, dim=1), weight.split(MAX_SUM_LENGTH), strict=True)
    results = (torch.mm(left, right, out_dtype=torch.float32) for left, right in pieces)
    return reduce(torch.Tensor.add_, results)


def _split(rows: torch.Tensor, dtype: torch.dtype) -> tuple[torch.Tensor, torch.Tensor | None]:
    """Split float32 rows into 16-bit parts that add up to them, as [parts × rows, depth].

    The largest part comes first. For float16, also return the scale that each row was divided by.
    """
    scale = None
    if dtype == torch.float16:
        # float16's range is small, so scale each row's largest magnitude to `FLOAT16_PEAK`.
        peak = rows.abs().amax(dim=-1, keepdim=True)
        scale = peak.clamp_(min=MIN_PEAK).div_(FLOAT16_PEAK)
        rows = rows / scale
    # Truncate each value to more and more leading bits, from none (zero) to all (the value itself).
    # The differences between successive truncations are the parts.
    truncated = rows.view(torch.int32) & _masks(dtype, rows.dim(), rows.device)  # [masks, ...]
    parts = truncated.view(torch.float32).diff(dim=0).to(dtype)
    return parts.reshape(-1, rows.shape[-1]), scale


@cache
def _masks(dtype: torch.dtype, row_dims: int, device: torch.device) -> torch.Tensor:
    """Return the bit masks that split a float32 into parts of `dtype`.

    Their shape is [masks, 1, ..., 1], to broadcast over rows that have `row_dims` dimensions.
    """
    return torch.tensor(MASKS[dtype], dtype=torch.int32, device=device).view(-1, *[1] * row_dims)


def has_tensor_cores(device: torch.device) -> bool:
    """Tell whether a device has the fast 16-bit matmuls on which `SplitMatmul` relies."""
    return device.type == "cuda"


def best_matmul(device: torch.device, dtype: torch.dtype, depth: int) -> Matmul:
    """Return the split matmul if it is accurate here at this depth, and else the widened one."""
    if not has_tensor_cores(device):
        return widened_matmul
    generator = torch.Generator().manual_seed(0)
    rows = torch.randn(3, depth, generator=generator)
    weight = torch.randn(64, depth, generator=generator).to(dtype).T
    expected = rows.double() @ weight.double()
    rows = rows.to(device)
    weight = weight.to(device)

    def multiply() -> torch.Tensor:
        return SplitMatmul()(rows, weight)

    if passes_trial(expected, multiply, "The split matmul", SPLIT_TOLERANCE):
        return SplitMatmul()
    return widened_matmul
