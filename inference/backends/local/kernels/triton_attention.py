"""Attention for decoding on CUDA, in Triton. It reads the paged KV cache in place."""

from contextlib import nullcontext
from typing import Any

import torch
import triton
import triton.language as tl


@triton.jit
def attend_one_head(
    queries: tl.tensor,
    cache: tl.tensor,
    pages: tl.tensor,
    positions: tl.tensor,
    sinks: tl.tensor,
    out: tl.tensor,
    scale: tl.tensor,
    pages_stride: tl.tensor,
    WINDOW: tl.constexpr,
    CAP: tl.constexpr,
    PAGE: tl.constexpr,
    HEADS: tl.constexpr,
    KEY_HEADS: tl.constexpr,
    KEY: tl.constexpr,
    VALUE: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Attend with one head of one sequence, a page at a time, by an online softmax.

    `KEY` and `VALUE` are the sizes of a head, and `BLOCK` is a power of two that holds either.
    Each load and store has a mask that leaves out the columns past the head's size. There is no
    `tl.dot`, which would round float32 on tensor cores.
    """
    sequence, head = tl.program_id(0), tl.program_id(1)
    query_row, key_head = sequence * HEADS + head, head * KEY_HEADS // HEADS
    slots, columns = tl.arange(0, PAGE), tl.arange(0, BLOCK)
    query = tl.load(queries + query_row * KEY + columns, columns < KEY, 0.0).to(tl.float32)
    end = tl.load(positions + sequence).to(tl.int32) + 1
    # The first position that the query sees. `end * 0` is a 0 of the same type as `end`.
    start = tl.maximum(end - WINDOW, 0) if WINDOW else end * 0
    max_score = tl.full([], float("-inf"), tl.float32)
    if sinks is not None:
        max_score = tl.load(sinks + head).to(tl.float32)
    # The sink counts as the first score, with weight 1. Without a sink, `max_score` is -inf, so the
    # first page rescales that weight to 0.
    weight_sum, output = tl.full([], 1.0, tl.float32), tl.zeros([BLOCK], tl.float32)
    for page_index in range(start // PAGE, tl.cdiv(end, PAGE)):
        page = tl.load(pages + sequence * pages_stride + page_index)
        is_seen = (page_index * PAGE + slots >= start) & (page_index * PAGE + slots < end)
        # Where each slot's key begins in `cache`, which is [pages, PAGE, KEY_HEADS, KEY + VALUE].
        key_starts = ((page * PAGE + slots) * KEY_HEADS + key_head) * (KEY + VALUE)
        key_pointers = cache + key_starts[:, None] + columns[None, :]
        keys = tl.load(key_pointers, is_seen[:, None] & (columns < KEY)[None, :], 0.0)
        values = tl.load(key_pointers + KEY, is_seen[:, None] & (columns < VALUE)[None, :], 0.0)
        scores = tl.sum(keys.to(tl.float32) * query[None, :], axis=1) * scale
        if CAP > 0:
            scores = CAP * (2 * tl.sigmoid(2 * scores / CAP) - 1)  # CAP · tanh(scores / CAP)
        scores = tl.where(is_seen, scores, float("-inf"))
        new_max = tl.maximum(max_score, tl.max(scores, axis=0))
        rescale, weights = tl.exp(max_score - new_max), tl.exp(scores - new_max)
        weight_sum = weight_sum * rescale + tl.sum(weights, axis=0)
        output = output * rescale + tl.sum(weights[:, None] * values.to(tl.float32), axis=0)
        max_score = new_max
    tl.store(out + query_row * VALUE + columns, output / weight_sum, columns < VALUE)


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
    _, page_size, key_heads, kv_size = cache.shape
    value_size = kv_size - key_size
    out = queries.new_empty(sequences, heads, value_size)
    tensors = queries.contiguous(), cache, page_table, positions, sinks, out
    block = triton.next_power_of_2(max(key_size, value_size))
    sizes = page_size, heads, key_heads, key_size, value_size, block
    pages_stride = page_table.stride(0)
    on_device: Any = torch.cuda.device(queries.device) if queries.is_cuda else nullcontext()
    with on_device:
        attend_one_head[sequences, heads](*tensors, scale, pages_stride, window, softcap, *sizes)
    return out
