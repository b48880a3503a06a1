"""Chooses the back end for a model's options. No code above this file knows which ones exist.

Each back end is imported only when it is needed, because torch takes seconds to import, and an
Endpoint may lack vLLM's client.
"""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from inference.backends.protocol import Backend, MakeRoom
from inference.errors import InputError
from inference.settings import LoadOptions
from inference.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

    from inference.backends.local.reference import Reference
    from inference.hub.source import Source


def load_backend(
    options: LoadOptions, make_room: MakeRoom | None, reclaimable: float
) -> tuple[Tokenizer, Backend]:
    """Load a model here, or connect to the vLLM server that runs it.

    `reclaimable` is the number of bytes that dropping other models could free.
    """
    if options.vllm_url:
        from inference.backends.vllm.discovery import load_remote

        return load_remote(options)
    from inference.backends.local.loading import load_local

    return load_local(options, make_room, reclaimable)


def follow_module(
    module: object, tokenizer: "PreTrainedTokenizerBase", options: LoadOptions
) -> Callable[[], tuple[Tokenizer, Backend]]:
    """Return a getter of the tokenizer and back end for a model in memory, which may change."""
    from inference.backends.local.in_memory_backend import InMemoryBackend

    return InMemoryBackend(module, tokenizer, options).current


def planned_context_length(options: LoadOptions) -> int | None:
    """Return the model's context length, after every check that needs no weights.

    For a remote model it is None, because that is known only once the model is loaded.
    """
    if options.vllm_url:
        return None
    from inference.backends.local.loading import plan_loading

    return plan_loading(options).context_length


def planned_version(options: LoadOptions) -> str:
    """Return the `version` that the model's `BackendInfo` would have, without loading weights."""
    if options.vllm_url:
        _, backend = load_backend(options, make_room=None, reclaimable=0)
        return backend.info.version
    from inference.backends.local.loading import plan_loading

    return plan_loading(options).version


def planned_bytes(options: LoadOptions) -> float:
    """Return the most memory that the model will occupy here, without loading its weights."""
    if options.vllm_url:
        return 0
    from inference.backends.local.loading import bytes_kept, plan_loading

    return bytes_kept(plan_loading(options))


def check_for_another_machine(options: LoadOptions, source: "Source") -> None:
    """Refuse the settings that would fail wherever the model is loaded."""
    from inference.backends.local.loading import check_settings

    check_settings(options, source)


def devices_of(options: LoadOptions) -> set[str]:
    """Return the devices that the model would be loaded on, such as {"cuda:0", "cuda:1"}."""
    from inference.backends.local.device_memory import gpu_indices
    from inference.backends.local.hardware import choose_device

    device = choose_device(options.device)
    if device.type != "cuda":
        return {device.type}
    return {f"cuda:{index}" for index in gpu_indices(device)}


def free_bytes(device: str) -> int:
    from inference.backends.local.device_memory import free_memory
    from inference.backends.local.hardware import choose_device

    return free_memory(choose_device(device))


def remote_models(options: LoadOptions) -> dict[str, LoadOptions]:
    """Return the options for each model that the vLLM server runs, by the model's name."""
    from inference.backends.vllm.discovery import served_models

    return served_models(options)


def reference_loader(options: LoadOptions) -> Callable[[], "Reference"]:
    """Return a function that loads the same weights with plain transformers."""
    if options.vllm_url:
        raise InputError("Only a model that runs here can be checked; leave out `vllm_url`.")
    from inference.backends.local.loading import load_plain

    return partial(load_plain, options)
