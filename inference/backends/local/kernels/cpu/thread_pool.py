"""Runs a list of operations on every core, without Python and without the GIL.

Each operation is cut into tasks, which threads claim one by one. A thread waits for tasks to be
finished and never for threads to arrive, so one that comes late holds nobody up.
"""

import ctypes
import math
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path

import numba
import numpy as np
import torch
from threadpoolctl import ThreadpoolController

from inference.backends.local.kernels.cpu.allocation import aligned_empty
from inference.backends.local.kernels.cpu.block_attention import attend, store_kv
from inference.backends.local.kernels.cpu.code_cache import cached_on_disk
from inference.backends.local.kernels.cpu.norms import normalise, to_bfloat16
from inference.backends.local.kernels.cpu.operations import (
    ATTEND,
    BATCH,
    MATMUL,
    NORM,
    OPERATION,
    REDUCE,
    TO_BFLOAT16,
)
from inference.backends.local.kernels.cpu.packed_matmul import matmul, matmul_tasks
from inference.backends.local.kernels.cpu.reduce_row import reduce
from inference.backends.local.kernels.cpu.simd import (
    Record,
    at,
    call_c,
    ceil_div,
    fetch_and_increment,
    floats,
    integers,
    kernel,
    poll_counter,
)

ROWS_PER_TASK = 8
SPINS_BEFORE_SLEEP = 4000  # about 0.1 ms: a longer wait means that another program has a core
COUNTER_PAIR_BYTES = 128  # an operation's two counters, with a cache line for each
CONTAINER_CORES = Path("/sys/fs/cgroup/cpu.max")


@kernel
def _do_rows(op: Record, batch: Record, start: int, stop: int) -> None:
    """Run rows `start` to `stop` of an operation that works on one row at a time."""
    for row in range(start, stop):
        # The final norm reads only the rows that get logits, and writes them contiguously.
        is_final_norm = op.kind == NORM and op.in_lm_head
        source_row = integers(batch.lm_head_rows)[row] if is_final_norm else row
        source = at(floats(op.source), source_row * op.source_stride)
        target = at(floats(op.target), row * op.target_stride)
        if op.kind == NORM:
            normalise(op, source, target, floats(op.weights), floats(op.bias))
        elif op.kind == TO_BFLOAT16:
            to_bfloat16(op.width, source, target)
        elif op.kind == REDUCE:
            token_id = integers(batch.lm_head_rows)[row]  # REDUCE reuses this field for token ids
            reduce(op, source, token_id, target)
        else:  # STORE_KV
            store_kv(op, batch, row)


def _work(
    operations: np.ndarray, batches: np.ndarray, counters: int, scratch: int, sleep_address: int
) -> None:
    """Claim and do the tasks of each operation in turn. Every thread runs this.

    `batches` is a structured array whose only record describes this pass. `counters` and `scratch`
    are addresses, and `sleep_address` is the address of a C function that yields the core.
    """
    batch = batches[0]
    for op_index in range(len(operations)):
        op = operations[op_index]
        row_count = batch.lm_head_row_count if op.in_lm_head else batch.rows
        # REDUCE reads a whole row of logits, which is enough work for one task.
        rows_per_task = 1 if op.kind == REDUCE else ROWS_PER_TASK
        if op.kind == MATMUL:
            task_count = matmul_tasks(op, row_count, batch.threads)
        elif op.kind == ATTEND:
            task_count = batch.tile_count * op.key_heads
        else:
            task_count = ceil_div(row_count, rows_per_task)
        # Each operation has two atomic counters of tasks, each on its own cache line.
        claimed_counter_address = counters + op_index * COUNTER_PAIR_BYTES
        finished_counter_address = claimed_counter_address + COUNTER_PAIR_BYTES // 2
        task = fetch_and_increment(claimed_counter_address)
        while task < task_count:
            if op.kind == MATMUL:
                matmul(op, row_count, batch.threads, task, floats(scratch))
            elif op.kind == ATTEND:
                attend(op, batch, task, floats(scratch))
            else:
                start, stop = task * rows_per_task, min((task + 1) * rows_per_task, row_count)
                _do_rows(op, batch, start, stop)
            fetch_and_increment(finished_counter_address)
            task = fetch_and_increment(claimed_counter_address)
        # Wait until every task of this operation is done, as the next one reads its output.
        spins = 0
        while poll_counter(finished_counter_address) < task_count:
            spins += 1
            if spins > SPINS_BEFORE_SLEEP:
                call_c(sleep_address, 1)  # usleep(1), or its like on Windows


@cache
def compiled_work() -> Callable[..., None]:
    """Compile `_work` with all the kernels that it calls, or load it from the disk."""
    operations = numba.from_dtype(OPERATION)[::1]  # the type of a contiguous array of records
    batches = numba.from_dtype(BATCH)[::1]
    counters = scratch = sleep_address = numba.int64
    work = cached_on_disk(numba.njit(_work, nogil=True, error_model="numpy"))
    work.compile(numba.void(operations, batches, counters, scratch, sleep_address))
    work.disable_compile()  # so that a call with other types never starts a second compilation
    return work


def _address_of_sleep() -> int | None:
    """Return the address of a C function that yields the core briefly when called with 1."""
    if sys.platform == "win32":
        return ctypes.cast(ctypes.windll.kernel32.SwitchToThread, ctypes.c_void_p).value
    return ctypes.cast(ctypes.CDLL(None).usleep, ctypes.c_void_p).value


def usable_cores() -> int:
    """Count the cores that this process may use.

    A container sees all of its host's cores, but may be given time on only a few.
    """
    limits = [torch.get_num_threads()]
    if CONTAINER_CORES.exists():
        quota, period = CONTAINER_CORES.read_text().split()
        if quota.isdigit():  # it is "max" where there is no limit
            limits.append(math.ceil(int(quota) / int(period)))
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    return min(limits)


class ThreadPool:
    """The threads that run operations: the caller's own, and `threads - 1` workers."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.openmp = ThreadpoolController().select(user_api="openmp")  # torch's own threads
        self._run_tasks = compiled_work()  # every thread calls this compiled loop
        self._sleep_function_address = _address_of_sleep()  # that loop calls it to yield the core
        # By process id, because a forked process inherits no threads and must start its own.
        self._workers: dict[int, ThreadPoolExecutor] = {}

    def run(
        self,
        operations: np.ndarray,
        batch: np.ndarray,
        scratch_floats: int,
        max_threads: int = sys.maxsize,
    ) -> None:
        """Run the operations on a batch, and return when every task is done.

        Each thread gets `scratch_floats` floats of its own to work in.
        """
        # Matmuls are split into tasks for the whole pool, even if `max_threads` is smaller.
        batch["threads"] = self.threads
        # Each operation has two atomic counters: of its claimed tasks, and of its finished ones.
        counters = aligned_empty((len(operations), COUNTER_PAIR_BYTES), np.uint8)
        counters.fill(0)

        def work() -> None:
            scratch = aligned_empty((scratch_floats,))
            self._run_tasks(
                operations,
                batch,
                counters.ctypes.data,
                scratch.ctypes.data,
                self._sleep_function_address,
            )

        self._start_workers(work, count=min(self.threads, max_threads) - 1)
        # This returns once every task is done. The workers need no join: a worker that starts late
        # finds no task left, and so touches no buffer.
        work()

    def _start_workers(self, work: Callable[[], None], count: int) -> None:
        """Start `work` on `count` worker threads, or on fewer if Python is exiting."""
        workers = self._workers_of_this_process()
        with suppress(RuntimeError):  # `submit` raises this once Python is exiting
            for _ in range(count):
                workers.submit(work)

    def _workers_of_this_process(self) -> ThreadPoolExecutor:
        """Return the worker threads. A forked process inherits none, so it starts its own."""
        pid = os.getpid()
        if pid not in self._workers:
            count = max(self.threads - 1, 1)
            self._workers[pid] = ThreadPoolExecutor(count, thread_name_prefix="model-helper")
        return self._workers[pid]
