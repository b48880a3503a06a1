"""Kernels that work on one row at a time."""

import math
from typing import Any

from inference.backends.local.kernels.cpu.operations import ADD
from inference.backends.local.kernels.cpu.simd import (
    LANES,
    kernel,
    load,
    splat,
    store,
    store_bfloat16,
    total,
)


@kernel
def normalise(op: Any, source: Any, target: Any, weights: Any, bias: Any) -> None:
    """RMSNorm, or LayerNorm with its bias if `op.centred`."""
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
        store(target, lane, value + load(target, lane) if op.ending == ADD else value)


@kernel
def narrow(width: int, source: Any, target: Any) -> None:
    for lane in range(0, width, LANES):
        store_bfloat16(target, lane, load(source, lane))
