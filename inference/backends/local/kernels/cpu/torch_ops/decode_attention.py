"""Attention for decoding. It reads keys and values where they lie."""

import math
from typing import Any

import numba
import numpy as np
import torch

from inference.backends.local.kernels.cpu.torch_ops.threads import on_every_core


@on_every_core
def _attend(
    queries: Any,
    cache: Any,
    pages: Any,
    positions: Any,
    sinks: Any,
    out: Any,
    scale: float,
    window: int,
    cap: float,
) -> None:
    (sequences, heads, size), (_, page, key_heads, _) = queries.shape, cache.shape
    for task in numba.prange(sequences * heads):
        sequence, head = divmod(np.int64(task), heads)
        query, mixed = queries[sequence, head], out[sequence, head]
        key_head, end = head * key_heads // heads, positions[sequence] + 1
        peak, total = sinks[head], np.float32(1)
        for position in range(max(end - window, 0) if window else 0, end):
            seen = cache[pages[sequence, position // page], position % page, key_head]
            key, value, score = seen[:size], seen[size:], np.float32(0)
            for at in range(size):
                score += query[at] * key[at]
            score = np.float32(cap * math.tanh(score * scale / cap) if cap else score * scale)
            kept, weight = np.float32(1), np.exp(-abs(score - peak))
            if score > peak:
                kept, weight, peak = weight, kept, score
            total = total * kept + weight
            for at in range(len(value)):
                mixed[at] = mixed[at] * kept + weight * value[at]
        for at in range(len(mixed)):
            mixed[at] /= total


def attend(
    queries: torch.Tensor,
    cache: torch.Tensor,
    pages: torch.Tensor,
    positions: torch.Tensor,
    sinks: torch.Tensor | None,
    scale: float,
    window: int,
    cap: float,
) -> torch.Tensor:
    """`batched/decode_kernel.py` describes the arguments."""
    out = queries.new_zeros(*queries.shape[:2], cache.shape[3] - queries.shape[2])
    sinks = queries.new_full(queries.shape[1:2], -torch.inf) if sinks is None else sinks.detach()
    _attend(queries, cache, pages, positions, sinks, out, scale, window, cap)
    return out
