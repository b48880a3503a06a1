"""Attention for decoding on a CPU. It reads the paged KV cache in place."""

import math

import numba
import numpy as np
import torch

from inference.backends.local.kernels.cpu.torch_ops.threads import on_every_core


@on_every_core
def _attend(
    queries: np.ndarray,
    cache: np.ndarray,
    pages: np.ndarray,
    positions: np.ndarray,
    sinks: np.ndarray,
    out: np.ndarray,
    scale: float,
    window: int,
    cap: float,
) -> None:
    """Compute attention for each head of each sequence, a key at a time, by an online softmax."""
    sequences, heads, key_size = queries.shape
    _, page_size, key_heads, _ = cache.shape
    for task in numba.prange(sequences * heads):
        sequence, head = divmod(np.int64(task), heads)
        query, output = queries[sequence, head], out[sequence, head]
        key_head = head * key_heads // heads
        end = positions[sequence] + 1
        start = max(end - window, 0) if window else 0
        # The sum starts with the sink's weight. Without a sink, the first rescale makes it 0.
        max_score, weight_sum = sinks[head], np.float32(1)
        for position in range(start, end):
            kv = cache[pages[sequence, position // page_size], position % page_size, key_head]
            key, value = kv[:key_size], kv[key_size:]
            score = np.float32(0)
            for dim in range(key_size):
                score += query[dim] * key[dim]
            score = np.float32(cap * math.tanh(score * scale / cap) if cap else score * scale)
            # Weights are relative to the highest score so far. So a new highest one has weight 1,
            # and the earlier weights are rescaled. One exp serves both cases.
            ratio = np.exp(-abs(score - max_score))
            if score > max_score:
                rescale, weight = ratio, np.float32(1)
                max_score = score
            else:
                rescale, weight = np.float32(1), ratio
            weight_sum = weight_sum * rescale + weight
            for dim in range(len(value)):
                output[dim] = output[dim] * rescale + weight * value[dim]
        for dim in range(len(output)):
            output[dim] /= weight_sum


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
    """Attend with each sequence's one query. `batched/decode_kernel.py` describes the arguments."""
    sequences, heads, key_size = queries.shape
    value_size = cache.shape[3] - key_size
    out = queries.new_zeros(sequences, heads, value_size)
    if sinks is None:  # a sink of -inf takes no share of the softmax
        sinks = queries.new_full((heads,), -torch.inf)
    _attend(queries, cache, pages, positions, sinks.detach(), out, scale, window, cap)
    return out
