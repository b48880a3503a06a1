"""Copies a few Python numbers to the model's device."""

import torch


def to_device(
    numbers: object, device: torch.device, dtype: torch.dtype = torch.long
) -> torch.Tensor:
    """Make a tensor on `device` from a list, which may be nested, or from an array."""
    # Only CUDA can be trusted to copy from a temporary tensor without the host waiting for it.
    return torch.tensor(numbers, dtype=dtype).to(device, non_blocking=device.type == "cuda")
