"""Runs a kernel's `prange` on as many threads as torch has."""

import os
import threading
from collections.abc import Callable

import numba
import torch

from inference.backends.local.kernels.cpu.code_cache import cached_on_disk

OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}

_thread_pool_lock = threading.Lock()  # on some systems, Numba's threads take one job at a time
_pid_at_import = os.getpid()


def on_every_core(function: Callable[..., None]) -> Callable[..., None]:
    """Compile a kernel that takes numpy arrays, and return a wrapper that takes torch tensors."""
    parallel = cached_on_disk(numba.njit(function, parallel=True, **OPTIONS))
    serial = numba.njit(function, **OPTIONS)

    def run(*arguments: object) -> None:
        arrays = [
            argument.contiguous().numpy() if isinstance(argument, torch.Tensor) else argument
            for argument in arguments
        ]
        if os.getpid() != _pid_at_import:  # after a fork, using Numba's threads kills the process
            serial(*arrays)
            return
        threads = torch.get_num_threads()
        with _thread_pool_lock:
            numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
            parallel(*arrays)
        if torch.get_num_threads() != threads:  # Numba and torch may share one OpenMP runtime
            torch.set_num_threads(threads)

    return run
