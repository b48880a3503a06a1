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
    page_table: np.ndarray,
    positions: np.ndarray,
    sinks: np.ndarray,
    out: np.ndarray,
    scale: float,
    window: int,
    softcap: float,
) -> None:
    """Compute attention for each head of each sequence, a key at a time, by an online softmax.

    `out` must start as zeros. A model without attention sinks passes -inf in `sinks`.
    """
    sequences, heads, key_size = queries.shape
    _, page_size, key_heads, _ = cache.shape
    for task in numba.prange(sequences * heads):
        sequence, head = divmod(np.int64(task), heads)
        query, output = queries[sequence, head], out[sequence, head]
        key_head = head * key_heads // heads
        end = positions[sequence] + 1
        start = max(end - window, 0) if window else 0
        # The sink counts as the first score, with weight 1. If the sink is -inf, the first key
        # rescales that weight to 0.
        max_score, weight_sum = sinks[head], np.float32(1)
        for position in range(start, end):
            page = page_table[sequence, position // page_size]
            kv = cache[page, position % page_size, key_head]
            key, value = kv[:key_size], kv[key_size:]
            score = np.float32(0)
            for dim in range(key_size):
                score += query[dim] * key[dim]
            score = np.float32(
                softcap * math.tanh(score * scale / softcap) if softcap else score * scale
            )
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
    page_table: torch.Tensor,
    positions: torch.Tensor,
    sinks: torch.Tensor | None,
    scale: float,
    window: int,
    softcap: float,
) -> torch.Tensor:
    """Attend with each sequence's one query, and return [sequences, heads, value size].

    `cache` is [pages, page size, key heads, key size + value size], with each key followed by its
    value. `page_table` lists each sequence's pages, and `positions` has each query's position.
    `sinks` is an extra score for each head's softmax. A `window` or `softcap` of 0 is switched off.
    """
    sequences, heads, key_size = queries.shape
    value_size = cache.shape[3] - key_size
    out = queries.new_zeros(sequences, heads, value_size)
    if sinks is None:  # a sink of -inf takes no share of the softmax
        sinks = queries.new_full((heads,), -torch.inf)
    _attend(queries, cache, page_table, positions, sinks.detach(), out, scale, window, softcap)
    return out
