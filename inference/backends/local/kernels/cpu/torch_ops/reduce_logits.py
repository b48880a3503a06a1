"""Reduces logits with the tuned engine's kernel, in two passes where torch needs a dozen."""

from typing import Any

import numba
import torch
from torch.nn.functional import pad

from inference.backends.local.kernels.cpu import operations
from inference.backends.local.kernels.cpu import reduce_row as native
from inference.backends.local.kernels.cpu.simd import LANES, floats
from inference.backends.local.kernels.cpu.torch_ops.threads import on_every_core


@on_every_core
def _reduce(job: Any, logits: Any, ids: Any, table: Any) -> None:
    for row in numba.prange(len(logits)):
        source, target = floats(logits[row].ctypes.data), floats(table[row].ctypes.data)
        native.reduce(job[0], source, ids[row], target)


def reduce(
    logits: torch.Tensor,
    ids: torch.Tensor,
    alternatives: int,
    kinds: torch.Tensor,
    table: torch.Tensor,
) -> None:
    """Fill `table`. `kinds` is [kinds, vocabulary], with ones and zeros."""
    size = logits.shape[1]
    spare = -size % LANES  # the kernel reads whole vectors
    kinds = pad(kinds, (0, spare)) if spare else kinds.contiguous()
    fields: dict[str, Any] = {
        "weights": kinds.numpy(),
        "source_stride": size + spare,
        "alternatives": alternatives,
    }
    job = operations.record(operations.OPERATION, width=size, **fields)
    _reduce(job, pad(logits, (0, spare)) if spare else logits, ids, table)
