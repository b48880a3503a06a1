"""A linear layer's weights as the panels that `tile` reads."""

import numba
import numpy as np
import torch

from inference.backends.local.kernels.cpu.allocation import Arena
from inference.backends.local.kernels.cpu.code_cache import cached_on_disk
from inference.backends.local.kernels.cpu.simd import LANES
from inference.backends.local.kernels.cpu.tile import GROUP, PANEL

# A group's largest weight becomes one of these. Trying several takes a tenth off the error.
LARGEST_STEPS = tuple(np.float32(127.4 - n) for n in range(8))


def is_bfloat16(weight: torch.Tensor) -> bool:
    """Most checkpoints hold values that lose nothing in bfloat16, whatever they are loaded as."""
    return weight.dtype == torch.bfloat16 or all(
        torch.equal(part.bfloat16().to(part.dtype), part) for part in weight.split(256)
    )


def pack(weight: torch.Tensor, in_bfloat16: bool, arena: Arena) -> np.ndarray:
    """Turn [outputs, depth] into [panel, line, column, depths on a line]."""
    source = weight.bfloat16() if in_bfloat16 else weight.float()
    words = source.contiguous().view(torch.int32)  # four bytes move far faster than two pairs
    (whole, rest), lines = divmod(len(weight), PANEL), words.shape[1]
    shape = (whole + (rest > 0), lines, PANEL, 2 if in_bfloat16 else 1)
    packed = arena.zeros(shape, np.int16 if in_bfloat16 else np.float32)
    target = torch.from_numpy(packed.view(np.int32)[..., 0])
    target[:whole] = words[: whole * PANEL].view(whole, PANEL, lines).transpose(1, 2)
    target[whole:, :, :rest] = words[whole * PANEL :].T
    return packed


def pack_float16(weight: torch.Tensor, arena: Arena) -> np.ndarray:
    """Turn [outputs, depth] into [panel, line, column]."""
    packed = arena.zeros((-(-len(weight) // PANEL), weight.shape[1], PANEL), np.float16)
    for panel, rows in zip(torch.from_numpy(packed), weight.split(PANEL), strict=True):
        panel[:, : len(rows)] = rows.T
    return packed


def pack_int8(weight: torch.Tensor, arena: Arena) -> np.ndarray:
    """Turn [outputs, depth] into [panel, group, its lines and then its scales]."""
    shape = (-(-len(weight) // PANEL), weight.shape[1] // GROUP, (GROUP + 4) * PANEL)
    packed = arena.zeros(shape, np.int8)
    for panel, rows in zip(packed, weight.split(PANEL), strict=True):
        values = np.zeros((weight.shape[1], PANEL), np.float32)
        values[:, : len(rows)] = rows.float().numpy().T
        for_steps, for_scales = np.split(panel, [GROUP * PANEL], axis=1)
        _round(values.reshape(-1, GROUP, PANEL), for_steps, for_scales.view(np.float32))
    return packed


@cached_on_disk
@numba.njit(nogil=True, error_model="numpy")
def _round(values: np.ndarray, steps: np.ndarray, scales: np.ndarray) -> None:
    """Give each column of each group the scale under which it rounds best."""
    peak, scale, error, least = np.empty((4, PANEL), np.float32)
    for group in range(len(values)):
        own = values[group]
        peak[:], least[:] = 1e-30, np.inf
        for line in range(GROUP):
            for n in range(PANEL):
                peak[n] = max(peak[n], abs(own[line, n]))
        for largest in LARGEST_STEPS:
            for n in range(PANEL):
                scale[n], error[n] = peak[n] / largest, 0
            for line in range(GROUP):
                for n in range(PANEL):
                    gap = np.rint(own[line, n] / scale[n]) * scale[n] - own[line, n]
                    error[n] += gap * gap
            for n in range(PANEL):
                if not error[n] >= least[n]:  # a weight that is not finite must stay so
                    least[n], scales[group, n] = error[n], scale[n] + 0 * error[n]
        for line in range(GROUP):
            for n in range(PANEL):
                steps[group, line * PANEL + n] = np.rint(own[line, n] / scales[group, n])


def unpack_rows(packed: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Give rows of the original matrix, so that an embedding tied to the head is stored once."""
    panels, columns = np.divmod(ids, PANEL)
    if packed.dtype == np.int8:
        steps = packed.reshape(*packed.shape[:2], -1, PANEL)[panels, :, :GROUP, columns]
        scales = packed.view(np.float32)[panels, :, columns - PANEL]
        return (steps * scales[..., None]).reshape(len(ids), -1)
    rows = packed[panels, :, columns].reshape(len(ids), -1)
    if rows.dtype == np.int16:
        return (rows.astype(np.int32) << 16).view(np.float32)
    return rows.astype(np.float32)


def interleave(gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
    """Each panel gets a vector of gates and the vector that they apply to."""
    halves = [each.unflatten(0, (-1, LANES)) for each in (gate, up)]
    return torch.stack(halves, dim=1).flatten(0, 2)
