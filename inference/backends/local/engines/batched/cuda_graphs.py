"""Replays decode steps as CUDA graphs, so that Python does not launch each kernel by itself."""

import logging
import threading
from collections.abc import Callable
from typing import Any
from weakref import WeakValueDictionary

import torch

from inference.backends.local.engines.base import has_static_rope
from inference.backends.local.load_plan import LoadPlan
from inference.errors import first_line, is_out_of_memory

logger = logging.getLogger(__name__)

Step = Callable[[torch.Tensor], torch.Tensor]
Replay = Callable[[], object]

STREAMS_IN_TORCH = 32

_recording = threading.Lock()  # a process may record only one graph at a time
_owners: "WeakValueDictionary[int, Graphs]" = WeakValueDictionary()  # of streams, by their handles


def can_record(module: Any, plan: LoadPlan) -> bool:
    """A step that asks the host anything cannot be recorded, nor one that accelerate steers."""
    is_spread = len(set(getattr(module, "hf_device_map", {}).values())) > 1
    is_llm_int8 = plan.precision == "fast" and getattr(module, "is_loaded_in_8bit", False)
    has_experts = any("experts" in name for name, _ in module.named_modules())
    asks = is_llm_int8 or has_experts or not has_static_rope(module.config.get_text_config())
    return module.device.type == "cuda" and not (asks or is_spread)


class Graphs:
    """Records `step` once for each shape of its input. They all share their working memory.

    They have a stream to themselves, because dropping a graph frees the cuBLAS workspace of all
    the graphs that were recorded on its stream.
    """

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._recorded: dict[torch.Size, tuple[torch.Tensor, Replay]] = {}
        self._outputs: dict[int, torch.Tensor] = {}  # by their count of rows
        self._first: Any = None
        self._stream: Any = None
        self._graphs: list[Any] = []  # failed ones too, since dropping one would spoil the rest

    def run(self, step: Step, given: torch.Tensor) -> torch.Tensor:
        if given.shape not in self._recorded:
            inputs = given.to(self._device, copy=True)
            self._recorded[given.shape] = inputs, self._prepare(step, inputs)
        inputs, replay = self._recorded[given.shape]
        inputs.copy_(given, non_blocking=True)
        replay()
        return self._outputs[len(given)].clone()

    def _prepare(self, step: Step, inputs: torch.Tensor) -> Replay:
        # A step may run twice, because it then writes the same keys and values again.
        output = self._outputs.setdefault(len(inputs), step(inputs))

        def work() -> None:
            output.copy_(step(inputs))

        try:
            return self._record(work)
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise
            logger.warning("A decode step runs without a CUDA graph (%s).", first_line(error))
            return work

    def _record(self, work: Replay) -> Replay:
        with _recording, torch.cuda.device(self._device):
            if self._stream is None:
                self._stream = _unused_stream(self._device)
                _owners[self._stream.cuda_stream] = self
            graph, stream = torch.cuda.CUDAGraph(), self._stream
            self._graphs.append(graph)
            pool = self._first and self._first.pool()
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                work()  # libraries set themselves up for each stream, which cannot be recorded
                with torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"):
                    work()
            torch.cuda.current_stream().wait_stream(stream)
        self._first = self._first or graph
        return graph.replay


def _unused_stream(device: torch.device) -> Any:
    """Find a stream on which no living graph was recorded. torch hands out a few in turn."""
    for _ in range(STREAMS_IN_TORCH):
        if (stream := torch.cuda.Stream(device)).cuda_stream not in _owners:
            return stream
    raise RuntimeError("every stream has the graphs of another model")
