"""Keeps the kernels' machine code on disk. Code that is old, damaged or missing is compiled anew.

Numba's own cache notices changes only to a kernel's own file, and fails if a file is damaged.
"""

import hashlib
import pickle
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import serialize
from numba.core.caching import FunctionCache

from inference.backends.local.kernels.stats_table import FIXED_COLUMNS

SOURCES = Path(__file__).parents[1]  # every kernel, and all that they import, lies under this


def cached_on_disk(kernel: Any) -> Any:
    """Give a cache to a function that `njit` has wrapped, but not yet compiled."""
    with suppress(RuntimeError, OSError):  # there is no folder that may be written to
        kernel._cache = _Cache(kernel.py_func)
    return kernel


class _Cache(FunctionCache):
    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file = _CheckedFiles(Path(self.cache_path), self._impl.filename_base)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # such as a full disk
            super().save_overload(signature, compiled)


class _CheckedFiles:
    """A file for each of Numba's keys. It starts with a checksum of its code and the sources."""

    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name = folder, name

    def save(self, key: Any, compiled: Any) -> None:
        code = serialize.dumps(compiled)
        self._path(key).write_bytes(_checksum(code) + b"\n" + code)

    def load(self, key: Any) -> Any:
        try:
            checksum, _, code = self._path(key).read_bytes().partition(b"\n")
        except OSError:
            return None
        return pickle.loads(code) if checksum == _checksum(code) else None

    def _path(self, key: Any) -> Path:
        digest = hashlib.sha256(repr(key).encode()).hexdigest()
        return self._folder / f"{self._name}.{digest[:16]}.nbc"


def _checksum(code: bytes) -> bytes:
    return hashlib.sha256(_sources_digest() + code).hexdigest().encode()


@cache
def _sources_digest() -> bytes:
    # The table's width is the one constant that comes from outside the sources.
    digest = hashlib.sha256(f"{numba.__version__} {FIXED_COLUMNS}".encode())
    for path in sorted(SOURCES.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.digest()
