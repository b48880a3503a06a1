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
    # A format that holds the weights without rounding. Before they are downloaded, this is only
    # what the configuration states.
    lossless_format: WeightFormat
    version: str = ""  # identifies the model's files, device and dtype, before loading

    @property
    def weights(self) -> WeightFormat:
        """The weights' format for loading: as published if we compute in float32, else `dtype`.

        A model with its own kernels (GPTQ, AWQ and the like) always gets `dtype`.
        """
        if self.dtype == torch.float32 and not self.source.has_own_kernels:
            weight_format = self.lossless_format
        else:
            weight_format = WeightFormat(dtype=self.dtype, matrix_dtype=self.dtype)
        return weight_format._replace(quantize=self.options.quantize)
