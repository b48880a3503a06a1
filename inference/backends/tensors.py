"""Sending a few numbers to the model's device."""

from typing import Any

import torch


def to_device(numbers: Any, device: torch.device, dtype: torch.dtype = torch.long) -> torch.Tensor:
    # Only CUDA can be trusted to copy from a temporary tensor without the host waiting for it.
    return torch.tensor(numbers, dtype=dtype).to(device, non_blocking=device.type == "cuda")
