"""Two kernels that torch lacks on a CPU. Each reads its largest input where it lies."""

import math
import os
import threading
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba.extending import intrinsic

from inference.backends.local.engines.tuned.simd import HAS_VECTORS as HAS_VECTORS

# numpy has no bfloat16 and Numba no float16, so a kernel tells them by these types.
VIEWED_AS = {torch.bfloat16: torch.uint16, torch.float16: torch.int16, torch.int8: torch.int8}
OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}

_running = threading.Lock()  # on some systems, Numba's threads take one job at a time
_first_process = os.getpid()


def _on_every_core(function: Callable[..., None]) -> Callable[..., None]:
    try:
        shared = numba.njit(function, parallel=True, cache=True, **OPTIONS)
    except (RuntimeError, OSError):  # there is no folder that the cache may be written to
        shared = numba.njit(function, parallel=True, **OPTIONS)
    alone = numba.njit(function, **OPTIONS)

    def run(*arguments: Any) -> None:
        arrays = [
            each.contiguous().numpy() if torch.is_tensor(each) else each for each in arguments
        ]
        if os.getpid() != _first_process:  # Numba would end a forked process that uses its threads
            return alone(*arrays)
        threads = torch.get_num_threads()
        with _running:
            numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
            shared(*arrays)
        if torch.get_num_threads() != threads:  # the two may share one OpenMP
            torch.set_num_threads(threads)
        return None

    return run


@intrinsic
def _widen(_: Any, value: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if value == numba.int8:
            return builder.sitofp(values[0], ir.FloatType())
        if value == numba.int16:
            return builder.fpext(builder.bitcast(values[0], ir.HalfType()), ir.FloatType())
        word = builder.zext(values[0], ir.IntType(32))
        return builder.bitcast(builder.shl(word, word.type(16)), ir.FloatType())

    return numba.float32(value), write


@_on_every_core
def _multiply(rows: Any, weight: Any, out: Any) -> None:
    """Four rows meet two outputs' weights at a time. Past an edge, the last one is taken again."""
    last_row, last = len(rows) - 1, len(weight) - 1
    for pair in numba.prange(last // 2 + 1):
        m = 2 * np.int64(pair)
        n = min(m + 1, last)
        left, right = weight[m], weight[n]
        for i in range(0, len(rows), 4):
            j, k, l = min(i + 1, last_row), min(i + 2, last_row), min(i + 3, last_row)  # noqa: E741
            a, b, c, d = rows[i], rows[j], rows[k], rows[l]
            am = bm = cm = dm = an = bn = cn = dn = np.float32(0)
            for at in range(len(left)):
                x, y = _widen(left[at]), _widen(right[at])
                am, bm, cm, dm = am + a[at] * x, bm + b[at] * x, cm + c[at] * x, dm + d[at] * x
                an, bn, cn, dn = an + a[at] * y, bn + b[at] * y, cn + c[at] * y, dn + d[at] * y
            out[i, m], out[j, m], out[k, m], out[l, m] = am, bm, cm, dm
            out[i, n], out[j, n], out[k, n], out[l, n] = an, bn, cn, dn


def multiply(rows: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    out = rows.new_empty(len(rows), len(weight))
    _multiply(rows.detach(), weight.view(VIEWED_AS[weight.dtype]), out)
    return out


@_on_every_core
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
    """`batched/in_place.py` describes the arguments."""
    out = queries.new_zeros(*queries.shape[:2], cache.shape[3] - queries.shape[2])
    sinks = queries.new_full(queries.shape[1:2], -torch.inf) if sinks is None else sinks.detach()
    _attend(queries, cache, pages, positions, sinks, out, scale, window, cap)
    return out
