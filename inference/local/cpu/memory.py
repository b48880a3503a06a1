"""Arrays that start on a cache line, so that no vector straddles two."""

import math
import mmap
from contextlib import suppress
from typing import Any

import numpy as np

LINE = 64
ARENA_BYTES = 256 << 20


def aligned_empty(shape: tuple[int, ...], kind: Any = np.float32) -> np.ndarray:
    size = math.prod(shape) * np.dtype(kind).itemsize
    memory = np.empty(size + LINE, np.uint8)
    start = -memory.ctypes.data % LINE
    return memory[start : start + size].view(kind).reshape(shape)


class Arena:
    """Hands out zeros, back to back in huge pages: weights stream from those faster."""

    def __init__(self) -> None:
        self._free = np.empty(0, np.uint8)

    def zeros(self, shape: tuple[int, ...], kind: Any = np.float32) -> np.ndarray:
        size = math.prod(shape) * np.dtype(kind).itemsize
        if size > len(self._free):
            memory = mmap.mmap(-1, max(size, ARENA_BYTES), flags=mmap.MAP_PRIVATE)
            with suppress(AttributeError, OSError):  # only Linux has them, and not every Linux
                memory.madvise(mmap.MADV_HUGEPAGE)
            self._free = np.frombuffer(memory, np.uint8)
        array, self._free = self._free[:size], self._free[size + -size % LINE :]
        return array.view(kind).reshape(shape)
