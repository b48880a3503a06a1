"""What is settled about a model before its weights are loaded."""

from dataclasses import dataclass

import torch

from inference.hub.source import Source
from inference.settings import LoadOptions


@dataclass(frozen=True)
class Plan:
    options: LoadOptions
    source: Source
    device: torch.device
    quantize: str | None  # as asked for, or as stored
    precision: str
    dtype: torch.dtype
    context_length: int
    # The format that holds the files' weights exactly. Until they are here, we hope for the least.
    stored_dtype: torch.dtype = torch.bfloat16
