"""Multiplies float32 rows by half or 8-bit weights, which become float32 as they are read."""

from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba.extending import intrinsic

from inference.backends.local.kernels.cpu.allocation import aligned_empty
from inference.backends.local.kernels.cpu.simd import ceil_div, floats
from inference.backends.local.kernels.cpu.tile import PANEL, TILE, multiply_float32
from inference.backends.local.kernels.cpu.torch_ops.threads import on_every_core

# numpy has no bfloat16 and Numba no float16, so a kernel tells them by these types.
VIEWED_AS = {torch.bfloat16: torch.uint16, torch.float16: torch.int16, torch.int8: torch.int8}
FEW_ROWS = 12  # up to this many, the weights are widened in registers and never stored
BAND = 8 * TILE  # outputs whose widened weights stay in a core's cache together


@intrinsic
def _widen(_: object, weight_type: numba.types.Type) -> Any:
    """Convert one weight to float32. Its integer type tells its format, as in `VIEWED_AS`."""

    def write(
        context: object, builder: ir.IRBuilder, signature: object, values: list[ir.Value]
    ) -> ir.Value:
        if weight_type == numba.int8:
            return builder.sitofp(values[0], ir.FloatType())
        if weight_type == numba.int16:  # float16
            return builder.fpext(builder.bitcast(values[0], ir.HalfType()), ir.FloatType())
        word = builder.zext(values[0], ir.IntType(32))  # bfloat16: the upper half of a float32
        return builder.bitcast(builder.shl(word, word.type(16)), ir.FloatType())

    return numba.float32(weight_type), write


@on_every_core
def _multiply_few(rows: Any, weight: Any, out: Any) -> None:
    """Fill `out` with `rows @ weight.T`, by four rows and two outputs at a time.

    Rows i, j, k and l hold a, b, c and d, and the outputs are m and n. So `bn` sums row b for
    output n. Past an edge, the last row or output is taken again.
    """
    last_row, last_output = len(rows) - 1, len(weight) - 1
    for pair in numba.prange(last_output // 2 + 1):
        m = 2 * np.int64(pair)
        n = min(m + 1, last_output)
        weights_m, weights_n = weight[m], weight[n]
        for i in range(0, len(rows), 4):
            j, k, l = min(i + 1, last_row), min(i + 2, last_row), min(i + 3, last_row)  # noqa: E741
            a, b, c, d = rows[i], rows[j], rows[k], rows[l]
            am = bm = cm = dm = an = bn = cn = dn = np.float32(0)
            for dim in range(len(weights_m)):
                x, y = _widen(weights_m[dim]), _widen(weights_n[dim])
                am, bm, cm, dm = am + a[dim] * x, bm + b[dim] * x, cm + c[dim] * x, dm + d[dim] * x
                an, bn, cn, dn = an + a[dim] * y, bn + b[dim] * y, cn + c[dim] * y, dn + d[dim] * y
            out[i, m], out[j, m], out[k, m], out[l, m] = am, bm, cm, dm
            out[i, n], out[j, n], out[k, n], out[l, n] = an, bn, cn, dn


@on_every_core
def _multiply_many(rows: np.ndarray, weight: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with `rows @ weight.T`, by the tuned engine's `multiply_float32`.

    It computes the transpose, `weight @ rows.T`. The right-hand matrix must be packed into panels,
    and there are fewer rows than outputs to pack.
    """
    count, depth = rows.shape
    outputs = len(weight)
    # Pack `rows.T` into panels. The last panel is filled up with copies of the last row.
    panels = np.empty((ceil_div(count, PANEL), depth, PANEL), np.float32)
    for panel_index in numba.prange(len(panels)):
        for column in range(PANEL):
            row = rows[min(np.int64(panel_index) * PANEL + column, count - 1)]
            for dim in range(depth):
                panels[panel_index, dim, column] = row[dim]
    stride = depth + PANEL  # it keeps a tile's rows in different cache sets
    # A thread widens one band of outputs' weights, and multiplies it by every panel.
    for band in numba.prange(ceil_div(outputs, BAND)):
        first_output = int(np.int64(band)) * BAND
        height = min(BAND, outputs - first_output)
        widened_band = np.empty((BAND, stride), np.float32)
        sums = np.empty((BAND, PANEL), np.float32)
        for line in range(BAND):  # a short last band is filled up with copies of its last output
            stored, widened = weight[first_output + min(line, height - 1)], widened_band[line]
            for dim in range(depth):
                widened[dim] = _widen(stored[dim])
        for panel_index in range(len(panels)):
            panel = floats(panels[panel_index].ctypes.data)
            for line in range(0, height, TILE):
                left = floats(widened_band[line].ctypes.data)
                target = floats(sums[line].ctypes.data)
                is_adding = False  # so each tile overwrites `sums`
                multiply_float32(TILE, left, stride, panel, depth, target, PANEL, is_adding)
            # `sums` is [outputs, rows], so it is transposed into `out`.
            for column in range(min(PANEL, count - panel_index * PANEL)):
                results = out[panel_index * PANEL + column, first_output:]
                for line in range(height):
                    results[line] = sums[line, column]


def multiply(rows: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """Multiply [rows, depth] by weights of [outputs, depth], and return [rows, outputs]."""
    # numpy asks for huge pages, which are far quicker to touch for the first time than torch's.
    out = torch.from_numpy(aligned_empty((len(rows), len(weight))))
    kernel = _multiply_few if len(rows) <= FEW_ROWS else _multiply_many
    kernel(rows.detach(), weight.view(VIEWED_AS[weight.dtype]), out)
    return out
