"""How many weights a model has, and how many of them `quantize` reaches. No weight is read."""

import copy
from typing import Any, NamedTuple

import torch
from accelerate import init_empty_weights

from inference.errors import InputError
from inference.hub.source import Source, explained_failures
from inference.hub.weight_formats import WeightFormat
from inference.settings import LoadOptions

QUANTIZED_BYTES = {"8bit": 1.0, "4bit": 0.5625}  # for each weight, with its share of the scales
LEAST_QUANTIZED = 0.75  # of the layers' weights, for a model to be called quantized


class WeightCount(NamedTuple):
    total: int
    linear: int  # bitsandbytes quantizes only these, which leave out the head
    outside_layers: int  # embeddings and the head
    vectors: int  # norms and biases

    def bytes(self, held: WeightFormat) -> float:
        each = held.matrices.itemsize
        linear = self.linear * (QUANTIZED_BYTES[held.quantize] if held.quantize else each)
        others = (self.total - self.linear - self.vectors) * each
        return linear + others + self.vectors * held.dtype.itemsize


def empty_model(source: Source) -> Any:
    with init_empty_weights():
        empty = source.loader.from_config(
            copy.deepcopy(source.config), trust_remote_code=source.trust_remote_code
        )
    empty.tie_weights()
    return empty


def count_weights(empty: Any) -> WeightCount:
    head = empty.get_output_embeddings()
    linear, outside = set(), set()  # a weight that layers share counts once
    for layer in empty.modules():
        if layer is head or isinstance(layer, torch.nn.Embedding):
            outside.add(layer.weight)
        elif type(layer).__name__ in ("Linear", "Conv1D"):  # the second is GPT-2's
            linear.add(layer.weight)
    vectors = {weight for weight in empty.parameters() if weight.dim() < 2}
    sizes = (sum(weight.numel() for weight in each) for each in (linear, outside, vectors))
    return WeightCount(empty.num_parameters(), *sizes)


def check_quantize(options: LoadOptions, source: Source) -> None:
    """Refuse a model whose results would be labelled as quantized in a way that it is not."""
    if source.quantization:
        raise InputError(
            f"{options.model} is quantized already ({source.quantization}); leave out `quantize`.",
            "quantize",
        )
    with explained_failures(options.model):
        count = count_weights(empty_model(source))
    if (share := count.linear / (count.total - count.outside_layers)) < LEAST_QUANTIZED:
        raise InputError(
            f"bitsandbytes would quantize only {share:.0%} of the layers of {options.model}, as it "
            "skips a mixture's experts and any other unusual layer; leave out `quantize`, or "
            "choose a copy that is quantized already.",
            "quantize",
        )
