"""Stores the kernels' machine code on disk. Code that is old, damaged or missing is compiled anew.

Numba's own cache notices changes only to a kernel's own file, and fails if a file is damaged.
"""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import serialize
from numba.core.caching import FunctionCache

from inference.backends.local.kernels.stats_table import FIXED_COLUMNS

# The `kernels` folder. It holds every kernel, and `stats_table.py`, whose constants they use.
SOURCES = Path(__file__).parents[1]


def cached_on_disk(kernel: Any) -> Any:
    """Attach our disk cache to a function that `njit` has wrapped, but not yet compiled."""
    with suppress(RuntimeError, OSError):  # there is no folder that may be written to
        kernel._cache = _Cache(kernel.py_func)
    return kernel


class _Cache(FunctionCache):
    """Numba's cache of one function, with our files in place of its own."""

    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        self._cache_file = _CheckedFiles(Path(self.cache_path), self._impl.filename_base)

    def save_overload(self, signature: object, compiled: object) -> None:
        with suppress(OSError):  # such as a full disk
            super().save_overload(signature, compiled)


class _CheckedFiles:
    """Stores compiled code in a file for each cache key, behind a checksum of code and sources."""

    def __init__(self, folder: Path, name: str) -> None:
        self._folder = folder
        self._name = name

    def save(self, key: object, compiled: object) -> None:
        code = serialize.dumps(compiled)
        self._path(key).write_bytes(_checksum(code) + b"\n" + code)

    def load(self, key: object) -> object:
        """Return the compiled code, or None if its file is missing, damaged or out of date."""
        try:
            checksum, _, code = self._path(key).read_bytes().partition(b"\n")
        except OSError:
            return None
        return pickle.loads(code) if checksum == _checksum(code) else None

    def _path(self, key: object) -> Path:
        digest = hashlib.sha256(repr(key).encode()).hexdigest()
        return self._folder / f"{self._name}.{digest[:16]}.nbc"


def _checksum(code: bytes) -> bytes:
    return hashlib.sha256(_sources_digest() + code).hexdigest().encode()


@cache
def _sources_digest() -> bytes:
    """Hash all that the compiled code depends on."""
    # `FIXED_COLUMNS` counts the kinds of token, which are defined outside `SOURCES`.
    digest = hashlib.sha256(f"{numba.__version__} {FIXED_COLUMNS}".encode())
    for path in sorted(SOURCES.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.digest()
