"""Multiplies float32 rows by narrower weights, which are widened as they are read."""

from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba.extending import intrinsic

from inference.backends.local.kernels.cpu.allocation import aligned_empty
from inference.backends.local.kernels.cpu.simd import floats
from inference.backends.local.kernels.cpu.tile import PANEL, TILE, multiply_float32
from inference.backends.local.kernels.cpu.torch_ops.threads import on_every_core

# numpy has no bfloat16 and Numba no float16, so a kernel tells them by these types.
VIEWED_AS = {torch.bfloat16: torch.uint16, torch.float16: torch.int16, torch.int8: torch.int8}
FEW_ROWS = 12
BAND = 8 * TILE  # outputs whose widened weights stay in a core's cache together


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


@on_every_core
def _multiply_few(rows: Any, weight: Any, out: Any) -> None:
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


@on_every_core
def _multiply_many(rows: Any, weight: Any, out: Any) -> None:
    """The tuned engine's tiles do the work. Here the rows are the panels, as they are the fewer."""
    (count, depth), outputs = rows.shape, len(weight)
    panels = np.empty((-(-count // PANEL), depth, PANEL), np.float32)
    for number in numba.prange(len(panels)):
        for column in range(PANEL):
            row = rows[min(np.int64(number) * PANEL + column, count - 1)]
            for at in range(depth):
                panels[number, at, column] = row[at]
    stride = depth + PANEL  # it keeps a tile's rows in different cache sets
    for band in numba.prange(-(-outputs // BAND)):
        first = int(np.int64(band)) * BAND
        height = min(BAND, outputs - first)
        wide, sums = np.empty((BAND, stride), np.float32), np.empty((BAND, PANEL), np.float32)
        for line in range(BAND):
            narrow, widened = weight[first + min(line, height - 1)], wide[line]
            for at in range(depth):
                widened[at] = _widen(narrow[at])
        for number in range(len(panels)):
            panel = floats(panels[number].ctypes.data)
            for line in range(0, height, TILE):
                left, target = floats(wide[line].ctypes.data), floats(sums[line].ctypes.data)
                multiply_float32(TILE, left, stride, panel, depth, target, PANEL, False)
            for column in range(min(PANEL, count - number * PANEL)):
                results = out[number * PANEL + column, first:]
                for line in range(height):
                    results[line] = sums[line, column]


def multiply(rows: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """`weight` is [outputs, depth]."""
    # numpy asks for huge pages, which are far quicker to touch for the first time than torch's.
    out = torch.from_numpy(aligned_empty((len(rows), len(weight))))
    kernel = _multiply_few if len(rows) <= FEW_ROWS else _multiply_many
    kernel(rows.detach(), weight.view(VIEWED_AS[weight.dtype]), out)
    return out
