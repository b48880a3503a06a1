"""How many weights a model has, and how many of them `quantize` reaches. No weight is read."""

import copy
from typing import TYPE_CHECKING, NamedTuple

import torch
from accelerate import init_empty_weights

from inference.errors import InputError
from inference.hub.source import Source, explained_failures
from inference.hub.weight_formats import WeightFormat
from inference.settings import LoadOptions

if TYPE_CHECKING:
    from transformers import PreTrainedModel

QUANTIZED_BYTES = {"8bit": 1.0, "4bit": 0.5625}  # for each weight, with its share of the scales
MIN_QUANTIZED_SHARE = 0.75  # of the layers' weights, for a model to be called quantized


class WeightCount(NamedTuple):
    """A model's number of weights, in all and by kind."""

    total: int
    linear: int  # bitsandbytes quantizes only these, which leave out the LM head
    outside_layers: int  # embeddings and the LM head
    vectors: int  # norms and biases

    def bytes(self, weight_format: WeightFormat) -> float:
        """Estimate the memory that the weights take in this format."""
        matrix_itemsize = weight_format.matrix_dtype.itemsize
        linear_itemsize: float = matrix_itemsize
        if weight_format.quantize:
            linear_itemsize = QUANTIZED_BYTES[weight_format.quantize]
        other_matrices = self.total - self.linear - self.vectors
        return (
            self.linear * linear_itemsize
            + other_matrices * matrix_itemsize
            + self.vectors * weight_format.dtype.itemsize
        )


def empty_model(source: Source) -> "PreTrainedModel":
    """Build the model on the meta device, where its weights have shapes but take no memory."""
    with init_empty_weights():
        empty = source.loader.from_config(
            copy.deepcopy(source.config), trust_remote_code=source.trust_remote_code
        )
    empty.tie_weights()
    return empty


def count_weights(meta_model: "PreTrainedModel") -> WeightCount:
    """Count the weights, by kind, of a model that was built on the meta device."""
    head = meta_model.get_output_embeddings()
    linear, embeddings_and_head = set(), set()  # a weight that layers share counts once
    for layer in meta_model.modules():
        if layer is head or isinstance(layer, torch.nn.Embedding):
            embeddings_and_head.add(layer.weight)
        elif type(layer).__name__ in ("Linear", "Conv1D"):  # the second is GPT-2's
            linear.add(layer.weight)
    vectors = {weight for weight in meta_model.parameters() if weight.dim() < 2}
    return WeightCount(
        total=meta_model.num_parameters(),
        linear=sum(weight.numel() for weight in linear),
        outside_layers=sum(weight.numel() for weight in embeddings_and_head),
        vectors=sum(weight.numel() for weight in vectors),
    )


def check_quantize(options: LoadOptions, source: Source) -> None:
    """Refuse `quantize` if the model is quantized already, or too few of its weights would be."""
    if source.quantization:
        raise InputError(
            f"{options.model} is quantized already ({source.quantization}); leave out `quantize`.",
            "quantize",
        )
    with explained_failures(options.model):
        count = count_weights(empty_model(source))
    # The embeddings and the LM head are never quantized, so they do not count.
    share = count.linear / (count.total - count.outside_layers)
    if share < MIN_QUANTIZED_SHARE:
        raise InputError(
            f"bitsandbytes would quantize only {share:.0%} of the layers of {options.model}, as it "
            "skips a mixture's experts and any other unusual layer; leave out `quantize`, or "
            "choose a copy that is quantized already.",
            "quantize",
        )
