"""Reduces logits with the tuned engine's kernel, in two passes where torch needs a dozen."""

import numba
import numpy as np
import torch
from torch.nn.functional import pad

from inference.backends.local.kernels.cpu import operations, reduce_row
from inference.backends.local.kernels.cpu.simd import LANES, floats
from inference.backends.local.kernels.cpu.torch_ops.threads import on_every_core


@on_every_core
def _reduce(operation: np.ndarray, logits: np.ndarray, ids: np.ndarray, table: np.ndarray) -> None:
    """Write the stats of each row of `logits` into the same row of `table`.

    `operation` is an array of one record, which holds the kernel's parameters.
    """
    for row in numba.prange(len(logits)):
        logits_pointer = floats(logits[row].ctypes.data)
        stats_pointer = floats(table[row].ctypes.data)
        reduce_row.reduce(operation[0], logits_pointer, ids[row], stats_pointer)


def reduce(
    logits: torch.Tensor,
    ids: torch.Tensor,
    alternatives: int,
    kind_matrix: torch.Tensor,
    table: torch.Tensor,
) -> None:
    """Fill `table` with the stats of each row of `logits`. `ids` has each row's scored token.

    `kind_matrix` is [kinds, vocabulary], with a 1 where a token is of that `TokenKind`. The kernel
    uses it to sum the probability of each kind.
    """
    vocabulary_size = logits.shape[1]
    padding = -vocabulary_size % LANES  # the kernel reads whole vectors
    if padding:
        kind_matrix = pad(kind_matrix, (0, padding))
        logits = pad(logits, (0, padding))
    kind_masks = kind_matrix.contiguous().numpy()  # the kernel gets only its address
    operation = operations.record(
        operations.OPERATION,
        width=vocabulary_size,
        weights=kind_masks,  # this kernel has no weights, so the field holds the masks
        source_stride=vocabulary_size + padding,
        alternatives=alternatives,
    )
    _reduce(operation, logits, ids, table)
