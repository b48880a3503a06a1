"""Arrays that start on a cache line, so that no vector straddles two."""

import math
import mmap
from collections import deque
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
            memory = _map(max(size, ARENA_BYTES))
            with suppress(AttributeError, OSError):  # only Linux has them, and not every Linux
                memory.madvise(mmap.MADV_HUGEPAGE)
            self._free = np.frombuffer(memory, np.uint8)
        array, self._free = self._free[:size], self._free[size + -size % LINE :]
        return array.view(kind).reshape(shape)


class Block:
    """Floats that go back to `spare` when dropped, or else to the system.

    malloc would keep freed blocks in each thread's own heap, and grow by a gigabyte on a long text.
    """

    def __init__(self, spare: deque[np.ndarray], size: int) -> None:
        self._spare = spare
        self.array = spare.pop() if spare else np.frombuffer(_map(4 * size), np.float32)
        self.address: int = self.array.ctypes.data

    def __del__(self) -> None:
        if hasattr(self, "array"):
            self._spare.append(self.array)


def _map(size: int) -> mmap.mmap:
    return mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
