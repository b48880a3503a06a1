"""Kernels that work on one row at a time: the norms, and rounding to bfloat16."""

import math

from inference.backends.local.kernels.cpu.operations import ADD
from inference.backends.local.kernels.cpu.simd import (
    LANES,
    Pointer,
    Record,
    kernel,
    load,
    splat,
    store,
    store_bfloat16,
    total,
)


@kernel
def normalise(
    op: Record, source: Pointer, target: Pointer, weights: Pointer, bias: Pointer
) -> None:
    """Apply RMSNorm to a row, or LayerNorm with its bias if `op.centred`.

    The result replaces `target`, or is added to it if the epilogue is `ADD`.
    """
    mean = squares = splat(0)
    if op.centred:
        for lane in range(0, op.width, LANES):
            mean += load(source, lane)
        mean = splat(total(mean) / op.width)
    for lane in range(0, op.width, LANES):
        value = load(source, lane) - mean
        squares += value * value
    scale = splat(1 / math.sqrt(total(squares) / op.width + op.epsilon))
    for lane in range(0, op.width, LANES):
        value = (load(source, lane) - mean) * scale * load(weights, lane)
        if op.centred:
            value += load(bias, lane)
        store(target, lane, value + load(target, lane) if op.epilogue == ADD else value)


@kernel
def to_bfloat16(width: int, source: Pointer, target: Pointer) -> None:
    for lane in range(0, width, LANES):
        store_bfloat16(target, lane, load(source, lane))
