"""What is settled about a model before its weights are loaded."""

from dataclasses import dataclass

import torch

from inference.hub.source import Source
from inference.hub.weight_formats import WeightFormat
from inference.settings import LoadOptions


@dataclass(frozen=True)
class LoadPlan:
    options: LoadOptions
    source: Source
    device: torch.device
    quantize: str | None  # as asked for, or as stored
    precision: str
    dtype: torch.dtype  # of the arithmetic
    context_length: int
    published: WeightFormat  # until the files are here, it is what the configuration states
    version: str = ""  # of the model's files, before any of the weights was read

    @property
    def weights(self) -> WeightFormat:
        """How transformers is to load them. Weights lose nothing unless the arithmetic does."""
        is_float32 = self.dtype == torch.float32 and not self.source.has_own_kernels
        held = self.published if is_float32 else WeightFormat(self.dtype, self.dtype)
        return held._replace(quantize=self.options.quantize)
