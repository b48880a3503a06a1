"""Arrays that start on a cache line, so that no vector straddles two."""

import math
import mmap
from collections import deque
from contextlib import suppress

import numpy as np
from numpy.typing import DTypeLike

CACHE_LINE = 64  # bytes
FLOAT_BYTES = 4
ARENA_BYTES = 256 << 20


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> np.ndarray:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE  # the bytes up to the next cache line
    return memory[start : start + size].view(dtype).reshape(shape)


class Arena:
    """Allocates zeroed arrays back to back in huge pages, from which weights are read faster."""

    def __init__(self) -> None:
        self._free = np.empty(0, np.uint8)

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> np.ndarray:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size > len(self._free):
            memory = _anonymous_memory(max(size, ARENA_BYTES))
            with suppress(AttributeError, OSError):  # only some Linux systems have huge pages
                memory.madvise(mmap.MADV_HUGEPAGE)
            self._free = np.frombuffer(memory, np.uint8)
        array = self._free[:size]
        padding = -size % CACHE_LINE
        self._free = self._free[size + padding :]
        return array.view(dtype).reshape(shape)


class Block:
    """One block of a KV cache. When it is dropped, its array goes to `spare` for reuse.

    The array is mapped directly, so it goes back to the system once it leaves `spare`. malloc would
    keep freed blocks in each thread's own heap, and grow by a gigabyte on a long text.
    """

    def __init__(self, spare: deque[np.ndarray], size: int) -> None:
        self._spare = spare
        if spare:
            self.array = spare.pop()
        else:
            self.array = np.frombuffer(_anonymous_memory(FLOAT_BYTES * size), np.float32)
        self.address: int = self.array.ctypes.data

    def __del__(self) -> None:
        if hasattr(self, "array"):  # it has none if the allocation failed
            self._spare.append(self.array)


def _anonymous_memory(size: int) -> mmap.mmap:
    """Map `size` bytes of zeroed memory, which a forked process does not share."""
    no_file = -1
    return mmap.mmap(no_file, size, access=mmap.ACCESS_COPY)
