"""Replays decode steps as CUDA graphs, so that Python does not launch each kernel by itself."""

import logging
import threading
from collections.abc import Callable
from weakref import WeakValueDictionary

import torch
from transformers import PreTrainedModel

from inference.backends.local.engines.rope import has_static_rope
from inference.backends.local.load_plan import LoadPlan
from inference.errors import first_line, is_out_of_memory

logger = logging.getLogger(__name__)

Step = Callable[[torch.Tensor], torch.Tensor]
Replay = Callable[[], object]

TORCH_STREAM_POOL_SIZE = 32

_recording_lock = threading.Lock()  # a process may record only one graph at a time
_stream_owners: "WeakValueDictionary[int, Graphs]" = WeakValueDictionary()  # by stream handle


def can_record(module: PreTrainedModel, plan: LoadPlan) -> bool:
    """Tell whether a model's decode step can be recorded as a CUDA graph.

    A step cannot be recorded if it reads values back to the host, or spans several devices.
    """
    is_spread = len(set(getattr(module, "hf_device_map", {}).values())) > 1
    is_llm_int8 = plan.precision == "fast" and getattr(module, "is_loaded_in_8bit", False)
    has_experts = any("experts" in name for name, _ in module.named_modules())
    has_dynamic_rope = not has_static_rope(module.config.get_text_config())
    syncs_with_host = is_llm_int8 or has_experts or has_dynamic_rope
    return module.device.type == "cuda" and not syncs_with_host and not is_spread


class Graphs:
    """The CUDA graphs of a decode step, one for each input shape, in one memory pool.

    The graphs get a stream of their own, because dropping a graph frees the cuBLAS workspace of
    all the graphs that were recorded on its stream.
    """

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._recorded: dict[torch.Size, tuple[torch.Tensor, Replay]] = {}
        self._outputs: dict[int, torch.Tensor] = {}  # by their count of rows
        self._first_graph: torch.cuda.CUDAGraph | None = None  # the others use its memory pool
        self._stream: torch.cuda.Stream | None = None
        # Keep every graph, because dropping one frees the cuBLAS workspace that they all share.
        self._kept_alive: list[torch.cuda.CUDAGraph] = []

    def run(self, step: Step, inputs: torch.Tensor) -> torch.Tensor:
        """Return `step(inputs)` by replaying a graph, which is recorded if the shape is new."""
        if inputs.shape not in self._recorded:
            static_inputs = inputs.to(self._device, copy=True)
            self._recorded[inputs.shape] = static_inputs, self._prepare(step, static_inputs)
        static_inputs, replay = self._recorded[inputs.shape]
        static_inputs.copy_(inputs, non_blocking=True)
        replay()
        static_output = self._outputs[len(inputs)]  # `replay` wrote its result here
        return static_output.clone()  # the next replay will overwrite it

    def _prepare(self, step: Step, inputs: torch.Tensor) -> Replay:
        """Return a function that runs `step` on the static `inputs`, as a graph if possible."""
        # The step runs here, again while it is recorded, and then in the replay. That is safe, as
        # each run writes the same keys and values.
        eager_output = step(inputs)
        # Graphs with the same count of rows share one output tensor.
        output = self._outputs.setdefault(len(inputs), eager_output)
        del eager_output  # frees its memory before the recording, unless it is that shared tensor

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
        """Capture `work` as a CUDA graph on our own stream, and return the graph's `replay`."""
        with _recording_lock, torch.cuda.device(self._device):
            if self._stream is None:
                self._stream = _unused_stream(self._device)
                _stream_owners[self._stream.cuda_stream] = self  # so no other model takes it
            stream = self._stream
            graph = torch.cuda.CUDAGraph()
            # Keep the graph even if its capture fails. Dropping it would free the cuBLAS workspace
            # that all our graphs share.
            self._kept_alive.append(graph)
            pool = self._first_graph.pool() if self._first_graph else None
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                work()  # a warm-up, as a library's setup for a stream cannot be captured
                with torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"):
                    work()
            torch.cuda.current_stream().wait_stream(stream)
        self._first_graph = self._first_graph or graph
        return graph.replay


def _unused_stream(device: torch.device) -> torch.cuda.Stream:
    """Return a stream that no live `Graphs` uses. torch cycles through a small pool of them."""
    for _ in range(TORCH_STREAM_POOL_SIZE):
        stream = torch.cuda.Stream(device)
        if stream.cuda_stream not in _stream_owners:
            return stream
    raise RuntimeError("every stream has the graphs of another model")
