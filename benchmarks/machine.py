"""What this machine's cores can do at best: reading memory, and float32 arithmetic."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
import numpy as np

from benchmarks.common import seconds
from inference.backends.local.kernels.cpu.allocation import Arena
from inference.backends.local.kernels.cpu.simd import LANES, floats, load, splat, total
from inference.backends.local.kernels.cpu.thread_pool import usable_cores

TURNS, SUMS, FLOATS_EACH = 10**8, 12, 2**26


@numba.njit(nogil=True)
def _multiply(x: float) -> Any:
    """Run twelve independent chains of SIMD multiply-adds, to keep every arithmetic unit busy."""
    m = splat(x)
    a, b, c, d, e, f = splat(1), splat(2), splat(3), splat(4), splat(5), splat(6)
    g, h, i, j, k, n = splat(7), splat(8), splat(9), splat(10), splat(11), splat(12)
    for _ in range(TURNS):
        a, b, c, d, e, f = a * m + m, b * m + m, c * m + m, d * m + m, e * m + m, f * m + m
        g, h, i, j, k, n = g * m + m, h * m + m, i * m + m, j * m + m, k * m + m, n * m + m
    return total(a + b + c + d + e + f + g + h + i + j + k + n)


@numba.njit(nogil=True)
def _read(address: int) -> Any:
    """Sum the `FLOATS_EACH` floats at an address, so that all of them are read from memory."""
    sums = splat(0)
    for lane in range(0, FLOATS_EACH, LANES):
        sums += load(floats(address), lane)
    return total(sums)


def _best_on_all_cores(work: Callable[[Any], Any], arguments: list[Any]) -> float:
    """Run `work` on a thread for each argument, and return the shortest of six times."""
    with ThreadPoolExecutor(len(arguments)) as pool:
        return min(seconds(lambda: list(pool.map(work, arguments))) for _ in range(6))


def operations_per_second() -> float:
    cores = usable_cores()
    return cores * TURNS * SUMS * LANES * 2 / _best_on_all_cores(_multiply, [0.5] * cores)


def bytes_per_second() -> float:
    arrays = [Arena().zeros((FLOATS_EACH,), np.float32) for _ in range(usable_cores())]
    for array in arrays:
        array.fill(1)
    took = _best_on_all_cores(_read, [array.ctypes.data for array in arrays])
    return sum(array.nbytes for array in arrays) / took
