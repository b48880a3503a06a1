"""Runs transformers' own layers in float32 on half or quantized weights, by torch alone.

Our matmuls and kernels are checked against this, so it must never call one of them.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map
from transformers import PreTrainedModel

from inference.backends.local.engines.layers import (
    Layer,
    int8_absmax,
    is_4bit,
    is_8bit,
    replace_forward,
)
from inference.hub.weight_formats import HALF_DTYPES

aten = torch.ops.aten
SLICE_VALUES = 1 << 20  # of a matrix, so that a large LM head is never held twice


@contextmanager
def in_plain_float32(module: PreTrainedModel) -> Iterator[None]:
    """Make the module compute as a float32 copy of it would, within this block."""
    with ExitStack() as stack:
        for layer in module.modules():
            if is_4bit(layer) or is_8bit(layer):
                original = replace_forward(layer, partial(_dequantized_linear, layer))
                stack.callback(replace_forward, layer, original)
        stack.enter_context(_upcasting_arguments())
        yield


@contextmanager
def _upcasting_arguments() -> Iterator[None]:
    """Convert the 16-bit arguments of every torch operation to float32, within this block."""
    # The dispatch mode saves memory by converting the weights of `mm` and `addmm` in slices. torch
    # turns `linear` into those operations only outside inference mode.
    with torch.inference_mode(False), torch.no_grad(), _UpcastDispatchMode():
        yield


class _UpcastDispatchMode(TorchDispatchMode):
    """A torch dispatch mode that converts each operation's 16-bit arguments to float32."""

    def __torch_dispatch__(self, operation: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        changes_a_weight = operation._schema.is_mutable and _is_half(args[0])
        if operation.is_view or changes_a_weight:
            return operation(*args, **kwargs)
        if operation is aten.embedding.default:  # widen the rows that it picks, and not the table
            return _widened(operation(*args, **kwargs))
        if operation is aten.mm.default:
            rows, weight = args
            if _is_half(weight):
                return _matmul_in_slices(rows, weight)
        if operation is aten.addmm.default and not kwargs:  # `alpha` and `beta` would be there
            bias, rows, weight = args
            if _is_half(weight):
                return _matmul_in_slices(rows, weight) + bias
        return operation(*tree_map(_widened, args), **tree_map(_widened, kwargs))


def _is_half(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.dtype in HALF_DTYPES


def _widened(value: Any) -> Any:
    """Return a half-precision tensor or dtype as float32, and any other value as it is."""
    if isinstance(value, torch.dtype) and value in HALF_DTYPES:
        return torch.float32
    return value.float() if _is_half(value) else value


def _matmul_in_slices(rows: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """Multiply [rows, depth] by [depth, outputs], widening a few outputs' weights at a time."""
    parts = weight.split(max(SLICE_VALUES // len(weight), 1), dim=1)
    return torch.cat([rows.float() @ part.float() for part in parts], dim=1)


def _dequantized_linear(layer: Layer, rows: torch.Tensor) -> torch.Tensor:
    """Apply a quantized layer by dequantizing its weights. Its own forward would round the rows."""
    from bitsandbytes import functional  # only a quantized model needs it

    if is_4bit(layer):
        weight = functional.dequantize_4bit(layer.weight.data, layer.weight.quant_state)
    else:
        weight = functional.int8_vectorwise_dequant(layer.weight.data, int8_absmax(layer))
    return torch.nn.functional.linear(rows, weight, layer.bias)
