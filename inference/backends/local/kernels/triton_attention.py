"""Attention for decoding on CUDA, in Triton. It reads keys and values where they lie."""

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
    pages_in_a_row: tl.tensor,
    WINDOW: tl.constexpr,
    CAP: tl.constexpr,
    PAGE: tl.constexpr,
    HEADS: tl.constexpr,
    KEY_HEADS: tl.constexpr,
    KEY: tl.constexpr,
    VALUE: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """It has no `tl.dot`, which would round float32 on tensor cores."""
    sequence, head = tl.program_id(0), tl.program_id(1)
    own, key_head = sequence * HEADS + head, head * KEY_HEADS // HEADS
    places, columns = tl.arange(0, PAGE), tl.arange(0, BLOCK)
    query = tl.load(queries + own * KEY + columns, columns < KEY, 0.0).to(tl.float32)
    end = tl.load(positions + sequence).to(tl.int32) + 1
    start = tl.maximum(end - WINDOW, 0) if WINDOW else end * 0
    peak = tl.full([], float("-inf"), tl.float32)
    if sinks is not None:
        peak = tl.load(sinks + head).to(tl.float32)
    total, mixed = tl.full([], 1.0, tl.float32), tl.zeros([BLOCK], tl.float32)
    for number in range(start // PAGE, tl.cdiv(end, PAGE)):
        page = tl.load(pages + sequence * pages_in_a_row + number)
        is_seen = (number * PAGE + places >= start) & (number * PAGE + places < end)
        rows = ((page * PAGE + places) * KEY_HEADS + key_head) * (KEY + VALUE)
        cells = cache + rows[:, None] + columns[None, :]
        keys = tl.load(cells, is_seen[:, None] & (columns < KEY)[None, :], 0.0)
        values = tl.load(cells + KEY, is_seen[:, None] & (columns < VALUE)[None, :], 0.0)
        scores = tl.sum(keys.to(tl.float32) * query[None, :], axis=1) * scale
        if CAP > 0:
            scores = CAP * (2 * tl.sigmoid(2 * scores / CAP) - 1)  # CAP · tanh(scores / CAP)
        scores = tl.where(is_seen, scores, float("-inf"))
        higher = tl.maximum(peak, tl.max(scores, axis=0))
        kept, weights = tl.exp(peak - higher), tl.exp(scores - higher)
        total = total * kept + tl.sum(weights, axis=0)
        mixed = mixed * kept + tl.sum(weights[:, None] * values.to(tl.float32), axis=0)
        peak = higher
    tl.store(out + own * VALUE + columns, mixed / total, columns < VALUE)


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
    """`in_place.py` describes the arguments."""
    (sequences, heads, key), (_, page, key_heads, both) = queries.shape, cache.shape
    out = queries.new_empty(sequences, heads, both - key)
    tensors = queries.contiguous(), cache, pages, positions, sinks, out
    sizes = page, heads, key_heads, key, both - key, triton.next_power_of_2(max(key, both - key))
    place: Any = torch.cuda.device(queries.device) if queries.is_cuda else nullcontext()
    with place:
        attend_one_head[sequences, heads](*tensors, scale, pages.stride(0), window, cap, *sizes)
    return out
