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
    precision: str  # exact or fast
    dtype: torch.dtype  # of the arithmetic
    context_length: int
    published: WeightFormat  # the files' format; until they are here, what the configuration states
    version: str = ""  # of the model's files, before any of the weights was read

    @property
    def weights(self) -> WeightFormat:
        """The format for transformers to load. It rounds no weight unless the arithmetic does."""
        if self.dtype == torch.float32 and not self.source.has_own_kernels:
            weight_format = self.published
        else:
            weight_format = WeightFormat(self.dtype, self.dtype)
        return weight_format._replace(quantize=self.options.quantize)
