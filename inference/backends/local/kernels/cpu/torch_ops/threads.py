"""Runs a kernel's `prange` on as many threads as torch has."""

import os
import threading
from collections.abc import Callable
from typing import Any

import numba
import torch

from inference.backends.local.kernels.cpu.code_cache import cached_on_disk

OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}

_running = threading.Lock()  # on some systems, Numba's threads take one job at a time
_first_process = os.getpid()


def on_every_core(function: Callable[..., None]) -> Callable[..., None]:
    shared = cached_on_disk(numba.njit(function, parallel=True, **OPTIONS))
    alone = numba.njit(function, **OPTIONS)

    def run(*arguments: Any) -> None:
        arrays = [
            each.contiguous().numpy() if torch.is_tensor(each) else each for each in arguments
        ]
        if os.getpid() != _first_process:  # Numba would end a forked process that uses its threads
            return alone(*arrays)
        threads = torch.get_num_threads()
        with _running:
            numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
            shared(*arrays)
        if torch.get_num_threads() != threads:  # the two may share one OpenMP
            torch.set_num_threads(threads)
        return None

    return run
