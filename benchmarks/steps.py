"""What a decode step asks of torch. With two stand-ins, a CPU can count it for a GPU.

The stand-ins are CPU versions of two GPU operations: a matmul with a float32 result (`mm.dtype`),
and the attention kernel.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from inference.backends.local.engines.base import Engine
from inference.backends.local.engines.batched import decode_kernel
from inference.backends.local.kernels import half_matmul, logit_stats
from inference.backends.local.kernels.availability import cpu_kernels
from inference.backends.local.scheduling.sequence import Sequence as Running
from inference.backends.local.scheduling.step import take_step
from inference.backends.protocol import Cancel, Request
from inference.settings import Sampling

KERNEL = (
    "(Tensor queries, Tensor cache, Tensor pages, Tensor positions, Tensor? sinks, float scale, "
    "int window, float cap) -> Tensor"
)


class Operations(TorchDispatchMode):
    """Lists what torch is asked to do, each with its arguments and its result."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[tuple[Any, Any, Any, Any]] = []

    def __torch_dispatch__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        self.calls.append((function, args, kwargs or {}, result))
        return result

    def named(self, part: str) -> list[tuple[Any, Any, Any, Any]]:
        """Return the calls whose operation has `part` in its name."""
        return [call for call in self.calls if part in call[0].name()]

    def allocated_bytes(self) -> int:
        """Return the bytes of all results that are neither an argument nor a view of one."""

        def storages(values: Any) -> dict[int, int]:
            held = [each.untyped_storage() for each in tree_leaves(values) if torch.is_tensor(each)]
            return {each.data_ptr(): each.nbytes() for each in held}

        return sum(
            size
            for _, args, kwargs, result in self.calls
            for address, size in storages(result).items()
            if address not in storages((args, kwargs))
        )


@cache
def _stand_ins() -> tuple[Any, ...]:
    """Register the stand-ins. The cache keeps the libraries alive, or torch would drop them."""
    aten, ours = torch.library.Library("aten", "IMPL"), torch.library.Library("stand_in", "DEF")
    aten.impl("mm.dtype", lambda left, right, _: left.float() @ right.float(), "CPU")
    ours.define("attend" + KERNEL)
    ours.impl("attend", _attend, "CPU")
    return aten, ours


def _attend(queries: torch.Tensor, cache: torch.Tensor, *rest: Any) -> torch.Tensor:
    return cpu_kernels().attend(queries.float(), cache.float(), *rest).to(queries.dtype)


@contextmanager
def as_on_cuda() -> Iterator[None]:
    """Make a CPU take CUDA's way through the split matmul, and show attention as one operation."""
    _stand_ins()
    kernel = torch.ops.stand_in.attend if cpu_kernels() else None
    with (
        patch.object(half_matmul, "has_tensor_cores", return_value=True),
        patch.object(decode_kernel, "kernel_for", return_value=kernel),
        patch.object(logit_stats, "cpu_kernels", return_value=None),
    ):
        yield


def decoding(
    engine: Engine, prompts: Sequence[Sequence[int]], **sampling: Any
) -> Callable[[], Operations]:
    """Prefill the prompts, and return a function that runs a decode step and records its calls."""
    requests = [Request(tuple(ids), len(ids), Sampling(**sampling)) for ids in prompts]
    sequences = [Running(request, Cancel()) for request in requests]

    @torch.inference_mode()
    def step() -> Operations:
        chunks = {each: each.next_chunk(engine, len(each.ids)) for each in sequences}
        with Operations() as operations:
            results = take_step(engine, chunks)
        for (each, chunk), stats in zip(chunks.items(), results, strict=True):
            each.advance(chunk.stop, stats)
        return operations

    step()
    return step
