"""Packs a linear layer's weights into the panels that `tile` reads.

A panel is the weights of `PANEL` outputs. A row of a panel has their weights for one input, or for
two inputs in bfloat16. The depth is the number of inputs.
"""

import math

import numba
import numpy as np
import torch

from inference.backends.local.kernels.cpu.allocation import FLOAT_BYTES, Arena
from inference.backends.local.kernels.cpu.code_cache import cached_on_disk
from inference.backends.local.kernels.cpu.simd import LANES
from inference.backends.local.kernels.cpu.tile import GROUP, PANEL

# A group's scale maps its largest magnitude to one of these. Trying all cuts the error by a tenth.
CANDIDATE_INT8_PEAKS = tuple(np.float32(127.4 - n) for n in range(8))
ROWS_AT_ONCE = 256  # that `is_exact_in_bfloat16` copies and compares


def _panel_count(weight: torch.Tensor) -> int:
    return math.ceil(len(weight) / PANEL)


def is_exact_in_bfloat16(weight: torch.Tensor) -> bool:
    """Tell whether bfloat16 holds these weights exactly.

    That is so for most checkpoints, whatever dtype they are loaded as.
    """
    return weight.dtype == torch.bfloat16 or all(
        torch.equal(part.bfloat16().to(part.dtype), part) for part in weight.split(ROWS_AT_ONCE)
    )


def pack(weight: torch.Tensor, in_bfloat16: bool, arena: Arena) -> np.ndarray:
    """Pack a weight of [outputs, inputs] as [panels, panel rows, PANEL, inputs per row].

    A panel has `PANEL` outputs. Each of its rows has two inputs in bfloat16, and one in float32.
    numpy has no bfloat16, so those values come as int16.
    """
    source = weight.bfloat16() if in_bfloat16 else weight.float()
    as_int32 = source.contiguous().view(torch.int32)  # a bfloat16 pair copies far faster as one
    full_panels, extra_outputs = divmod(len(weight), PANEL)
    panel_rows = as_int32.shape[1]
    inputs_per_row = 2 if in_bfloat16 else 1
    shape = (_panel_count(weight), panel_rows, PANEL, inputs_per_row)
    packed = arena.zeros(shape, np.int16 if in_bfloat16 else np.float32)
    packed_as_int32 = packed.view(np.int32)  # [panels, panel rows, PANEL, 1]
    target = torch.from_numpy(packed_as_int32[..., 0])
    by_panel = as_int32[: full_panels * PANEL].view(full_panels, PANEL, panel_rows)
    target[:full_panels] = by_panel.transpose(1, 2)
    # Any remaining outputs go in a last panel, whose other columns stay 0.
    target[full_panels:, :, :extra_outputs] = as_int32[full_panels * PANEL :].T
    return packed


def pack_float16(weight: torch.Tensor, arena: Arena) -> np.ndarray:
    """Pack [outputs, depth] as [panels, depth, PANEL] in float16."""
    packed = arena.zeros((_panel_count(weight), weight.shape[1], PANEL), np.float16)
    for panel, rows in zip(torch.from_numpy(packed), weight.split(PANEL), strict=True):
        panel[:, : len(rows)] = rows.T
    return packed


def pack_int8(weight: torch.Tensor, arena: Arena) -> np.ndarray:
    """Quantize [outputs, depth] to 8 bits, and pack it as [panels, groups, bytes].

    A panel is `PANEL` outputs, and a group is `GROUP` inputs that share a scale. A group's bytes
    are its int8 weights as [GROUP, PANEL], and then a float32 scale for each output.
    """
    depth = weight.shape[1]
    weight_byte_count = GROUP * PANEL
    scale_byte_count = FLOAT_BYTES * PANEL
    shape = (_panel_count(weight), depth // GROUP, weight_byte_count + scale_byte_count)
    packed = arena.zeros(shape, np.int8)
    for panel, rows in zip(packed, weight.split(PANEL), strict=True):
        values = np.zeros((depth, PANEL), np.float32)  # zeros pad a short last panel
        values[:, : len(rows)] = rows.float().numpy().T
        weight_bytes, scale_bytes = np.split(panel, [weight_byte_count], axis=1)
        _quantize(values.reshape(-1, GROUP, PANEL), weight_bytes, scale_bytes.view(np.float32))
    return packed


@cached_on_disk
@numba.njit(nogil=True, error_model="numpy")
def _quantize(values: np.ndarray, quantized: np.ndarray, scales: np.ndarray) -> None:
    """Round `values`, [groups, GROUP, PANEL], to 8 bits, and fill `quantized` and `scales`.

    Each column of each group gets the scale under which it rounds with the least error.
    """
    peak, scale, error, least_error = np.empty((4, PANEL), np.float32)
    for group in range(len(values)):
        weights = values[group]
        peak[:], least_error[:] = 1e-30, np.inf  # a peak of 0 would give a scale of 0
        for row in range(GROUP):
            for column in range(PANEL):
                peak[column] = max(peak[column], abs(weights[row, column]))
        # Try each candidate scale, and measure its squared rounding error.
        for int8_peak in CANDIDATE_INT8_PEAKS:
            for column in range(PANEL):
                scale[column], error[column] = peak[column] / int8_peak, 0
            for row in range(GROUP):
                for column in range(PANEL):
                    rounded = np.rint(weights[row, column] / scale[column]) * scale[column]
                    difference = rounded - weights[row, column]
                    error[column] += difference * difference
            for column in range(PANEL):
                is_best_or_nan = not error[column] >= least_error[column]
                if is_best_or_nan:
                    least_error[column] = error[column]
                    # A weight that is not finite must get a NaN scale, or rounding would hide it.
                    # `0 * error` is NaN for such a weight, and 0 otherwise.
                    scales[group, column] = scale[column] + 0 * error[column]
        for row in range(GROUP):
            for column in range(PANEL):
                level = np.rint(weights[row, column] / scales[group, column])
                quantized[group, row * PANEL + column] = level


def unpack_rows(packed: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Return the rows `ids` of the matrix that was packed, in float32.

    This lets an embedding that is tied to the LM head be stored once.
    """
    # Packing transposes the matrix, so each of its rows is now one column of a panel.
    panels, columns = np.divmod(ids, PANEL)
    if packed.dtype == np.int8:
        return _dequantize_columns(packed, panels, columns)
    # `packed` is [panels, panel rows, PANEL, ...], where a bfloat16 panel has pairs in a last axis.
    rows = packed[panels, :, columns].reshape(len(ids), -1)
    if rows.dtype == np.int16:  # bfloat16, which is the upper half of a float32
        return (rows.astype(np.int32) << 16).view(np.float32)
    return rows.astype(np.float32)


def _dequantize_columns(packed: np.ndarray, panels: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return column `columns[n]` of the 8-bit panel `panels[n]` for each n, as [n, depth] floats.

    `packed` is [panels, groups, bytes]. A group's bytes are its int8 weights as [GROUP, PANEL], and
    then a float32 scale for each column.
    """
    weight_bytes, scale_bytes = np.split(packed, [GROUP * PANEL], axis=2)
    all_weights = weight_bytes.reshape(len(packed), -1, GROUP, PANEL)
    quantized = all_weights[panels, :, :, columns]  # [n, groups, GROUP]
    scales = scale_bytes.view(np.float32)[panels, :, columns]  # [n, groups]
    return (quantized * scales[..., None]).reshape(len(columns), -1)


def interleave(gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
    """Interleave an MLP's gate and up weights, so that a panel has `LANES` outputs of each."""
    halves = [weight.unflatten(0, (-1, LANES)) for weight in (gate, up)]
    return torch.stack(halves, dim=1).flatten(0, 2)
