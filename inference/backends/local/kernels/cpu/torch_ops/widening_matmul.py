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
INTEGER_DTYPES = {torch.bfloat16: torch.uint16, torch.float16: torch.int16, torch.int8: torch.int8}
FEW_ROWS = 12  # up to this many, the weights are widened in registers and never stored
BAND = 8 * TILE  # outputs whose widened weights stay in a core's cache together


@intrinsic
def _widen(_: object, weight_type: numba.types.Type) -> Any:
    """Convert one weight to float32. Its integer type tells its format, as in `INTEGER_DTYPES`."""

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

    `sum21` is the dot product of `row2` and `weights1`. Past an edge, the last row or output is
    taken again.
    """
    last_row, last_output = len(rows) - 1, len(weight) - 1
    for pair in numba.prange(last_output // 2 + 1):
        out0 = 2 * np.int64(pair)  # `prange` is unsigned, and unsigned with signed makes a float
        out1 = min(out0 + 1, last_output)
        weights0, weights1 = weight[out0], weight[out1]
        for i0 in range(0, len(rows), 4):
            i1, i2, i3 = min(i0 + 1, last_row), min(i0 + 2, last_row), min(i0 + 3, last_row)
            row0, row1, row2, row3 = rows[i0], rows[i1], rows[i2], rows[i3]
            sum00 = sum10 = sum20 = sum30 = sum01 = sum11 = sum21 = sum31 = np.float32(0)
            for dim in range(len(weights0)):
                weight0, weight1 = _widen(weights0[dim]), _widen(weights1[dim])
                sum00, sum10, sum20, sum30 = (
                    sum00 + row0[dim] * weight0,
                    sum10 + row1[dim] * weight0,
                    sum20 + row2[dim] * weight0,
                    sum30 + row3[dim] * weight0,
                )
                sum01, sum11, sum21, sum31 = (
                    sum01 + row0[dim] * weight1,
                    sum11 + row1[dim] * weight1,
                    sum21 + row2[dim] * weight1,
                    sum31 + row3[dim] * weight1,
                )
            out[i0, out0], out[i1, out0], out[i2, out0], out[i3, out0] = sum00, sum10, sum20, sum30
            out[i0, out1], out[i1, out1], out[i2, out1], out[i3, out1] = sum01, sum11, sum21, sum31


@on_every_core
def _multiply_many(rows: np.ndarray, weight: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with `rows @ weight.T`, by the tuned engine's `multiply_float32`.

    That kernel needs its right-hand matrix packed into panels. `rows` is smaller than `weight`, and
    so cheaper to pack, which is why this computes the transpose, `weight @ rows.T`.
    """
    row_count, depth = rows.shape
    output_count = len(weight)
    # Pack `rows.T` into panels. The last panel is filled up with copies of the last row.
    panels = np.empty((ceil_div(row_count, PANEL), depth, PANEL), np.float32)
    # Each `prange` index is cast, as it is unsigned, and unsigned with signed makes a float.
    for panel_index in numba.prange(len(panels)):
        for row_in_panel in range(PANEL):
            row = rows[min(np.int64(panel_index) * PANEL + row_in_panel, row_count - 1)]
            for dim in range(depth):
                panels[panel_index, dim, row_in_panel] = row[dim]
    stride = depth + PANEL  # it keeps a tile's rows in different cache sets
    # A thread widens one band of outputs' weights, and multiplies it by every panel.
    for band in numba.prange(ceil_div(output_count, BAND)):
        first_output = int(np.int64(band)) * BAND
        band_size = min(BAND, output_count - first_output)
        widened_band = np.empty((BAND, stride), np.float32)
        sums = np.empty((BAND, PANEL), np.float32)
        # A short last band is filled up with copies of its last output.
        for output_in_band in range(BAND):
            stored = weight[first_output + min(output_in_band, band_size - 1)]
            widened = widened_band[output_in_band]
            for dim in range(depth):
                widened[dim] = _widen(stored[dim])
        for panel_index in range(len(panels)):
            panel = floats(panels[panel_index].ctypes.data)
            for output_in_band in range(0, band_size, TILE):
                left = floats(widened_band[output_in_band].ctypes.data)
                target = floats(sums[output_in_band].ctypes.data)
                is_adding = False  # so each tile overwrites `sums`
                multiply_float32(TILE, left, stride, panel, depth, target, PANEL, is_adding)
            # `sums` is [outputs, rows], so it is transposed into `out`.
            for row_in_panel in range(min(PANEL, row_count - panel_index * PANEL)):
                results = out[panel_index * PANEL + row_in_panel, first_output:]
                for output_in_band in range(band_size):
                    results[output_in_band] = sums[output_in_band, row_in_panel]


def multiply(rows: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """Multiply [rows, depth] by weights of [outputs, depth], and return [rows, outputs]."""
    # numpy asks for huge pages, which are far quicker to touch for the first time than torch's.
    out = torch.from_numpy(aligned_empty((len(rows), len(weight))))
    kernel = _multiply_few if len(rows) <= FEW_ROWS else _multiply_many
    weight_bits = weight.view(INTEGER_DTYPES[weight.dtype])  # Numba has no 16-bit floats
    kernel(rows.detach(), weight_bits, out)
    return out
