"""On a ZeroGPU Space, the GPU exists only inside a decorated call, in a forked process."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

from inference.settings import is_zero_gpu

Function = TypeVar("Function", bound=Callable[..., Any])

if is_zero_gpu():
    import spaces  # it must be imported before anything touches CUDA


def with_gpu(function: Function) -> Function:
    """What `function` takes and yields must pickle, and an error that it raises loses its text."""
    return spaces.GPU(function) if is_zero_gpu() else function


def hosts_refusal(error: Exception) -> str | None:
    """ZeroGPU's own errors, such as a spent quota, come as Gradio's, and hold markup."""
    message = getattr(error, "message", None) if is_zero_gpu() else None
    return message and re.sub("<[^>]*>", "", message)
