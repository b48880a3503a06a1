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
    (sequences, heads, key_size), (_, page_size, key_heads, _) = queries.shape, cache.shape
    for task in numba.prange(sequences * heads):
        sequence, head = divmod(np.int64(task), heads)
        query, output = queries[sequence, head], out[sequence, head]
        key_head, end = head * key_heads // heads, positions[sequence] + 1
        # The sum starts with the sink's weight. Without a sink, the first rescale makes it 0.
        max_score, weight_sum = sinks[head], np.float32(1)
        for position in range(max(end - window, 0) if window else 0, end):
            kv = cache[pages[sequence, position // page_size], position % page_size, key_head]
            key, value, score = kv[:key_size], kv[key_size:], np.float32(0)
            for dim in range(key_size):
                score += query[dim] * key[dim]
            score = np.float32(cap * math.tanh(score * scale / cap) if cap else score * scale)
            # One exp serves both cases: it is this key's weight, or it rescales the earlier ones.
            rescale, weight = np.float32(1), np.exp(-abs(score - max_score))
            if score > max_score:
                rescale, weight, max_score = weight, rescale, score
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
    out = queries.new_zeros(*queries.shape[:2], cache.shape[3] - queries.shape[2])
    if sinks is None:  # a sink of -inf takes no share of the softmax
        sinks = queries.new_full(queries.shape[1:2], -torch.inf)
    _attend(queries, cache, pages, positions, sinks.detach(), out, scale, window, cap)
    return out
