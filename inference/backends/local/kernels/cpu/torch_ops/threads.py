"""Runs a kernel's `prange` on as many threads as torch has."""

import os
import threading
from collections.abc import Callable

import numba
import torch

from inference.backends.local.kernels.cpu.code_cache import cached_on_disk

OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}

_running = threading.Lock()  # on some systems, Numba's threads take one job at a time
_first_pid = os.getpid()


def on_every_core(function: Callable[..., None]) -> Callable[..., None]:
    """Compile a kernel that takes numpy arrays, and return a wrapper that takes torch tensors."""
    parallel = cached_on_disk(numba.njit(function, parallel=True, **OPTIONS))
    serial = numba.njit(function, **OPTIONS)

    def run(*arguments: object) -> None:
        arrays = [
            argument.contiguous().numpy() if isinstance(argument, torch.Tensor) else argument
            for argument in arguments
        ]
        if os.getpid() != _first_pid:  # Numba would end a forked process that uses its threads
            serial(*arrays)
            return
        threads = torch.get_num_threads()
        with _running:
            numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
            parallel(*arrays)
        if torch.get_num_threads() != threads:  # Numba and torch may share one OpenMP runtime
            torch.set_num_threads(threads)

    return run
