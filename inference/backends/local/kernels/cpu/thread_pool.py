"""Runs a list of operations on every core, without Python and without the GIL.

Each operation is cut into tasks, which threads claim one by one. A thread waits for tasks to be
finished and never for threads to arrive, so one that comes late holds nobody up.
"""

import ctypes
import math
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
import torch
from threadpoolctl import ThreadpoolController

from inference.backends.local.kernels.cpu.allocation import aligned_empty
from inference.backends.local.kernels.cpu.block_attention import attend, store_kv
from inference.backends.local.kernels.cpu.code_cache import cached_on_disk
from inference.backends.local.kernels.cpu.norms import narrow, normalise
from inference.backends.local.kernels.cpu.operations import (
    ATTEND,
    BATCH,
    MATMUL,
    NARROW,
    NORM,
    OPERATION,
    REDUCE,
)
from inference.backends.local.kernels.cpu.packed_matmul import matmul, matmul_tasks
from inference.backends.local.kernels.cpu.reduce_row import reduce
from inference.backends.local.kernels.cpu.simd import (
    at,
    call_c,
    count_up,
    floats,
    integers,
    kernel,
    read_count,
)

ROWS_PER_TASK = 8
SPINS_BEFORE_SLEEP = 4000  # about 0.1 ms: a longer wait means that another program has a core
COUNTER_BYTES = 128  # an operation's two counters, on cache lines of their own
CONTAINER_CORES = Path("/sys/fs/cgroup/cpu.max")


@kernel
def _do_rows(op: Any, batch: Any, start: int, stop: int) -> None:
    for row in range(start, stop):
        gathers = op.kind == NORM and op.wanted_only
        source = at(
            floats(op.source), (integers(batch.wanted)[row] if gathers else row) * op.source_stride
        )
        target = at(floats(op.target), row * op.target_stride)
        if op.kind == NORM:
            normalise(op, source, target, floats(op.weights), floats(op.bias))
        elif op.kind == NARROW:
            narrow(op.width, source, target)
        elif op.kind == REDUCE:
            reduce(op, source, integers(batch.wanted)[row], target)
        else:
            store_kv(op, batch, row)


def _work(program: Any, batches: Any, counters: int, scratch: int, nap: int) -> None:
    """Claim and do the tasks of each operation in turn. Every thread runs this."""
    batch = batches[0]
    for number in range(len(program)):
        op = program[number]
        rows = batch.wanted_count if op.wanted_only else batch.rows
        run = 1 if op.kind == REDUCE else ROWS_PER_TASK
        if op.kind == MATMUL:
            tasks = matmul_tasks(op, rows, batch.threads)
        else:
            tasks = batch.tile_count * op.key_heads if op.kind == ATTEND else -(-rows // run)
        claimed = counters + number * COUNTER_BYTES
        finished = claimed + COUNTER_BYTES // 2
        task = count_up(claimed)
        while task < tasks:
            if op.kind == MATMUL:
                matmul(op, rows, batch.threads, task, floats(scratch))
            elif op.kind == ATTEND:
                attend(op, batch, task, floats(scratch))
            else:
                _do_rows(op, batch, task * run, min((task + 1) * run, rows))
            count_up(finished)
            task = count_up(claimed)
        spins = 0
        while read_count(finished) < tasks:
            spins += 1
            if spins > SPINS_BEFORE_SLEEP:
                call_c(nap, 1)


@cache
def compiled_work() -> Any:
    records = [numba.from_dtype(kind)[::1] for kind in (OPERATION, BATCH)]
    work = cached_on_disk(numba.njit(_work, nogil=True, error_model="numpy"))
    work.compile(numba.void(*records, numba.int64, numba.int64, numba.int64))
    work.disable_compile()
    return work


def _address_of_nap() -> int | None:
    """Find a C function that gives the core away for a moment, when it is called with 1."""
    if sys.platform == "win32":
        return ctypes.cast(ctypes.windll.kernel32.SwitchToThread, ctypes.c_void_p).value
    return ctypes.cast(ctypes.CDLL(None).usleep, ctypes.c_void_p).value


def usable_cores() -> int:
    """A container sees all of its host's cores, but may be given time on only a few."""
    quota, period = CONTAINER_CORES.read_text().split() if CONTAINER_CORES.exists() else ("", "")
    limits = [torch.get_num_threads()]
    if quota.isdigit():
        limits.append(math.ceil(int(quota) / int(period)))
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    return min(limits)


class ThreadPool:
    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.openmp = ThreadpoolController().select(user_api="openmp")  # torch's own threads
        self._work = compiled_work()
        self._nap = _address_of_nap()
        self._helpers: dict[int, ThreadPoolExecutor] = {}  # by process: threads do not fork

    def run(
        self,
        program: np.ndarray,
        batch: np.ndarray,
        scratch_floats: int,
        most_threads: int = sys.maxsize,
    ) -> None:
        """Returns when every task is done. A late helper then finds none, and reads no buffer."""
        batch["threads"] = self.threads
        counters = aligned_empty((len(program), COUNTER_BYTES), np.uint8)
        counters.fill(0)

        def work() -> None:
            scratch = aligned_empty((scratch_floats,))
            self._work(program, batch, counters.ctypes.data, scratch.ctypes.data, self._nap)

        if os.getpid() not in self._helpers:
            self._helpers[os.getpid()] = ThreadPoolExecutor(
                max(self.threads - 1, 1), "model-helper"
            )
        with suppress(RuntimeError):  # Python starts no more work on them once it is exiting
            for _ in range(min(self.threads, most_threads) - 1):
                self._helpers[os.getpid()].submit(work)
        work()
